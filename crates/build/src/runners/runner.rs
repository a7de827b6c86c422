//! What a backend provides and what it is given: a [`Runner`], its [`RunnerAbilities`], and the [`Task`] that it runs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_core::process::Exit;
use nightwheel_core::{Cancel, TrackName};

use super::isolation::Isolation;
use super::{Log, Workspace};
use crate::config::{Config, RunnerSettings, Steps};

/// How long a runner has to stop and remove what it started, once the run is cancelled.
pub(super) const CLEANUP_TIMEOUT: Duration = Duration::from_millis(2500);

/// A machine or cluster that runs steps.
pub trait Runner: Send + Sync {
    /// Runs the task's steps in order until one fails, and writes their output to `log`.
    ///
    /// When it returns, no process of the task is left, and after a success the task's outputs
    /// are in the workspace's source folder on this machine.
    fn run(&self, task: &Task, log: &Log) -> Result<TaskResult, Error>;

    /// Contacts the runner, and returns a short description of it.
    fn check(&self, cancel: &Cancel) -> Result<String, Error>;

    /// Removes whatever the runner keeps for a workspace.
    fn release(&self, _workspace: &Workspace) {}

    /// Whether its machine runs Windows, which decides the default shell.
    fn is_windows(&self) -> bool {
        cfg!(windows)
    }

    /// Returns the command that starts this version of Python on its machine.
    fn python(&self, version: &str) -> String {
        usual_python(version, self.is_windows())
    }
}

pub(super) fn usual_python(version: &str, uses_launcher: bool) -> String {
    if uses_launcher {
        format!("py -{version}")
    } else {
        format!("python{version}")
    }
}

/// What one kind of runner can do.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct RunnerAbilities {
    /// Its steps run on this very machine, so it has the labels that `--label` gives.
    pub is_this_machine: bool,
    /// Unless its config says otherwise, it can run the programs of this machine's platform and no others.
    pub has_host_platform: bool,
    /// Its steps work in this machine's work folder, so what they leave outlasts the job.
    pub shares_work_folder: bool,
    /// It can run one task on several nodes at once.
    pub multi_node: bool,
    /// Its tasks outlive this process, and a later run can follow them to their end.
    pub resumable: bool,
    /// How many jobs it runs at once, unless its config says.
    pub default_slots: usize,
}

/// The entry points of one kind of runner.
pub(super) struct Backend {
    pub(super) capabilities: RunnerAbilities,
    /// Creates the runner, without contacting it yet.
    pub(super) connect: fn(RunnerSettings, Environment) -> Box<dyn Runner>,
}

/// The value of an environment variable. The runner spells a path as the step's machine sees it.
#[derive(Debug, Clone)]
pub enum Value {
    Text(String),
    /// A file or folder on this machine that the step reads.
    Input(PathBuf),
    /// A path inside the job's copy of the source.
    InSource(String),
    /// The folder that is kept between nights for the recipe of this name.
    Cache(String),
}

/// Something that the steps make, and that a remote runner must bring back.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskOutput {
    /// A folder of the source, with all that is in it.
    Folder(String),
    /// The wheels anywhere below a folder of the source.
    Wheels(String),
}

/// A list of steps, with all that a runner needs to run them.
pub struct Task<'a> {
    pub workspace: &'a Workspace,
    /// A name that is unique among the workspace's tasks: `build`, `test-smoke-1`.
    pub label: String,
    pub steps: &'a Steps,
    pub env: Vec<(String, Value)>,
    /// A Python virtual environment inside the source, to put on `PATH`.
    pub environment: Option<String>,
    pub outputs: BTreeSet<TaskOutput>,
    /// Whether to print `image: ID` after the steps, if they run in a container.
    pub prints_image: bool,
    /// The timeout for all the steps together. The night's deadline arrives through `cancel`.
    pub time: Duration,
    pub cancel: &'a Cancel,
}

/// How a task ended.
#[derive(Debug, Clone, Copy)]
pub struct TaskResult {
    pub exit: Exit,
    /// The index of the step that ended the task, if the runner knows it.
    pub step: Option<usize>,
    /// How long the task waited in the runner's own queue.
    pub queued: Duration,
}

impl TaskResult {
    /// The result on a runner that has no queue.
    pub(super) fn unqueued(exit: Exit, step: Option<usize>) -> Self {
        Self {
            exit,
            step,
            queued: Duration::ZERO,
        }
    }
}

/// Why a runner could not run a task. A step that fails is a result, and not one of these.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot start `{program}`: {cause}")]
    #[diagnostic(help("install it, and check `PATH`: cron and systemd give a short one"))]
    Start {
        program: String,
        #[source]
        cause: std::io::Error,
    },
    #[error("the runner `{runner}` cannot be used: {cause}")]
    #[diagnostic(help(
        "`nightwheel check` tries every runner; an ssh host's key must be known, and login must need no prompt"
    ))]
    Unreachable { runner: String, cause: String },
    /// The connection or the node failed while the task ran.
    #[error("the runner `{runner}` was lost: {cause}")]
    #[diagnostic(help("this is no fault of the build; run the job again"))]
    Lost { runner: String, cause: String },
    #[error("cannot use the work folder: {0}")]
    #[diagnostic(help("check its permissions and free space"))]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Transfer(#[from] nightwheel_package::archive::Error),
}

/// What every step inherits from this process and its config.
#[derive(Clone)]
pub struct Environment {
    /// The folder that holds each recipe's `CACHE_DIR`.
    pub caches: PathBuf,
    /// Says whether a variable of this process must be hidden from steps.
    pub withheld: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// The channel that the steps build for.
    pub track: TrackName,
    /// Set if that is a preview.
    pub isolation: Option<Isolation>,
}

impl Environment {
    pub fn of(config: &Config) -> Self {
        let config = config.clone();
        Self {
            caches: config.work.recipe_caches(),
            track: config.track_name(),
            isolation: Isolation::of(&config),
            withheld: Arc::new(move |name| config.withholds(name)),
        }
    }

    /// Like [`Self::shell_command`], for a line that runs the source's own code.
    pub fn command_in_source(&self, line: &str) -> std::io::Result<Command> {
        let mut command = self.shell_command(line);
        if let Some(isolation) = &self.isolation {
            isolation.apply(&mut command, &self.caches)?;
        }
        Ok(command)
    }

    /// Like [`Self::command`], for a line that this machine's shell runs.
    pub fn shell_command(&self, line: &str) -> Command {
        let mut command = self.command(if cfg!(windows) { "cmd" } else { "sh" });
        #[cfg(unix)]
        command.args(["-ec", line]);
        // `cmd` does not undo Rust's quoting of an argument, and it reads only one line.
        #[cfg(windows)]
        {
            let lines = line.lines().filter(|line| !line.trim().is_empty());
            let line = Vec::from_iter(lines).join("&& ");
            std::os::windows::process::CommandExt::raw_arg(
                &mut command,
                format!("/D /S /C \"{line}\""),
            );
        }
        command
    }

    /// Returns a command that inherits no withheld variable, and none that a step could mistake
    /// for one of its job's own.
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
