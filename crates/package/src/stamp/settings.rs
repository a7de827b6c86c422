//! The night, commit and version that a file is published with.

use nightwheel_core::{Bump, Night, Revision, Version, nightly_version};

use crate::audit::Expected;

/// The night, commit and version to publish a file with, and what the audit should expect of it.
#[derive(Debug, Clone)]
pub struct Stamp {
    /// The night that the file belongs to. It also sets the time of the members that packaging writes.
    pub night: Night,
    /// The commit that the file was built from, if that is known.
    pub commit: Option<Revision>,
    /// A version to use in place of the file's own.
    pub base: Option<Version>,
    /// Which part of the version to raise before the date is added.
    pub bump: Bump,
    /// Whether to publish the version as it is, with no bump, date or variant.
    pub keep_version: bool,
    /// The platform, variant and limits that the audit checks.
    pub expected: Expected,
}

impl Stamp {
    /// Returns the stamp that adds the night's date, and does nothing else.
    pub fn new(night: Night) -> Self {
        Self {
            night,
            commit: None,
            base: None,
            bump: Bump::None,
            keep_version: false,
            expected: Expected::default(),
        }
    }

    /// Returns the version to publish for a file whose own version is `own`: `1.2.0` becomes `1.2.0.dev20261220+cpu`.
    pub fn version_for(&self, own: &Version) -> Version {
        let base = self.base.as_ref().unwrap_or(own);
        if self.keep_version {
            return base.clone();
        }
        nightly_version(base, self.bump, self.night, self.expected.variant.as_ref())
    }
}
