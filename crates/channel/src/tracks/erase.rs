//! Deletes a whole channel, in an order in which every link on every remaining page resolves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Key, Night, Page};

use crate::read::handle::MAX_SMALL_REQUESTS;
use crate::site::EXPIRED_FRONT_PAGE;
use crate::{Channel, Error};

/// When an object is deleted. It reverses the order of writes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// A page links to those of lower levels, and a night's page also to those of earlier nights.
    Page(Reverse<(u8, Option<Night>)>),
    /// The other pages link to the front page, which by now links to nothing.
    FrontPage,
    /// Files, logs and records.
    Rest,
}

impl Turn {
    fn of(key: &Key) -> Self {
        match key.clone().or_index_page().as_str().parse() {
            Ok(Page::Front) => Self::FrontPage,
            Ok(page @ Page::Night(night)) => Self::Page(Reverse((page.level(), Some(night)))),
            Ok(page) => Self::Page(Reverse((page.level(), None))),
            Err(_) => Self::Rest,
        }
    }
}

impl Channel {
    /// Deletes every object. It goes by a listing and not by the ledger, so that it can finish an interrupted deletion.
    ///
    /// If it is `patient`, it leaves the files for as long as users may still be given the old pages, and then returns false.
    pub(super) fn erase(&self, patient: bool) -> Result<bool, Error> {
        let delay = self.store.page_delay();
        if patient && !delay.is_zero() {
            let entries = self.store.list("")?;
            if entries
                .iter()
                .any(|it| matches!(Turn::of(&it.key), Turn::Page(_)))
            {
                self.in_one_write(|channel| channel.erase_before(Some(&Turn::FrontPage)))?;
                return Ok(false);
            }
            let front = entries.iter().find(|it| it.key == Page::Front.key());
            if front.is_some_and(|it| it.modified + delay > self.clock.now()) {
                return Ok(false);
            }
        }
        self.in_one_write(|channel| channel.erase_before(None))?;
        self.store.sweep_unfinished(self.clock.now())?;
        self.store.remove_root()?;
        Ok(true)
    }

    /// Deletes the ledger, and the objects whose turn comes before `end`.
    fn erase_before(&self, end: Option<&Turn>) -> Result<(), Error> {
        let store = &self.store;
        // Commands then see no channel, and a writer that has stalled cannot commit.
        store.delete(&Key::ledger())?;
        if store.has_root_key() && store.has_directory_keys() {
            store.delete(&Key::root())?;
        }
        let mut keys = BTreeSet::from_iter(store.list("")?.into_iter().map(|entry| entry.key));
        if keys.contains(&Page::Front.key()) {
            store.overwrite(&Page::Front.key(), EXPIRED_FRONT_PAGE.to_owned())?;
        }
        // Some servers leave the keys that end in `/` out of a listing.
        if store.has_directory_keys() {
            let folders = Vec::from_iter(keys.iter().filter_map(Key::directory));
            keys.extend(folders.into_iter().filter(|it| !it.as_str().is_empty()));
        }

        let mut turns: BTreeMap<Turn, Vec<Key>> = BTreeMap::new();
        for key in keys {
            turns.entry(Turn::of(&key)).or_default().push(key);
        }
        for (_, keys) in turns
            .iter()
            .take_while(|(turn, _)| end.is_none_or(|end| *turn < end))
        {
            in_parallel(keys, MAX_SMALL_REQUESTS, |key| store.delete(key))?;
        }
        Ok(())
    }
}
