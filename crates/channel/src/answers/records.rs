//! The files of a night, with those of earlier nights that it relies on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use nightwheel_core::{FileName, JobId, Night, Pin, Requirement, date_in};

use super::current::{current, highest_builds};
use crate::Error;
use crate::format::{FileRecord, History, Ledger, Listed, Manifest, RemovedFile};

/// A channel's records. The answers look up those that they need, because most nights need none but their own.
pub trait Records: Sync {
    fn ledger(&self) -> &Ledger;

    fn manifest(&self, night: Night) -> Result<Option<Arc<Manifest>>, Error>;

    fn history(&self) -> Result<Arc<History>, Error>;

    /// Returns the last night that has a nightly which `pin` names. That takes reading the project's file list.
    fn night_of_nightly(&self, pin: &Pin) -> Result<Option<Night>, Error>;

    /// Returns the `Requires-Dist` fields of a wheel that `manifest` lists.
    fn requirements_of(
        &self,
        wheel: &Listed,
        manifest: &Manifest,
    ) -> Result<Vec<Requirement>, Error>;
}

/// What a night takes from other nights. Not all of those files are current.
#[derive(Default)]
pub(super) struct Borrowed {
    /// The files that stand in for those of its unchanged jobs, and those that it repeats.
    pub(super) carried: Vec<FileRecord>,
    /// The wheels that its own name by their exact versions, directly or not.
    pub(super) pinned: Vec<FileRecord>,
    /// The files that would be among the carried and the pinned ones, and are gone.
    pub(super) gone_carried: Vec<RemovedFile>,
    pub(super) gone_pinned: Vec<RemovedFile>,
    /// The nights in which it has looked for them.
    pub(super) nights: BTreeSet<Night>,
}

impl Borrowed {
    pub(super) fn of(records: &dyn Records, manifest: &Manifest) -> Result<Self, Error> {
        let mut borrowed = Self::default();
        borrowed.add_carried(records, manifest)?;
        borrowed.add_pinned(records, manifest)?;
        Ok(borrowed)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &FileRecord> {
        self.carried.iter().chain(&self.pinned)
    }

    /// Returns the files of `manifest`, and those that stand in for its unchanged jobs'.
    pub(super) fn own_and_carried<'a>(
        &'a self,
        manifest: &'a Manifest,
    ) -> impl Iterator<Item = &'a FileRecord> {
        manifest.files.iter().chain(&self.carried)
    }

    fn add_carried(&mut self, records: &dyn Records, manifest: &Manifest) -> Result<(), Error> {
        let mut by_night: BTreeMap<Night, HashSet<&JobId>> = BTreeMap::new();
        for (job, earlier) in manifest.carried_jobs() {
            by_night.entry(earlier).or_default().insert(job);
        }
        for file in manifest.repeated_files() {
            by_night.entry(file.date).or_default();
        }
        for (night, jobs) in by_night {
            self.nights.insert(night);
            let Some(holder) = records.manifest(night)? else {
                continue;
            };
            let is_carried = |job: Option<&JobId>, name: &FileName| {
                // A wheel that has been mended since has another build number.
                job.is_some_and(|it| jobs.contains(it))
                    || manifest
                        .repeated_files()
                        .any(|it| it.name.same_but_build(name))
            };
            let files = holder.files.iter();
            self.carried.extend(
                files
                    .filter(|it| is_carried(it.job.as_ref(), &it.listed.name))
                    .cloned(),
            );
            let gone = holder.gone_files();
            self.gone_carried.extend(
                gone.filter(|it| is_carried(it.job.as_ref(), &it.name))
                    .cloned(),
            );
        }
        Ok(())
    }

    /// Returns the night that has the nightly which `pin` names, unless the night has that wheel itself.
    fn night_of(
        &self,
        pin: &Pin,
        records: &dyn Records,
        manifest: &Manifest,
    ) -> Result<Option<Night>, Error> {
        let is_here = || {
            self.own_and_carried(manifest)
                .any(|it| pin.matches(&it.listed.name))
        };
        let night = match date_in(&pin.version) {
            // A nightly is filed under the date in its version.
            Some(night) => Some(night),
            None if records.ledger().indexes.has(&pin.project) && !is_here() => {
                records.night_of_nightly(pin)?
            }
            None => None,
        };
        Ok(night.filter(|night| *night != manifest.date))
    }

    fn add_pinned(&mut self, records: &dyn Records, manifest: &Manifest) -> Result<(), Error> {
        let files = self.own_and_carried(manifest);
        let current = files.filter(|file| file.listed.replaced_by.is_none());
        let mut unvisited = Vec::from_iter(current.flat_map(|file| &file.pins).cloned());
        let mut names =
            HashSet::<FileName>::from_iter(self.carried.iter().map(|it| it.listed.name.clone()));
        let mut visited = HashSet::new();
        while let Some(pin) = unvisited.pop() {
            if !visited.insert(pin.clone()) {
                continue;
            }
            let Some(night) = self.night_of(&pin, records, manifest)? else {
                continue;
            };
            self.nights.insert(night);
            let Some(holder) = records.manifest(night)? else {
                continue;
            };
            let is_pinned = |name: &FileName| name.is_wheel() && pin.matches(name);
            for file in holder.files.iter().filter(|it| is_pinned(&it.listed.name)) {
                if names.insert(file.listed.name.clone()) {
                    unvisited.extend(file.pins.iter().cloned());
                    self.pinned.push(file.clone());
                }
            }
            let gone = holder.gone_files();
            self.gone_pinned
                .extend(gone.filter(|it| is_pinned(&it.name)).cloned());
        }
        Ok(())
    }
}

/// Returns the files that stand in for those of the night's unchanged jobs. Not all are current.
pub(crate) fn carried_files(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<FileRecord>, Error> {
    let mut borrowed = Borrowed::default();
    borrowed.add_carried(records, manifest)?;
    Ok(borrowed.carried)
}

/// Returns the files that make up the night: its current ones, and in place of any that it has lost, the file that
/// is yanked or whose replacement was removed.
pub fn files_of_night(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<FileRecord>, Error> {
    let all = [manifest.files.clone(), carried_files(records, manifest)?].concat();
    let is_removed = |name: &FileName| manifest.removed.iter().any(|it| it.name == *name);
    // An operator who has yanked one of two versions has chosen the other.
    let has_other_version = |lost: &Listed| {
        all.iter().map(|it| &it.listed).any(|it| {
            it.is_offered()
                && it.name.version() != lost.name.version()
                && it.name.flavor() == lost.name.flavor()
                && it.target() == lost.target()
        })
    };
    let belongs = |file: &&FileRecord| {
        let is_retired = manifest.expectations.retired.contains(&file.target());
        let file = &file.listed;
        file.is_offered()
            || (file.replaced_by.as_deref().is_none_or(is_removed)
                && !has_other_version(file)
                && !is_retired)
    };
    Ok(highest_builds(
        all.iter().filter(belongs).cloned().collect(),
    ))
}

/// Returns the current files that an installer of this night gets, with the earlier wheels that it pins, by name.
pub fn installable_files(
    records: &dyn Records,
    manifest: &Manifest,
) -> Result<Vec<FileRecord>, Error> {
    let borrowed = Borrowed::of(records, manifest)?;
    let mut files = Vec::from_iter(manifest.files.iter().chain(borrowed.files()).cloned());
    files.sort_by_cached_key(|file| file.listed.name.to_string());
    Ok(current(files))
}
