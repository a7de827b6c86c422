//! Reads a project's publish.toml and recipes into checked types.

mod defaults;
mod document;
mod error;
mod expect;
mod load;
mod matrix;
mod publish;
mod recipe;
mod runner;
pub mod schedule;
mod secrets;
mod steps;
mod store;
mod web_url;
pub mod work_folder;

use error::Problem;
pub use load::{Config, read_toml};

pub use error::{Error, FILE_NAME, nearest};
pub use expect::ExpectSettings;
pub use matrix::{Axes, AxisValue, Cell, Matrix, When};
pub use publish::{DaemonSettings, PublishFile};
pub use publish::{Notify, NotifyKind, ScheduleSettings, Trigger};
pub use recipe::{ArchiveSettings, FetchSettings, Recipe, Settings, SourceSettings, WheelSettings};
pub use recipe::{Portability, VersionSource};
pub use runner::HostShell;
pub use runner::{RunnerKind, RunnerSettings};
pub use steps::VariableName;
pub use steps::{BuildSettings, CheckSettings, Resources, Shell, Steps, TestSettings};
pub use store::StoreSettings;
pub use web_url::WebUrl;
