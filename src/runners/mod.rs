//! Runs a job's commands: on this machine, on an ssh host, or on a Slurm cluster.

mod local;
mod log;
mod script;
mod slots;
mod slurm;
mod ssh;
mod workspace;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

pub use log::Log;
pub use slots::{Slot, Slots};
pub use workspace::{Workspace, remove_tree};

use crate::model::Cancel;
use crate::project::{RunnerKind, RunnerSettings, Steps};
use crate::support::process::Exit;

/// How long a runner has to stop and remove what it started, once the run is cancelled.
const CLEANUP_TIME: Duration = Duration::from_millis(2500);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot start `{program}`: {cause}")]
    #[diagnostic(help("install it, and check `PATH`: cron and systemd give a short one"))]
    Start {
        program: String,
        cause: std::io::Error,
    },
    #[error("the runner `{runner}` cannot be used: {cause}")]
    #[diagnostic(help(
        "`nightwheel check` tries every runner; an ssh host's key must be known, and login must need no prompt"
    ))]
    Unreachable { runner: String, cause: String },
    #[error("the runner `{runner}` was lost: {cause}")]
    #[diagnostic(help("this is no fault of the build; run the job again"))]
    Lost { runner: String, cause: String },
    #[error("cannot use the work folder: {0}")]
    #[diagnostic(help("check its permissions and free space"))]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Transfer(#[from] crate::inspect::archive::Error),
}

/// A variable's value. A path is spelled as the machine that runs the step sees it.
#[derive(Debug, Clone)]
pub enum Value {
    Text(String),
    /// A file or folder of this machine that the step reads.
    Input(PathBuf),
    /// A path in the job's copy of the source.
    InSource(String),
    /// The recipe's folder that is kept between nights.
    Cache(String),
}

/// What a step makes that must come back from another machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Output {
    Folder(String),
    /// The wheels anywhere below a folder.
    Wheels(String),
}

pub struct Task<'a> {
    pub workspace: &'a Workspace,
    /// Tells the workspace's tasks apart: `build`, `test-smoke-1`.
    pub label: String,
    pub steps: &'a Steps,
    pub env: Vec<(String, Value)>,
    /// A virtual environment in the source, to put on `PATH`.
    pub environment: Option<String>,
    pub outputs: std::collections::BTreeSet<Output>,
    /// For all the steps together. The night's deadline arrives through `cancel`.
    pub time: Duration,
    pub cancel: &'a Cancel,
}

#[derive(Debug, Clone, Copy)]
pub struct Ran {
    pub exit: Exit,
    /// The place in `run` of the command that ended the task, if it is known.
    pub step: Option<usize>,
    pub queued: Duration,
}

pub trait Runner: Send + Sync {
    fn run(&self, task: &Task, log: &Log) -> Result<Ran, Error>;

    /// Says how the runner answered, or why it cannot be used.
    fn check(&self, cancel: &Cancel) -> Result<String, Error>;

    /// Removes what the runner keeps of a workspace.
    fn release(&self, _workspace: &Workspace) {}

    /// Whether its machine runs Windows, which decides the default shell.
    fn is_windows(&self) -> bool {
        cfg!(windows)
    }
}

/// What runners need of the config.
#[derive(Clone)]
pub struct Surroundings {
    /// Holds each recipe's `CACHE_DIR`.
    pub caches: PathBuf,
    /// Variables of this process that no step may see.
    pub withheld: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Surroundings {
    /// A command without the secrets, and without variables that would pass for the job's own.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (variable, _) in std::env::vars_os() {
            let name = variable.to_string_lossy();
            if (self.withheld)(&name) || name.starts_with("NIGHTLY_") || name.starts_with("MATRIX_")
            {
                command.env_remove(&variable);
            }
        }
        command
    }
}

pub fn connect(settings: &RunnerSettings, surroundings: &Surroundings) -> Box<dyn Runner> {
    let (settings, surroundings) = (settings.clone(), surroundings.clone());
    match settings.kind {
        RunnerKind::Local => Box::new(local::Local {
            settings,
            surroundings,
        }),
        RunnerKind::Ssh => Box::new(ssh::Ssh::new(settings, surroundings)),
        RunnerKind::Slurm => Box::new(slurm::Slurm {
            settings,
            surroundings,
        }),
    }
}
