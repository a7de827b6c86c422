//! What the commands do, with no arguments to parse and nothing to print.
//!
//! Start reading at `publish.rs`, which is a whole night from top to bottom.

mod build;
mod check;
pub mod client;
mod context;
pub(crate) mod daemon;
mod error;
mod housekeeping;
mod notices;
pub mod notify;
mod plan;
mod publish;
mod recipes;
mod scheduler;
pub mod serve;
mod settings;
mod upload;
mod warning;
mod yank;

pub(crate) use build::{ScratchChannel, export_night};
pub(crate) use check::{Checkup, check};
pub(crate) use context::{Context, scratch, source_cache, today};
pub(crate) use error::Error;
pub(crate) use notices::announce_error;
pub(crate) use plan::{Pinning, Planning, dry_run, select};
pub use publish::NightReport;
pub(crate) use publish::publish;
pub(crate) use recipes::load_plan;
pub(crate) use settings::change_settings;
pub(crate) use upload::upload;
pub use upload::{UploadRequest, UploadedFile};
pub(crate) use yank::{YankRequest, yank};
