//! Brings the pages up to date with the ledger.
//!
//! Several writers may render at once, and any of them may stall. So a writer reads the pages'
//! `ETag`s first and the ledger second, and writes each page only if its `ETag` is unchanged. An
//! old rendering then cannot overwrite a newer one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering;

use nightwheel_core::parallel::{both, in_parallel};
use nightwheel_core::{BestEffort, Key, Page};
use nightwheel_store::{self as store, Condition, ETag, Written};
use parking_lot::Mutex;

use crate::format::Ledger;
use crate::read::handle::{MAX_REQUESTS, MAX_SMALL_REQUESTS};
use crate::site::{FIRST_FRONT_PAGE, generation_of};
use crate::{Channel, Error, Rendered, Snapshot};

/// How many nights are rendered at a time, which bounds the memory used.
const NIGHTS_PER_BATCH: usize = 20;

/// The `ETag` of each key before the ledger was read, or `None` for a key that did not exist.
type ETags = HashMap<Key, Option<ETag>>;

/// A page that is to be rendered.
struct PendingPage {
    page: Page,
    /// The generation that last affected it.
    generation: u64,
}

/// What happened to a page in the store.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Written,
    /// Another writer changed one of its keys first. Its other key may have been written.
    Conflict,
    Deleted,
}

/// A change to a page that may turn out to have been stale.
struct UnconfirmedChange {
    page: Page,
    /// The generation of the ledger that the change was based on.
    based_on: u64,
    effect: Effect,
}

/// What one call of [`Channel::render`] has done so far.
#[derive(Default)]
struct Progress {
    /// The pages that it has rendered, each with the generation that last affected it.
    done: HashMap<Page, u64>,
    unconfirmed: Vec<UnconfirmedChange>,
    /// The error from an archive that is missing, and so could not be copied to `latest/`. It is
    /// reported after the other pages have been written.
    missing_archive: Option<store::Error>,
}

impl Progress {
    /// Returns the ledger's pending pages, except those that this call has rendered.
    fn remaining(&self, ledger: &Ledger) -> Vec<PendingPage> {
        let pending = ledger.pending.iter();
        pending
            .filter(|(page, generation)| self.done.get(page) != Some(generation))
            .map(|(page, generation)| PendingPage {
                page: page.clone(),
                generation: *generation,
            })
            .collect()
    }

    fn record(&mut self, pending: &PendingPage, ledger: &Ledger, effect: Effect) {
        self.unconfirmed.push(UnconfirmedChange {
            page: pending.page.clone(),
            based_on: ledger.generation,
            effect,
        });
        if effect == Effect::Conflict {
            self.done.remove(&pending.page);
        } else {
            self.done.insert(pending.page.clone(), pending.generation);
        }
    }

    /// Returns the pages that this call may have made stale, given the newest ledger.
    ///
    /// An `ETag` fails to stop two kinds of stale change. One is a write to a page that has gone
    /// back to earlier bytes or been removed, which takes a withdrawal. The other is a deletion,
    /// which has no condition. Either needs a later commit than the one that it was based on.
    fn take_possibly_stale(&mut self, newest: &Ledger) -> BTreeSet<Page> {
        let mut pages = BTreeSet::new();
        for change in self.unconfirmed.drain(..) {
            let was_overtaken = newest.generation > change.based_on;
            if newest.withdrawn > change.based_on
                || (change.effect == Effect::Deleted && was_overtaken)
            {
                pages.insert(change.page);
            }
        }
        pages
    }
}

impl Channel {
    /// Returns the keys that a page is written under. A store that does not serve `index.html` for
    /// a folder also gets the page under the key that ends in `/`. Any other has no use for a bare page.
    pub fn keys_of(&self, page: &Page) -> Vec<Key> {
        let key = page.key();
        match key.directory() {
            None if page.is_bare() && !self.store.has_directory_keys() => Vec::new(),
            Some(folder) if self.store.has_directory_keys() && !folder.as_str().is_empty() => {
                vec![key, folder]
            }
            _ => vec![key],
        }
    }

    /// Renders every pending page, including those that another run left pending.
    pub fn render(&self) -> Result<(), Error> {
        self.render_from(&self.open_for_writing()?)
    }

    /// Like [`Self::render`], for a run that has just made a commit. It need not read the ledger again.
    pub fn render_after_commit(&self) -> Result<(), Error> {
        self.render_from(&self.recently_opened()?)
    }

    fn render_from(&self, current: &Snapshot) -> Result<(), Error> {
        let mut wanted = current.ledger.generation;
        let has_new_settings = current.ledger.site != self.wanted_site(&current.ledger.site)
            || current.ledger.public_key != self.own_public_key();
        if self.store.prefers_batches() {
            if !has_new_settings && current.ledger.pending.is_empty() {
                return Ok(());
            }
            // The pages that could be rendered are pushed, even if others could not.
            return self.with_ledger_in_one_write(|channel| Ok(channel.render()))?;
        }
        if has_new_settings && current.has_ledger() {
            // Any commit applies this run's settings and signing key.
            wanted = self.mark_pending(&BTreeSet::new())?;
        }
        let _turn = self.rendering.lock();
        let mut progress = Progress::default();
        let mut has_tried = false;
        self.retry_on_conflict(|| {
            self.let_a_later_writer_render(wanted)?;
            // Only a ledger that was read after the last write of a page shows whether that was stale.
            let mut has_written = std::mem::replace(&mut has_tried, true);
            loop {
                let current = if has_written {
                    self.snapshot()?
                } else {
                    self.recent_snapshot()?
                };
                let ledger = &current.ledger;
                has_written = false;
                let stale = progress.take_possibly_stale(ledger);
                if !stale.is_empty() {
                    wanted = self.mark_pending(&stale)?;
                    continue;
                }
                if ledger.rendered >= wanted || ledger.pending.is_empty() {
                    return Ok(Some(()));
                }
                let Some(rendered) = self.render_pending(&current, &mut progress)? else {
                    return Ok(None);
                };
                if let Some(error) = progress.missing_archive.take() {
                    return Err(error.into());
                }
                self.mark_rendered(rendered)?;
            }
        })
    }

    /// Commits `pages` as pending, and returns the generation of that commit.
    fn mark_pending(&self, pages: &BTreeSet<Page>) -> Result<u64, Error> {
        self.commit(|transaction| {
            transaction.touch(pages.iter().cloned());
            Ok(transaction.generation())
        })
    }

    /// Renders the pending pages once. Returns the snapshot that they now show, or `None` after a
    /// conflict. `earlier` only says which `ETag`s to read before the ledger is read again.
    fn render_pending(
        &self,
        earlier: &Snapshot,
        progress: &mut Progress,
    ) -> Result<Option<Snapshot<'_>>, Error> {
        self.check_signing_key(earlier)?;
        let expected = progress.remaining(&earlier.ledger);
        // The ledger is usually still the same, so its checkpoint is saved meanwhile, and the front page's lists are read.
        let read_lists = || earlier.prefetch_lists(earlier.ledger.projects.keys());
        let ((saved, lists), etags) = both(
            || both(|| self.save_checkpoint(earlier), read_lists),
            || self.read_etags(&expected),
        );
        lists.best_effort("a page that needs one reads it again");
        let mut etags = saved.and(etags)?;
        let snapshot = self.snapshot()?;
        let mut pages = progress.remaining(&snapshot.ledger);
        pages.retain(|pending| !self.keys_of(&pending.page).is_empty());
        if !pages
            .iter()
            .all(|pending| etags.contains_key(&pending.page.key()))
        {
            return Ok(None);
        }
        self.check_signing_key(&snapshot)?;
        self.save_checkpoint(&snapshot)?;

        if self.hold_front_page(&mut etags)? == Written::Conflict {
            return Ok(None);
        }
        let batches = batches(&pages, &etags);
        let mut pass = Pass {
            snapshot: &snapshot,
            etags,
            progress: Mutex::new(progress),
            obsolete: Mutex::default(),
        };
        let write = || -> Result<Written, Error> {
            for batch in batches {
                if pass.write_batch(&batch)? == Written::Conflict {
                    return Ok(Written::Conflict);
                }
            }
            Ok(Written::Done)
        };
        let ((), written) = both(
            || self.delete_earlier_checkpoints(snapshot.ledger.generation),
            write,
        );
        if written? == Written::Conflict {
            return Ok(None);
        }
        pass.delete_obsolete()?;
        Ok(Some(snapshot))
    }

    /// The front page and the nights' pages link to each other. So a new store first gets a front page with no links.
    fn hold_front_page(&self, etags: &mut ETags) -> Result<Written, Error> {
        let key = Page::Front.key();
        let Some(etag @ None) = etags.get_mut(&key) else {
            return Ok(Written::Done);
        };
        if self
            .store
            .put(&key, FIRST_FRONT_PAGE.as_bytes(), &Condition::Absent)?
            == Written::Conflict
        {
            return Ok(Written::Conflict);
        }
        // Only if the page still has these bytes is its `ETag` from before any other writer's page.
        match self.store.get(&key)? {
            Some((bytes, tag)) if bytes == FIRST_FRONT_PAGE.as_bytes() => *etag = Some(tag),
            _ => return Ok(Written::Conflict),
        }
        Ok(Written::Done)
    }

    fn read_etags(&self, pages: &[PendingPage]) -> Result<ETags, Error> {
        let keys: Vec<Key> = pages
            .iter()
            .flat_map(|pending| self.keys_of(&pending.page))
            .collect();
        let has_front_page = pages.iter().any(|pending| pending.page == Page::Front);
        let (heads, of_root) = both(
            || in_parallel(&keys, MAX_SMALL_REQUESTS, |key| self.store.head(key)),
            || has_front_page.then(|| self.read_etag_of_root()).transpose(),
        );
        let etags = heads?.into_iter().map(|head| head.map(|head| head.tag));
        Ok(keys
            .into_iter()
            .zip(etags)
            .chain(of_root?.into_iter().flatten())
            .collect())
    }

    /// In a bucket, the channel's own address opens only if the front page is also kept under the prefix itself.
    /// Returns that key's `ETag`, or nothing if the store has no such key or someone else's page is there.
    fn read_etag_of_root(&self) -> Result<ETags, Error> {
        if !(self.store.has_root_key() && self.store.has_directory_keys()) {
            return Ok(ETags::new());
        }
        let (bytes, etag) = self.store.get(&Key::root())?.unzip();
        // A cloud's console makes an empty object for a folder.
        let is_ours = bytes.is_none_or(|it| it.is_empty() || generation_of(&it).is_some());
        Ok(ETags::from_iter(is_ours.then_some((Key::root(), etag))))
    }

    /// Writes a page under each of its keys, provided that they still have their `etags`.
    fn write_page(&self, page: &Page, content: &Rendered, etags: &ETags) -> Result<Written, Error> {
        let mut keys = self.keys_of(page);
        if *page == Page::Front && etags.contains_key(&Key::root()) {
            keys.push(Key::root());
        }
        let results = in_parallel(&keys, keys.len(), |key| {
            let condition = Condition::still(etags[key].clone());
            let written = match content {
                Rendered::Bytes(bytes) => self.store.put_spool(key, bytes, &condition),
                Rendered::CopyOf(from) => self.store.copy(from, key, &condition),
            };
            match written {
                Err(store::Error::Rejected { cause, .. })
                    if key.is_directory()
                        && etags[key].is_none()
                        && !self.accepts_directory_keys()? =>
                {
                    self.events
                        .detail(format!("the store takes no `{key}`: {cause}"));
                    Ok(Written::Done)
                }
                other => Ok::<_, Error>(other?),
            }
        })?;
        Ok(all_done(&results))
    }

    fn accepts_directory_keys(&self) -> Result<bool, Error> {
        if let Some(known) = self.accepts_directory_keys.get() {
            return Ok(*known);
        }
        let accepts = store::accepts_directory_keys(&*self.store)?;
        Ok(*self.accepts_directory_keys.get_or_init(|| accepts))
    }

    /// Records that every page shows the generation of `rendered`, which starts the grace period of
    /// what that generation unlisted. This changes the ledger without making a new generation.
    fn mark_rendered(&self, rendered: Snapshot) -> Result<(), Error> {
        let _turn = self.committing.lock();
        let generation = rendered.ledger.generation;
        // Unless this process knows of a later ledger, the first try assumes that there is none.
        let mut unchanged = Some(rendered).filter(|it| {
            generation >= self.min_generation.load(Ordering::SeqCst)
                && it.ledger.rendered < generation
        });
        self.retry_on_conflict(|| {
            let mut snapshot = match unchanged.take() {
                Some(snapshot) => snapshot,
                None => self.snapshot()?,
            };
            self.check_signing_key(&snapshot)?;
            let ledger = &mut snapshot.ledger;
            if ledger.rendered >= generation {
                return Ok(Some(()));
            }
            ledger.rendered = generation;
            ledger.pending.retain(|_, affected| *affected > generation);
            for entry in &mut ledger.trash {
                if entry.generation <= generation {
                    entry.unlisted.get_or_insert(self.clock.now());
                }
            }
            let written = self.swap_ledger(ledger, snapshot.etag)?;
            Ok((written == Written::Done).then_some(()))
        })
    }

    /// Renders every page again.
    pub fn repair(&self) -> Result<(), Error> {
        let snapshot = self.existing()?;
        let nights: Vec<_> = snapshot.ledger.nights.keys().copied().collect();
        for batch in nights.chunks(NIGHTS_PER_BATCH) {
            let mut pages = BTreeSet::new();
            snapshot.each_manifest(batch.iter().copied(), |manifest| {
                pages.extend(manifest.pages());
            })?;
            self.mark_pending(&pages)?;
            self.render()?;
        }
        self.mark_pending(&snapshot.pages_with_aliases()?)?;
        self.render()
    }
}

/// One pass over the pending pages of one ledger.
struct Pass<'a> {
    snapshot: &'a Snapshot<'a>,
    etags: ETags,
    progress: Mutex<&'a mut Progress>,
    /// The pages that should no longer exist.
    obsolete: Mutex<Vec<&'a PendingPage>>,
}

impl<'a> Pass<'a> {
    /// Renders and writes the pages in parallel. Reports a conflict if any of them had one.
    fn write_batch(&self, batch: &[&'a PendingPage]) -> Result<Written, Error> {
        let renderer = self
            .snapshot
            .renderer(batch.iter().map(|pending| &pending.page))?;
        let results = in_parallel(batch, 2 * MAX_REQUESTS, |pending| {
            let Some(content) = renderer.render(&pending.page, pending.generation)? else {
                self.obsolete.lock().push(pending);
                return Ok(Written::Done);
            };
            self.write(pending, &content)
        })?;
        Ok(all_done(&results))
    }

    fn write(&self, pending: &PendingPage, content: &Rendered) -> Result<Written, Error> {
        let written = match self
            .snapshot
            .channel
            .write_page(&pending.page, content, &self.etags)
        {
            Err(Error::Store(error @ store::Error::Missing { .. })) => {
                self.progress.lock().missing_archive = Some(error);
                return Ok(Written::Done);
            }
            other => other?,
        };
        let effect = match written {
            Written::Done => Effect::Written,
            Written::Conflict => Effect::Conflict,
        };
        self.progress
            .lock()
            .record(pending, &self.snapshot.ledger, effect);
        Ok(written)
    }

    /// Deletes the obsolete pages, each after those that linked to it.
    fn delete_obsolete(&mut self) -> Result<(), Error> {
        let channel = self.snapshot.channel;
        let progress = self.progress.get_mut();
        let obsolete = self.obsolete.get_mut();
        // One batch may hold several levels, and its pages finish in any order.
        obsolete.sort_by_key(|pending| pending.page.level());
        for pending in obsolete.iter().rev() {
            for key in channel.keys_of(&pending.page).iter().rev() {
                // A gateway can give a false 404, and trusting one would leave a withdrawn page in
                // place for good. So a page counts as absent only after a second request.
                if self.etags[key].is_some() || channel.store.head(key)?.is_some() {
                    channel.store.delete(key)?;
                    progress.record(pending, &self.snapshot.ledger, Effect::Deleted);
                }
            }
        }
        Ok(())
    }
}

fn all_done(results: &[Written]) -> Written {
    if results.contains(&Written::Conflict) {
        Written::Conflict
    } else {
        Written::Done
    }
}

/// Splits the pages by level, lowest first, and each level into groups of a few nights.
///
/// A link to a page that exists already cannot break, so the next level waits only for one that lists files or has a new page.
/// A night's page links to that of the night before, so those that are new go one by one, oldest first.
fn batches<'a>(pages: &'a [PendingPage], etags: &ETags) -> Vec<Vec<&'a PendingPage>> {
    let nights: BTreeSet<_> = pages.iter().map(|pending| pending.page.night()).collect();
    let night_indexes: HashMap<_, usize> = nights.into_iter().zip(0..).collect();
    let is_new = |page: &Page| etags[&page.key()].is_none();
    let awaited_levels: BTreeSet<u8> = pages
        .iter()
        .filter(|pending| pending.page.level() == 0 || is_new(&pending.page))
        .map(|pending| pending.page.level())
        .collect();
    let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pending in pages {
        let index = night_indexes[&pending.page.night()];
        let goes_alone = matches!(pending.page, Page::Night(_)) && is_new(&pending.page);
        let step = awaited_levels.range(..pending.page.level()).count();
        let group = if goes_alone {
            index
        } else {
            index / NIGHTS_PER_BATCH
        };
        batches
            .entry((step, !goes_alone, group))
            .or_default()
            .push(pending);
    }
    batches.into_values().collect()
}
