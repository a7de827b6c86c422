//! Takes files and logs down at once. As in pruning the pages go first, but there is no grace period.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, FileName, Key, Night, Timestamp};

use super::transaction::Transaction;
use crate::error::Error;
use crate::format::{FileRecord, Listed, RemovedFile, Trash};
use crate::read::handle::{Channel, MAX_REQUESTS};
use crate::read::snapshot::Snapshot;

/// What to take down.
#[derive(Debug, Default)]
pub struct Takedown {
    /// The entries that the files are to have in their lists: see [`Listed::to_removed`].
    pub files: Vec<Listed>,
    /// Other objects that hold one of the files, and that no record names.
    pub duplicates: Vec<Key>,
    pub logs: BTreeSet<Key>,
}

impl Takedown {
    fn nights(&self) -> BTreeSet<Night> {
        let of_logs = self.logs.iter().filter_map(Key::night);
        self.files
            .iter()
            .map(|file| file.date)
            .chain(of_logs)
            .collect()
    }
}

impl Channel {
    /// Unlists the files and logs, and deletes them with the debug files that only they need, and the records that still describe them.
    ///
    /// What is unlisted already is only deleted, so an interrupted run can be repeated.
    pub fn remove(&self, takedown: &Takedown) -> Result<(), Error> {
        self.commit(|transaction| {
            unlist_files(transaction, &takedown.files)?;
            unlist_logs(transaction, &takedown.logs)
        })?;
        self.render()?;

        let listed = takedown.files.iter().map(Listed::key);
        let files = listed
            .chain(takedown.duplicates.iter().cloned())
            .flat_map(Key::with_companions);
        self.delete_all(&Vec::from_iter(files.chain(takedown.logs.iter().cloned())))?;
        // Debug information shows as much as the binary does.
        let named = self.snapshot()?.named_debug_files()?;
        self.collect_debug_files(&named, Timestamp::MIN_UTC)?;

        let nights = takedown.nights();
        let records = self.superseded_records(&self.snapshot()?, Timestamp::MAX_UTC, |header| {
            header.date.is_some_and(|night| nights.contains(&night))
        })?;
        self.delete_all(&records)
    }
}

fn unlist_files(transaction: &mut Transaction, files: &[Listed]) -> Result<(), Error> {
    let stored = transaction
        .before
        .files_by_name(files.iter().map(|it| &it.name))?;
    let mut trash = Trash::default();
    for file in files.iter().filter(|it| stored.get(&it.name) != Some(it)) {
        transaction.reserve(file.clone());
        transaction.mark_withdrawal();
        // A night that was pruned long ago has no record any more.
        if transaction.ledger.manifest_digest(file.date).is_none() {
            continue;
        }
        let is_chosen = |record: &mut FileRecord| record.listed.name == file.name;
        let time = transaction.now;
        let manifest = transaction.manifest(file.date)?;
        if manifest.removed.iter().all(|it| it.name != file.name) {
            let reason = file.removed.as_deref().unwrap_or_default();
            manifest
                .removed
                .push(RemovedFile::of(file, manifest, reason, time));
        }
        for record in manifest.files.extract_if(.., is_chosen) {
            trash.keys.extend(record.possible_keys());
        }
        let in_use = HashSet::from_iter(manifest.listed().filter_map(|it| it.metadata));
        manifest.retain_requirements(&in_use);
    }
    if trash.keys.is_empty() {
        return Ok(());
    }
    // If this run ends before it has deleted them, a prune does.
    transaction.discard(trash)
}

fn unlist_logs(transaction: &mut Transaction, logs: &BTreeSet<Key>) -> Result<(), Error> {
    for log in logs {
        let Some(night) = log.night() else { continue };
        let Some(entry) = transaction.ledger.nights.get_mut(&night) else {
            continue;
        };
        if entry.removed_logs.insert(log.clone()) && entry.manifest.is_some() {
            transaction.manifest(night)?.forget_log(log);
            transaction.mark_withdrawal();
        }
    }
    Ok(())
}

impl Snapshot<'_> {
    /// Returns why `remove` took this file down, or `None` if it did not.
    pub fn removal_reason(&self, file: &Listed) -> Result<Option<String>, Error> {
        if !file.pruned || file.removed.is_some() {
            return Ok(file.removed.clone());
        }
        // In a store of format 1 or 2, only the night's record may say so.
        let record = self.manifest_or_empty(file.date)?;
        let mut removed = record.removed.iter();
        Ok(removed
            .find(|it| it.name == file.name)
            .map(|it| it.reason.clone()))
    }

    /// Returns the digests of the contents that were removed from the projects of these files.
    pub fn barred_contents<'n>(
        &self,
        names: impl Iterator<Item = &'n FileName>,
    ) -> Result<HashSet<Digest>, Error> {
        let mut barred = HashSet::new();
        self.survey_same_version(names, |_, file| barred.extend(file.barred_contents()))?;
        Ok(barred)
    }

    /// Returns the debug files that would go with `files`, because no other file needs them.
    pub fn debug_files_only_of(&self, files: &[Listed]) -> Result<Vec<Key>, Error> {
        let mut by_night: BTreeMap<Night, Vec<Key>> = BTreeMap::new();
        for file in files {
            by_night.entry(file.date).or_default().push(file.key());
        }
        let mut theirs = BTreeSet::new();
        for (night, keys) in &by_night {
            let symbols = &self.manifest_or_empty(*night)?.symbols;
            theirs.extend(
                keys.iter()
                    .filter_map(|key| symbols.get(key))
                    .flatten()
                    .cloned(),
            );
        }
        if theirs.is_empty() {
            return Ok(Vec::new());
        }
        let needed = self.needed_debug_files(&by_night.into_values().flatten().collect())?;
        let unneeded = Vec::from_iter(theirs.into_iter().filter(|key| !needed.contains(key)));
        let heads = in_parallel(&unneeded, MAX_REQUESTS, |key| self.channel.store.head(key))?;
        let stored = unneeded.into_iter().zip(heads);
        Ok(stored
            .filter_map(|(key, head)| head.and(Some(key)))
            .collect())
    }
}
