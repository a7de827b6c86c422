//! The connected runners of one run, and the slots that limit how many jobs each runs at once.

use std::time::Duration;

use nightwheel_core::Cancel;
use parking_lot::{Condvar, Mutex};

use super::{Environment, Fleet, Runner, RunnerId, Workspace, backends, connect};
use crate::config::RunnerSettings;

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
    pub(crate) fn wait_for(&self, candidates: &[RunnerId], cancel: &Cancel) -> Option<Slot<'_>> {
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

const MAX_SLOTS_PER_RUNNER: usize = 1024;

/// A counting semaphore for each runner.
struct Slots {
    free: Mutex<Vec<usize>>,
    freed: Condvar,
    total: usize,
}

/// One slot of one runner. It is freed when this is dropped.
struct Permit<'a> {
    slots: &'a Slots,
    runner: RunnerId,
}

impl Slots {
    fn new(runners: &[RunnerSettings]) -> Self {
        let count = |runner: &RunnerSettings| match runner.slots {
            Some(slots) => slots.get().min(MAX_SLOTS_PER_RUNNER),
            None => backends::capabilities(runner).default_slots,
        };
        let free: Vec<usize> = runners.iter().map(count).collect();
        Self {
            total: free.iter().sum(),
            free: Mutex::new(free),
            freed: Condvar::new(),
        }
    }

    fn total(&self) -> usize {
        self.total
    }

    /// Takes a slot of the first candidate that has one free, waiting for up to `timeout`.
    fn take(&self, candidates: &[RunnerId], timeout: Duration) -> Option<Permit<'_>> {
        let mut free = self.free.lock();
        let all_busy = |free: &mut Vec<usize>| candidates.iter().all(|id| free[id.0] == 0);
        self.freed.wait_while_for(&mut free, all_busy, timeout);
        let runner = *candidates.iter().find(|id| free[id.0] > 0)?;
        free[runner.0] -= 1;
        Some(Permit {
            slots: self,
            runner,
        })
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.slots.free.lock()[self.runner.0] += 1;
        self.slots.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_runner_gives_way_to_the_next_and_is_free_again_after_a_drop() {
        let one_slot = RunnerSettings {
            slots: 1.try_into().ok(),
            ..RunnerSettings::default()
        };
        let slots = Slots::new(&[one_slot.clone(), one_slot]);
        let take = || slots.take(&[RunnerId(0), RunnerId(1)], Duration::ZERO);

        let first = take().unwrap();
        let second = take().unwrap();
        assert_eq!([first.runner, second.runner], [RunnerId(0), RunnerId(1)]);
        assert!(take().is_none());
        drop(second);
        assert_eq!(take().unwrap().runner, RunnerId(1));
    }
}
