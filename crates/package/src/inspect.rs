//! Audits whatever is at a path.

use std::path::Path;

use crate::archive::{self, Container};
use crate::audit::{self, Expected, Report, TagInName};
use crate::binary::Depth;
use crate::facts::Facts;

/// Reads and judges a wheel, archive, folder or binary. With `cpu`, it also decodes x86 code.
pub fn audit_path(path: &Path, expected: &Expected, cpu: bool) -> Report {
    // The absolute path gives `.` a name. If there is none, opening the path reports why.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let depth = Depth {
        cpu,
        exports: false,
    };
    match Container::open(&path).and_then(|container| Facts::gather(&container, depth)) {
        Ok(facts) if facts.is_unknown_file() => {
            let why = "it is no binary, and no zip or tar file that is plain or compressed with gzip, Zstandard, xz or bzip2";
            Report::unreadable(facts.file_name, &archive::Error::unreadable(&path, why))
        }
        Ok(facts) => audit::judge(&facts, expected, TagInName::Claimed),
        Err(error) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            Report::unreadable(name.into_owned(), &error)
        }
    }
}
