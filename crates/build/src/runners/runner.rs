//! What a backend provides: a [`Runner`], and the [`Capabilities`] that callers ask about.

use std::time::Duration;

use nightwheel_core::Cancel;

use super::{Environment, Error, Log, Task, TaskResult, Workspace};
use crate::config::RunnerSettings;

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
}

/// What one kind of runner can do.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Capabilities {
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
    pub(super) capabilities: Capabilities,
    /// Creates the runner, without contacting it yet.
    pub(super) connect: fn(RunnerSettings, Environment) -> Box<dyn Runner>,
}
