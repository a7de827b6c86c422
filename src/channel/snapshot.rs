//! The ledger at one instant, and the records that it points to.

use std::any::Any;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;

use super::{Channel, Error, WIDTH, lock};
use crate::model::{Digest, FORMAT, FileList, History, Key, Ledger, Listed, Manifest, Night, Page, ProjectName};
use crate::render::{self, Need, Records};
use crate::store::{self, Tag, in_parallel};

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
        let Some((bytes, tag)) = self.store.get(&Key::ledger())? else {
            return Ok(Snapshot { channel: self, ledger: Ledger { format: FORMAT, ..Ledger::default() }, tag: None });
        };
        let damaged = |error: serde_json::Error| Error::Damaged { key: Key::ledger(), cause: error.to_string() };
        let ledger = serde_json::from_slice::<Ledger>(&bytes);
        // A newer format need not parse as this one.
        let format = match &ledger {
            Ok(ledger) => ledger.format.into(),
            Err(_) => {
                serde_json::from_slice::<serde_json::Value>(&bytes).map_err(damaged)?["format"].as_u64().unwrap_or(0)
            }
        };
        if format > FORMAT.into() {
            return Err(Error::NewerFormat(format));
        }
        Ok(Snapshot { channel: self, ledger: ledger.map_err(damaged)?, tag: Some(tag) })
    }

    /// For commands that read: a store with no ledger is most likely a wrong address.
    pub fn existing(&self) -> Result<Snapshot<'_>, Error> {
        Some(self.snapshot()?)
            .filter(|snapshot| snapshot.tag.is_some())
            .ok_or_else(|| Error::NoLedger(self.store.to_string()))
    }

    pub(super) fn remember<T: Send + Sync + 'static>(&self, digest: Digest, record: Arc<T>) {
        let mut cache = lock(&self.cache);
        cache.retain(|(known, _)| *known != digest);
        cache.push_front((digest, record));
        cache.truncate(CACHED);
    }
}

impl Snapshot<'_> {
    /// A record's bytes, checked against its name and, with a key at hand, its signature.
    pub fn record_bytes(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        let (channel, key) = (self.channel, Key::record(digest));
        let read = || {
            Ok::<_, Error>(channel.store.get(&key)?.ok_or_else(|| store::Error::Missing { key: key.to_string() })?.0)
        };
        // The first copy may have been damaged on the way.
        let bytes = Some(read()?).filter(|bytes| Digest::of(bytes) == digest).map_or_else(read, Ok)?;
        if Digest::of(&bytes) != digest {
            return Err(Error::Damaged { key, cause: "its bytes do not have the digest in its name".into() });
        }
        // A signer checks too, or its next commit would vouch for what an intruder wrote.
        let own = channel
            .signer
            .iter()
            .filter(|_| self.ledger.public_key.is_some())
            .flat_map(|signer| [&signer.public].into_iter().chain(&signer.replaces));
        let keys: Vec<_> = channel.trusted.as_ref().map_or_else(|| own.collect(), |trusted| vec![trusted]);
        if !keys.is_empty() {
            let signature = channel.store.get(&key.signature())?.map(|(signature, _)| signature).unwrap_or_default();
            if !keys.iter().any(|public| public.verifies(&bytes, &signature)) {
                return Err(Error::BadSignature(key));
            }
        }
        Ok(bytes)
    }

    pub fn record<T: DeserializeOwned + Send + Sync + 'static>(&self, digest: Digest) -> Result<Arc<T>, Error> {
        let cached = lock(&self.channel.cache)
            .iter()
            .find(|(known, _)| *known == digest)
            .and_then(|(_, record)| record.clone().downcast::<T>().ok());
        let read = || {
            let record = serde_json::from_slice(&self.record_bytes(digest)?);
            record.map(Arc::new).map_err(|error| Error::Damaged { key: Key::record(digest), cause: error.to_string() })
        };
        let record = cached.map_or_else(read, Ok)?;
        self.channel.remember(digest, record.clone());
        Ok(record)
    }

    pub fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error> {
        let Some(digest) = self.ledger.nights.get(&night).and_then(|entry| entry.manifest) else { return Ok(None) };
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
        let listed = self.ledger.nights.get(&night).is_some_and(crate::model::NightEntry::is_listed);
        self.manifest(night)?.filter(|_| listed).ok_or_else(|| Error::NoSuch(format!("night {night}")))
    }

    /// A project's list as it is stored: its base, if it has one, and its own entries.
    pub(super) fn list_parts(&self, project: &ProjectName) -> Result<Vec<(Digest, Arc<FileList>)>, Error> {
        let Some(&digest) = self.ledger.projects.get(project) else { return Ok(Vec::new()) };
        let list: Arc<FileList> = self.record(digest)?;
        let base = list.base.map(|base| Ok::<_, Error>((base, self.record(base)?))).transpose()?;
        Ok(base.into_iter().chain([(digest, list)]).collect())
    }

    /// Every name that a project has used, in the order of publication.
    pub fn list(&self, project: &ProjectName) -> Result<Vec<Listed>, Error> {
        let parts = self.list_parts(project)?;
        let [(_, base), (_, changes)] = &parts[..] else {
            return Ok(parts.first().map(|(_, list)| list.files.clone()).unwrap_or_default());
        };
        let mut changed: HashMap<_, _> = changes.files.iter().map(|file| (file.identity(), file)).collect();
        let mut files: Vec<Listed> =
            base.files.iter().map(|file| changed.remove(&file.identity()).unwrap_or(file).clone()).collect();
        files.extend(changes.files.iter().filter(|file| changed.contains_key(&file.identity())).cloned());
        Ok(files)
    }

    pub fn history(&self) -> Result<Arc<History>, Error> {
        self.ledger.history.map_or_else(|| Ok(Arc::default()), |digest| self.record(digest))
    }

    /// Every record that the ledger points to, directly or through a list.
    pub fn current_records(&self) -> Result<BTreeSet<Digest>, Error> {
        let ledger = &self.ledger;
        let mut records: BTreeSet<_> =
            ledger.nights.values().filter_map(|entry| entry.manifest).chain(ledger.history).collect();
        records.extend(ledger.trash.iter().map(|entry| entry.record));
        for project in ledger.projects.keys() {
            records.extend(self.list_parts(project)?.iter().map(|(digest, _)| *digest));
        }
        Ok(records)
    }

    /// Loads what it takes to render `pages`.
    pub fn records_for<'p>(&self, pages: impl IntoIterator<Item = &'p Page>) -> Result<Records, Error> {
        let needs: BTreeSet<Need> = pages.into_iter().flat_map(|page| render::needs(page, &self.ledger)).collect();
        let records = Mutex::new(Records::default());
        in_parallel(&Vec::from_iter(needs), WIDTH, |need| match need {
            Need::Manifest(night) => self
                .manifest(*night)
                .map(|manifest| lock(&records).manifests.extend(manifest.map(|manifest| (*night, manifest)))),
            Need::List(project) => {
                self.list(project).map(|list| drop(lock(&records).lists.insert(project.clone(), Arc::new(list))))
            }
            Need::History => self.history().map(|history| lock(&records).history = history),
        })?;
        Ok(std::mem::take(&mut lock(&records)))
    }
}
