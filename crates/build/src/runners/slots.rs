//! Limits how many jobs each runner runs at once.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::backends;
use crate::config::RunnerSettings;

const MAX_SLOTS_PER_RUNNER: usize = 1024;

/// A runner's position in its fleet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunnerId(pub usize);

/// A counting semaphore for each runner.
pub struct Slots {
    free: Mutex<Vec<usize>>,
    freed: Condvar,
    total: usize,
}

/// One slot of one runner. It is freed when this is dropped.
pub struct Permit<'a> {
    slots: &'a Slots,
    pub runner: RunnerId,
}

impl Slots {
    pub fn new(runners: &[RunnerSettings]) -> Self {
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

    pub fn total(&self) -> usize {
        self.total
    }

    /// Takes a slot of the first candidate that has one free, waiting for up to `timeout`.
    pub fn take(&self, candidates: &[RunnerId], timeout: Duration) -> Option<Permit<'_>> {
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
