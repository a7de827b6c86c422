//! The night, commit and version that a file is published with, and what the code for each kind of file is given.

use std::num::NonZeroU32;

use nightwheel_core::{Bump, Night, Platform, Revision, Variant, Version, VersionScheme};

use super::build_info::Nightly;
use super::versions::{Rewriter, VersionFile};
use crate::archive::Container;
use crate::audit::Expected;
use crate::facts::Facts;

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
    /// How the version is put together.
    pub scheme: VersionScheme,
    /// Whether to publish the version as it is, with no bump, date or variant.
    pub keep_version: bool,
    /// The number of the night's fix that this is, which goes into the published version.
    pub fix: Option<NonZeroU32>,
    /// The members that get the published version.
    pub version_files: Vec<VersionFile>,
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
            scheme: VersionScheme::default(),
            keep_version: false,
            fix: None,
            version_files: Vec::new(),
            expected: Expected::default(),
        }
    }

    /// Returns the version to publish for a file whose own version is `own`: `1.2.0` becomes `1.2.0.dev20261220+cpu`.
    /// A fix is not part of it yet.
    pub fn version_for(&self, own: &Version) -> Version {
        let base = self.base.as_ref().unwrap_or(own);
        if self.keep_version {
            return base.clone();
        }
        self.scheme
            .version(base, self.bump, self.night, self.expected.variant.as_ref())
    }

    /// Whether an unchanged source gets the same version on every night.
    pub fn is_undated(&self) -> bool {
        !self.keep_version && !self.scheme.format().has_date()
    }

    /// Whether the version gets the commit's hash, which does not sort.
    pub fn has_hash(&self) -> bool {
        !self.keep_version && self.scheme.format().has_commit()
    }
}

/// An audited file as it is on disk, and what it is to be published as.
pub(crate) struct Stamping<'a> {
    pub(super) container: &'a Container,
    /// What the audit read. Its digests and metadata are reused, so that the members need not be read again.
    pub(super) facts: &'a Facts,
    /// Whether a wheel's `RECORD` is wrong, so that even one that keeps its version must be written again.
    pub(super) has_bad_record: bool,
    pub(super) stamp: &'a Stamp,
    /// The version before stamping.
    pub(super) version: &'a Version,
    pub(super) rewriter: Rewriter<'a>,
    pub(super) platform: Platform,
    pub(super) variant: Option<&'a Variant>,
    /// Set if the file is written as a release.
    pub(super) nightly: Option<&'a Nightly>,
}
