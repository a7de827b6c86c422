//! The connected runners of one run, shared by its jobs.

use std::time::Duration;

use nightwheel_core::Cancel;

use super::{Environment, Fleet, Permit, Runner, RunnerId, Slots, Workspace, connect};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A fleet's runners and their slots.
pub struct RunnerPool {
    fleet: Fleet,
    runners: Vec<Box<dyn Runner>>,
    slots: Slots,
}

/// The right to run tasks on one runner, until this is dropped.
pub struct Slot<'a> {
    pool: &'a RunnerPool,
    permit: Permit<'a>,
}

impl RunnerPool {
    pub fn new(fleet: Fleet, environment: &Environment) -> Self {
        let runners = fleet.runners.iter();
        Self {
            runners: runners.map(|runner| connect(runner, environment)).collect(),
            slots: Slots::new(&fleet.runners),
            fleet,
        }
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn total_slots(&self) -> usize {
        self.slots.total()
    }

    /// Takes a slot of the first candidate that has one free, waiting for up to `timeout`.
    pub fn take(&self, candidates: &[RunnerId], timeout: Duration) -> Option<Slot<'_>> {
        let permit = self.slots.take(candidates, timeout)?;
        Some(Slot { pool: self, permit })
    }

    /// Waits for a slot of any candidate. Returns `None` if the run is cancelled first.
    pub fn wait_for(&self, candidates: &[RunnerId], cancel: &Cancel) -> Option<Slot<'_>> {
        while !cancel.is_cancelled() {
            if let Some(slot) = self.take(candidates, CANCEL_POLL_INTERVAL) {
                return Some(slot);
            }
        }
        None
    }

    /// Has every runner remove what it keeps for a workspace.
    pub fn release(&self, workspace: &Workspace) {
        for runner in &self.runners {
            runner.release(workspace);
        }
    }
}

impl Slot<'_> {
    pub fn id(&self) -> RunnerId {
        self.permit.runner
    }

    pub fn runner(&self) -> &dyn Runner {
        &*self.pool.runners[self.id().0]
    }

    pub fn runner_name(&self) -> String {
        self.pool.fleet.name(self.id())
    }
}
