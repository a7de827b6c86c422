//! What the commands do, with no arguments to parse and nothing to print.
//!
//! Start reading at `publish.rs`, which is a whole night from top to bottom.

mod build;
mod bundle;
mod check;
pub mod client;
mod commits;
mod context;
pub(crate) mod daemon;
mod demands;
mod dependencies;
mod error;
mod finish;
mod housekeeping;
mod import;
mod inputs;
mod notices;
pub mod notify;
mod outlook;
mod plan;
mod promote;
mod publish;
mod recipes;
mod remove;
mod running_log;
mod scheduler;
pub mod serve;
mod setbacks;
mod settings;
mod upload;
mod versions;
mod warning;
mod yank;

pub(crate) use build::{ScratchChannel, export_night};
pub(crate) use bundle::{BundleRequest, BundledFile, Bundling, bundle};
pub(crate) use check::{Checkup, check};
pub(crate) use commits::Commits;
pub(crate) use context::{Context, scratch, source_cache, today};
pub(crate) use error::Error;
pub(crate) use finish::Standing;
pub(crate) use import::{ImportReport, ImportRequest, import};
pub(crate) use notices::announce_error;
pub(crate) use plan::{Pinning, Planning, dry_run, select};
pub(crate) use promote::{Destination, PromoteRequest, PromotedFile, VersionChoice, promote};
pub use publish::NightReport;
pub(crate) use publish::publish;
pub(crate) use recipes::load_plan;
pub(crate) use remove::{RemoveReport, RemoveRequest, remove};
pub(crate) use running_log::RunningLog;
pub(crate) use setbacks::setbacks;
pub(crate) use settings::change_settings;
pub(crate) use upload::{UploadReport, report_failure, upload};
pub use upload::{UploadRequest, UploadedFile};
pub(crate) use yank::{YankRequest, yank};
