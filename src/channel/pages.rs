//! Brings the pages up to date with the ledger, so that a stalled writer always loses.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;

use super::{Channel, Error, Rendered, Snapshot, WIDTH, lock};
use crate::model::{Key, Page};
use crate::store::{self, Condition, Tag, Written};
use crate::support::parallel::in_parallel;

/// How many nights are rendered at a time, which bounds the memory used.
const NIGHTS_PER_BATCH: usize = 20;

/// What this run has written, and as of which generation.
#[derive(Default)]
struct Progress {
    done: HashMap<Page, u64>,
    /// Writes that a condition cannot fully guard: the page, the ledger's generation then, and whether it was a deletion.
    unconfirmed: Vec<(Page, u64, bool)>,
    /// An archive that could not be copied to `latest/`. The other pages are written all the same.
    lost_archive: Option<store::Error>,
}

impl Channel {
    /// A page's keys: its own, and where the store has no directory index, the one that ends in `/`.
    pub fn keys_of(&self, page: &Page) -> Vec<Key> {
        let twin = page
            .key()
            .directory()
            .filter(|twin| self.store.has_directory_keys() && !twin.as_str().is_empty());
        [page.key()].into_iter().chain(twin).collect()
    }

    /// Renders all that is pending, whoever left it so.
    pub fn render(&self) -> Result<(), Error> {
        let current = self.open_for_writing()?;
        let mut wanted = current.ledger.generation;
        let signing_key = self.signer.as_ref().map(|signer| signer.public.to_string());
        let brings_changes = current.ledger.site != self.wanted_site(&current.ledger.site)
            || current.ledger.public_key != signing_key;
        if brings_changes && current.tag.is_some() {
            wanted = self.touch(&BTreeSet::new())?;
        }
        let _turn = lock(&self.rendering);
        let mut progress = Progress::default();
        self.until_done(|| {
            loop {
                let first = self.snapshot()?;
                let doubtful = progress.doubtful(&first);
                if !doubtful.is_empty() {
                    wanted = self.touch(&doubtful)?;
                    continue;
                }
                if first.ledger.rendered >= wanted || first.ledger.pending.is_empty() {
                    return Ok(Some(()));
                }
                let Some(generation) = self.pass(&first, &mut progress)? else {
                    return Ok(None);
                };
                if let Some(error) = progress.lost_archive.take() {
                    return Err(error.into());
                }
                self.mark_rendered(generation)?;
            }
        })
    }

    fn touch(&self, pages: &BTreeSet<Page>) -> Result<u64, Error> {
        self.commit(|transaction| {
            transaction.touch(pages.iter().cloned());
            Ok(transaction.generation())
        })
    }

    /// Reads the pages' tags, then the ledger, then writes on those tags. Gives the generation rendered, or `None` on a conflict.
    fn pass(&self, first: &Snapshot, progress: &mut Progress) -> Result<Option<u64>, Error> {
        let todo = |snapshot: &Snapshot| -> Vec<(Page, u64)> {
            snapshot
                .ledger
                .pending
                .iter()
                .filter(|(page, generation)| progress.done.get(page) != Some(generation))
                .map(|(page, at)| (page.clone(), *at))
                .collect()
        };
        let keys: Vec<Key> = todo(first)
            .iter()
            .flat_map(|(page, _)| self.keys_of(page))
            .collect();
        let tags = in_parallel(&keys, WIDTH, |key| self.store.head(key))?;
        let tags: HashMap<&Key, Option<Tag>> = keys
            .iter()
            .zip(tags)
            .map(|(key, head)| (key, head.map(|head| head.tag)))
            .collect();

        let snapshot = self.snapshot()?;
        let pages = todo(&snapshot);
        if pages
            .iter()
            .any(|(page, _)| !tags.contains_key(&page.key()))
        {
            return Ok(None);
        }
        self.check_key(&snapshot)?;
        self.save_checkpoint(&snapshot.ledger)?;
        let (progress, deletions) = (Mutex::new(progress), Mutex::new(Vec::new()));
        let note = |page: &Page, generation: u64, deleted: bool| {
            let mut progress = lock(&progress);
            progress
                .unconfirmed
                .push((page.clone(), snapshot.ledger.generation, deleted));
            progress.done.insert(page.clone(), generation);
        };
        for batch in batches(&pages) {
            let renderer = snapshot.renderer(batch.iter().map(|(page, _)| page))?;
            let written = in_parallel(&batch, WIDTH, |(page, generation)| {
                let Some(content) = renderer.render(page, *generation)? else {
                    lock(&deletions).push((page, *generation));
                    return Ok(Written::Done);
                };
                let written = match self.write(page, &content, &tags) {
                    Err(Error::Store(error @ store::Error::Missing { .. })) => {
                        lock(&progress).lost_archive = Some(error);
                        return Ok(Written::Done);
                    }
                    other => other?,
                };
                note(
                    page,
                    if written == Written::Done {
                        *generation
                    } else {
                        0
                    },
                    false,
                );
                Ok::<_, Error>(written)
            })?;
            if written.contains(&Written::Conflict) {
                return Ok(None);
            }
        }
        // A page goes only after those that linked to it.
        for (page, generation) in std::mem::take(&mut *lock(&deletions)).into_iter().rev() {
            for key in self.keys_of(page).iter().rev() {
                // One 404 may be a gateway's, and believing it would leave a withdrawn page for good.
                if tags[key].is_some() || self.store.head(key)?.is_some() {
                    self.store.delete(key)?;
                    note(page, generation, true);
                }
            }
        }
        Ok(Some(snapshot.ledger.generation))
    }

    fn write(
        &self,
        page: &Page,
        content: &Rendered,
        tags: &HashMap<&Key, Option<Tag>>,
    ) -> Result<Written, Error> {
        for key in self.keys_of(page) {
            let condition = Condition::still(tags[&key].clone());
            let written = match content {
                Rendered::Bytes(bytes) => self.store.put_spool(&key, bytes, &condition),
                Rendered::CopyOf(from) => self.store.copy(from, &key, &condition),
            };
            match written {
                Ok(Written::Done) => {}
                Ok(Written::Conflict) => return Ok(Written::Conflict),
                Err(store::Error::Rejected { cause, .. })
                    if key.is_directory()
                        && tags[&key].is_none()
                        && !self.accepts_directory_keys()? =>
                {
                    self.events
                        .detail(format!("the store takes no `{key}`: {cause}"));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Written::Done)
    }

    fn accepts_directory_keys(&self) -> Result<bool, Error> {
        if let Some(known) = self.accepts_directory_keys.get() {
            return Ok(*known);
        }
        let accepts = store::accepts_directory_keys(&*self.store)?;
        Ok(*self.accepts_directory_keys.get_or_init(|| accepts))
    }

    fn mark_rendered(&self, generation: u64) -> Result<(), Error> {
        let _turn = lock(&self.committing);
        self.until_done(|| {
            let snapshot = self.snapshot()?;
            self.check_key(&snapshot)?;
            let Snapshot {
                mut ledger, tag, ..
            } = snapshot;
            if ledger.rendered >= generation {
                return Ok(Some(()));
            }
            ledger.rendered = generation;
            ledger.pending.retain(|_, affected| *affected > generation);
            for entry in ledger
                .trash
                .iter_mut()
                .filter(|entry| entry.generation <= generation)
            {
                entry.unlisted.get_or_insert(self.clock.now());
            }
            Ok((self.write_ledger(&ledger, tag)? == Written::Done).then_some(()))
        })
    }

    /// Renders every page again.
    pub fn repair(&self) -> Result<(), Error> {
        let snapshot = self.existing()?;
        let nights: Vec<_> = snapshot.ledger.nights.keys().copied().collect();
        for batch in nights.chunks(NIGHTS_PER_BATCH) {
            let mut pages = BTreeSet::new();
            snapshot.each_manifest(batch.iter().copied(), |manifest| {
                pages.extend(manifest.pages())
            })?;
            self.touch(&pages)?;
            self.render()?;
        }
        self.touch(&snapshot.ledger.pages())?;
        self.render()
    }
}

/// Splits the pages by level, lowest first, and each level into groups of a few nights.
fn batches(pages: &[(Page, u64)]) -> Vec<Vec<&(Page, u64)>> {
    let nights: BTreeSet<_> = pages.iter().map(|(page, _)| page.night()).collect();
    let groups: HashMap<_, usize> = nights
        .into_iter()
        .zip((0..).map(|place| place / NIGHTS_PER_BATCH))
        .collect();
    let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pending @ (page, _) in pages {
        batches
            .entry((page.level(), groups[&page.night()]))
            .or_default()
            .push(pending);
    }
    batches.into_values().collect()
}

impl Progress {
    /// A tag guards against every stale write but two: one to a page that went back to earlier bytes or to absence,
    /// and a deletion. Both need a later commit to matter, so after one those pages are rendered again.
    fn doubtful(&mut self, now: &Snapshot) -> BTreeSet<Page> {
        let overtaken = |(_, then, deleted): &(Page, u64, bool)| {
            now.ledger.withdrawn > *then || (*deleted && now.ledger.generation > *then)
        };
        self.unconfirmed
            .drain(..)
            .filter(overtaken)
            .map(|(page, ..)| page)
            .collect()
    }
}
