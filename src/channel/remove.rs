//! Takes files down at once. As in pruning the pages go first, but there is no grace period.

use std::collections::{BTreeSet, HashSet};

use super::error::Error;
use super::handle::Channel;
use super::snapshot::Snapshot;
use super::transaction::Transaction;
use super::yank::update_last_good;
use crate::inspect::archive::base_name;
use crate::model::{Area, FileRecord, Key, Listed, Night, RemovedFile, Timestamp, Trash};
use crate::store::Entry;

impl Channel {
    /// Unlists the files and deletes them, with any staged copies and the debug files that only they need. Their names stay reserved.
    ///
    /// A file that is unlisted already is only deleted, so an interrupted run can be repeated.
    pub(crate) fn remove(&self, files: &[Listed], reason: &str) -> Result<(), Error> {
        self.commit(|transaction| unlist(transaction, files, reason))?;
        self.render()?;

        let digests = files
            .iter()
            .flat_map(|file| file.unnumbered.into_iter().chain([file.sha256]));
        let digests: HashSet<String> = digests.map(|digest| digest.to_string()).collect();
        let is_copy = |entry: &Entry| digests.contains(base_name(entry.key.as_str()));
        let staged = self.store.list_where(Area::Staging.prefix(), &is_copy)?;
        let mut keys: Vec<Key> = staged.into_iter().map(|entry| entry.key).collect();
        keys.extend(files.iter().flat_map(|file| file.key().with_companions()));
        self.delete_all(&keys)?;
        // Debug information shows as much as the binary does.
        self.collect_debug_files(
            &self.snapshot()?.named_debug_files()?,
            &keys,
            Timestamp::MIN_UTC,
        )?;
        Ok(())
    }
}

fn unlist(transaction: &mut Transaction, files: &[Listed], reason: &str) -> Result<(), Error> {
    let listed = files.iter().filter(|file| !file.pruned);
    let nights: BTreeSet<Night> = listed.map(|file| file.date).collect();
    let is_chosen = |record: &mut FileRecord| files.iter().any(|it| it.name == record.listed.name);
    let mut trash = Trash::default();
    let mut targets = BTreeSet::new();
    for &night in &nights {
        let manifest = transaction.manifest(night)?;
        let gone: Vec<FileRecord> = manifest.files.extract_if(.., is_chosen).collect();
        for file in gone {
            trash.keys.extend(file.possible_keys());
            targets.insert(file.target());
            let removed = RemovedFile {
                name: file.listed.name,
                job: file.job,
                reason: reason.to_owned(),
                time: transaction.now,
            };
            transaction.supplement(night)?.removed.push(removed);
        }
    }
    if trash.keys.is_empty() {
        return Ok(());
    }
    transaction.mark_withdrawal();
    // If this run ends before it has deleted them, a prune does.
    transaction.discard(trash)?;
    update_last_good(transaction, targets.clone(), &nights)?;
    // An upload that should never have happened is not expected again.
    transaction.ledger.targets.retain(|id, target| {
        target.recipe.is_some() || target.last_good.is_some() || !targets.contains(id)
    });
    Ok(())
}

impl Snapshot<'_> {
    /// Whether `remove` took this file down.
    pub(crate) fn was_removed(&self, file: &Listed) -> Result<bool, Error> {
        if !file.pruned {
            return Ok(false);
        }
        let record = self.night_or_empty(file.date)?;
        Ok(record
            .supplement
            .removed
            .iter()
            .any(|it| it.name == file.name))
    }
}
