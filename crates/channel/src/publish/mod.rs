//! Gets files into a channel.
//!
//! Whoever brings a file makes it an `Incoming`. `files` uploads those, and each commit in `batch`, `mend` and `mirror`
//! lists them with `Transaction::add_files`. `publisher` takes the packages of jobs and uploads that far.

pub(crate) mod batch;
pub(crate) mod files;
mod fix_version;
pub(crate) mod incoming;
pub(crate) mod mend;
pub(crate) mod mirror;
pub(crate) mod provenance;
pub(crate) mod publisher;
pub(crate) mod required_wheels;
pub(crate) mod shared_night;
pub(crate) mod siblings;
pub(crate) mod symbols;
