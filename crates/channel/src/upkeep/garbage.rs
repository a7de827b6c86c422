//! Finds the objects that garbage collection may delete. It deletes nothing itself.
//!
//! A store may also hold other people's objects, so each candidate must be recognisable as
//! nightwheel's own.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{Area, FileName, Fingerprints, Key, Night, Page, Timestamp};
use nightwheel_store::Entry;

use crate::format::{Manifest, RecordHeader, Trash};
use crate::{Channel, Error, Snapshot};

impl Snapshot<'_> {
    /// Returns the files, companions and logs that a manifest lists or that are in the trash.
    fn referenced_keys(&self) -> Result<Fingerprints, Error> {
        let mut keys = Fingerprints::default();
        self.each_manifest(self.ledger.nights.keys().copied(), |manifest| {
            for file in &manifest.files {
                keys.extend(file.possible_keys());
            }
            keys.extend(manifest.logs());
        })?;
        for entry in &self.ledger.trash {
            keys.extend(&self.record::<Trash>(entry.record)?.keys);
        }
        Ok(keys)
    }
}

impl Channel {
    /// Returns the files and logs that were uploaded before `cutoff` and that nothing lists.
    pub(crate) fn orphans(
        &self,
        snapshot: &Snapshot,
        cutoff: Timestamp,
    ) -> Result<Vec<Key>, Error> {
        let referenced = snapshot.referenced_keys()?;
        let mut orphans = self.orphaned_files(&referenced, cutoff)?;
        self.check_never_published(snapshot, &orphans)?;

        let is_orphaned_log = |entry: &Entry| {
            entry.modified < cutoff && entry.key.is_log() && !referenced.contains(&entry.key)
        };
        let logs = self
            .store
            .list_where(Area::Nights.prefix(), &is_orphaned_log)?;
        orphans.extend(logs.into_iter().map(|entry| entry.key));
        Ok(orphans)
    }

    /// Returns the unreferenced files that have a checksum from before `cutoff`, with their
    /// companions.
    fn orphaned_files(
        &self,
        referenced: &Fingerprints,
        cutoff: Timestamp,
    ) -> Result<Vec<Key>, Error> {
        let is_unreferenced = |entry: &Entry| !referenced.contains(&entry.key);
        let unreferenced: BTreeMap<Key, Timestamp> = self
            .store
            .list_where(Area::Files.prefix(), &is_unreferenced)?
            .into_iter()
            .map(|entry| (entry.key, entry.modified))
            .collect();
        let mut orphans = Vec::new();
        for (key, modified) in &unreferenced {
            if *modified < cutoff
                && let Some(file) = key.checksummed_file()
                && let Some((checksum, _)) = self.store.get(key)?
                && checksum_names(&String::from_utf8_lossy(&checksum), &file)
            {
                let keys = file.with_companions().into_iter();
                orphans.extend(keys.filter(|key| unreferenced.contains_key(key)));
            }
        }
        Ok(orphans)
    }

    /// Fails if there is any sign that one of `orphans` was once published.
    ///
    /// If someone restored an old ledger, published files look like orphans. Deleting them cannot
    /// be undone, so this searches more thoroughly than a commit does.
    pub(crate) fn check_never_published(
        &self,
        snapshot: &Snapshot,
        orphans: &[Key],
    ) -> Result<(), Error> {
        if orphans.is_empty() {
            return Ok(());
        }
        let reached = self.generation_proved_by_records(Timestamp::default())?;
        self.check_reached(snapshot.clone(), reached)?;

        let nights: BTreeSet<Night> = orphans.iter().filter_map(Key::night).collect();
        for night in nights {
            // A page that is missing or damaged lists nothing.
            if let Some((bytes, _)) = self.store.get(&Page::Manifest(night).key())?
                && let Ok(manifest) = serde_json::from_slice::<Manifest>(&bytes)
                && let Some(file) = manifest
                    .files
                    .iter()
                    .find(|file| orphans.contains(&file.path))
            {
                let name = &file.listed.name;
                let cause = format!("it lacks `{name}`, which the pages of {night} list");
                return Err(Error::damaged(Key::ledger(), &cause));
            }
        }
        Ok(())
    }

    /// Returns the superseded records from before `cutoff` that `is_wanted` accepts, with their signatures.
    pub(crate) fn superseded_records(
        &self,
        snapshot: &Snapshot,
        cutoff: Timestamp,
        is_wanted: impl Fn(&RecordHeader) -> bool,
    ) -> Result<Vec<Key>, Error> {
        let current = snapshot.current_records()?;
        let mut entries = self.entries_before(Area::Records, cutoff)?;
        let stored: HashSet<Key> = entries.iter().map(|entry| entry.key.clone()).collect();
        entries.retain(|entry| {
            let digest = entry.key.record_digest();
            digest.is_some_and(|digest| !current.contains(&digest))
        });
        let mut keys = Vec::new();
        for (digest, header) in self.record_headers(&entries)? {
            // A record of a later generation may belong to a commit that is under way.
            if header.generation <= snapshot.ledger.generation && is_wanted(&header) {
                let record = Key::record(digest);
                keys.extend([record.signature(), record]);
            }
        }
        keys.retain(|key| stored.contains(key));
        Ok(keys)
    }

    /// Returns the objects from before `cutoff` that no later commit can list. Unlike orphans, they
    /// can be deleted without an entry in the trash.
    pub(crate) fn leftovers(
        &self,
        snapshot: &Snapshot,
        cutoff: Timestamp,
    ) -> Result<Vec<Key>, Error> {
        let mut keys = self.superseded_records(snapshot, cutoff, |_| true)?;
        for area in [Area::Staging, Area::Leases, Area::Probes] {
            let entries = self.entries_before(area, cutoff)?.into_iter();
            keys.extend(entries.map(|entry| entry.key).filter(Key::is_temporary));
        }
        Ok(keys)
    }

    fn entries_before(&self, area: Area, cutoff: Timestamp) -> Result<Vec<Entry>, Error> {
        let is_old = |entry: &Entry| entry.modified < cutoff;
        Ok(self.store.list_where(area.prefix(), &is_old)?)
    }
}

/// Whether a line of `sha256sum` output has the digest and the name that `file` is made of, which
/// shows that nightwheel wrote it.
fn checksum_names(line: &str, file: &Key) -> bool {
    if let Some((digest, name)) = line.trim_end().split_once("  ")
        && let Ok(digest) = digest.parse()
        && let Ok(name) = FileName::as_spelled(name)
        && let Some(night) = file.night()
    {
        return Key::file(night, digest, &name) == *file;
    }
    false
}
