//! Where steps run, as release 0.1.0 had it.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::config::{RunnerSettings, current_runners};
use crate::runners::{self, Permit, RunnerId};
pub use crate::runners::{
    Environment as Surroundings, Error, Log, Output, Runner, Task, TaskResult as Ran, Value,
    Workspace, remove_tree,
};

pub fn connect(settings: &RunnerSettings, surroundings: &Surroundings) -> Box<dyn Runner> {
    runners::connect(&settings.to_current(), surroundings)
}

/// Limits how many steps each runner runs at once.
pub struct Slots {
    slots: runners::Slots,
    pub total: usize,
}

/// A place on one runner, which is freed when this is dropped.
pub struct Slot<'a> {
    _permit: Permit<'a>,
    pub runner: usize,
}

// The released types have these auto traits, which `parking_lot`'s mutex lacks. They are right,
// because a panic under one of their locks at worst loses a line of a log.
impl RefUnwindSafe for Slots {}
impl UnwindSafe for Slot<'_> {}
impl RefUnwindSafe for Slot<'_> {}
impl RefUnwindSafe for Log {}

impl Slots {
    pub fn new(runners: &[RunnerSettings]) -> Self {
        let slots = runners::Slots::new(&current_runners(runners));
        Self {
            total: slots.total(),
            slots,
        }
    }

    /// Takes a slot of the first candidate that has one free, waiting for up to `timeout`.
    pub fn take(&self, candidates: &[usize], timeout: Duration) -> Option<Slot<'_>> {
        let candidates: Vec<_> = candidates.iter().copied().map(RunnerId).collect();
        let permit = self.slots.take(&candidates, timeout)?;
        Some(Slot {
            runner: permit.runner.0,
            _permit: permit,
        })
    }
}

impl Workspace {
    /// Whether an earlier run handed this workspace's build to a cluster.
    pub fn builds_on_cluster(&self) -> bool {
        self.detached_script("build").exists()
    }
}
