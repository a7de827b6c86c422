//! What the commands do, with no arguments to parse and nothing to print.
//!
//! Start reading at `night/publish.rs`, which is a whole night from top to bottom.

pub mod client;
mod commits;
mod context;
pub mod daemon;
mod dependencies;
mod error;
mod import;
mod index;
mod local;
mod maintain;
mod night;
mod promote;
pub(crate) mod recipes;
pub mod serve;
mod tracks;
mod upload;
mod warning;

pub use commits::Commits;
pub use context::{Context, today};
pub use error::Error;
pub use import::{ImportReport, ImportRequest, import};
pub use local::bundle::{BundleRequest, BundledFile, Bundling, bundle};
pub use local::check::{Checkup, check};
pub use maintain::remove::{RemoveReport, RemoveRequest, remove};
pub use maintain::settings::change_settings;
pub use maintain::yank::{YankRequest, yank};
pub use night::build::{ScratchChannel, export_night};
pub use night::diagnosis::changes_since_success;
pub use night::finish::NightResult;
pub use night::notify::compose::announce_error;
pub use night::plan::{Pinning, Planning, dry_run, select};
pub use night::publish::NightReport;
pub use night::publish::publish;
pub use night::running_log::RunningLog;
pub use promote::{Destination, PromoteRequest, PromotedFile, VersionChoice, promote};
pub use recipes::load_plan;
pub use tracks::{
    Lifetime, Preview, delete_expired_previews, open_track, recover_tracks, set_lifetime,
    unknown_track,
};
pub use upload::{UploadReport, report_failure, upload};
pub use upload::{UploadRequest, UploadedFile};
