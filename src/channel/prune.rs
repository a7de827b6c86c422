//! Removal, which runs backwards: the ledger, then the pages, and the files when the grace period has passed.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use serde::Serialize;

use super::{Channel, Error, Snapshot, Transaction, WIDTH};
use crate::channel::retention::{self, Removal, Sieve};
use crate::model::retention::Retention;
use crate::model::{Key, Night, NightState, Span, Timestamp, Trash, TrashEntry};
use crate::support::parallel::in_parallel;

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

fn plan(snapshot: &Snapshot, policy: &Retention, spare: &[Night]) -> Result<Vec<Removal>, Error> {
    let entries: BTreeMap<_, _> = snapshot.ledger.listed_nights().collect();
    let expired = retention::expired(policy, &entries, spare);
    if expired.is_empty() {
        return Ok(Vec::new());
    }
    let mut manifests = Vec::new();
    snapshot.each_manifest(expired.iter().copied(), |manifest| manifests.push(manifest))?;
    let mut sieve = Sieve::new(manifests.iter().flat_map(|manifest| manifest.listed()));
    let kept = entries
        .keys()
        .rev()
        .copied()
        .filter(|night| !expired.contains(night));
    snapshot.each_manifest(kept, |manifest| {
        manifests.push(Arc::new(sieve.sift(&manifest)))
    })?;
    let nights = manifests
        .iter()
        .map(|manifest| (manifest.date, (entries[&manifest.date], &**manifest)));
    Ok(retention::plan(policy, &nights.collect(), spare)?)
}

impl Channel {
    /// `spare` are nights to keep this once.
    pub fn prune(
        &self,
        policy: &Retention,
        spare: &[Night],
        dry_run: bool,
    ) -> Result<Pruned, Error> {
        match self.prune_once(policy, spare, dry_run) {
            Err(Error::Store(error)) if error.is_full() && !dry_run => {
                self.events.note("the store is full, so room is made for the commit first; `--grace 0s` deletes unlisted files at once");
                let swept = self.make_room(policy.grace)?;
                let pruned = self.prune_once(policy, spare, dry_run)?;
                Ok(Pruned {
                    swept: pruned.swept + swept,
                    ..pruned
                })
            }
            other => other,
        }
    }

    /// Deletes what needs no commit: the store's reserve, files whose grace period has passed, and
    /// superseded records of any age. Returns the number of those records.
    fn make_room(&self, grace: Span) -> Result<usize, Error> {
        let snapshot = self.fresh_snapshot(true)?;
        self.check_key(&snapshot)?;
        self.store.release_reserve()?;
        for entry in snapshot
            .ledger
            .trash
            .iter()
            .filter(|entry| !entry.orphans && self.is_due(entry, Some(grace)))
        {
            let mut keys = snapshot.record::<Trash>(entry.record)?.keys.clone();
            // A pruned night's page still links to its logs.
            keys.retain(|key| key.as_str().starts_with("files/"));
            self.delete_all(&keys)?;
        }
        let records = self.superseded_records(&snapshot, Timestamp::MAX_UTC)?;
        self.delete_all(&records)?;
        Ok(records.len()
            + self
                .store
                .sweep_unfinished(self.clock.now() - TimeDelta::hours(1))?)
    }

    fn prune_once(
        &self,
        policy: &Retention,
        spare: &[Night],
        dry_run: bool,
    ) -> Result<Pruned, Error> {
        self.existing()?;
        let snapshot = self.fresh_snapshot(dry_run)?;
        let old = self.clock.now() - policy.grace.delta().max(UNLISTED_PATIENCE);
        if dry_run {
            let due = snapshot
                .ledger
                .trash
                .iter()
                .filter(|entry| self.is_due(entry, Some(policy.grace)));
            let deleted = due
                .map(|entry| Ok(snapshot.record::<Trash>(entry.record)?.keys.len()))
                .sum::<Result<_, Error>>()?;
            let swept = self.orphans(&snapshot, old)?.len() + self.leftovers(&snapshot, old)?.len();
            return Ok(Pruned {
                unlisted: plan(&snapshot, policy, spare)?,
                deleted,
                swept,
            });
        }
        let unlisted = self.commit(|transaction| unlist(transaction, policy, spare))?;
        self.render()?;
        let mut swept = self.commit(|transaction| {
            let keys = self.orphans(&transaction.before, old)?;
            let count = keys.len();
            if count > 0 {
                transaction.ledger.swept = transaction.generation();
                transaction.discard(
                    Trash {
                        keys,
                        ..Trash::default()
                    },
                    true,
                );
            }
            Ok(count)
        })?;
        let deleted = self.empty_trash(Some(policy.grace))?.saturating_sub(swept);
        self.render()?;
        let leftovers = self.leftovers(&self.snapshot()?, old)?;
        self.delete_all(&leftovers)?;
        swept += leftovers.len()
            + self
                .store
                .sweep_unfinished(self.clock.now() - UNLISTED_PATIENCE)?;
        Ok(Pruned {
            unlisted,
            deleted,
            swept,
        })
    }

    fn is_due(&self, entry: &TrashEntry, grace: Option<Span>) -> bool {
        entry.orphans
            || entry
                .unlisted
                .zip(grace)
                .is_some_and(|(unlisted, grace)| unlisted + grace.delta() <= self.clock.now())
    }

    /// Checksums go last, and records after their signatures, so that an interrupted run can still tell what is ours.
    fn delete_all(&self, keys: &[Key]) -> Result<(), Error> {
        let (last, first): (Vec<&Key>, Vec<&Key>) = keys
            .iter()
            .partition(|key| key.as_str().ends_with(".sha256") || key.record_digest().is_some());
        in_parallel(&first, WIDTH, |key| self.store.delete(key))?;
        in_parallel(&last, WIDTH, |key| self.store.delete(key))?;
        Ok(())
    }

    /// Deletes what is due. With no `grace`, that is only what was never listed.
    pub(super) fn empty_trash(&self, grace: Option<Span>) -> Result<usize, Error> {
        let snapshot = self.open_for_writing()?;
        let mut count = 0;
        for entry in snapshot
            .ledger
            .trash
            .iter()
            .filter(|entry| self.is_due(entry, grace))
        {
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
                            && now
                                .ledger
                                .nights
                                .get(night)
                                .is_some_and(|entry| entry.manifest.is_some())
                    })
                });
            }
            self.delete_all(&keys)?;
            count += keys.len();
            self.commit(|transaction| {
                transaction
                    .ledger
                    .trash
                    .retain(|other| other.record != entry.record);
                Ok(())
            })?;
        }
        Ok(count)
    }
}

/// Takes the files out of their manifests. A night's pages stay, emptied, so that a stalled writer meets a changed tag.
fn unlist(
    transaction: &mut Transaction,
    policy: &Retention,
    spare: &[Night],
) -> Result<Vec<Removal>, Error> {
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
        transaction.discard(trash, false);
    }
    Ok(removals)
}

fn drop_pages(transaction: &mut Transaction, nights: &[Night]) -> Result<(), Error> {
    for night in nights {
        let Some(manifest) = transaction.before.manifest(*night)? else {
            continue;
        };
        if let Some(entry) = transaction
            .ledger
            .nights
            .get_mut(night)
            .filter(|entry| entry.state == NightState::Pruned)
        {
            entry.manifest = None;
            transaction.ledger.withdrawn = transaction.generation();
            transaction.touch(manifest.pages());
        }
    }
    Ok(())
}
