//! Reads a project's publish.toml and recipes into checked types.
//!
//! The doc comments of the keys are the text of docs/config.md, which `nightwheel generate reference config` prints.

mod cell;
mod document;
mod error;
mod load;
mod matrix;
mod publish;
mod recipe;
mod runner;
pub mod schedule;
mod secrets;
mod steps;
mod store;
mod values;

use error::Problem;

pub use cell::{Axes, AxisValue, Cell, When};
pub use error::{Error, FILE_NAME, nearest};
pub use load::{Config, read_toml};
pub use matrix::Matrix;
pub use publish::{
    DaemonSettings, ExpectSettings, Notify, NotifyKind, PublishFile, ScheduleSettings, Trigger,
};
pub use recipe::{
    ArchiveSettings, FetchSettings, Portability, Recipe, RecipeSettings, SourceSettings,
    VersionSource, WheelSettings,
};
pub use runner::{HostShell, RunnerKind, RunnerSettings};
pub use steps::{BuildSettings, CheckSettings, Resources, Shell, Steps, TestSettings};
pub use store::StoreSettings;
pub use values::{VariableName, WebUrl};
