//! Publishes files that were built elsewhere. They join the flow at the audit. Start at `flow.rs`.

mod candidates;
mod failure;
mod flow;
mod request;

pub use failure::report_failure;
pub use flow::{UploadReport, upload};
pub use request::{UploadRequest, UploadedFile};
