//! Reads a project's publish.toml and recipes into checked types.

mod config;
mod defaults;
mod document;
mod error;
mod expect;
mod matrix;
mod publish;
mod recipe;
mod runner;
pub mod schedule;
mod secrets;
mod steps;
mod store;
mod web_url;
pub(crate) mod work_folder;

pub(crate) use config::{Config, read_toml};
use error::Problem;
pub use error::{Error, FILE_NAME, nearest};
pub(crate) use expect::ExpectSettings;
pub use matrix::{Axes, AxisValue, Cell, Matrix, When};
pub(crate) use publish::{DaemonSettings, PublishFile};
pub use publish::{Notify, NotifyKind, ScheduleSettings, Trigger};
pub use recipe::{ArchiveSettings, FetchSettings, Recipe, Settings, SourceSettings, WheelSettings};
pub(crate) use recipe::{Portability, VersionFile, VersionPattern, VersionSource};
pub use runner::HostShell;
pub(crate) use runner::{RunnerKind, RunnerSettings};
pub(crate) use steps::VariableName;
pub use steps::{
    BuildSettings, CheckSettings, Inside, PathPattern, Resources, Shell, Steps, TestSettings,
};
pub use store::StoreSettings;
pub use web_url::WebUrl;
