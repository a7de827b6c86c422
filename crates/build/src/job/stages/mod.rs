//! The stages of a job, in the order in which they run. None imports another.

pub(super) mod build;
pub(super) mod checkout;
pub(super) mod package;
pub(super) mod provenance;
pub(super) mod test;
