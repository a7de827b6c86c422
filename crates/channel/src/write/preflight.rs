//! The checks that a store must pass before anything is written to it.

use nightwheel_core::parallel::both;
use nightwheel_core::{IndexScope, Key, Page};

use crate::{Channel, Error, Snapshot};

impl Channel {
    /// Reads the ledger, and fails now if a commit would fail after hours of building.
    pub fn open_for_writing(&self) -> Result<Snapshot<'_>, Error> {
        let is_first_use = self.writable.get().is_none();
        // The answer is not needed yet, but asking makes a store read its server's quirks meanwhile.
        let read_quirks = || is_first_use && self.store.has_directory_keys();
        let (_, snapshot) = both(read_quirks, || self.fresh_snapshot(is_first_use));
        let snapshot = snapshot?;
        self.check_signing_key(&snapshot)?;
        if is_first_use {
            if !snapshot.has_ledger() {
                self.check_unused()?;
                self.forget_seen_ledgers()?;
            }
            self.check_conditional_writes()?;
            self.writable.get_or_init(|| ());
        }
        self.raise_min_generation(snapshot.ledger.generation);
        Ok(snapshot)
    }

    /// Reads the ledger again, for a writer that has just passed [`Self::open_for_writing`].
    pub(crate) fn reopen_for_writing(&self) -> Result<Snapshot<'_>, Error> {
        let snapshot = self.snapshot()?;
        self.check_signing_key(&snapshot)?;
        self.raise_min_generation(snapshot.ledger.generation);
        Ok(snapshot)
    }

    /// Refuses a store that ignores the condition on a write.
    pub(crate) fn check_conditional_writes(&self) -> Result<(), Error> {
        if self.store.ignores_conditions()? {
            return Err(Error::NoConditions);
        }
        Ok(())
    }

    /// Refuses a signed channel if this run does not have its key.
    pub(crate) fn check_signing_key(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let own = snapshot.ledger.public_key.as_ref();
        if let Some(required) = own.or(self.required_key.as_ref())
            && !self.held_keys().any(|key| key.to_string() == *required)
        {
            return Err(Error::WrongKey(required.clone()));
        }
        Ok(())
    }

    /// Refuses a store that has pages but no ledger. A new ledger would overwrite another site, or
    /// drop files from the index of a channel whose ledger was lost.
    fn check_unused(&self) -> Result<(), Error> {
        if self.is_adopting && !self.has_traces_of_a_ledger() {
            return Ok(());
        }
        let summaries = Page::SUMMARIES.into_iter().rev();
        for page in summaries.chain([Page::index_root(IndexScope::All)]) {
            let key = page.key();
            // Another publisher may have made the first commit in the meantime.
            if self.store.head(&key)?.is_some() && self.store.head(&Key::ledger())?.is_none() {
                return Err(Error::NotOurs {
                    store: self.store.to_string(),
                    page: key,
                });
            }
        }
        Ok(())
    }
}
