//! Reads and changes the two lists in which a main channel knows its tracks.

use nightwheel_core::{Key, TrackName};
use nightwheel_store::{Condition, ETag, Location, Written};

use crate::format::{PreviewEntry, Previews, Track};
use crate::site::json;
use crate::{Channel, ChannelOptions, Error};

/// The tracks of one main channel.
pub struct Tracks<'a> {
    pub main: &'a Channel,
    /// Where the main channel is.
    pub location: &'a Location,
}

impl Channel {
    /// Returns the previews of this channel.
    pub fn previews(&self) -> Result<Previews, Error> {
        Ok(self.read_previews()?.0)
    }

    fn read_previews(&self) -> Result<(Previews, Option<ETag>), Error> {
        let Some((bytes, etag)) = self.store.get(&Key::previews())? else {
            return Ok((Previews::new(), None));
        };
        let previews = serde_json::from_slice(&bytes)
            .map_err(|error| Error::PreviewsDamaged(error.to_string()))?;
        Ok((previews, Some(etag)))
    }

    /// Changes the list of previews with one compare-and-swap. After a conflict, `change` is called again.
    pub(super) fn edit_previews<T>(
        &self,
        mut change: impl FnMut(&mut Previews) -> T,
    ) -> Result<T, Error> {
        self.retry_on_conflict(|| {
            let (before, etag) = self.read_previews()?;
            let mut previews = before.clone();
            let result = change(&mut previews);
            if previews == before {
                return Ok(Some(result));
            }
            self.check_conditional_writes()?;
            let text = json(&previews);
            let written =
                self.store
                    .put(&Key::previews(), text.as_bytes(), &Condition::still(etag))?;
            Ok((written == Written::Done).then_some(result))
        })
    }
}

impl Tracks<'_> {
    /// Opens a track's channel, with no signing key and no change of its settings.
    pub fn open(&self, name: &TrackName) -> Result<Channel, Error> {
        let options = ChannelOptions {
            clock: self.main.clock.clone(),
            ..ChannelOptions::new(self.main.events.clone())
        };
        Channel::open(&self.location.track(name), options)
    }

    /// Has the main channel's front page link to each of these tracks that has a front page itself.
    /// A main channel that has no ledger yet is left so.
    pub fn link<'n>(&self, names: impl Iterator<Item = &'n TrackName>) -> Result<(), Error> {
        let snapshot = self.main.recent_snapshot()?;
        if !snapshot.has_ledger() {
            return Ok(());
        }
        let mut new = Vec::new();
        for name in names.filter(|name| !snapshot.ledger.site.tracks.contains(name)) {
            let front = Key::track(name).index_page();
            if self.main.store.head(&front)?.is_some() && !self.main.previews()?.contains_key(name)
            {
                new.push(name.clone());
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        self.main.commit(|transaction| {
            transaction.ledger.site.tracks.extend(new.iter().cloned());
            Ok(())
        })?;
        self.main.render_after_commit()
    }

    /// Takes a track's link off the main channel's front page.
    pub fn unlink(&self, name: &TrackName) -> Result<(), Error> {
        if !self.main.snapshot()?.ledger.site.tracks.contains(name) {
            return Ok(());
        }
        self.main.commit(|transaction| {
            if transaction.ledger.site.tracks.remove(name) {
                transaction.mark_withdrawal();
            }
            Ok(())
        })?;
        self.main.render()
    }

    /// Brings both lists in line with the ledgers that are in the tracks' folders. Returns the tracks that they lacked.
    pub fn recover(&self, dry_run: bool) -> Result<Vec<TrackName>, Error> {
        let listed = match self.main.previews() {
            Err(Error::PreviewsDamaged(_)) => {
                if !dry_run {
                    self.main
                        .store
                        .overwrite(&Key::previews(), json(&Previews::new()))?;
                }
                Previews::new()
            }
            other => other?,
        };
        // In a dry run, the main channel's own ledger may still be unreadable.
        let linked = self.main.snapshot().map(|it| it.ledger.site.tracks);
        let linked = linked.unwrap_or_default();
        let (mut lasting, mut previews) = (Vec::new(), Previews::new());
        for name in self.with_ledgers()? {
            if linked.contains(&name) || listed.contains_key(&name) {
                continue;
            }
            let ledger = self.open(&name)?.snapshot()?.ledger;
            match ledger.site.track.map(|Track { lifetime, .. }| lifetime) {
                Some(Some(lifetime)) => {
                    previews.insert(name, PreviewEntry::written_at(ledger.updated, lifetime));
                }
                Some(None) => lasting.push(name),
                None => {}
            }
        }
        if !dry_run {
            self.main.edit_previews(|list| {
                for (name, entry) in &previews {
                    list.entry(name.clone()).or_insert(*entry);
                }
            })?;
            self.link(lasting.iter())?;
        }
        Ok(lasting.into_iter().chain(previews.into_keys()).collect())
    }

    /// Lists every object of every track, to find those that have a ledger.
    fn with_ledgers(&self) -> Result<Vec<TrackName>, Error> {
        let ledgers = self.main.store.list_where(Key::tracks().as_str(), &|it| {
            it.key.track_of_ledger().is_some()
        })?;
        Ok(ledgers
            .iter()
            .filter_map(|entry| entry.key.track_of_ledger())
            .collect())
    }
}
