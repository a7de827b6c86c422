//! Reads other people's package indexes: the simple API of PEP 503 and PEP 691, and plain pages of links.
//!
//! `client.rs` makes the requests. Nothing that a server sends is trusted to be short or to end: see `limits.rs`.

mod client;
mod error;
mod hashes;
mod html;
mod json;
mod limits;
mod link;
mod listing;
mod page;

pub(crate) use client::{FileHead, IndexClient};
pub(crate) use error::Error;
pub(crate) use limits::{MAX_PAGES, MAX_REQUESTS};
pub(crate) use link::{Link, is_package};
pub(crate) use listing::{Listing, PageLink};
pub(crate) use page::parse_page;
