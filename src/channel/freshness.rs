//! Notices a ledger that is lost, or older than the rest of its store, as after a restore from a backup.
//!
//! Three things can prove that the store has reached a later generation:
//!
//! - A checkpoint: a copy of the ledger, saved under its generation before any page shows that generation.
//! - `status.json`, which states its generation. Releases that save no checkpoint write this too.
//! - A record. One of generation N was written by someone who had read the ledger of generation N - 1.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use serde::Deserialize;

use super::ledger_file::{self, LedgerFile};
use super::seen::Generations;
use super::{Channel, Error, Snapshot, WIDTH, lock};
use crate::channel::sign::Signer;
use crate::model::{BestEffort, Digest, Key, Ledger, Night, Page, ProjectName, Timestamp};
use crate::store::Entry;
use crate::support::parallel::in_parallel;

/// What every record says of itself.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct RecordHeader {
    pub(super) generation: u64,
    /// Set in a night's manifest.
    pub(super) date: Option<Night>,
    /// Set in a project's file list.
    pub(super) project: Option<ProjectName>,
}

pub(super) fn stale_ledger(generation: u64, reached: u64) -> Error {
    let cause = format!(
        "it is older than the store: it has generation {generation}, and the store has reached {reached}"
    );
    Error::Damaged {
        key: Key::ledger(),
        cause,
    }
}

impl Channel {
    /// Reads the ledger, and refuses one that is lost or older than the store.
    /// The slower kinds of proof are sought only if `thorough`.
    pub(super) fn fresh_snapshot(&self, thorough: bool) -> Result<Snapshot<'_>, Error> {
        let checkpoint = self.list_checkpoints()?.last().copied();
        let snapshot = self.snapshot()?;
        let mut reached = checkpoint.unwrap_or(0);
        if thorough && snapshot.tag.is_some() {
            reached = reached.max(self.status_generation()?);
        }
        if thorough && checkpoint.is_none() {
            reached = reached.max(self.generation_proved_by_records(snapshot.ledger.updated)?);
        }
        self.check_reached(snapshot, reached)
    }

    /// Another writer may have committed since `snapshot` was read, so the ledger is read again before it is refused.
    pub(super) fn check_reached<'a>(
        &'a self,
        snapshot: Snapshot<'a>,
        reached: u64,
    ) -> Result<Snapshot<'a>, Error> {
        if snapshot.ledger.generation >= reached {
            return Ok(snapshot);
        }
        let snapshot = self.snapshot()?;
        match snapshot.tag {
            None => Err(Error::NotOurs {
                store: self.store.to_string(),
                page: Key::records(),
            }),
            Some(_) if snapshot.ledger.generation < reached => {
                Err(stale_ledger(snapshot.ledger.generation, reached))
            }
            Some(_) => Ok(snapshot),
        }
    }

    /// The same check for a reader, who may be unable to list the store.
    pub(crate) fn check_ledger_is_fresh(&self) -> Result<(), Error> {
        match self.fresh_snapshot(true) {
            Err(Error::Store(
                crate::store::Error::ReadOnly | crate::store::Error::Denied { .. },
            )) => {
                let reached = self.status_generation()?;
                self.check_reached(self.snapshot()?, reached).map(drop)
            }
            other => other.map(drop),
        }
    }

    pub(super) fn list_checkpoints(&self) -> Result<BTreeSet<u64>, Error> {
        let entries = self.store.list(Key::CHECKPOINTS)?;
        let generations: BTreeSet<u64> = entries
            .iter()
            .filter_map(|entry| entry.key.checkpoint_generation())
            .collect();
        lock(&self.checkpoints).clone_from(&generations);
        Ok(generations)
    }

    /// Saves a copy of the ledger, and deletes the earlier copies.
    pub(super) fn save_checkpoint(&self, ledger: &Ledger) -> Result<(), Error> {
        if !lock(&self.checkpoints).contains(&ledger.generation) {
            let text = ledger_file::encode(ledger, self.signer.as_ref())?;
            self.store
                .overwrite(&Key::checkpoint(ledger.generation), text)?;
        }
        let known = std::mem::replace(
            &mut *lock(&self.checkpoints),
            BTreeSet::from([ledger.generation]),
        );
        for earlier in known.range(..ledger.generation) {
            self.store
                .delete(&Key::checkpoint(*earlier))
                .best_effort("the next writer deletes it");
        }
        Ok(())
    }

    /// Returns 0 if `status.json` is absent or damaged. Then it proves nothing, and `verify` reports it.
    pub(super) fn status_generation(&self) -> Result<u64, Error> {
        let status = self.store.get(&Page::Status.key())?;
        let header =
            status.and_then(|(bytes, _)| serde_json::from_slice::<RecordHeader>(&bytes).ok());
        Ok(header.map_or(0, |header| header.generation))
    }

    /// The highest generation that the records written since `time` prove to have been committed.
    pub(super) fn generation_proved_by_records(&self, time: Timestamp) -> Result<u64, Error> {
        // The store's clock need not agree with a writer's.
        let since = time - chrono::TimeDelta::minutes(5);
        let entries = self
            .store
            .list_where(Key::records().as_str(), &|entry| entry.modified >= since)?;
        let headers = self.record_headers(&entries)?;
        Ok(headers
            .iter()
            .map(|(_, header)| header.generation.saturating_sub(1))
            .max()
            .unwrap_or(0))
    }

    /// Reads the headers of those entries that are intact records. Any other is damaged or someone else's.
    pub(super) fn record_headers(
        &self,
        entries: &[Entry],
    ) -> Result<Vec<(Digest, RecordHeader)>, Error> {
        let digests: Vec<Digest> = entries
            .iter()
            .filter_map(|entry| entry.key.record_digest())
            .collect();
        let headers = in_parallel(&digests, WIDTH, |digest| {
            let record = self
                .store
                .get_spool(&Key::record(*digest))?
                .filter(|record| record.digest == *digest);
            let header = record.and_then(|record| serde_json::from_reader(record.reader()).ok());
            Ok::<_, Error>(header.map(|header| (*digest, header)))
        })?;
        Ok(headers.into_iter().flatten().collect())
    }

    /// What this user had seen of the channel before now.
    pub(super) fn seen_generations(&self) -> Generations {
        let Some(seen) = &self.seen else {
            return Generations::new();
        };
        seen.read().unwrap_or_else(|error| {
            self.warn_of_no_rollback_protection(&error);
            Generations::new()
        })
    }

    /// Refuses a ledger that is earlier than one in `seen`, and remembers a later one.
    pub(super) fn check_rollback(
        &self,
        file: &LedgerFile,
        mut seen: Generations,
    ) -> Result<(), Error> {
        let Some(memory) = &self.seen else {
            return Ok(());
        };
        let generation = file.ledger.generation;
        let signing_key = self
            .trusted
            .as_ref()
            .map(ToString::to_string)
            .or_else(|| file.ledger.public_key.clone());
        let held_keys = self
            .signer
            .iter()
            .flat_map(Signer::held_keys)
            .map(ToString::to_string);
        let newest = held_keys
            .chain(signing_key.clone())
            .filter_map(|key| seen.get(&key).copied())
            .max();
        if let Some(newest) = newest.filter(|newest| !file.is_signed || generation < *newest) {
            let cause = format!(
                "it was rolled back: it has generation {generation}{}, and this user has seen a signed ledger of generation {newest}. If the channel was started afresh, delete `{}`",
                if file.is_signed {
                    ""
                } else {
                    " and no signature"
                },
                memory.path.display()
            );
            return Err(Error::Damaged {
                key: Key::ledger(),
                cause,
            });
        }
        if let Some(key) = signing_key.filter(|_| file.is_signed)
            && seen.insert(key, generation) != Some(generation)
        {
            memory
                .write(&seen)
                .unwrap_or_else(|error| self.warn_of_no_rollback_protection(&error));
        }
        Ok(())
    }

    /// Forgets the channel that was at this address before.
    pub(super) fn forget_seen_ledgers(&self) -> Result<(), Error> {
        match &self.seen {
            Some(memory) if memory.path.exists() => Ok(memory.write(&Generations::new())?),
            _ => Ok(()),
        }
    }

    fn warn_of_no_rollback_protection(&self, error: &std::io::Error) {
        if !self.warned_of_memory.swap(true, Ordering::Relaxed) {
            self.events.warn(format!(
                "cannot remember signed ledgers, so a rollback would go unnoticed: {error}\n\nhint: set `XDG_STATE_HOME` to a folder that this user can write"
            ));
        }
    }
}
