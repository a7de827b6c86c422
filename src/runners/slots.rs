//! How many steps each runner runs at once.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::project::{RunnerKind, RunnerSettings};

pub struct Slots {
    free: Mutex<Vec<usize>>,
    freed: Condvar,
    pub total: usize,
}

/// A place on one runner, given back when dropped.
pub struct Slot<'a> {
    slots: &'a Slots,
    pub runner: usize,
}

impl Slots {
    pub fn new(runners: &[RunnerSettings]) -> Self {
        let usual = |kind| match kind {
            RunnerKind::Local => std::thread::available_parallelism()
                .map_or(2, usize::from)
                .clamp(2, 8),
            RunnerKind::Ssh => 1,
            RunnerKind::Slurm => 16,
        };
        let free: Vec<usize> = runners
            .iter()
            .map(|runner| {
                runner
                    .slots
                    .map_or(usual(runner.kind), |slots| slots.get().min(1024))
            })
            .collect();
        Self {
            total: free.iter().sum(),
            free: Mutex::new(free),
            freed: Condvar::new(),
        }
    }

    /// A slot on the first of `candidates` that has one, waiting up to `patience`.
    pub fn take(&self, candidates: &[usize], patience: Duration) -> Option<Slot<'_>> {
        let free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
        let all_busy = |free: &mut Vec<usize>| candidates.iter().all(|runner| free[*runner] == 0);
        let (mut free, _) = self
            .freed
            .wait_timeout_while(free, patience, all_busy)
            .unwrap_or_else(PoisonError::into_inner);
        let runner = *candidates.iter().find(|runner| free[**runner] > 0)?;
        free[runner] -= 1;
        Some(Slot {
            slots: self,
            runner,
        })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots
            .free
            .lock()
            .unwrap_or_else(PoisonError::into_inner)[self.runner] += 1;
        self.slots.freed.notify_all();
    }
}
