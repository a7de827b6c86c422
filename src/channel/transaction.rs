//! One try at a commit. Callers change manifests; the lists, the summaries and the pages to render follow from that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::lists::{List, Part};
use super::{Error, Snapshot, WIDTH};
use crate::model::{
    Cell, Digest, History, Indexes, Key, Ledger, Listed, Manifest, Night, NightEntry, NightState, Outcome, Page,
    ProjectName, Target, Timestamp,
};
use crate::store::{Condition, Spool, Written, in_parallel};

pub(super) struct Transaction<'a> {
    pub(super) before: Snapshot<'a>,
    pub(super) ledger: Ledger,
    pub(super) now: Timestamp,
    manifests: BTreeMap<Night, Manifest>,
    touched: BTreeSet<Page>,
    records: Vec<Spool>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(before: Snapshot<'a>) -> Self {
        let mut ledger = before.ledger.clone();
        ledger.site = before.channel.site.clone().unwrap_or(ledger.site);
        let now = before.channel.clock.now();
        Self { before, ledger, now, manifests: BTreeMap::new(), touched: BTreeSet::new(), records: Vec::new() }
    }

    pub(super) fn generation(&self) -> u64 {
        self.before.ledger.generation + 1
    }

    pub(super) fn manifest(&mut self, night: Night) -> Result<&mut Manifest, Error> {
        if !self.manifests.contains_key(&night) {
            let known = self.before.manifest(night)?.map(Arc::unwrap_or_clone);
            self.manifests.insert(
                night,
                known.unwrap_or_else(|| Manifest { pruned: self.ledger.is_pruned(night), ..Manifest::new(night) }),
            );
        }
        Ok(self.manifests.entry(night).or_insert_with(|| Manifest::new(night)))
    }

    pub(super) fn touch(&mut self, pages: impl IntoIterator<Item = Page>) {
        self.touched.extend(pages);
    }

    /// Adds a record to those that this commit writes.
    pub(super) fn record<T: Serialize + Send + Sync + 'static>(&mut self, record: T) -> Digest {
        self.add_record(serde_json::to_vec(&record).unwrap_or_default().into(), record)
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
        let mut changed: BTreeMap<ProjectName, Vec<Listed>> = BTreeMap::new();
        let mut history: Option<History> = None;
        for (night, manifest) in std::mem::take(&mut self.manifests) {
            let old = self.before.manifest(night)?;
            if old.as_deref() != Some(&manifest) {
                let history = match &mut history {
                    Some(history) => history,
                    None => history.insert(Arc::unwrap_or_clone(self.before.history()?)),
                };
                self.apply_manifest(old.as_deref(), manifest, &mut changed, history);
            }
        }
        for (project, files) in changed {
            self.apply_files(&project, files)?;
        }
        if let Some(mut history) = history {
            history.generation = self.generation();
            history.nights = history.nights.into_iter().rev().take(History::NIGHTS).collect();
            self.ledger.history = Some(self.record(history));
        }
        self.ledger.public_key = channel.signer.as_ref().map(|signer| signer.public.to_string());
        if self.ledger == self.before.ledger && self.touched.is_empty() {
            return Ok(Written::Done);
        }

        let old_pages = if self.before.tag.is_some() { self.before.ledger.pages() } else { BTreeSet::new() };
        self.touch_difference(&old_pages, &self.ledger.pages());
        if self.ledger.site.default_variant != self.before.ledger.site.default_variant {
            self.touch(self.ledger.indexes.pages(None));
        }
        self.touch(Page::SUMMARIES);
        let generation = self.generation();
        (self.ledger.generation, self.ledger.updated) = (generation, self.now);
        self.ledger.pending.extend(std::mem::take(&mut self.touched).into_iter().map(|page| (page, generation)));

        let sign = |record: &Spool| -> Result<(), Error> {
            let Some(signer) = &channel.signer else { return Ok(()) };
            let key = Key::record(record.digest);
            channel.store.put(&key.signature(), &signer.sign_stream(&key, record.reader())?, &Condition::Always)?;
            Ok(())
        };
        if self.ledger.public_key != self.before.ledger.public_key {
            let current = Vec::from_iter(self.before.current_records()?);
            in_parallel(&current, WIDTH, |digest| sign(&self.before.record_spool(*digest)?))?;
        }
        in_parallel(&self.records, WIDTH, |record| {
            channel.store.put_spool(&Key::record(record.digest), record, &Condition::Always)?;
            sign(record)
        })?;
        channel.write_ledger(&self.ledger, self.before.tag)
    }

    /// Pages that came or went, and the index roots that link to them.
    fn touch_difference(&mut self, old: &BTreeSet<Page>, new: &BTreeSet<Page>) {
        for page in old.symmetric_difference(new) {
            if let Page::Index { night, variant, .. } = page {
                self.touched.insert(Page::Index { night: *night, variant: variant.clone(), project: None });
            }
            self.touched.insert(page.clone());
        }
    }

    /// The pages of one night, or with no night of the channel, that show `file`.
    fn touch_file(&mut self, file: &Listed, night: Option<Night>, indexes: &Indexes) {
        if !file.name.is_wheel() {
            self.touch(night.map(|_| Page::Pointer { night, slot: file.target() }));
            return;
        }
        let (default, project) = (self.ledger.site.default_variant.clone(), file.name.project());
        for index in [None].into_iter().chain(indexes.variants().into_iter().map(Some)) {
            if Indexes::shows(index, default.as_ref(), file.variant.as_ref()) {
                self.touch([Page::Index { night, variant: index.cloned(), project: Some(project.clone()) }]);
            }
        }
    }

    fn apply_manifest(
        &mut self,
        old: Option<&Manifest>,
        mut new: Manifest,
        changed: &mut BTreeMap<ProjectName, Vec<Listed>>,
        history: &mut History,
    ) {
        let night = new.date;
        new.generation = self.generation();
        new.default_variant.clone_from(&self.ledger.site.default_variant);
        let mut gone: HashMap<_, &Listed> =
            old.into_iter().flat_map(Manifest::listed).map(|file| (file.identity(), file)).collect();
        let mut files: Vec<Listed> =
            new.listed().filter(|file| gone.remove(&file.identity()) != Some(file)).cloned().collect();
        files.extend(gone.into_values().map(|file| Listed { pruned: true, ..file.clone() }));

        let old_roots = (new.indexes.clone(), self.ledger.indexes.clone());
        for file in files.iter().filter(|file| file.name.is_wheel()) {
            new.indexes.add(file.name.project(), file.variant.clone());
            self.ledger.indexes.add(file.name.project(), file.variant.clone());
        }
        // A project can join the default index without gaining a page.
        let root = |night| Page::Index { night, variant: None, project: None };
        self.touch(
            [
                (old_roots.0 != new.indexes).then(|| root(Some(night))),
                (old_roots.1 != self.ledger.indexes).then(|| root(None)),
            ]
            .into_iter()
            .flatten(),
        );
        let all_indexes = self.ledger.indexes.clone();
        for file in &files {
            self.touch_file(file, Some(night), &new.indexes);
            self.touch_file(file, None, &all_indexes);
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
            changed.entry(file.name.project()).or_default().push(file);
        }

        if !new.pruned {
            let cells = cells(&new);
            self.note_targets(&new, &cells);
            history.nights.insert(night, cells);
        }
        let failed = new.jobs.iter().filter(|job| job.outcome == Outcome::Failed).count();
        let state = match (new.pruned, new.files.is_empty()) {
            (true, true) => NightState::Pruned,
            (true, false) => NightState::Trimmed,
            _ if new.jobs.iter().any(|job| matches!(job.outcome, Outcome::Pending | Outcome::Cancelled)) => {
                NightState::Unfinished
            }
            _ if failed > 0 => NightState::Failed,
            _ => NightState::Complete,
        };
        let good = new.good_targets();
        let yanked = new
            .files
            .iter()
            .map(crate::model::FileRecord::target)
            .filter(|target| !good.contains(target))
            .collect::<BTreeSet<_>>()
            .len();
        let kept = self.ledger.nights.get(&night).is_some_and(|entry| entry.kept);
        let entry = NightEntry {
            manifest: None,
            state,
            updated: self.now,
            jobs: new.jobs.len(),
            failed,
            files: new.files.len(),
            yanked,
            kept,
        };
        let manifest = Some(self.record(new));
        self.ledger.nights.insert(night, NightEntry { manifest, ..entry });
    }

    fn note_targets(&mut self, manifest: &Manifest, cells: &BTreeMap<String, Cell>) {
        for file in manifest.files.iter().filter(|file| file.job.is_none()).map(|file| &file.listed) {
            let target = Target {
                recipe: None,
                platform: file.platform,
                variant: file.variant.clone(),
                last_good: None,
                seconds: None,
            };
            self.ledger.targets.entry(file.target()).or_insert(target);
        }
        for id in manifest.good_targets() {
            let Some(target) =
                self.ledger.targets.get_mut(&id).filter(|target| target.last_good <= Some(manifest.date))
            else {
                continue;
            };
            target.last_good = Some(manifest.date);
            target.seconds =
                cells.get(&id).filter(|cell| cell.0 == Outcome::Ok && cell.1 > 0).map(|cell| cell.1).or(target.seconds);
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
                && latest.get(&name).is_none_or(|known| file.rank() > known.rank())
            {
                latest.insert(name, file);
            }
            Ok(())
        })?;
        let (old, new) = (&self.before.ledger.latest, &self.ledger.latest);
        for (name, file) in old.iter().chain(new).filter(|(name, _)| old.get(*name) != new.get(*name)) {
            self.touched.extend([Page::Latest(name.clone()), Page::Pointer { night: None, slot: file.target() }]);
        }
        Ok(())
    }
}

fn cells(manifest: &Manifest) -> BTreeMap<String, Cell> {
    let seconds = |job: &crate::model::JobRecord| job.result().map_or(0, crate::model::Attempt::whole_seconds);
    let mut cells: BTreeMap<String, Cell> =
        manifest.jobs.iter().map(|job| (job.id.to_string(), Cell(job.outcome, seconds(job), 0))).collect();
    // A forced rebuild's files take the place of the earlier ones, and do not add to them.
    let sizes: HashMap<_, _> = manifest
        .files
        .iter()
        .map(|file| ((file.target(), file.listed.name.with_build(None)), file.listed.size))
        .collect();
    for ((target, _), size) in sizes {
        cells.entry(target).or_insert(Cell(Outcome::Ok, 0, 0)).2 += size;
    }
    cells
}
