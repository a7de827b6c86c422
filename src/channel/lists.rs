//! Projects' file lists, each of which is a base record and the changes to it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::list_record::{self, ListRecord, Visit};
use super::{Error, Snapshot};
use crate::model::{Digest, FileName, Listed, ProjectName, Version};
use crate::store::Spool;

/// A list with more changes than this is written whole, and so becomes the next base.
const MAX_CHANGES: usize = 256;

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
pub(super) struct List {
    base: Option<Base>,
    /// The entries that replace or follow those of the base.
    changes: Vec<Listed>,
}

impl List {
    pub(super) fn base_digest(&self) -> Option<Digest> {
        self.base.as_ref().map(|base| base.digest)
    }

    /// Visits the entries in the order of publication.
    pub(super) fn each(&self, visit: Visit) -> Result<(), Error> {
        let mut unvisited: HashMap<_, _> = self
            .changes
            .iter()
            .map(|file| (file.identity(), file))
            .collect();
        if let Some(base) = &self.base {
            base.record
                .each(&mut |file| match unvisited.remove(&file.identity()) {
                    Some(changed) => visit(changed.clone()),
                    None => visit(file),
                })?;
        }
        for file in &self.changes {
            if unvisited.contains_key(&file.identity()) {
                visit(file.clone())?;
            }
        }
        Ok(())
    }

    /// Returns the entries that `keep` accepts.
    pub(super) fn filtered(
        &self,
        mut keep: impl FnMut(&Listed) -> bool,
    ) -> Result<Vec<Listed>, Error> {
        let mut files = Vec::new();
        self.each(&mut |file| {
            if keep(&file) {
                files.push(file);
            }
            Ok(())
        })?;
        Ok(files)
    }

    /// Adds entries, or replaces those that the list has for the same files.
    pub(super) fn update(&mut self, files: Vec<Listed>) {
        let indexes: HashMap<_, _> = self.changes.iter().map(Listed::identity).zip(0..).collect();
        for file in files {
            match indexes.get(&file.identity()) {
                Some(&index) => self.changes[index] = file,
                None => self.changes.push(file),
            }
        }
    }

    /// Returns the record for this list: only the changes while they are few, and else all of it.
    pub(super) fn to_record(&self, project: &ProjectName, generation: u64) -> Result<Spool, Error> {
        match &self.base {
            Some(base) if !base.is_short() && self.changes.len() <= MAX_CHANGES => {
                list_record::write(generation, project, Some(base.digest), |visit| {
                    self.changes.iter().cloned().try_for_each(visit)
                })
            }
            _ => list_record::write(generation, project, None, |visit| self.each(visit)),
        }
    }
}

impl Snapshot<'_> {
    /// Returns a project's list, which is empty if the project has published nothing.
    pub(super) fn stored_list(&self, project: &ProjectName) -> Result<List, Error> {
        match self.ledger.projects.get(project) {
            Some(digest) => self.list_at(*digest),
            None => Ok(List::default()),
        }
    }

    /// Returns the list whose newest record has this digest.
    pub(super) fn list_at(&self, digest: Digest) -> Result<List, Error> {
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
        let read = || ListRecord::read(self.record_spool(digest)?);
        self.channel.cache.get_or_read(digest, read)
    }

    /// Visits every file that a project has had, pruned ones included, in the order of publication.
    pub fn each_listed(
        &self,
        project: &ProjectName,
        mut visit: impl FnMut(Listed) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.stored_list(project)?.each(&mut visit)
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
        let mut wanted: BTreeMap<ProjectName, HashSet<&Version>> = BTreeMap::new();
        for name in names {
            wanted
                .entry(name.project())
                .or_default()
                .insert(name.version());
        }
        let mut by_project = BTreeMap::new();
        for (project, versions) in wanted {
            let files = self.list_where(&project, |file| versions.contains(file.name.version()))?;
            by_project.insert(project, files);
        }
        Ok(by_project)
    }
}
