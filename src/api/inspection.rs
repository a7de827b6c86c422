//! Audits one file or folder.

use std::path::Path;

use nightwheel_package::audit::{Expected, Report};
use nightwheel_package::audit_path;

/// Says what a wheel, archive, folder or binary needs of a machine, and whether its tag is true.
///
/// A path that cannot be read gives a report that is not `ok`, with a finding that says why.
///
/// ```
/// let report = nightwheel::inspect(std::env::current_exe().unwrap());
/// println!("this program runs on {}", report.proved.unwrap());
///
/// assert!(!nightwheel::inspect("no-such-1.0-py3-none-any.whl").ok);
/// ```
pub fn inspect(path: impl AsRef<Path>) -> Report {
    audit_path(path.as_ref(), &Expected::default(), false)
}
