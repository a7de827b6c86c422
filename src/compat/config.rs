//! publish.toml and recipes, as release 0.1.0 had them.
//!
//! The structs here have public fields and the enum is exhaustive, so none of them can gain a
//! member. They convert into their successors, and read only the keys of that release.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::retention::Retention;
use crate::model::{Many, Name, Pattern, Platform, Site, Variant};
use crate::project;
use crate::project::DaemonSettings;
pub use crate::project::{
    ArchiveSettings, Axes, AxisValue, BuildSettings, Cell, CheckSettings, Error, FILE_NAME,
    FetchSettings, HostShell, Inside, Matrix, Notify, NotifyKind, PathPattern, Recipe, Resources,
    ScheduleSettings, Settings, Shell, SourceSettings, Steps, StoreSettings, TestSettings, Trigger,
    WebUrl, WheelSettings, When, nearest,
};
use crate::store::Location;
use crate::support::process::Secrets;

/// publish.toml, with its paths made absolute.
#[derive(Debug, Clone)]
pub struct Config {
    pub path: PathBuf,
    pub file: PublishFile,
    pub store: Location,
    pub work: PathBuf,
}

/// The keys of publish.toml.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishFile {
    pub title: Option<String>,
    pub default_variant: Option<Variant>,
    pub recipes: Option<String>,
    pub work_dir: Option<String>,
    #[serde(default)]
    pub secrets: Many<String>,
    #[serde(default)]
    pub skip_unchanged: bool,
    pub store: StoreSettings,
    #[serde(default)]
    pub schedule: ScheduleSettings,
    pub retention: Option<Retention>,
    #[serde(default)]
    pub daemon: DaemonSettings,
    #[serde(default)]
    pub notify: Vec<Notify>,
    #[serde(default)]
    pub runner: Vec<RunnerSettings>,
}

/// Where a runner runs steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunnerKind {
    #[default]
    Local,
    Ssh,
    Slurm,
}

/// The keys of `[[runner]]`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunnerSettings {
    pub kind: RunnerKind,
    pub name: Option<Name>,
    #[serde(default)]
    pub platforms: Many<Pattern>,
    #[serde(default)]
    pub labels: Many<String>,
    pub slots: Option<NonZeroUsize>,
    pub native: Option<Platform>,
    pub container_engine: Option<String>,
    pub host: Option<String>,
    pub dir: Option<String>,
    pub shell: Option<HostShell>,
    pub partition: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
}

impl Config {
    /// Reads the named file, or else the nearest publish.toml at or above the working folder.
    pub fn find(named: Option<&Path>) -> Result<Self, Error> {
        Self::from_current(project::Config::find(named)?)
    }

    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::from_current(project::Config::load(path)?)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn recipes_folder(&self) -> PathBuf {
        self.to_current().recipes_folder()
    }

    pub fn recipes(&self) -> Result<Vec<Recipe>, Error> {
        self.to_current().recipes()
    }

    pub fn site(&self) -> Site {
        self.to_current().site()
    }

    pub fn withholds(&self, variable: &str) -> bool {
        self.to_current().withholds(variable)
    }

    pub fn secrets(&self) -> Secrets {
        self.to_current().secrets()
    }

    /// The file is read again, so that a key which these types cannot hold is refused and not dropped.
    fn from_current(config: project::Config) -> Result<Self, Error> {
        Ok(Self {
            file: project::read_toml(&config.path)?,
            path: config.path,
            store: config.store,
            work: config.work,
        })
    }

    #[allow(clippy::needless_update, reason = "a new key must need no change here")]
    pub(super) fn to_current(&self) -> project::Config {
        let old = self.file.clone();
        let file = project::PublishFile {
            title: old.title,
            default_variant: old.default_variant,
            recipes: old.recipes,
            work_dir: old.work_dir,
            secrets: old.secrets,
            skip_unchanged: old.skip_unchanged,
            schedule: old.schedule,
            retention: old.retention,
            daemon: old.daemon,
            notify: old.notify,
            runner: current_runners(&old.runner),
            ..project::PublishFile::with_store(old.store)
        };
        project::Config {
            path: self.path.clone(),
            file,
            store: self.store.clone(),
            work: self.work.clone(),
        }
    }
}

impl RunnerSettings {
    pub fn name(&self) -> String {
        self.to_current().name()
    }

    #[allow(clippy::needless_update, reason = "a new key must need no change here")]
    pub(super) fn to_current(&self) -> project::RunnerSettings {
        let old = self.clone();
        project::RunnerSettings {
            kind: match old.kind {
                RunnerKind::Local => project::RunnerKind::Local,
                RunnerKind::Ssh => project::RunnerKind::Ssh,
                RunnerKind::Slurm => project::RunnerKind::Slurm,
            },
            name: old.name,
            platforms: old.platforms,
            labels: old.labels,
            slots: old.slots,
            native: old.native,
            container_engine: old.container_engine,
            host: old.host,
            dir: old.dir,
            shell: old.shell,
            partition: old.partition,
            args: old.args,
            ..project::RunnerSettings::default()
        }
    }
}

pub(super) fn current_runners(runners: &[RunnerSettings]) -> Vec<project::RunnerSettings> {
    runners.iter().map(RunnerSettings::to_current).collect()
}
