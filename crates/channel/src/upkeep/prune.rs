//! Removes expired files and collects garbage.
//!
//! Removal reverses the order of publishing: first the ledger, then the pages, and the files only
//! when the grace period has passed.

use std::collections::{BTreeMap, HashSet};

use chrono::TimeDelta;
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Area, FileName, Key, Night, Span, Timestamp};
use serde::Serialize;

use crate::answers::retention::{self, FileFacts, NightFacts, Removal, Sieve};
use crate::format::{Manifest, NightEntry, NightState, Retention, Trash, TrashEntry};
use crate::read::handle::MAX_REQUESTS;
use crate::write::transaction::Transaction;
use crate::{Channel, Error, Snapshot};

/// An unreferenced object may belong to a run that is under way or will resume, so it is not
/// collected before this age, however short the grace period is.
const MIN_GARBAGE_AGE: TimeDelta = TimeDelta::days(1);

/// What a prune did, or in a dry run would do.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Pruned {
    /// The files that were taken off the pages, by night.
    pub unlisted: Vec<Removal>,
    /// How many objects were deleted because their grace period had passed.
    pub deleted: usize,
    /// How many were garbage: old records, staged builds, and what interrupted runs left behind.
    pub swept: usize,
}

impl Channel {
    /// Applies a retention policy, and collects garbage. The `spare` nights are kept this once.
    pub fn prune(
        &self,
        policy: &Retention,
        spare: &[Night],
        dry_run: bool,
    ) -> Result<Pruned, Error> {
        if dry_run {
            return self.preview_prune(policy, spare);
        }
        match self.prune_once(policy, spare) {
            Err(Error::Store(error)) if error.is_full() => {
                self.events.note(
                    "the store is full, so room is made for the commit first; \
                     `--grace 0s` deletes unlisted files at once",
                );
                let swept = self.make_room(policy.grace)?;
                let mut pruned = self.prune_once(policy, spare)?;
                pruned.swept += swept;
                Ok(pruned)
            }
            other => other,
        }
    }

    /// Returns the time before which an unreferenced object counts as garbage.
    fn garbage_cutoff(&self, policy: &Retention) -> Timestamp {
        self.clock.now() - policy.grace.delta().max(MIN_GARBAGE_AGE)
    }

    fn preview_prune(&self, policy: &Retention, spare: &[Night]) -> Result<Pruned, Error> {
        self.existing()?;
        let snapshot = self.fresh_snapshot(true)?;
        let cutoff = self.garbage_cutoff(policy);
        let mut deleted = 0;
        for entry in &snapshot.ledger.trash {
            if self.is_due(entry, Some(policy.grace)) {
                deleted += snapshot.record::<Trash>(entry.record)?.keys.len();
            }
        }
        let orphans = self.orphans(&snapshot, cutoff)?.len();
        let leftovers = self.leftovers(&snapshot, cutoff)?.len();
        Ok(Pruned {
            unlisted: plan_removals(&snapshot, policy, spare)?,
            deleted,
            swept: orphans + leftovers,
        })
    }

    fn prune_once(&self, policy: &Retention, spare: &[Night]) -> Result<Pruned, Error> {
        self.existing()?;
        self.fresh_snapshot(false)?;
        let cutoff = self.garbage_cutoff(policy);

        let unlisted = self.commit(|transaction| unlist_expired(transaction, policy, spare))?;
        self.render()?;

        let orphans = self.commit(|transaction| self.discard_orphans(transaction, cutoff))?;
        let named = self.snapshot()?.named_debug_files()?;
        let deleted =
            self.empty_trash(Some(policy.grace))? + self.collect_debug_files(&named, cutoff)?;
        self.render()?;

        Ok(Pruned {
            unlisted,
            deleted: deleted.saturating_sub(orphans),
            swept: orphans + self.collect_leftovers(policy)?,
        })
    }

    /// Deletes the garbage that takes no commit: superseded records, staged builds and unfinished writes. Returns their number.
    pub fn collect_leftovers(&self, policy: &Retention) -> Result<usize, Error> {
        let leftovers = self.leftovers(&self.snapshot()?, self.garbage_cutoff(policy))?;
        self.delete_all(&leftovers)?;
        let unfinished = self
            .store
            .sweep_unfinished(self.clock.now() - MIN_GARBAGE_AGE)?;
        Ok(leftovers.len() + unfinished)
    }

    /// Records in the ledger which unreferenced objects will be deleted, and returns their number.
    fn discard_orphans(
        &self,
        transaction: &mut Transaction,
        cutoff: Timestamp,
    ) -> Result<usize, Error> {
        let keys = self.orphans(&transaction.before, cutoff)?;
        let count = keys.len();
        if count > 0 {
            transaction.discard_orphans(Trash {
                keys,
                ..Trash::default()
            })?;
        }
        Ok(count)
    }

    /// Frees space in a full store without a commit, and returns how many objects were garbage.
    ///
    /// It deletes the store's reserve, the files whose grace period has passed, superseded records
    /// of any age, and unfinished writes.
    fn make_room(&self, grace: Span) -> Result<usize, Error> {
        let snapshot = self.fresh_snapshot(true)?;
        self.check_signing_key(&snapshot)?;
        self.store.release_reserve()?;
        for entry in &snapshot.ledger.trash {
            if !entry.orphans && self.is_due(entry, Some(grace)) {
                let mut keys = snapshot.record::<Trash>(entry.record)?.keys.clone();
                // A pruned night's page still links to its logs.
                keys.retain(|key| key.area() == Some(Area::Files));
                self.delete_all(&keys)?;
            }
        }
        let records = self.superseded_records(&snapshot, Timestamp::MAX_UTC, |_| true)?;
        self.delete_all(&records)?;
        let unfinished = self
            .store
            .sweep_unfinished(self.clock.now() - TimeDelta::hours(1))?;
        Ok(records.len() + unfinished)
    }

    /// Whether the entry's objects may be deleted now. With no `grace`, only orphans may.
    fn is_due(&self, entry: &TrashEntry, grace: Option<Span>) -> bool {
        match (entry.unlisted, grace) {
            _ if entry.orphans => true,
            // Users may still be given a page that lists them.
            (Some(unlisted), Some(grace)) => {
                unlisted + grace.duration().max(self.store.page_delay()) <= self.clock.now()
            }
            _ => false,
        }
    }

    /// Deletes checksums and records last. If the run is interrupted, the next one needs them to
    /// recognise the remaining companions and signatures.
    pub fn delete_all(&self, keys: &[Key]) -> Result<(), Error> {
        let (last, first): (Vec<&Key>, Vec<&Key>) = keys
            .iter()
            .partition(|key| key.checksummed_file().is_some() || key.record_digest().is_some());
        self.in_one_write(|channel| {
            in_parallel(&first, MAX_REQUESTS, |key| channel.store.delete(key))?;
            in_parallel(&last, MAX_REQUESTS, |key| channel.store.delete(key))?;
            Ok(())
        })
    }

    /// Deletes the objects in the trash that are due, and returns their number.
    pub(crate) fn empty_trash(&self, grace: Option<Span>) -> Result<usize, Error> {
        let snapshot = self.open_for_writing()?;
        let mut count = 0;
        for entry in &snapshot.ledger.trash {
            if !self.is_due(entry, grace) {
                continue;
            }
            count += self.delete_trash(&*snapshot.record(entry.record)?)?;
            self.commit(|transaction| {
                let trash = &mut transaction.ledger.trash;
                trash.retain(|other| other.record != entry.record);
                Ok(())
            })?;
        }
        Ok(count)
    }

    /// Deletes the pages of the emptied nights and then the objects. Returns the number of objects.
    fn delete_trash(&self, trash: &Trash) -> Result<usize, Error> {
        let mut keys = trash.keys.clone();
        if !trash.nights.is_empty() {
            self.commit(|transaction| drop_manifests(transaction, &trash.nights))?;
            self.render()?;
            // A night that was published again still has its manifest, and needs its logs.
            let ledger = self.snapshot()?.ledger;
            for &night in &trash.nights {
                if ledger.manifest_digest(night).is_some() {
                    keys.retain(|key| {
                        key.area() != Some(Area::Nights) || key.night() != Some(night)
                    });
                }
            }
        }
        self.delete_all(&keys)?;
        Ok(keys.len())
    }
}

/// Reads what [`retention::plan`] needs, and returns its result.
fn plan_removals(
    snapshot: &Snapshot,
    policy: &Retention,
    spare: &[Night],
) -> Result<Vec<Removal>, Error> {
    let entries: BTreeMap<_, _> = snapshot.ledger.listed_nights().collect();
    let expired = retention::expired(policy, &entries, spare);
    if expired.is_empty() {
        return Ok(Vec::new());
    }
    let facts = |manifest: &Manifest| NightFacts::of(manifest, entries[&manifest.date]);
    let mut nights = BTreeMap::new();
    let last_complete = retention::last_complete(&entries);
    let whole = expired.union(&last_complete).copied();
    snapshot.each_manifest(whole, |manifest| {
        nights.insert(manifest.date, facts(&manifest));
    })?;

    let files = nights.values().flat_map(|night| &night.files);
    let mut sieve = Sieve::new(files.filter(|file| expired.contains(&file.night)));
    let newest_first = entries.keys().rev().copied();
    let kept = newest_first.filter(|it| !expired.contains(it) && !last_complete.contains(it));
    snapshot.each_manifest(kept, |manifest| {
        nights.insert(manifest.date, sieve.sift(facts(&manifest)));
    })?;
    retention::plan(policy, &nights, spare)
}

/// Moves the expired files from their manifests to the trash.
///
/// A night's pages are emptied and not yet deleted, so that a stalled writer finds a changed `ETag`
/// and cannot put the old page back.
fn unlist_expired(
    transaction: &mut Transaction,
    policy: &Retention,
    spare: &[Night],
) -> Result<Vec<Removal>, Error> {
    let removals = plan_removals(&transaction.before, policy, spare)?;
    let mut trash = Trash::default();
    for removal in &removals {
        let now = transaction.now;
        let manifest = transaction.manifest(removal.date)?;
        manifest.pruned = true;
        for file in manifest.delete_files(
            |file| removal.files.contains(&file.listed.name),
            "pruned",
            now,
        ) {
            trash.keys.extend(file.possible_keys());
        }
        if manifest.files.is_empty() {
            trash.nights.push(removal.date);
            trash.keys.extend(manifest.logs().into_iter().cloned());
        }
    }
    if !removals.is_empty() {
        transaction.mark_withdrawal();
        transaction.discard(trash)?;
    }
    Ok(removals)
}

/// Drops the manifests of those `nights` that are still pruned. Rendering then deletes their pages.
fn drop_manifests(transaction: &mut Transaction, nights: &[Night]) -> Result<(), Error> {
    for night in nights {
        if let Some(manifest) = transaction.before.manifest(*night)?
            && let Some(entry) = transaction.ledger.nights.get_mut(night)
            && entry.state == NightState::Pruned
        {
            entry.manifest = None;
            transaction.mark_withdrawal();
            transaction.touch(manifest.pages());
        }
    }
    Ok(())
}

impl Snapshot<'_> {
    /// Returns those of `files` that the next prune would remove, if the channel had them all. The `kept` nights lose nothing.
    pub fn expired_at_once(
        &self,
        policy: &Retention,
        files: impl Iterator<Item = FileFacts>,
        kept: &[Night],
    ) -> Result<HashSet<FileName>, Error> {
        if policy.nights.is_none() {
            return Ok(HashSet::new());
        }
        let mut nights = BTreeMap::new();
        self.each_manifest(
            self.ledger.listed_nights().map(|(night, _)| night),
            |manifest| {
                let entry = &self.ledger.nights[&manifest.date];
                nights.insert(manifest.date, NightFacts::of(&manifest, entry));
            },
        )?;
        for file in files {
            let state = if self.ledger.is_pruned(file.night) {
                NightState::Trimmed
            } else {
                NightState::Complete
            };
            let NightFacts { entry, files, .. } =
                nights.entry(file.night).or_insert_with(|| NightFacts {
                    entry: NightEntry::empty(state, file.night.midnight_utc()),
                    files: Vec::new(),
                    carried_jobs: Vec::new(),
                    repeated: Vec::new(),
                });
            if entry.files == 0 || file.intake < entry.intake {
                entry.intake = file.intake;
            }
            entry.files += 1;
            files.push(file);
        }
        // A policy that would leave nothing is not applied.
        let removals = retention::plan(policy, &nights, kept).unwrap_or_default();
        Ok(removals
            .into_iter()
            .flat_map(|removal| removal.files)
            .collect())
    }
}
