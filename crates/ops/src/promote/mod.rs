//! Gives a night's files a release's version, without building.

mod flow;
mod objections;
mod request;

pub use flow::promote;
pub use request::{Destination, PromoteRequest, PromotedFile, VersionChoice};
