//! Gives a night's files a release's version, without building.

mod destination;
mod flow;
mod objections;
mod request;
mod writer;

pub use flow::promote;
pub use request::{Destination, PromoteRequest, PromotedFile, VersionChoice};
