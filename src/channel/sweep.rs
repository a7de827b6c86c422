//! Finds the objects that nothing needs, and that nightwheel itself wrote. It deletes nothing.

use std::collections::{BTreeMap, HashSet};

use super::{Channel, Error, Snapshot, WIDTH};
use crate::model::{Digest, FileRecord, Fingerprints, Key, Night, Timestamp, Trash};
use crate::store::{Entry, in_parallel};

impl Channel {
    /// Files and logs that were uploaded before `old` and that nothing lists. Each is recognised as nightwheel's own.
    pub(super) fn orphans(&self, snapshot: &Snapshot, old: Timestamp) -> Result<Vec<Key>, Error> {
        let mut known = Fingerprints::default();
        snapshot.each_manifest(snapshot.ledger.nights.keys().copied(), |manifest| {
            known.extend(manifest.files.iter().flat_map(FileRecord::keys).chain(manifest.logs().into_iter().cloned()));
        })?;
        for entry in &snapshot.ledger.trash {
            known.extend(snapshot.record::<Trash>(entry.record)?.keys.iter().cloned());
        }
        let files = self.store.list_where("files/", &|entry| !known.contains(&entry.key))?;
        let files: BTreeMap<Key, Timestamp> = files.into_iter().map(|entry| (entry.key, entry.modified)).collect();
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
        let is_lost = |entry: &Entry| entry.modified < old && is_log(&entry.key) && !known.contains(&entry.key);
        orphans.extend(self.store.list_where("nights/", &is_lost)?.into_iter().map(|entry| entry.key));
        Ok(orphans)
    }

    /// Objects that no commit can ever come to list, so that they need no entry in the trash.
    pub(super) fn leftovers(&self, snapshot: &Snapshot, old: Timestamp) -> Result<Vec<Key>, Error> {
        #[derive(serde::Deserialize)]
        struct Dated {
            generation: u64,
        }
        let current = snapshot.current_records()?;
        let aged = |folder: &str| {
            Ok::<_, Error>(
                self.store.list_where(folder, &|entry| entry.modified < old)?.into_iter().map(|entry| entry.key),
            )
        };
        let records: HashSet<Key> = aged("records/")?.collect();
        let unused: Vec<_> = records
            .iter()
            .filter_map(|key| Some((key, record_digest(key).filter(|digest| !current.contains(digest))?)))
            .collect();
        let dead = in_parallel(&unused, WIDTH, |(key, digest)| {
            let record = self.store.get_spool(key)?.filter(|record| record.digest == *digest);
            let passed = record
                .and_then(|record| serde_json::from_reader::<_, Dated>(record.reader()).ok())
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

pub(super) fn record_digest(key: &Key) -> Option<Digest> {
    key.as_str().strip_prefix("records/")?.strip_suffix(".json")?.parse().ok()
}
