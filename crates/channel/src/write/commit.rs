//! The commit loop: read the ledger, change it, and swap it in unless another writer was first.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nightwheel_core::BestEffort;
use nightwheel_store::{self as store, Written};

use super::contention;
use super::transaction::Transaction;
use crate::{Channel, Error};

/// Each conflict means that another writer made progress, so only a store that refuses every
/// conditional write reaches this limit.
const MAX_CONFLICTS: u32 = 1000;
const MAX_TRY_TIME: Duration = Duration::from_millis(500);

impl Channel {
    /// Applies `change` to the newest ledger and commits it. After a conflict it starts again.
    ///
    /// `change` must be idempotent. If the response to a write is lost, it runs again on a ledger
    /// that already has its effect. In a store that prefers batches, the pages go in the same write.
    pub(crate) fn commit<T>(
        &self,
        mut change: impl FnMut(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if !self.store.prefers_batches() {
            return self.commit_without_pages(change);
        }
        self.with_ledger_in_one_write(|channel| {
            let value = channel.commit_without_pages(&mut change)?;
            channel
                .render_after_commit()
                .best_effort("the pages stay pending, and `render` reports why");
            Ok(value)
        })
    }

    fn commit_without_pages<T>(
        &self,
        mut change: impl FnMut(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _turn = self.committing.lock();
        let mut has_checked = false;
        self.retry_on_conflict(|| {
            // A conflict shows that the store has moved on, so only the first try asks whether it was set back.
            let before = if std::mem::replace(&mut has_checked, true) {
                self.reopen_for_writing()?
            } else {
                self.open_for_writing()?
            };
            let generation = before.ledger.generation;
            let mut transaction = Transaction::new(before);
            let result = change(&mut transaction)
                .and_then(|value| Ok((transaction.finish()? == Written::Done).then_some(value)));
            match result {
                // `remove` deletes superseded records at once, so a writer that it has overtaken may miss one.
                Err(Error::Store(store::Error::Missing { .. }))
                    if self.snapshot()?.ledger.withdrawn > generation =>
                {
                    Ok(None)
                }
                other => other,
            }
        })
    }

    /// Calls `write` until it returns a value. It returns `None` to report a conflict.
    pub(crate) fn retry_on_conflict<T>(
        &self,
        mut write: impl FnMut() -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        for conflicts in 0..MAX_CONFLICTS {
            let start = Instant::now();
            if let Some(value) = write()? {
                return Ok(value);
            }
            // A try that uploaded files or wrote pages took much longer than the commit that it lost to.
            let try_time = start.elapsed().min(MAX_TRY_TIME);
            self.conflict_millis.store(
                try_time.as_millis().try_into().unwrap_or(0),
                Ordering::Relaxed,
            );
            self.clock
                .sleep(contention::pause_after(conflicts, try_time));
        }
        Err(Error::Contended)
    }

    /// Makes a missing ledger an error from now on, and not the start of a new channel.
    pub fn require_ledger(&self) {
        self.raise_min_generation(1);
    }

    /// Makes this writer refuse any ledger that is older than `generation` from now on.
    pub(crate) fn raise_min_generation(&self, generation: u64) {
        self.min_generation.fetch_max(generation, Ordering::SeqCst);
    }
}
