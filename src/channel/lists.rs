//! Projects' file lists. A list never shrinks, so a long one is streamed, and never held in memory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use serde::de::{Deserializer, SeqAccess, Visitor};

use super::{Error, Snapshot};
use crate::model::{Digest, FileList, FileName, Key, Listed, ProjectName, Version};
use crate::store::Spool;

/// A list's own entries are folded into a new base when they pass this number.
const MOST_CHANGES: usize = 256;
/// What stands before the entries of a list that has no base.
const BEFORE_ENTRIES: &[u8] = br#""base":null,"files":"#;

type Visit<'a> = &'a mut dyn FnMut(Listed) -> Result<(), Error>;

/// One record of a list.
pub(super) enum Part {
    Short(FileList),
    /// It has no base, and its entries start at this offset.
    Long(Spool, u64),
}

impl Part {
    pub(super) fn read(record: Spool) -> Result<Self, Error> {
        let mut start = Vec::new();
        record.reader().take(512).read_to_end(&mut start)?;
        match memchr::memmem::find(&start, BEFORE_ENTRIES) {
            Some(at) if record.size > Spool::MOST_IN_MEMORY as u64 => {
                Ok(Self::Long(record, (at + BEFORE_ENTRIES.len()) as u64))
            }
            _ => serde_json::from_slice(&record.to_vec()?)
                .map(Self::Short)
                .map_err(|error| Error::damaged(Key::record(record.digest), &error)),
        }
    }

    fn each(&self, visit: Visit) -> Result<(), Error> {
        match self {
            Self::Short(list) => list.files.iter().cloned().try_for_each(visit),
            Self::Long(record, offset) => {
                let mut reader = record.reader();
                reader.seek(SeekFrom::Start(*offset))?;
                let visited =
                    serde_json::Deserializer::from_reader(reader).deserialize_seq(Entries(visit));
                visited.map_err(|error| Error::damaged(Key::record(record.digest), &error))?
            }
        }
    }
}

struct Entries<'a>(Visit<'a>);

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = Result<(), Error>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of files")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut result = Ok(());
        while let Some(file) = entries.next_element()? {
            result = result.and_then(|()| self.0(file));
        }
        Ok(result)
    }
}

/// Every name that a project has used: a base, and the entries that replace or follow the base's.
#[derive(Default)]
pub(super) struct List {
    pub(super) base: Option<(Digest, Arc<Part>)>,
    changes: Vec<Listed>,
}

impl List {
    /// In the order of publication.
    pub(super) fn each(&self, visit: Visit) -> Result<(), Error> {
        let mut changed: HashMap<_, _> = self
            .changes
            .iter()
            .map(|file| (file.identity(), file))
            .collect();
        if let Some((_, base)) = &self.base {
            base.each(&mut |file| {
                visit(changed.remove(&file.identity()).cloned().unwrap_or(file))
            })?;
        }
        self.changes
            .iter()
            .filter(|file| changed.contains_key(&file.identity()))
            .cloned()
            .try_for_each(visit)
    }

    pub(super) fn to_vec(&self) -> Result<Vec<Listed>, Error> {
        let mut files = Vec::new();
        self.each(&mut |file| {
            files.push(file);
            Ok(())
        })?;
        Ok(files)
    }

    pub(super) fn change(&mut self, files: Vec<Listed>) {
        let places: HashMap<_, _> = self.changes.iter().map(Listed::identity).zip(0..).collect();
        for file in files {
            match places.get(&file.identity()) {
                Some(&at) => self.changes[at] = file,
                None => self.changes.push(file),
            }
        }
    }

    /// The record that holds this list: its changes alone while they are few, and else all of it.
    pub(super) fn record(&self, project: &ProjectName, generation: u64) -> Result<Spool, Error> {
        let is_long =
            |base: &Part| !matches!(base, Part::Short(list) if list.files.len() <= MOST_CHANGES);
        let base = self
            .base
            .as_ref()
            .filter(|(_, base)| is_long(base) && self.changes.len() <= MOST_CHANGES);
        let empty = FileList {
            generation,
            project: project.clone(),
            base: base.map(|(digest, _)| *digest),
            files: Vec::new(),
        };
        Spool::fill(|out| {
            write!(
                out,
                "{}",
                serde_json::to_string(&empty)
                    .map_err(std::io::Error::from)?
                    .trim_end_matches("]}")
            )?;
            let mut separator = "";
            let mut add = |file: Listed| {
                out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
                Ok(serde_json::to_writer(&mut *out, &file).map_err(std::io::Error::from)?)
            };
            match base {
                Some(_) => self.changes.iter().cloned().try_for_each(add)?,
                None => self.each(&mut add)?,
            }
            Ok(out.write_all(b"]}")?)
        })
    }
}

impl Snapshot<'_> {
    pub(super) fn stored_list(&self, project: &ProjectName) -> Result<List, Error> {
        self.ledger
            .projects
            .get(project)
            .map_or_else(|| Ok(List::default()), |digest| self.list_at(*digest))
    }

    /// The list whose top record has this digest.
    pub(super) fn list_at(&self, digest: Digest) -> Result<List, Error> {
        let part = |digest| {
            self.channel
                .cached(digest, || Part::read(self.record_spool(digest)?))
        };
        let top = part(digest)?;
        Ok(match &*top {
            Part::Short(FileList {
                base: Some(base),
                files,
                ..
            }) => List {
                base: Some((*base, part(*base)?)),
                changes: files.clone(),
            },
            _ => List {
                base: Some((digest, top)),
                changes: Vec::new(),
            },
        })
    }

    /// Visits every name that a project has used, in the order of publication.
    pub fn each_listed(
        &self,
        project: &ProjectName,
        mut visit: impl FnMut(Listed) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.stored_list(project)?.each(&mut visit)
    }

    /// Those of them that `keep` accepts.
    pub fn list_where(
        &self,
        project: &ProjectName,
        mut keep: impl FnMut(&Listed) -> bool,
    ) -> Result<Vec<Listed>, Error> {
        let mut files = Vec::new();
        self.each_listed(project, |file| {
            files.extend(Some(file).filter(&mut keep));
            Ok(())
        })?;
        Ok(files)
    }

    /// All of them, at about half a kilobyte of memory each.
    pub fn list(&self, project: &ProjectName) -> Result<Vec<Listed>, Error> {
        self.list_where(project, |_| true)
    }

    /// For each of the names' projects, its files of the names' versions: the only ones that the names can clash with.
    pub(crate) fn files_of_same_version<'n>(
        &self,
        names: impl IntoIterator<Item = &'n FileName>,
    ) -> Result<BTreeMap<ProjectName, Vec<Listed>>, Error> {
        let mut versions: BTreeMap<ProjectName, HashSet<&Version>> = BTreeMap::new();
        for name in names {
            versions
                .entry(name.project())
                .or_default()
                .insert(name.version());
        }
        let of_project = |(project, versions): (ProjectName, HashSet<&Version>)| {
            self.list_where(&project, |file| versions.contains(file.name.version()))
                .map(|files| (project, files))
        };
        versions.into_iter().map(of_project).collect()
    }
}
