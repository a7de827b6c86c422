//! What the commands do, with no arguments to parse and nothing to print.
//!
//! Start reading at `publish.rs`, which is a whole night from top to bottom.

mod build;
mod bundle;
mod check;
pub mod client;
mod commits;
mod context;
pub mod daemon;
mod dependencies;
mod diagnosis;
mod error;
mod expectations;
mod finish;
mod housekeeping;
mod import;
mod index;
mod inputs;
mod notices;
pub mod notify;
mod plan;
mod promote;
mod publish;
mod recipes;
mod remove;
mod running_log;
mod scheduler;
pub mod serve;
mod settings;
mod upcoming;
mod upload;
mod versions;
mod warning;
mod yank;

pub use build::{ScratchChannel, export_night};
pub use bundle::{BundleRequest, BundledFile, Bundling, bundle};
pub use check::{Checkup, check};
pub use commits::Commits;
pub use context::{Context, today};
pub use diagnosis::changes_since_success;
pub use error::Error;
pub use finish::NightStatus;
pub use import::{ImportReport, ImportRequest, import};
pub use notices::announce_error;
pub use plan::{Pinning, Planning, dry_run, select};
pub use promote::{Destination, PromoteRequest, PromotedFile, VersionChoice, promote};
pub use publish::NightReport;
pub use publish::publish;
pub use recipes::load_plan;
pub use remove::{RemoveReport, RemoveRequest, remove};
pub use running_log::RunningLog;
pub use settings::change_settings;
pub use upload::{UploadReport, report_failure, upload};
pub use upload::{UploadRequest, UploadedFile};
pub use yank::{YankRequest, yank};
