//! Reads a channel: the ledger at one instant, and the records that it points to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, Key, Night, Pin, Requirement};
use nightwheel_package::archive::Headers;
use nightwheel_store::{Condition, ETag, Spool, Written};
use serde::de::DeserializeOwned;

use super::handle::MAX_REQUESTS;
use super::ledger_file;
use crate::answers::Records;
use crate::format::{FORMAT, History, Ledger, Listed, Manifest, NightEntry};
use crate::sign::PublicKey;
use crate::{Channel, Error};

/// A consistent view of a channel. Later commits do not affect it.
#[derive(Clone)]
pub struct Snapshot<'a> {
    pub(crate) channel: &'a Channel,
    /// The ledger as it was read. It is empty if the store has none yet.
    pub ledger: Ledger,
    /// The `ETag` of `ledger.json`. Absent if the store has no ledger yet.
    pub(crate) etag: Option<ETag>,
}

impl Channel {
    /// Reads the ledger. A store that has none gives an empty snapshot.
    pub fn snapshot(&self) -> Result<Snapshot<'_>, Error> {
        // These are read first, because another thread or process may see a later ledger meanwhile.
        let min_generation = self.min_generation.load(Ordering::SeqCst);
        let seen = self.seen_generations();
        let Some((bytes, etag)) = self.store.get(&Key::ledger())? else {
            if min_generation > 0 {
                return Err(Error::missing(&Key::ledger()));
            }
            return Ok(Snapshot::empty(self));
        };
        let file = ledger_file::decode(&Key::ledger(), &bytes, self.trusted.as_ref())?;
        if file.ledger.generation < min_generation {
            return Err(Error::stale_ledger(file.ledger.generation, min_generation));
        }
        self.check_rollback(&file, seen)?;
        self.remember(&file.ledger);
        Ok(Snapshot {
            channel: self,
            ledger: file.ledger,
            etag: Some(etag),
        })
    }

    /// Like [`Self::snapshot`], but fails if there is no ledger. For a command that only reads,
    /// that usually means a wrong address.
    pub fn existing(&self) -> Result<Snapshot<'_>, Error> {
        let snapshot = self.snapshot()?;
        if !snapshot.has_ledger() {
            return Err(Error::NoLedger(self.store.to_string()));
        }
        Ok(snapshot)
    }

    /// Replaces `ledger.json`, provided that it still has `etag`, or with `None` is still absent.
    pub(crate) fn swap_ledger(
        &self,
        ledger: &Ledger,
        etag: Option<ETag>,
    ) -> Result<Written, Error> {
        let text = ledger_file::encode(ledger, self.signer.as_ref())?;
        let condition = Condition::still(etag);
        let written = self
            .store
            .put(&Key::ledger(), text.as_bytes(), &condition)?;
        if written == Written::Done {
            self.raise_min_generation(ledger.generation);
            self.remember(ledger);
        }
        Ok(written)
    }
}

impl<'a> Snapshot<'a> {
    /// Returns the snapshot of a store that has no ledger.
    pub(crate) fn empty(channel: &'a Channel) -> Self {
        Self {
            channel,
            ledger: Ledger {
                format: FORMAT,
                ..Ledger::default()
            },
            etag: None,
        }
    }

    /// Whether the store had a `ledger.json`.
    pub fn has_ledger(&self) -> bool {
        self.etag.is_some()
    }

    /// Reads a record, and checks its digest and its signature.
    pub(crate) fn record_spool(&self, digest: Digest) -> Result<Spool, Error> {
        let store = &self.channel.store;
        let key = Key::record(digest);
        let mut record = store.get_spool(&key)?.ok_or_else(|| Error::missing(&key))?;
        if record.digest != digest {
            // It may have been damaged in transit, so it is read once more.
            let (bytes, _) = store.get(&key)?.ok_or_else(|| Error::missing(&key))?;
            record = bytes.into();
        }
        if record.digest != digest {
            let cause = "its bytes do not have the digest in its name";
            return Err(Error::damaged(key, &cause));
        }
        self.check_signature(&record)?;
        Ok(record)
    }

    /// Returns the keys of which one must have signed each record. If there are none, signatures
    /// are not checked.
    fn accepted_keys(&self) -> Vec<&PublicKey> {
        match &self.channel.trusted {
            Some(trusted) => vec![trusted],
            // A signer checks too, or its next commit would sign what an intruder wrote.
            None if self.ledger.public_key.is_some() => self.channel.held_keys().collect(),
            None => Vec::new(),
        }
    }

    /// Checks the signature of the record that has these bytes.
    pub(crate) fn check_signature(&self, record: &Spool) -> Result<(), Error> {
        let accepted = self.accepted_keys();
        if accepted.is_empty() {
            return Ok(());
        }
        let key = Key::record(record.digest);
        if let Some((signature, _)) = self.channel.store.get(&key.signature())?
            && accepted
                .iter()
                .any(|public| public.verifies_stream(record.reader(), &signature))
        {
            return Ok(());
        }
        Err(Error::BadSignature(key))
    }

    /// Returns a record's bytes. Checks their digest, and their signature if the channel has a
    /// trusted key or a signing key.
    pub(crate) fn record_bytes(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        Ok(self.record_spool(digest)?.to_vec()?)
    }

    /// Returns a parsed record, with the same checks as [`Self::record_bytes`].
    pub fn record<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        digest: Digest,
    ) -> Result<Arc<T>, Error> {
        self.parsed_record(digest, |bytes| {
            serde_json::from_slice(&bytes.to_vec()?)
                .map_err(|error| Error::damaged(Key::record(digest), &error))
        })
    }

    /// Returns a record from the cache, or else reads it and has it parsed.
    pub(crate) fn parsed_record<T: Send + Sync + 'static>(
        &self,
        digest: Digest,
        parse: impl FnOnce(Spool) -> Result<T, Error>,
    ) -> Result<Arc<T>, Error> {
        let read = || self.record_spool(digest);
        self.channel.cache.get_or_read(digest, read, parse)
    }

    /// Returns a night's manifest, or `None` if the night was missed, is gone or never existed.
    pub fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error> {
        let Some(digest) = self.ledger.manifest_digest(night) else {
            return Ok(None);
        };
        let manifest = self.record::<Manifest>(digest)?;
        if manifest.date != night {
            let cause = format!("it gives the record of {} for {night}", manifest.date);
            return Err(Error::damaged(Key::ledger(), &cause));
        }
        Ok(Some(manifest))
    }

    /// Returns a night's manifest, or else that of a night on which nothing has happened.
    pub fn manifest_or_empty(&self, night: Night) -> Result<Arc<Manifest>, Error> {
        Ok(self
            .manifest(night)?
            .unwrap_or_else(|| Arc::new(Manifest::new(night))))
    }

    /// Returns a night's manifest, and fails if the night has none or has been wholly pruned.
    pub fn listed_manifest(&self, night: Night) -> Result<Arc<Manifest>, Error> {
        let entry = self.ledger.nights.get(&night);
        match self.manifest(night)? {
            Some(manifest) if entry.is_some_and(NightEntry::is_listed) => Ok(manifest),
            _ => Err(Error::NoSuch(format!("night {night}"))),
        }
    }

    /// Visits the manifests of `nights` in order, with only a few in memory at a time.
    pub fn each_manifest(
        &self,
        nights: impl IntoIterator<Item = Night>,
        mut visit: impl FnMut(Arc<Manifest>),
    ) -> Result<(), Error> {
        for batch in Vec::from_iter(nights).chunks(MAX_REQUESTS) {
            let manifests = in_parallel(batch, MAX_REQUESTS, |night| self.manifest(*night))?;
            manifests.into_iter().flatten().for_each(&mut visit);
        }
        Ok(())
    }

    /// Returns the summary of the recent nights.
    pub fn history(&self) -> Result<Arc<History>, Error> {
        match self.ledger.history {
            Some(digest) => self.record(digest),
            None => Ok(Arc::default()),
        }
    }

    /// Returns every record that the ledger points to, directly or as the base of a file list.
    pub(crate) fn current_records(&self) -> Result<BTreeSet<Digest>, Error> {
        let mut records: BTreeSet<_> = self.ledger.auxiliary_records().collect();
        records.extend(self.ledger.upstream_records());
        records.extend(
            self.ledger
                .nights
                .values()
                .filter_map(|entry| entry.manifest),
        );
        for digest in self.ledger.projects.values() {
            records.insert(*digest);
            if let Some(base) = self.list_at(*digest)?.base_digest() {
                records.insert(base);
            }
        }
        Ok(records)
    }
}

impl Records for Snapshot<'_> {
    fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error> {
        self.manifest(night)
    }

    fn history(&self) -> Result<Arc<History>, Error> {
        self.history()
    }

    fn night_of_nightly(&self, pin: &Pin) -> Result<Option<Night>, Error> {
        let files =
            self.list_where(&pin.project, |it| !it.is_release() && pin.matches(&it.name))?;
        Ok(files.iter().map(|file| file.date).max())
    }

    /// A manifest of format 1 may lack them, and then the wheel's `.metadata` is read.
    fn requirements_of(
        &self,
        wheel: &Listed,
        manifest: &Manifest,
    ) -> Result<Vec<Requirement>, Error> {
        let fields = match manifest.requirements_of(wheel) {
            Some(fields) => fields.to_vec(),
            None => match self.channel.store.get(&wheel.key().metadata())? {
                Some((bytes, _)) if Some(Digest::of(&bytes)) == wheel.metadata => {
                    Headers::parse(&bytes).all("Requires-Dist")
                }
                // `verify` reports the damage.
                _ => Vec::new(),
            },
        };
        let parsed = fields.iter().map(|field| Requirement::parse(field));
        Ok(parsed.flatten().collect())
    }
}
