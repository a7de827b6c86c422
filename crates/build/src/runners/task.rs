//! What a runner is asked to run, and how that ended.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use nightwheel_core::Cancel;
use nightwheel_core::process::Exit;

use super::Workspace;
use crate::config::Steps;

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
pub enum Output {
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
    pub outputs: BTreeSet<Output>,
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
