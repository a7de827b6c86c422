//! Starts a preview's lifetime, and deletes the preview when that has passed.
//!
//! A writer renews the preview's entry before its first write, and a deletion marks the entry before it deletes anything.
//! Both are one compare-and-swap of the list, so one of the two always sees the other.

use std::time::Duration;

use nightwheel_core::{Area, Key, Span, TrackName};

use super::list::Tracks;
use crate::format::PreviewEntry;
use crate::{Channel, Claim, Error, Snapshot};

/// How long a deletion stays claimed after the last sign of life from its machine.
const DELETION_LEASE: Span = Span::seconds(60);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Tracks<'_> {
    /// Puts a preview's expiry `lifetime` from now. A run calls this before its first write to the preview.
    ///
    /// `exists` says whether the run has found a ledger there.
    pub fn renew(&self, name: &TrackName, lifetime: Span, exists: bool) -> Result<(), Error> {
        loop {
            let known = self.main.previews()?.get(name).copied();
            if known.is_some_and(|entry| entry.is_being_deleted) {
                if !self.delete(name, None)? {
                    self.main.clock.sleep(POLL_INTERVAL);
                }
                continue;
            }
            if known.is_none() {
                self.check_folder(name, exists)?;
            }
            let renewed = PreviewEntry::written_at(self.main.clock.now(), lifetime);
            let is_renewed = self.main.edit_previews(|previews| {
                let is_free = match previews.get(name) {
                    Some(entry) => !entry.is_being_deleted,
                    None => known.is_none(),
                };
                if is_free {
                    previews.insert(name.clone(), renewed);
                }
                is_free
            })?;
            if is_renewed {
                return Ok(());
            }
        }
    }

    /// Fails unless the folder of a preview that is not listed is as the run has found it, and may be deleted whole one day.
    fn check_folder(&self, name: &TrackName, exists: bool) -> Result<(), Error> {
        let preview = self.open(name)?;
        let entries = preview.store.list("")?;
        if entries.iter().any(|entry| entry.key == Key::ledger()) {
            return Ok(());
        }
        if exists {
            return Err(Error::PreviewExpired(name.clone()));
        }
        match entries.into_iter().find(|it| it.key.area().is_none()) {
            Some(entry) => Err(Error::PreviewOnForeignObject(name.clone(), entry.key)),
            None => Ok(()),
        }
    }

    /// Takes a preview off the list, so that it is never deleted.
    pub fn cancel_expiry(&self, name: &TrackName) -> Result<(), Error> {
        let is_too_late = self.main.edit_previews(|previews| {
            let is_too_late = previews.get(name).is_some_and(|it| it.is_being_deleted);
            if !is_too_late {
                previews.remove(name);
            }
            is_too_late
        })?;
        if is_too_late {
            return Err(Error::PreviewExpired(name.clone()));
        }
        Ok(())
    }

    /// Deletes the previews that have expired and that `is_chosen` accepts, and returns their names. One that cannot be deleted gets a warning.
    pub fn delete_expired(
        &self,
        is_chosen: impl Fn(&TrackName) -> bool,
        dry_run: bool,
    ) -> Result<Vec<TrackName>, Error> {
        let now = self.main.clock.now();
        let mut deleted = Vec::new();
        for (name, entry) in self.main.previews()? {
            if !is_chosen(&name) || (entry.expires > now && !entry.is_being_deleted) {
                continue;
            }
            match self.delete_if_expired(&name, entry, dry_run) {
                Ok(true) => deleted.push(name),
                Ok(false) => {}
                Err(error) => self
                    .main
                    .events
                    .warn(format!("the preview `{name}` was not deleted: {error}")),
            }
        }
        Ok(deleted)
    }

    /// The list only says when to look. The preview's own ledger decides.
    fn delete_if_expired(
        &self,
        name: &TrackName,
        entry: PreviewEntry,
        dry_run: bool,
    ) -> Result<bool, Error> {
        let preview = self.open(name)?;
        let replace_entry = |new: Option<PreviewEntry>| {
            self.main.edit_previews(|previews| {
                if !dry_run && previews.get(name) == Some(&entry) {
                    previews.remove(name);
                    previews.extend(new.map(|new| (name.clone(), new)));
                }
            })
        };
        let snapshot = match preview.snapshot() {
            Err(Error::Damaged { .. }) => None,
            other => Some(other?).filter(Snapshot::has_ledger),
        };
        if let Some(ledger) = snapshot.map(|it| it.ledger) {
            if !ledger.site.is_preview() {
                replace_entry(None)?;
                return Ok(false);
            }
            let by_ledger = PreviewEntry::written_at(ledger.updated, entry.lifetime);
            if by_ledger.expires > self.main.clock.now() && !entry.is_being_deleted {
                replace_entry(Some(by_ledger))?;
                return Ok(false);
            }
        }
        if !entry.is_being_deleted && preview.has_running_job()? {
            return Ok(false);
        }
        Ok(dry_run || self.delete(name, Some(entry))?)
    }

    /// Deletes a preview whose entry is still `expired`, or whose deletion has begun.
    /// Returns false if neither is so, or if another run is deleting it.
    fn delete(&self, name: &TrackName, expired: Option<PreviewEntry>) -> Result<bool, Error> {
        let key = Key::deletion_lease(name);
        let Claim::Ours(_lease) = self.main.claim_key(key, DELETION_LEASE)? else {
            return Ok(false);
        };
        let is_marked = self.main.edit_previews(|previews| {
            previews.get_mut(name).is_some_and(|entry| {
                entry.is_being_deleted |= Some(*entry) == expired;
                entry.is_being_deleted
            })
        })?;
        // A run that wants the name again cannot wait. Otherwise a later one finishes the deletion.
        if is_marked && self.open(name)?.erase(expired.is_some())? {
            self.main.edit_previews(|previews| previews.remove(name))?;
        }
        Ok(is_marked)
    }
}

impl Channel {
    /// A build may take longer than its preview's lifetime.
    fn has_running_job(&self) -> Result<bool, Error> {
        for entry in self.store.list(Area::Leases.prefix())? {
            if self.is_claimed(&entry.key)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
