//! Adopts files that were published elsewhere, byte for byte.
//!
//! `flow.rs` is the whole of it. It takes an index, a folder or a bucket through `files.rs`, and another channel through `nights.rs`.
//! The files of a site are found by `crawl.rs`, and those of a folder or a bucket by `contents.rs`.
//! `in_place` adopts those of the store itself.

mod contents;
mod crawl;
mod files;
mod flow;
mod in_place;
mod nights;
mod offer;
mod request;
mod selection;
mod source;

pub use flow::import;
pub use request::{ImportReport, ImportRequest};
