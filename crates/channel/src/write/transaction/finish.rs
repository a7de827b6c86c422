//! Turns a transaction's edits into records and a ledger, and writes them in that order.

use nightwheel_core::Key;
use nightwheel_core::parallel::in_parallel;
use nightwheel_store::{Spool, Written};

use super::Transaction;
use crate::Error;
use crate::read::handle::{MAX_REQUESTS, MAX_SMALL_REQUESTS};

impl Transaction<'_> {
    /// Commits, or reports a conflict. A transaction that changes nothing writes nothing.
    pub(crate) fn finish(mut self) -> Result<Written, Error> {
        let channel = self.before.channel;
        self.defer_unsafe_default_variant();
        self.apply_manifests()?;
        let has_aliases = !self.ledger.site.aliases.is_empty();
        let changed = self
            .changed_files
            .values()
            .flatten()
            .filter(|_| has_aliases);
        let changed = Vec::from_iter(changed.cloned());
        self.apply_changed_files()?;
        // A name under which the channel publishes wheels never comes from upstream again.
        if let Some(dependencies) = &mut self.ledger.dependencies {
            dependencies
                .lists
                .retain(|project, _| !self.ledger.indexes.has(project));
        }
        self.ledger.public_key = channel.own_public_key();
        if self.changes_nothing() {
            return Ok(Written::Done);
        }

        self.touch_channel_pages();
        self.touch_upstream_pages();
        self.touch_alias_pages(&changed)?;
        if let Some(key) = self.find_foreign_object()? {
            // Another writer may have committed the same page, and rendered it.
            let is_overtaken =
                channel.snapshot()?.ledger.generation > self.before.ledger.generation;
            return if is_overtaken {
                Ok(Written::Conflict)
            } else {
                Err(Error::AliasOnForeignObject(key))
            };
        }
        self.advance_generation();
        if self.ledger.public_key != self.before.ledger.public_key {
            self.sign_existing_records()?;
        }
        self.write_new_records()?;
        channel.swap_ledger(&self.ledger, self.before.etag)
    }

    fn changes_nothing(&self) -> bool {
        self.ledger == self.before.ledger && self.touched.is_empty()
    }

    /// Gives the ledger its new generation, and marks the touched pages as pending in it.
    fn advance_generation(&mut self) {
        let generation = self.generation();
        self.ledger.generation = generation;
        self.ledger.updated = self.now;
        for page in std::mem::take(&mut self.touched) {
            if !self.ledger.foreign.left_alone.contains(&page) {
                self.ledger.pending.insert(page, generation);
            }
        }
    }

    /// Signs the current records with a key that is new to the channel.
    fn sign_existing_records(&self) -> Result<(), Error> {
        let digests = Vec::from_iter(self.before.current_records()?);
        in_parallel(&digests, MAX_REQUESTS, |digest| {
            self.write_signature(&self.before.record_spool(*digest)?)
        })?;
        Ok(())
    }

    fn write_new_records(&self) -> Result<(), Error> {
        let store = &self.before.channel.store;
        in_parallel(&self.records, MAX_SMALL_REQUESTS, |record| {
            store.overwrite(&Key::record(record.digest), record.clone())?;
            self.write_signature(record)
        })?;
        Ok(())
    }

    /// Does nothing if the channel has no signer.
    fn write_signature(&self, record: &Spool) -> Result<(), Error> {
        let channel = self.before.channel;
        if let Some(signer) = &channel.signer {
            let key = Key::record(record.digest);
            let signature = signer.sign_stream(&key, record.reader())?;
            channel.store.overwrite(&key.signature(), signature)?;
        }
        Ok(())
    }
}
