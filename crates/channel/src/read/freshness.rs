//! Detects a ledger that is lost or older than the rest of its store, as after a partial restore.
//!
//! Three things can prove that the store has reached a later generation:
//!
//! - A checkpoint: a copy of the ledger, saved before any page shows its generation.
//! - `status.json`, which states its generation. Releases that save no checkpoint write this too.
//! - A record. Whoever wrote one of generation N had read the ledger of generation N - 1.

use std::collections::BTreeSet;
use std::io::Read;

use chrono::TimeDelta;
use nightwheel_core::parallel::{both, in_parallel};
use nightwheel_core::{Area, BestEffort, Digest, Key, Page, Timestamp};
use nightwheel_store::{self as store, Entry};

use super::handle::MAX_REQUESTS;
use super::ledger_file;
use crate::format::RecordHeader;
use crate::site::generation_of;
use crate::{Channel, Error, Snapshot};

/// How far the store's clock may be behind a writer's.
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);
/// The front page names its feed within this many bytes.
const MAX_FRONT_PAGE_START: u64 = 64 << 10;

impl Channel {
    /// Reads the ledger, and refuses one that is lost or older than the store.
    ///
    /// It always looks at the checkpoints, and at the slower kinds of proof only if `thorough`.
    pub(crate) fn fresh_snapshot(&self, thorough: bool) -> Result<Snapshot<'_>, Error> {
        // These may be read in any order, because a ledger that seems old is read again.
        let status = || thorough.then(|| self.status_generation()).transpose();
        let (checkpoints, (snapshot, status)) = both(
            || self.list_checkpoints(),
            || both(|| self.snapshot(), status),
        );
        let (checkpoint, snapshot) = (checkpoints?.last().copied(), snapshot?);
        let mut reached = checkpoint.unwrap_or(0);
        if snapshot.has_ledger() {
            reached = reached.max(status?.unwrap_or(0));
        }
        if thorough && checkpoint.is_none() {
            reached = reached.max(self.generation_proved_by_records(snapshot.ledger.updated)?);
        }
        self.check_reached(snapshot, reached)
    }

    /// Returns a snapshot of at least the generation `reached`, or fails.
    pub(crate) fn check_reached<'a>(
        &'a self,
        snapshot: Snapshot<'a>,
        reached: u64,
    ) -> Result<Snapshot<'a>, Error> {
        if snapshot.ledger.generation >= reached {
            return Ok(snapshot);
        }
        // Another writer may have committed since the snapshot was taken.
        let snapshot = self.snapshot()?;
        if !snapshot.has_ledger() {
            return Err(Error::NotOurs {
                store: self.store.to_string(),
                page: Key::records(),
            });
        }
        if snapshot.ledger.generation < reached {
            return Err(Error::stale_ledger(snapshot.ledger.generation, reached));
        }
        Ok(snapshot)
    }

    /// Like [`Self::fresh_snapshot`], for a reader who may be unable to list the store.
    pub fn check_ledger_is_fresh(&self) -> Result<(), Error> {
        match self.fresh_snapshot(true) {
            Err(Error::Store(store::Error::ReadOnly | store::Error::Denied { .. })) => {
                let reached = self.status_generation()?;
                self.check_reached(self.snapshot()?, reached).map(drop)
            }
            other => other.map(drop),
        }
    }

    /// Also reads the recent records, which takes longer as the channel ages. Only they show a
    /// restore that has brought back the ledger, its checkpoint and `status.json` together.
    pub(crate) fn check_ledger_against_records(&self, snapshot: &Snapshot) -> Result<(), Error> {
        self.check_ledger_is_fresh()?;
        match self.generation_proved_by_records(snapshot.ledger.updated) {
            Err(Error::Store(store::Error::ReadOnly | store::Error::Denied { .. })) => Ok(()),
            reached => self.check_reached(self.snapshot()?, reached?).map(drop),
        }
    }

    /// Whether the store shows that it has been a channel, without its ledger being read. An object that cannot be read shows nothing.
    pub fn has_traces_of_a_ledger(&self) -> bool {
        let has_front_page = || {
            let mut start = Vec::new();
            let body = self.store.open(&Page::Front.key(), 0).ok()??;
            body.take(MAX_FRONT_PAGE_START)
                .read_to_end(&mut start)
                .ok()?;
            // The root page of an index has a generation too, but no feed.
            generation_of(&start)?;
            memchr::memmem::find(&start, Page::Feed.to_string().as_bytes())
        };
        self.list_checkpoints().is_ok_and(|it| !it.is_empty()) || has_front_page().is_some()
    }

    /// Returns the generations that have a checkpoint, and remembers them for the next save.
    pub(crate) fn list_checkpoints(&self) -> Result<BTreeSet<u64>, Error> {
        let entries = self.store.list(Key::CHECKPOINTS)?;
        let generations: BTreeSet<u64> = entries
            .iter()
            .filter_map(|entry| entry.key.checkpoint_generation())
            .collect();
        self.checkpoints.lock().clone_from(&generations);
        Ok(generations)
    }

    /// Saves a copy of the snapshot's ledger.
    pub(crate) fn save_checkpoint(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let ledger = &snapshot.ledger;
        let generation = ledger.generation;
        if !self.checkpoints.lock().contains(&generation) {
            let text = ledger_file::encode(ledger, self.signer.as_ref())?;
            self.store.overwrite(&Key::checkpoint(generation), text)?;
            self.checkpoints.lock().insert(generation);
        }
        Ok(())
    }

    /// Deletes the copies from before the one of `generation`, which has been saved.
    pub(crate) fn delete_earlier_checkpoints(&self, generation: u64) {
        let listed = std::mem::replace(&mut *self.checkpoints.lock(), BTreeSet::from([generation]));
        for earlier in listed.range(..generation) {
            self.store
                .delete(&Key::checkpoint(*earlier))
                .best_effort("the next writer deletes it");
        }
    }

    /// Returns the generation in `status.json`, or 0 if that is absent or damaged. It then proves
    /// nothing, and `verify` reports it.
    pub(crate) fn status_generation(&self) -> Result<u64, Error> {
        if let Some((bytes, _)) = self.store.get(&Page::Status.key())?
            && let Ok(header) = serde_json::from_slice::<RecordHeader>(&bytes)
        {
            return Ok(header.generation);
        }
        Ok(0)
    }

    /// Returns the highest generation that the records written since `time` prove was committed.
    pub(crate) fn generation_proved_by_records(&self, time: Timestamp) -> Result<u64, Error> {
        let since = time - MAX_CLOCK_SKEW;
        let is_recent = |entry: &Entry| entry.modified >= since;
        let entries = self.store.list_where(Area::Records.prefix(), &is_recent)?;
        let headers = self.record_headers(&entries)?;
        let newest = headers.iter().map(|(_, header)| header.generation).max();
        Ok(newest.unwrap_or(0).saturating_sub(1))
    }

    /// Reads the headers of those entries that are intact records. The other entries are damaged,
    /// or are not nightwheel's.
    pub(crate) fn record_headers(
        &self,
        entries: &[Entry],
    ) -> Result<Vec<(Digest, RecordHeader)>, Error> {
        let digests: Vec<Digest> = entries
            .iter()
            .filter_map(|entry| entry.key.record_digest())
            .collect();
        let headers = in_parallel(&digests, MAX_REQUESTS, |&digest| {
            if let Some(record) = self.store.get_spool(&Key::record(digest))?
                && record.digest == digest
                && let Ok(header) = serde_json::from_reader(record.reader())
            {
                return Ok(Some((digest, header)));
            }
            Ok::<_, Error>(None)
        })?;
        Ok(headers.into_iter().flatten().collect())
    }
}
