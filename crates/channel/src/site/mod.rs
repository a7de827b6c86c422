//! Renders a channel's pages from its ledger and records.
//!
//! The same ledger and records always give the same bytes. `verify` depends on that: it compares
//! each stored page with what it would render, so a change to a template or a view makes it report
//! the pages of every existing channel.
//!
//! A page that has a template gets a *view*: a struct with exactly the values that the template
//! shows. A template that uses a key which its view lacks fails to render.

mod badge;
mod chart;
mod escape;
mod feed;
#[cfg(test)]
mod fixtures;
mod formats;
mod front;
mod grid;
mod index;
mod night;
mod offers;
mod records;
mod render;
mod status;
mod template;
mod timeline;
mod views;

pub use formats::{checksum_line, generation_of, json};
pub use index::IndexFormat;
pub(crate) use index::{IndexWriter, LOOKS, index_json, write_upstream_page};
pub(super) use offers::Choice;
pub(crate) use records::{Need, PageRecords, needs};
pub(crate) use render::{Content, render};
pub use status::Status;
