//! What the writers of wheels and archives are given.

use nightwheel_core::{Platform, Variant, Version};

use super::build_info::Nightly;
use super::settings::Stamp;
use super::version_files::VersionFiles;
use crate::archive::Container;
use crate::facts::Facts;

/// An audited file as it is on disk, and what it is to be published as.
pub(super) struct Original<'a> {
    pub(super) container: &'a Container,
    /// What the audit read. The writers reuse its digests and metadata, so they need not read the members again.
    pub(super) facts: &'a Facts,
    /// Whether a wheel's `RECORD` is wrong, so that even one that keeps its version must be written again.
    pub(super) has_bad_record: bool,
    pub(super) stamp: &'a Stamp,
    /// The version before stamping.
    pub(super) version: &'a Version,
    pub(super) version_files: VersionFiles<'a>,
    pub(super) platform: Platform,
    pub(super) variant: Option<&'a Variant>,
    /// Set if the file is written as a release.
    pub(super) nightly: Option<&'a Nightly>,
}
