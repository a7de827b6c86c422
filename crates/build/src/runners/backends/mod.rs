//! One file or folder for each kind of runner. Once the config is read, nothing else asks which kind one is.

mod local;
mod slurm;
mod ssh;

use super::runner::{Backend, RunnerAbilities};
use super::{Environment, Runner};
use crate::config::{RunnerKind, RunnerSettings};

fn backend(kind: RunnerKind) -> Backend {
    match kind {
        RunnerKind::Local => local::backend(),
        RunnerKind::Ssh => ssh::backend(),
        RunnerKind::Slurm => slurm::backend(),
    }
}

pub(super) fn capabilities(settings: &RunnerSettings) -> RunnerAbilities {
    backend(settings.kind).capabilities
}

/// Creates a runner. It is first contacted when it is used.
pub fn connect(settings: &RunnerSettings, environment: &Environment) -> Box<dyn Runner> {
    (backend(settings.kind).connect)(settings.clone(), environment.clone())
}
