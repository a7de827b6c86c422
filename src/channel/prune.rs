//! Removal, which runs backwards: the ledger, then the pages, and the files when the grace period has passed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::TimeDelta;
use serde::Serialize;

use super::{Channel, Error, Snapshot, Transaction, WIDTH};
use crate::model::{Digest, FileRecord, Key, Manifest, Night, NightState, Span, Timestamp, Trash, TrashEntry};
use crate::retention::{self, Removal, Retention};
use crate::store::{Entry, in_parallel};

/// However short the grace period, an unlisted object may belong to a run that is still going, or to one that will resume.
const UNLISTED_PATIENCE: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Clone, Default, Serialize)]
pub struct Pruned {
    pub unlisted: Vec<Removal>,
    /// Objects whose grace period had passed.
    pub deleted: usize,
    /// Objects that nothing needs: old records, staged builds, and what interrupted runs left.
    pub swept: usize,
}

fn manifests(snapshot: &Snapshot) -> Result<Vec<Arc<Manifest>>, Error> {
    let nights: Vec<Night> = snapshot.ledger.nights.keys().copied().collect();
    Ok(in_parallel(&nights, WIDTH, |night| snapshot.manifest(*night))?.into_iter().flatten().collect())
}

fn plan(snapshot: &Snapshot, policy: &Retention, spare: &[Night]) -> Result<Vec<Removal>, Error> {
    let manifests = if policy.nights.is_some() { manifests(snapshot)? } else { Vec::new() };
    let listed =
        manifests.iter().map(|manifest| (manifest.date, (&snapshot.ledger.nights[&manifest.date], &**manifest)));
    Ok(retention::plan(policy, &listed.filter(|(_, (entry, _))| entry.is_listed()).collect(), spare)?)
}

fn discard(transaction: &mut Transaction, trash: Trash, orphans: bool) {
    let generation = transaction.generation();
    let record = transaction.record(Trash { generation, ..trash });
    transaction.ledger.trash.push(TrashEntry { record, unlisted: None, generation, orphans });
}

impl Channel {
    /// `spare` are nights to keep this once.
    pub fn prune(&self, policy: &Retention, spare: &[Night], dry_run: bool) -> Result<Pruned, Error> {
        let snapshot = self.existing()?;
        let old = self.clock.now() - policy.grace.delta().max(UNLISTED_PATIENCE);
        if dry_run {
            let due = snapshot.ledger.trash.iter().filter(|entry| self.is_due(entry, Some(policy.grace)));
            let deleted =
                due.map(|entry| Ok(snapshot.record::<Trash>(entry.record)?.keys.len())).sum::<Result<_, Error>>()?;
            let swept = self.orphans(&snapshot, old)?.len() + self.leftovers(&snapshot, old)?.len();
            return Ok(Pruned { unlisted: plan(&snapshot, policy, spare)?, deleted, swept });
        }
        let unlisted = self.commit(|transaction| unlist(transaction, policy, spare))?;
        self.render()?;
        let mut swept = self.commit(|transaction| {
            let keys = self.orphans(&transaction.before, old)?;
            let count = keys.len();
            if count > 0 {
                transaction.ledger.swept = transaction.generation();
                discard(transaction, Trash { keys, ..Trash::default() }, true);
            }
            Ok(count)
        })?;
        let deleted = self.empty_trash(Some(policy.grace))?.saturating_sub(swept);
        self.render()?;
        let leftovers = self.leftovers(&self.snapshot()?, old)?;
        self.delete_all(&leftovers)?;
        swept += leftovers.len() + self.store.sweep_unfinished(self.clock.now() - UNLISTED_PATIENCE)?;
        Ok(Pruned { unlisted, deleted, swept })
    }

    fn is_due(&self, entry: &TrashEntry, grace: Option<Span>) -> bool {
        entry.orphans
            || entry.unlisted.zip(grace).is_some_and(|(unlisted, grace)| unlisted + grace.delta() <= self.clock.now())
    }

    /// Checksums go last, and records after their signatures, so that an interrupted run can still tell what is ours.
    fn delete_all(&self, keys: &[Key]) -> Result<(), Error> {
        let (last, first): (Vec<&Key>, Vec<&Key>) =
            keys.iter().partition(|key| key.as_str().ends_with(".sha256") || record_digest(key).is_some());
        in_parallel(&first, WIDTH, |key| self.store.delete(key))?;
        in_parallel(&last, WIDTH, |key| self.store.delete(key))?;
        Ok(())
    }

    /// Deletes what is due. With no `grace`, that is only what was never listed.
    pub(super) fn empty_trash(&self, grace: Option<Span>) -> Result<usize, Error> {
        let snapshot = self.open_for_writing()?;
        let mut count = 0;
        for entry in snapshot.ledger.trash.iter().filter(|entry| self.is_due(entry, grace)) {
            let trash: Arc<Trash> = snapshot.record(entry.record)?;
            let mut keys = trash.keys.clone();
            if !trash.nights.is_empty() {
                self.commit(|transaction| drop_pages(transaction, &trash.nights))?;
                self.render()?;
                // A night that was published again has kept its manifest, and its logs.
                let now = self.snapshot()?;
                keys.retain(|key| {
                    !trash.nights.iter().any(|night| {
                        key.as_str().starts_with(&format!("nights/{night}/"))
                            && now.ledger.nights[night].manifest.is_some()
                    })
                });
            }
            self.delete_all(&keys)?;
            count += keys.len();
            self.commit(|transaction| {
                transaction.ledger.trash.retain(|other| other.record != entry.record);
                Ok(())
            })?;
        }
        Ok(count)
    }

    /// Files and logs that were uploaded before `old` and that nothing lists. Each is recognised as nightwheel's own.
    fn orphans(&self, snapshot: &Snapshot, old: Timestamp) -> Result<Vec<Key>, Error> {
        let mut known: HashSet<Key> = HashSet::new();
        for manifest in manifests(snapshot)? {
            known.extend(manifest.files.iter().flat_map(FileRecord::keys).chain(manifest.logs().into_iter().cloned()));
        }
        for entry in &snapshot.ledger.trash {
            known.extend(snapshot.record::<Trash>(entry.record)?.keys.iter().cloned());
        }
        let unknown = |entries: Vec<Entry>| -> BTreeMap<Key, Timestamp> {
            entries
                .into_iter()
                .filter(|entry| !known.contains(&entry.key))
                .map(|entry| (entry.key, entry.modified))
                .collect()
        };
        let files = unknown(self.store.list("files/")?);
        let mut orphans = Vec::new();
        for (checksum, _) in files.iter().filter(|(_, modified)| **modified < old) {
            let Some(file) = checksum.as_str().strip_suffix(".sha256").and_then(|file| file.parse::<Key>().ok()) else {
                continue;
            };
            let line = self
                .store
                .get(checksum)?
                .map(|(bytes, _)| String::from_utf8_lossy(&bytes).into_owned())
                .unwrap_or_default();
            let stated = || {
                let (digest, name) = line.trim_end().split_once("  ")?;
                Some(Key::file(
                    file.as_str().split('/').nth(1)?.parse().ok()?,
                    digest.parse().ok()?,
                    &name.parse().ok()?,
                ))
            };
            if stated().as_ref() == Some(&file) {
                orphans.extend(
                    [file.metadata(), file.provenance(), checksum.clone(), file]
                        .into_iter()
                        .filter(|key| files.contains_key(key)),
                );
            }
        }
        let is_log = |key: &Key| {
            let parts: Vec<_> = key.as_str().split('/').collect();
            let hash = |name: &str| Some(name.strip_suffix(".log")?.rsplit_once('.')?.1.to_owned());
            matches!(parts[..], ["nights", _, "logs", name] if hash(name).is_some_and(|hash| hash.len() == 12 && hex::decode(hash).is_ok()))
        };
        orphans.extend(
            unknown(self.store.list("nights/")?)
                .into_iter()
                .filter(|(key, modified)| *modified < old && is_log(key))
                .map(|(key, _)| key),
        );
        Ok(orphans)
    }

    /// Objects that no commit can ever come to list, so that they need no entry in the trash.
    fn leftovers(&self, snapshot: &Snapshot, old: Timestamp) -> Result<Vec<Key>, Error> {
        #[derive(serde::Deserialize)]
        struct Dated {
            generation: u64,
        }
        let current = snapshot.current_records()?;
        let aged = |folder: &str| {
            Ok::<_, Error>(
                self.store.list(folder)?.into_iter().filter(|entry| entry.modified < old).map(|entry| entry.key),
            )
        };
        let records: HashSet<Key> = aged("records/")?.collect();
        let unused: Vec<_> = records
            .iter()
            .filter_map(|key| Some((key, record_digest(key).filter(|digest| !current.contains(digest))?)))
            .collect();
        let dead = in_parallel(&unused, WIDTH, |(key, digest)| {
            let bytes = self.store.get(key)?.map(|(bytes, _)| bytes).filter(|bytes| Digest::of(bytes) == *digest);
            let passed = bytes
                .and_then(|bytes| serde_json::from_slice::<Dated>(&bytes).ok())
                .is_some_and(|record| record.generation <= snapshot.ledger.generation);
            Ok::<_, Error>(
                [key.signature(), (*key).clone()]
                    .into_iter()
                    .filter(|key| passed && records.contains(key))
                    .collect::<Vec<_>>(),
            )
        })?;
        let mut keys: Vec<Key> = dead.into_iter().flatten().collect();
        let second = |key: &Key| key.as_str().split('/').nth(1).unwrap_or_default().to_owned();
        keys.extend(aged("staging/")?.filter(|key| second(key).parse::<Digest>().is_ok()));
        keys.extend(
            aged("leases/")?
                .filter(|key| second(key).parse::<Night>().is_ok() && key.content_type() == "application/json"),
        );
        keys.extend(
            aged("probes/")?
                .filter(|key| u128::from_str_radix(&second(key), 16).is_ok_and(|id| Key::probe(id) == *key)),
        );
        Ok(keys)
    }
}

fn record_digest(key: &Key) -> Option<Digest> {
    key.as_str().strip_prefix("records/")?.strip_suffix(".json")?.parse().ok()
}

/// Takes the files out of their manifests. A night's pages stay, emptied, so that a stalled writer meets a changed tag.
fn unlist(transaction: &mut Transaction, policy: &Retention, spare: &[Night]) -> Result<Vec<Removal>, Error> {
    let removals = plan(&transaction.before, policy, spare)?;
    let mut trash = Trash::default();
    for removal in &removals {
        let manifest = transaction.manifest(removal.date)?;
        manifest.pruned = true;
        trash.keys.extend(
            manifest
                .files
                .extract_if(.., |file| removal.files.contains(&file.listed.name))
                .flat_map(|file| file.keys()),
        );
        if manifest.files.is_empty() {
            trash.nights.push(removal.date);
            trash.keys.extend(manifest.logs().into_iter().cloned());
        }
    }
    if !removals.is_empty() {
        transaction.ledger.withdrawn = transaction.generation();
        discard(transaction, trash, false);
    }
    Ok(removals)
}

fn drop_pages(transaction: &mut Transaction, nights: &[Night]) -> Result<(), Error> {
    for night in nights {
        let Some(manifest) = transaction.before.manifest(*night)? else { continue };
        if let Some(entry) = transaction.ledger.nights.get_mut(night).filter(|entry| entry.state == NightState::Pruned)
        {
            entry.manifest = None;
            transaction.ledger.withdrawn = transaction.generation();
            transaction.touch(manifest.pages());
        }
    }
    Ok(())
}
