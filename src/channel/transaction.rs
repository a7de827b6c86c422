//! One try at a commit. Callers change manifests; the lists, the summaries and the pages to render follow from that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::lists::{List, Part};
use super::settings::safe_default;
use super::{Error, Snapshot, WIDTH};
use crate::model::{
    Cell, Digest, History, Indexes, Key, Ledger, Listed, Manifest, Night, NightEntry, NightState,
    Outcome, Page, ProjectName, Timestamp, Trash, TrashEntry, Variant,
};
use crate::store::{Spool, Written};
use crate::support::parallel::in_parallel;

pub(super) struct Transaction<'a> {
    pub(super) before: Snapshot<'a>,
    pub(super) ledger: Ledger,
    pub(super) now: Timestamp,
    /// Whether a new default variant applies even if it takes a project's wheels out of `simple/`.
    pub(super) may_empty_index: bool,
    manifests: BTreeMap<Night, Manifest>,
    /// The entries to add to each project's list, or to replace there.
    changed_files: BTreeMap<ProjectName, Vec<Listed>>,
    /// Nights that are written again although nothing happened to them. They keep their time of update.
    rewritten: BTreeSet<Night>,
    touched: BTreeSet<Page>,
    records: Vec<Spool>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(before: Snapshot<'a>) -> Self {
        let mut ledger = before.ledger.clone();
        ledger.site = before.channel.wanted_site(&ledger.site);
        Self {
            now: before.channel.clock.now(),
            before,
            ledger,
            may_empty_index: false,
            manifests: BTreeMap::new(),
            changed_files: BTreeMap::new(),
            rewritten: BTreeSet::new(),
            touched: BTreeSet::new(),
            records: Vec::new(),
        }
    }

    pub(super) fn generation(&self) -> u64 {
        self.before.ledger.generation + 1
    }

    pub(super) fn manifest(&mut self, night: Night) -> Result<&mut Manifest, Error> {
        if !self.manifests.contains_key(&night) {
            let known = self.before.manifest(night)?.map(Arc::unwrap_or_clone);
            self.manifests.insert(
                night,
                known.unwrap_or_else(|| Manifest {
                    pruned: self.ledger.is_pruned(night),
                    ..Manifest::new(night)
                }),
            );
        }
        Ok(self
            .manifests
            .entry(night)
            .or_insert_with(|| Manifest::new(night)))
    }

    pub(super) fn touch(&mut self, pages: impl IntoIterator<Item = Page>) {
        self.touched.extend(pages);
    }

    /// Fills a ledger that has no records with these manifests and reserved names.
    pub(super) fn restore(&mut self, manifests: BTreeMap<Night, Manifest>, reserved: Vec<Listed>) {
        self.rewritten.extend(manifests.keys());
        self.manifests = manifests;
        for file in reserved {
            if file.name.is_wheel() {
                self.ledger
                    .indexes
                    .add(file.name.project(), file.variant.clone());
            }
            self.changed_files
                .entry(file.name.project())
                .or_default()
                .push(file);
        }
    }

    /// Notes objects to delete: after the grace period, or at once if they are `orphans` that were never listed.
    pub(super) fn discard(&mut self, trash: Trash, orphans: bool) {
        let generation = self.generation();
        let record = self.record(Trash {
            generation,
            ..trash
        });
        self.ledger.trash.push(TrashEntry {
            record,
            unlisted: None,
            generation,
            orphans,
        });
    }

    /// Adds a record to those that this commit writes.
    fn record<T: Serialize + Send + Sync + 'static>(&mut self, record: T) -> Digest {
        let bytes = serde_json::to_vec(&record).expect("records have only string keys");
        self.add_record(bytes.into(), record)
    }

    fn add_record<T: Send + Sync + 'static>(&mut self, bytes: Spool, record: T) -> Digest {
        let digest = bytes.digest;
        self.before.channel.remember(digest, Arc::new(record));
        self.records.push(bytes);
        digest
    }

    /// Writes the records, then swaps the ledger. A change that changes nothing writes nothing.
    pub(super) fn finish(mut self) -> Result<Written, Error> {
        let channel = self.before.channel;
        self.settle_default_variant();
        let mut nights: BTreeSet<Night> = self.manifests.keys().copied().collect();
        if self.ledger.site.default_variant != self.before.ledger.site.default_variant {
            let others = self
                .before
                .ledger
                .listed_nights()
                .map(|(night, _)| night)
                .filter(|night| nights.insert(*night));
            self.rewritten.extend(others);
        }
        let mut history: Option<History> = None;
        for night in nights {
            let old = self.before.manifest(night)?;
            let Some(mut manifest) = self
                .manifests
                .remove(&night)
                .or_else(|| old.as_deref().cloned())
            else {
                continue;
            };
            self.update_night_indexes(&mut manifest);
            if old.as_deref() != Some(&manifest) {
                let history = match &mut history {
                    Some(history) => history,
                    None => history.insert(Arc::unwrap_or_clone(self.before.history()?)),
                };
                self.apply_manifest(old.as_deref(), manifest, history);
            }
        }
        for (project, mut files) in std::mem::take(&mut self.changed_files) {
            files.sort_by_key(|file| file.uploaded);
            self.apply_files(&project, files)?;
        }
        if let Some(mut history) = history {
            history.generation = self.generation();
            history.nights = history
                .nights
                .into_iter()
                .rev()
                .take(History::NIGHTS)
                .collect();
            self.ledger.history = Some(self.record(history));
        }
        self.ledger.public_key = channel
            .signer
            .as_ref()
            .map(|signer| signer.public.to_string());
        if self.ledger == self.before.ledger && self.touched.is_empty() {
            return Ok(Written::Done);
        }

        let old_pages = if self.before.tag.is_some() {
            self.before.ledger.pages()
        } else {
            BTreeSet::new()
        };
        self.touch_difference(&old_pages, &self.ledger.pages());
        if self.ledger.site.default_variant != self.before.ledger.site.default_variant {
            self.touch(self.ledger.indexes.pages(None));
        }
        if self.ledger.site != self.before.ledger.site {
            let nights = self
                .ledger
                .nights
                .iter()
                .filter(|(_, entry)| entry.manifest.is_some());
            self.touched
                .extend(nights.map(|(night, _)| Page::Night(*night)));
        }
        self.touch(Page::SUMMARIES);
        let generation = self.generation();
        (self.ledger.generation, self.ledger.updated) = (generation, self.now);
        self.ledger.pending.extend(
            std::mem::take(&mut self.touched)
                .into_iter()
                .map(|page| (page, generation)),
        );

        let sign = |record: &Spool| -> Result<(), Error> {
            let Some(signer) = &channel.signer else {
                return Ok(());
            };
            let key = Key::record(record.digest);
            Ok(channel
                .store
                .overwrite(&key.signature(), signer.sign_stream(&key, record.reader())?)?)
        };
        if self.ledger.public_key != self.before.ledger.public_key {
            let current = Vec::from_iter(self.before.current_records()?);
            in_parallel(&current, WIDTH, |digest| {
                sign(&self.before.record_spool(*digest)?)
            })?;
        }
        in_parallel(&self.records, WIDTH, |record| {
            channel
                .store
                .overwrite(&Key::record(record.digest), record.clone())?;
            sign(record)
        })?;
        channel.write_ledger(&self.ledger, self.before.tag)
    }

    /// A new default variant waits until every project in `simple/` has a wheel of it, in this commit or earlier.
    fn settle_default_variant(&mut self) {
        let (current, wanted) = (
            &self.before.ledger.site.default_variant,
            &self.ledger.site.default_variant,
        );
        if current == wanted || self.may_empty_index {
            return;
        }
        let mut indexes = self.ledger.indexes.clone();
        for wheel in self
            .manifests
            .values()
            .flat_map(Manifest::listed)
            .filter(|file| file.name.is_wheel())
        {
            indexes.add(wheel.name.project(), wheel.variant.clone());
        }
        self.ledger.site.default_variant =
            safe_default(&indexes, current.as_ref(), wanted.as_ref());
    }

    /// A night's own `simple/` follows the channel's default variant, unless the night has no wheels of that.
    fn update_night_indexes(&self, manifest: &mut Manifest) {
        for wheel in manifest
            .files
            .iter()
            .map(|file| &file.listed)
            .filter(|file| file.name.is_wheel())
        {
            manifest
                .indexes
                .add(wheel.name.project(), wheel.variant.clone());
        }
        let wanted = self.ledger.site.default_variant.as_ref();
        manifest.default_variant =
            safe_default(&manifest.indexes, manifest.default_variant.as_ref(), wanted);
    }

    /// Pages that came or went, and the index roots that link to them.
    fn touch_difference(&mut self, old: &BTreeSet<Page>, new: &BTreeSet<Page>) {
        for page in old.symmetric_difference(new) {
            if let Page::Index { night, variant, .. } = page {
                self.touched.insert(Page::Index {
                    night: *night,
                    variant: variant.clone(),
                    project: None,
                });
            }
            self.touched.insert(page.clone());
        }
    }

    /// The pages of one night, or with no night of the channel, that show `file`.
    fn touch_file(
        &mut self,
        file: &Listed,
        night: Option<Night>,
        indexes: &Indexes,
        default: Option<&Variant>,
    ) {
        if !file.name.is_wheel() {
            self.touch(night.map(|_| Page::Pointer {
                night,
                slot: file.target(),
            }));
            return;
        }
        let project = file.name.project();
        for index in [None]
            .into_iter()
            .chain(indexes.variants().into_iter().map(Some))
        {
            if Indexes::shows(index, default, file.variant.as_ref()) {
                self.touch([Page::Index {
                    night,
                    variant: index.cloned(),
                    project: Some(project.clone()),
                }]);
            }
        }
    }

    fn apply_manifest(&mut self, old: Option<&Manifest>, mut new: Manifest, history: &mut History) {
        let night = new.date;
        new.generation = self.generation();
        let mut gone: HashMap<_, &Listed> = old
            .into_iter()
            .flat_map(Manifest::listed)
            .map(|file| (file.identity(), file))
            .collect();
        let mut files: Vec<Listed> = new
            .listed()
            .filter(|file| gone.remove(&file.identity()) != Some(file))
            .cloned()
            .collect();
        files.extend(gone.into_values().map(|file| Listed {
            pruned: true,
            ..file.clone()
        }));

        // A project can join the default index without gaining a page.
        let root = |night| Page::Index {
            night,
            variant: None,
            project: None,
        };
        if old.is_none_or(|old| old.indexes != new.indexes) {
            self.touch([root(Some(night))]);
        }
        for file in files.iter().filter(|file| file.name.is_wheel()) {
            if self
                .ledger
                .indexes
                .add(file.name.project(), file.variant.clone())
            {
                self.touch([root(None)]);
            }
        }
        let (all_indexes, default) = (
            self.ledger.indexes.clone(),
            self.ledger.site.default_variant.clone(),
        );
        for file in &files {
            self.touch_file(
                file,
                Some(night),
                &new.indexes,
                new.default_variant.as_ref(),
            );
            self.touch_file(file, None, &all_indexes, default.as_ref());
        }
        self.touch(
            [Page::Manifest(night), Page::Night(night)]
                .into_iter()
                .chain((!files.is_empty()).then_some(Page::Sums(night))),
        );
        self.touch_difference(&old.map(Manifest::pages).unwrap_or_default(), &new.pages());
        if old.is_some_and(|old| old.default_variant != new.default_variant) {
            self.touch(new.indexes.pages(Some(night)));
        }
        for file in files {
            self.changed_files
                .entry(file.name.project())
                .or_default()
                .push(file);
        }

        if !new.pruned {
            let cells = cells(&new);
            self.note_targets(&new, &cells);
            history.nights.insert(night, cells);
        }
        let failed = new
            .jobs
            .iter()
            .filter(|job| job.outcome == Outcome::Failed)
            .count();
        let good = new.good_targets();
        let yanked = new
            .files
            .iter()
            .map(crate::model::FileRecord::target)
            .filter(|target| !good.contains(target))
            .collect::<BTreeSet<_>>()
            .len();
        let earlier = self.ledger.nights.get(&night);
        let kept = earlier.is_some_and(|entry| entry.kept);
        let entry = NightEntry {
            manifest: None,
            state: NightState::of(&new),
            updated: earlier
                .filter(|_| self.rewritten.contains(&night))
                .map_or(self.now, |entry| entry.updated),
            jobs: new.jobs.len(),
            failed,
            files: new.files.len(),
            yanked,
            kept,
        };
        let manifest = Some(self.record(new));
        self.ledger
            .nights
            .insert(night, NightEntry { manifest, ..entry });
    }

    fn note_targets(&mut self, manifest: &Manifest, cells: &BTreeMap<String, Cell>) {
        for id in manifest.good_targets() {
            let Some(target) = self
                .ledger
                .targets
                .get_mut(&id)
                .filter(|target| target.last_good <= Some(manifest.date))
            else {
                continue;
            };
            target.last_good = Some(manifest.date);
            target.seconds = cells
                .get(&id)
                .filter(|cell| cell.0 == Outcome::Ok && cell.1 > 0)
                .map(|cell| cell.1)
                .or(target.seconds);
        }
    }

    /// Brings a project's list and its part of `latest/` up to date.
    fn apply_files(&mut self, project: &ProjectName, files: Vec<Listed>) -> Result<(), Error> {
        let has_archives = files.iter().any(|file| !file.name.is_wheel());
        let mut list = self.before.stored_list(project)?;
        list.change(files);
        if has_archives {
            self.choose_latest(project, &list)?;
        }
        let record = list.record(project, self.generation())?;
        let digest = self.add_record(record.clone(), Part::read(record)?);
        self.ledger.projects.insert(project.clone(), digest);
        Ok(())
    }

    fn choose_latest(&mut self, project: &ProjectName, list: &List) -> Result<(), Error> {
        let latest = &mut self.ledger.latest;
        latest.retain(|_, file| file.name.project() != *project);
        list.each(&mut |file| {
            if let Some(name) = file.stable_name().filter(|_| file.is_offered())
                && latest
                    .get(&name)
                    .is_none_or(|known| file.rank() > known.rank())
            {
                latest.insert(name, file);
            }
            Ok(())
        })?;
        let (old, new) = (&self.before.ledger.latest, &self.ledger.latest);
        for (name, file) in old
            .iter()
            .chain(new)
            .filter(|(name, _)| old.get(*name) != new.get(*name))
        {
            self.touched.extend([
                Page::Latest(name.clone()),
                Page::Pointer {
                    night: None,
                    slot: file.target(),
                },
            ]);
        }
        Ok(())
    }
}

fn cells(manifest: &Manifest) -> BTreeMap<String, Cell> {
    let seconds = |job: &crate::model::JobRecord| {
        job.result().map_or(0, crate::model::Attempt::whole_seconds)
    };
    let mut cells: BTreeMap<String, Cell> = manifest
        .jobs
        .iter()
        .map(|job| (job.id.to_string(), Cell(job.outcome, seconds(job), 0)))
        .collect();
    // A forced rebuild's files take the place of the earlier ones, and do not add to them.
    let sizes: HashMap<_, _> = manifest
        .files
        .iter()
        .map(|file| {
            (
                (file.target(), file.listed.name.with_build(None)),
                file.listed.size,
            )
        })
        .collect();
    for ((target, _), size) in sizes {
        cells.entry(target).or_insert(Cell(Outcome::Ok, 0, 0)).2 += size;
    }
    cells
}
