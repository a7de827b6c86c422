//! Reads a project's publish.toml and recipes into checked types.
//!
//! The doc comments of the keys are the text of docs/config.md, which `nightwheel generate reference config` prints.

mod cell;
mod document;
mod error;
mod expect;
mod github;
mod load;
mod matrix;
mod publish;
mod recipe;
mod runner;
pub mod schedule;
mod secrets;
mod steps;
mod store;
mod track;
mod values;

pub(crate) use cell::is_python_version;
use error::Problem;

pub(crate) use cell::{Axes, AxisValue};
pub use cell::{Cell, When};
pub use error::{Error, FILE_NAME, nearest};
pub use expect::ExpectSettings;
pub use load::Config;
pub use matrix::Matrix;
pub(crate) use publish::ScheduleSettings;
pub use publish::{Notify, NotifyKind, PublishFile, Trigger};
pub(crate) use recipe::{
    ArchiveSettings, FetchSettings, Portability, SourceSettings, WheelSettings,
};
pub use recipe::{Recipe, RecipeSettings, VersionSource};
pub(crate) use runner::{HostShell, RunnerKind, RunnerSettings};
pub(crate) use steps::{BuildSettings, CheckSettings, Resources, TestSettings};
pub use steps::{Shell, Steps};
pub use store::StoreSettings;
pub use track::TrackSettings;
pub use values::{VariableName, WebUrl};
