//! Finds the objects that nothing needs, and that nightwheel itself wrote. It deletes nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Channel, Error, Snapshot};
use crate::model::{
    Digest, FileRecord, Fingerprints, Key, Manifest, Night, Page, Timestamp, Trash,
};
use crate::store::Entry;

impl Channel {
    /// Files and logs that were uploaded before `old` and that nothing lists. Each is recognised as nightwheel's own.
    pub(super) fn orphans(&self, snapshot: &Snapshot, old: Timestamp) -> Result<Vec<Key>, Error> {
        let mut known = Fingerprints::default();
        snapshot.each_manifest(snapshot.ledger.nights.keys().copied(), |manifest| {
            known.extend(
                manifest
                    .files
                    .iter()
                    .flat_map(FileRecord::keys)
                    .chain(manifest.logs().into_iter().cloned()),
            );
        })?;
        for entry in &snapshot.ledger.trash {
            known.extend(snapshot.record::<Trash>(entry.record)?.keys.iter().cloned());
        }
        let files = self
            .store
            .list_where("files/", &|entry| !known.contains(&entry.key))?;
        let files: BTreeMap<Key, Timestamp> = files
            .into_iter()
            .map(|entry| (entry.key, entry.modified))
            .collect();
        let mut orphans = Vec::new();
        for (checksum, _) in files.iter().filter(|(_, modified)| **modified < old) {
            let Some(file) = checksum
                .as_str()
                .strip_suffix(".sha256")
                .and_then(|file| file.parse::<Key>().ok())
            else {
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
        self.check_never_published(snapshot, &orphans)?;
        let is_log = |key: &Key| {
            let parts: Vec<_> = key.as_str().split('/').collect();
            let hash = |name: &str| Some(name.strip_suffix(".log")?.rsplit_once('.')?.1.to_owned());
            matches!(parts[..], ["nights", _, "logs", name] if hash(name).is_some_and(|hash| hash.len() == 12 && hex::decode(hash).is_ok()))
        };
        let is_lost = |entry: &Entry| {
            entry.modified < old && is_log(&entry.key) && !known.contains(&entry.key)
        };
        orphans.extend(
            self.store
                .list_where("nights/", &is_lost)?
                .into_iter()
                .map(|entry| entry.key),
        );
        Ok(orphans)
    }

    /// A file that the ledger does not know may be one that it has forgotten, if someone restored
    /// an old ledger. This looks harder for signs of that than a commit does.
    fn check_never_published(&self, snapshot: &Snapshot, orphans: &[Key]) -> Result<(), Error> {
        if orphans.is_empty() {
            return Ok(());
        }
        self.check_reached(
            snapshot.clone(),
            self.generation_proved_by_records(Timestamp::default())?,
        )?;
        let nights: BTreeSet<Night> = orphans
            .iter()
            .filter_map(|key| key.as_str().split('/').nth(1)?.parse().ok())
            .collect();
        for night in nights {
            let page = self.store.get(&Page::Manifest(night).key())?;
            // A damaged page lists nothing.
            let manifest =
                page.and_then(|(bytes, _)| serde_json::from_slice::<Manifest>(&bytes).ok());
            if let Some(file) = manifest
                .iter()
                .flat_map(|manifest| &manifest.files)
                .find(|file| orphans.contains(&file.path))
            {
                let cause = format!(
                    "it lacks `{}`, which the pages of {night} list",
                    file.listed.name
                );
                return Err(Error::Damaged {
                    key: Key::ledger(),
                    cause,
                });
            }
        }
        Ok(())
    }

    /// The records written before `old` that the ledger has left behind, with their signatures.
    pub(super) fn superseded_records(
        &self,
        snapshot: &Snapshot,
        old: Timestamp,
    ) -> Result<Vec<Key>, Error> {
        let current = snapshot.current_records()?;
        let mut entries = self
            .store
            .list_where(Key::records().as_str(), &|entry| entry.modified < old)?;
        let stored: HashSet<Key> = entries.iter().map(|entry| entry.key.clone()).collect();
        entries.retain(|entry| {
            entry
                .key
                .record_digest()
                .is_some_and(|digest| !current.contains(&digest))
        });
        let headers = self.record_headers(&entries)?;
        let superseded = headers
            .into_iter()
            .filter(|(_, header)| header.generation <= snapshot.ledger.generation);
        let keys = superseded
            .flat_map(|(digest, _)| [Key::record(digest).signature(), Key::record(digest)]);
        Ok(keys.filter(|key| stored.contains(key)).collect())
    }

    /// Objects that no commit can ever come to list, so that they need no entry in the trash.
    pub(super) fn leftovers(&self, snapshot: &Snapshot, old: Timestamp) -> Result<Vec<Key>, Error> {
        let aged = |folder: &str| {
            Ok::<_, Error>(
                self.store
                    .list_where(folder, &|entry| entry.modified < old)?
                    .into_iter()
                    .map(|entry| entry.key),
            )
        };
        let mut keys = self.superseded_records(snapshot, old)?;
        let second = |key: &Key| {
            key.as_str()
                .split('/')
                .nth(1)
                .unwrap_or_default()
                .to_owned()
        };
        keys.extend(aged("staging/")?.filter(|key| second(key).parse::<Digest>().is_ok()));
        keys.extend(aged("leases/")?.filter(|key| {
            second(key).parse::<Night>().is_ok() && key.content_type() == "application/json"
        }));
        keys.extend(aged("probes/")?.filter(|key| {
            u128::from_str_radix(&second(key), 16).is_ok_and(|id| Key::probe(id) == *key)
        }));
        Ok(keys)
    }
}
