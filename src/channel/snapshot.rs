//! The ledger at one instant, and the records that it points to.

use std::any::Any;
use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;

use super::freshness::stale_ledger;
use super::{Channel, Error, WIDTH, ledger_file, lock};
use crate::channel::sign::Signer;
use crate::model::{Digest, FORMAT, History, Key, Ledger, Manifest, Night};
use crate::store::{self, Spool, Tag};
use crate::support::parallel::in_parallel;

/// The records used last. They never change, so they never go stale.
pub(super) type Cache = Mutex<VecDeque<(Digest, Arc<dyn Any + Send + Sync>)>>;
const CACHED: usize = 12;

#[derive(Clone)]
pub struct Snapshot<'a> {
    pub(super) channel: &'a Channel,
    pub ledger: Ledger,
    /// Absent if the store has no ledger yet.
    pub(super) tag: Option<Tag>,
}

impl Channel {
    pub fn snapshot(&self) -> Result<Snapshot<'_>, Error> {
        // These are read first, because another thread or process may see a later ledger meanwhile.
        let min_generation = self.min_generation.load(Ordering::SeqCst);
        let seen = self.seen_generations();
        let Some((bytes, tag)) = self.store.get(&Key::ledger())? else {
            if min_generation > 0 {
                return Err(store::Error::Missing {
                    key: Key::ledger().to_string(),
                }
                .into());
            }
            return Ok(Snapshot {
                channel: self,
                ledger: Ledger {
                    format: FORMAT,
                    ..Ledger::default()
                },
                tag: None,
            });
        };
        let file = ledger_file::decode(&Key::ledger(), &bytes, self.trusted.as_ref())?;
        if file.ledger.generation < min_generation {
            return Err(stale_ledger(file.ledger.generation, min_generation));
        }
        self.check_rollback(&file, seen)?;
        Ok(Snapshot {
            channel: self,
            ledger: file.ledger,
            tag: Some(tag),
        })
    }

    /// For commands that read: a store with no ledger is most likely a wrong address.
    pub fn existing(&self) -> Result<Snapshot<'_>, Error> {
        Some(self.snapshot()?)
            .filter(|snapshot| snapshot.tag.is_some())
            .ok_or_else(|| Error::NoLedger(self.store.to_string()))
    }

    /// The record of this digest, from the cache or else from `read`.
    pub(super) fn cached<T: Send + Sync + 'static>(
        &self,
        digest: Digest,
        read: impl FnOnce() -> Result<T, Error>,
    ) -> Result<Arc<T>, Error> {
        let known = lock(&self.cache)
            .iter()
            .find(|(known, _)| *known == digest)
            .map(|(_, record)| record.clone());
        let record = known
            .and_then(|record| record.downcast().ok())
            .map_or_else(|| read().map(Arc::new), Ok)?;
        self.remember(digest, record.clone());
        Ok(record)
    }

    pub(super) fn remember<T: Send + Sync + 'static>(&self, digest: Digest, record: Arc<T>) {
        let mut cache = lock(&self.cache);
        cache.retain(|(known, _)| *known != digest);
        cache.push_front((digest, record));
        cache.truncate(CACHED);
    }
}

impl Snapshot<'_> {
    /// A record, checked against its name and, with a key at hand, its signature.
    pub(super) fn record_spool(&self, digest: Digest) -> Result<Spool, Error> {
        let (channel, key) = (self.channel, Key::record(digest));
        let missing = || store::Error::Missing {
            key: key.to_string(),
        };
        let mut record = channel.store.get_spool(&key)?.ok_or_else(missing)?;
        if record.digest != digest {
            // It may have been damaged on the way.
            record = channel.store.get(&key)?.ok_or_else(missing)?.0.into();
        }
        if record.digest != digest {
            return Err(Error::damaged(
                key,
                &"its bytes do not have the digest in its name",
            ));
        }
        self.check_signature(&record)?;
        Ok(record)
    }

    /// Checks the signature of a record with these bytes, if there is a key at hand.
    pub(super) fn check_signature(&self, record: &Spool) -> Result<(), Error> {
        let (channel, key) = (self.channel, Key::record(record.digest));
        // A signer checks too, or its next commit would vouch for what an intruder wrote.
        let own = channel
            .signer
            .iter()
            .filter(|_| self.ledger.public_key.is_some())
            .flat_map(Signer::held_keys);
        let keys: Vec<_> = channel
            .trusted
            .as_ref()
            .map_or_else(|| own.collect(), |trusted| vec![trusted]);
        if !keys.is_empty() {
            let signature = channel
                .store
                .get(&key.signature())?
                .map(|(signature, _)| signature)
                .unwrap_or_default();
            if !keys
                .iter()
                .any(|public| public.verifies_stream(record.reader(), &signature))
            {
                return Err(Error::BadSignature(key));
            }
        }
        Ok(())
    }

    /// A record's bytes, checked against its name and, with a key at hand, its signature.
    pub fn record_bytes(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        Ok(self.record_spool(digest)?.to_vec()?)
    }

    pub fn record<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        digest: Digest,
    ) -> Result<Arc<T>, Error> {
        self.channel.cached(digest, || {
            serde_json::from_slice(&self.record_bytes(digest)?)
                .map_err(|error| Error::damaged(Key::record(digest), &error))
        })
    }

    pub fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error> {
        let Some(digest) = self
            .ledger
            .nights
            .get(&night)
            .and_then(|entry| entry.manifest)
        else {
            return Ok(None);
        };
        let manifest: Arc<Manifest> = self.record(digest)?;
        if manifest.date != night {
            return Err(Error::Damaged {
                key: Key::ledger(),
                cause: format!("it gives the record of {} for {night}", manifest.date),
            });
        }
        Ok(Some(manifest))
    }

    /// The manifest of a night that has pages.
    pub fn listed_manifest(&self, night: Night) -> Result<Arc<Manifest>, Error> {
        let listed = self
            .ledger
            .nights
            .get(&night)
            .is_some_and(crate::model::NightEntry::is_listed);
        self.manifest(night)?
            .filter(|_| listed)
            .ok_or_else(|| Error::NoSuch(format!("night {night}")))
    }

    /// Visits those of the nights that have a manifest, in order, and holds only a few at a time.
    pub(super) fn each_manifest(
        &self,
        nights: impl IntoIterator<Item = Night>,
        mut visit: impl FnMut(Arc<Manifest>),
    ) -> Result<(), Error> {
        for batch in Vec::from_iter(nights).chunks(WIDTH) {
            in_parallel(batch, WIDTH, |night| self.manifest(*night))?
                .into_iter()
                .flatten()
                .for_each(&mut visit);
        }
        Ok(())
    }

    pub fn history(&self) -> Result<Arc<History>, Error> {
        self.ledger
            .history
            .map_or_else(|| Ok(Arc::default()), |digest| self.record(digest))
    }

    /// Every record that the ledger points to, directly or through a list.
    pub fn current_records(&self) -> Result<BTreeSet<Digest>, Error> {
        let ledger = &self.ledger;
        let mut records: BTreeSet<_> = ledger
            .nights
            .values()
            .filter_map(|entry| entry.manifest)
            .chain(ledger.history)
            .collect();
        records.extend(ledger.trash.iter().map(|entry| entry.record));
        for (project, digest) in &ledger.projects {
            records.extend(
                self.stored_list(project)?
                    .base
                    .map(|(base, _)| base)
                    .into_iter()
                    .chain([*digest]),
            );
        }
        Ok(records)
    }
}
