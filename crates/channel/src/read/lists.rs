//! Projects' file lists, each of which is a base record and the changes to it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use nightwheel_core::parallel::{both, in_parallel};
use nightwheel_core::{Digest, FileName, Night, ProjectName, Version};
use nightwheel_store::Spool;

use super::list_record::{self, ListRecord, Visit};
use crate::answers::aliases::{StaleAlias, stale_aliases};
use crate::answers::ranking::{StaleDefaultIndex, stale_default_index};
use crate::format::{Listed, UniqueId};
use crate::{Error, Snapshot};

/// A list with more changes than this is written whole, and so becomes the next base.
const MAX_CHANGES: usize = 256;
/// How many lists are read, and so held in memory, at a time.
const LISTS_AT_ONCE: usize = 24;

/// A record that holds a whole list.
struct Base {
    digest: Digest,
    record: Arc<ListRecord>,
}

impl Base {
    /// Whether writing it again would cost no more than writing the changes to it.
    fn is_short(&self) -> bool {
        matches!(&*self.record, ListRecord::Parsed(list) if list.files.len() <= MAX_CHANGES)
    }
}

/// Every file name that a project has used.
#[derive(Default)]
pub(crate) struct List {
    base: Option<Base>,
    /// The entries that replace or follow those of the base.
    changes: Vec<Listed>,
}

impl List {
    pub(crate) fn base_digest(&self) -> Option<Digest> {
        self.base.as_ref().map(|base| base.digest)
    }

    /// Returns the position of each change, by its [`Listed::unique_id`].
    fn positions(&self) -> HashMap<UniqueId<'_>, usize> {
        self.changes
            .iter()
            .map(Listed::unique_id)
            .zip(0..)
            .collect()
    }

    /// Visits the entries in the order of publication.
    pub(crate) fn each(&self, visit: Visit) -> Result<(), Error> {
        self.merge(ListRecord::each, visit)
    }

    /// Visits the entries that `read_base` gives, each as it has been changed, and then the other changes.
    fn merge(
        &self,
        read_base: impl FnOnce(&ListRecord, Visit) -> Result<(), Error>,
        visit: Visit,
    ) -> Result<(), Error> {
        let positions = self.positions();
        let mut unvisited = Vec::from_iter(self.changes.iter().map(Some));
        if let Some(base) = &self.base {
            read_base(&base.record, &mut |file| {
                let position = positions.get(&file.unique_id()).copied();
                let changed = position.and_then(|position| unvisited[position].take());
                visit(changed.map_or(file, Cow::Borrowed))
            })?;
        }
        let added = unvisited.into_iter().flatten();
        added.map(Cow::Borrowed).try_for_each(visit)
    }

    /// Returns the entries that `keep` accepts.
    pub(crate) fn filtered(
        &self,
        mut keep: impl FnMut(&Listed) -> bool,
    ) -> Result<Vec<Listed>, Error> {
        let mut files = Vec::new();
        self.each(&mut |file| {
            if keep(&file) {
                files.push(file.into_owned());
            }
            Ok(())
        })?;
        Ok(files)
    }

    /// Adds entries, or replaces those that the list has for the same files.
    pub(crate) fn update(&mut self, files: Vec<Listed>) {
        let positions = self.positions();
        let position_of = |file: &Listed| positions.get(&file.unique_id()).copied();
        let known = Vec::from_iter(files.iter().map(position_of));
        for (file, position) in files.into_iter().zip(known) {
            match position {
                Some(position) => self.changes[position] = file,
                None => self.changes.push(file),
            }
        }
    }

    /// Returns the record for this list: only the changes while they are few, and else all of it.
    pub(crate) fn to_record(&self, project: &ProjectName, generation: u64) -> Result<Spool, Error> {
        match &self.base {
            Some(base) if !base.is_short() && self.changes.len() <= MAX_CHANGES => {
                list_record::write(generation, project, Some(base.digest), |visit| {
                    self.changes.iter().map(Cow::Borrowed).try_for_each(visit)
                })
            }
            _ => list_record::write(generation, project, None, |visit| self.each(visit)),
        }
    }
}

impl Snapshot<'_> {
    /// Returns a project's list, which is empty if the project has published nothing.
    pub(crate) fn stored_list(&self, project: &ProjectName) -> Result<List, Error> {
        match self.ledger.projects.get(project) {
            Some(digest) => self.list_at(*digest),
            None => Ok(List::default()),
        }
    }

    /// Reads at once the records that a commit of these projects' files is going to read one by one.
    pub fn prefetch(
        &self,
        night: Night,
        projects: impl Iterator<Item = ProjectName>,
    ) -> Result<(), Error> {
        let projects: HashSet<ProjectName> = projects.collect();
        let lists = || self.prefetch_lists(&projects);
        let (night, (history, lists)) =
            both(|| self.manifest(night), || both(|| self.history(), lists));
        night.and(history).and(lists).map(drop)
    }

    /// Brings the first of these projects' lists into the cache.
    pub(crate) fn prefetch_lists<'p>(
        &self,
        projects: impl IntoIterator<Item = &'p ProjectName>,
    ) -> Result<(), Error> {
        self.each_list(projects.into_iter().take(LISTS_AT_ONCE), |_, _| Ok(()))
    }

    /// Visits the lists of `projects` in order, and reads several at a time.
    pub(crate) fn each_list<'p>(
        &self,
        projects: impl IntoIterator<Item = &'p ProjectName>,
        mut visit: impl FnMut(&'p ProjectName, List) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for batch in Vec::from_iter(projects).chunks(LISTS_AT_ONCE) {
            let lists = in_parallel(batch, LISTS_AT_ONCE, |project| self.stored_list(project))?;
            for (project, list) in batch.iter().zip(lists) {
                visit(project, list)?;
            }
        }
        Ok(())
    }

    /// Returns the list whose newest record has this digest.
    pub(crate) fn list_at(&self, digest: Digest) -> Result<List, Error> {
        let record = self.list_record(digest)?;
        if let ListRecord::Parsed(list) = &*record
            && let Some(digest) = list.base
        {
            let record = self.list_record(digest)?;
            return Ok(List {
                base: Some(Base { digest, record }),
                changes: list.files.clone(),
            });
        }
        Ok(List {
            base: Some(Base { digest, record }),
            changes: Vec::new(),
        })
    }

    fn list_record(&self, digest: Digest) -> Result<Arc<ListRecord>, Error> {
        self.parsed_record(digest, ListRecord::read)
    }

    /// Visits every file that a project has had, pruned ones included, in the order of publication.
    pub fn each_listed(
        &self,
        project: &ProjectName,
        mut visit: impl FnMut(Listed) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.stored_list(project)?
            .each(&mut |file| visit(file.into_owned()))
    }

    /// Returns those of a project's files that `keep` accepts.
    pub fn list_where(
        &self,
        project: &ProjectName,
        keep: impl FnMut(&Listed) -> bool,
    ) -> Result<Vec<Listed>, Error> {
        self.stored_list(project)?.filtered(keep)
    }

    /// Returns all of a project's files, which takes about half a kilobyte of memory for each.
    pub fn list(&self, project: &ProjectName) -> Result<Vec<Listed>, Error> {
        self.list_where(project, |_| true)
    }

    /// Returns, by project, the files that have the project and version of one of `names`. No other
    /// file can conflict with those names.
    pub(crate) fn files_of_same_version<'n>(
        &self,
        names: impl IntoIterator<Item = &'n FileName>,
    ) -> Result<BTreeMap<ProjectName, Vec<Listed>>, Error> {
        self.search_lists(names, ListRecord::each_of_versions, |_, _| {})
    }

    /// Like [`Self::files_of_same_version`]. On the way, `visit` sees every file of those projects.
    ///
    /// A commit of the same files then need not parse a long list, which would give other writers time to get ahead of it.
    pub(crate) fn survey_same_version<'n>(
        &self,
        names: impl IntoIterator<Item = &'n FileName>,
        visit: impl FnMut(&ProjectName, &Listed),
    ) -> Result<BTreeMap<ProjectName, Vec<Listed>>, Error> {
        self.search_lists(names, ListRecord::each_and_remember, visit)
    }

    fn search_lists<'n>(
        &self,
        names: impl IntoIterator<Item = &'n FileName>,
        read_base: fn(&ListRecord, &HashSet<&Version>, Visit) -> Result<(), Error>,
        mut visit: impl FnMut(&ProjectName, &Listed),
    ) -> Result<BTreeMap<ProjectName, Vec<Listed>>, Error> {
        let mut wanted: BTreeMap<ProjectName, HashSet<&Version>> = BTreeMap::new();
        for name in names {
            wanted
                .entry(name.project())
                .or_default()
                .insert(name.version());
        }
        let mut by_project = BTreeMap::new();
        self.each_list(wanted.keys(), |project, list| {
            let versions = &wanted[project];
            let mut files = Vec::new();
            list.merge(
                |base, visit| read_base(base, versions, visit),
                &mut |file| {
                    visit(project, &file);
                    if versions.contains(file.name.version()) {
                        files.push(file.into_owned());
                    }
                    Ok(())
                },
            )?;
            by_project.insert(project.clone(), files);
            Ok(())
        })?;
        Ok(by_project)
    }
}

impl Snapshot<'_> {
    /// Returns the projects whose files of `night` reach neither `simple/` nor their old names under `latest/`.
    pub fn stale_default_index(&self, night: Night) -> Result<Vec<StaleDefaultIndex>, Error> {
        let offers_plain = |project: &ProjectName| {
            let mut found = self
                .ledger
                .latest
                .values()
                .any(|it| it.variant.is_none() && it.name.project() == *project);
            if !found && self.ledger.indexes.has_plain(project) {
                self.each_listed(project, |file| {
                    found |= file.variant.is_none() && file.name.is_wheel() && file.is_offered();
                    Ok(())
                })?;
            }
            Ok(found)
        };
        stale_default_index(&self.ledger, &*self.manifest_or_empty(night)?, offers_plain)
    }

    /// Returns the `latest` aliases that the archives of `night` do not reach.
    pub fn stale_aliases(&self, night: Night) -> Result<Vec<StaleAlias>, Error> {
        Ok(stale_aliases(
            &self.ledger,
            &*self.manifest_or_empty(night)?,
        ))
    }

    /// Returns the files of these projects by their names, including those that are gone.
    pub fn files_by_name<'n>(
        &self,
        names: impl Iterator<Item = &'n FileName>,
    ) -> Result<HashMap<FileName, Listed>, Error> {
        let files = self.files_of_same_version(names)?.into_values().flatten();
        Ok(files.map(|file| (file.name.clone(), file)).collect())
    }
}
