//! What the writers of wheels and archives are given.

use super::stamp::Stamp;
use crate::inspect::archive::Container;
use crate::inspect::facts::Facts;
use crate::model::{Platform, Variant};

/// An audited file as it is on disk, and what it is to be published as.
pub(super) struct Original<'a> {
    pub(super) container: &'a Container,
    /// What the audit read. The writers reuse its digests and metadata, so they need not read the members again.
    pub(super) facts: &'a Facts,
    pub(super) stamp: &'a Stamp,
    pub(super) platform: Platform,
    pub(super) variant: Option<&'a Variant>,
}
