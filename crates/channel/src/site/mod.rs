//! Renders a channel's pages from its ledger and records.
//!
//! The same ledger and records always give the same bytes. `verify` depends on that: it compares
//! each stored page with what it would render, so a change to a template or a view makes it report
//! the pages of every existing channel.
//!
//! A page that has a template gets a *view*: a struct with exactly the values that the template
//! shows. A template that uses a key which its view lacks fails to render.

#[cfg(test)]
mod fixtures;
mod formats;
mod front;
mod index;
mod install;
mod install_commands;
mod night;
mod plots;
mod records;
mod render;
mod status;
mod summaries;
mod template;
mod timeline;
mod views;

pub use formats::{checksum_line, generation_of, json};
pub use index::IndexFormat;
pub(crate) use index::{
    IndexWriter, LOOKS, Selection, index_json, project_list, write_upstream_page,
};
pub(crate) use install_commands::install_commands;
pub(crate) use records::{Linker, Need, PageRecords, needs};
pub(crate) use render::{Content, EXPIRED_FRONT_PAGE, FIRST_FRONT_PAGE, render};
pub use status::{NightStatus, Status, TargetStatus, TrackLink};
