//! The stages of a job: checkout, build, package, test, and the provenance that its files are published with.
//! None imports another.

pub(super) mod build;
pub(super) mod checkout;
pub(super) mod package;
pub(super) mod provenance;
pub(super) mod test;
