//! Gathers writes into one push, for a store whose writes are slow and rationed.
//!
//! The usual code runs unchanged on a view of the store that keeps its writes back. It meets no conflict there. If the
//! push does, nothing has been written, and that code runs again on a new view.

use std::sync::atomic::Ordering;

use nightwheel_store::Written;

use crate::{Channel, Error};

impl Channel {
    /// Runs `work`, whose writes all take effect at once if the store prefers batches. It may then run more than once.
    pub(crate) fn in_one_write<T>(
        &self,
        mut work: impl FnMut(&Channel) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if !self.store.prefers_batches() {
            return work(self);
        }
        let value = self.retry_on_conflict(|| {
            let batch = self.in_batch(self.store.batch()?);
            let value = work(&batch)?;
            if batch.store.finish_batch()? == Written::Conflict {
                return Ok(None);
            }
            self.raise_min_generation(batch.min_generation.load(Ordering::SeqCst));
            if let Some(last) = &*batch.last_ledger.lock() {
                self.remember(&last.ledger);
            }
            Ok(Some(value))
        })?;
        self.deployer.deploy_now_and_then();
        Ok(value)
    }

    /// Like [`Self::in_one_write`], for `work` that replaces the ledger.
    pub(crate) fn with_ledger_in_one_write<T>(
        &self,
        work: impl FnMut(&Channel) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _turn = self.committing.lock();
        // A batch knows nothing of the signed ledgers that this user has seen, so the ledger is read outside it too.
        if self.signer.is_some() || self.writable.get().is_none() {
            self.open_for_writing()?;
        }
        let value = self.in_one_write(work)?;
        if self.signer.is_some() {
            self.snapshot()?;
        }
        Ok(value)
    }
}
