//! Reads other people's package indexes: the simple API of PEP 503 and PEP 691, and plain pages of links.

mod client;
mod error;
mod html;
mod json;
mod link;

pub(crate) use client::IndexClient;
pub(crate) use error::Error;
pub(crate) use link::{Link, Listing};
