//! Gives a night's files a release's version, without building.

mod flow;
mod objections;
mod pypi;
mod request;

pub(crate) use flow::promote;
pub(crate) use request::{Destination, PromoteRequest, PromotedFile, VersionChoice};
