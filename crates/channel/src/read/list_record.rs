//! Reads and writes one [`FileList`] record as a stream.
//!
//! A project's list never shrinks, so a long one is never held in memory. The bytes are the same
//! as serde would produce for a [`FileList`], which the tests below check.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};

use nightwheel_core::{Digest, Key, ProjectName, Version};
use nightwheel_store::Spool;
use parking_lot::Mutex;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::json;

use crate::Error;
use crate::format::{FileList, Listed};

/// What precedes the entries of a list that has no base. A record without it is parsed whole.
const BEFORE_ENTRIES: &[u8] = br#""base":null,"files":"#;

/// The fields before the entries fit in this many bytes, even with the longest project name.
const MAX_HEADER_SIZE: u64 = 512;

/// A function that is called with each entry of a list.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Cow<Listed>) -> Result<(), Error>;

/// A file list record that has been read from the store.
pub(crate) enum ListRecord {
    /// It is small, or has a base and therefore few entries.
    Parsed(FileList),
    /// It is large and has no base. Its entries are parsed each time that they are needed.
    Streamed {
        bytes: Spool,
        entries_offset: u64,
        /// All the entries of those versions that [`Self::each_and_remember`] was asked for.
        remembered: Mutex<HashMap<Version, Vec<Listed>>>,
    },
}

impl ListRecord {
    /// Parses a record, or only finds its entries if it is large.
    pub(crate) fn read(bytes: Spool) -> Result<Self, Error> {
        if bytes.size > Spool::MAX_IN_MEMORY as u64 {
            let mut header = Vec::new();
            bytes
                .reader()
                .take(MAX_HEADER_SIZE)
                .read_to_end(&mut header)?;
            if let Some(index) = memchr::memmem::find(&header, BEFORE_ENTRIES) {
                let entries_offset = (index + BEFORE_ENTRIES.len()) as u64;
                return Ok(Self::Streamed {
                    bytes,
                    entries_offset,
                    remembered: Mutex::default(),
                });
            }
        }
        serde_json::from_slice(&bytes.to_vec()?)
            .map(Self::Parsed)
            .map_err(|error| Error::damaged(Key::record(bytes.digest), &error))
    }

    /// Visits the record's own entries in order.
    pub(crate) fn each(&self, visit: Visit) -> Result<(), Error> {
        match self {
            Self::Parsed(list) => list.files.iter().map(Cow::Borrowed).try_for_each(visit),
            Self::Streamed {
                bytes,
                entries_offset,
                ..
            } => {
                let mut reader = bytes.reader();
                reader.seek(SeekFrom::Start(*entries_offset))?;
                serde_json::Deserializer::from_reader(reader)
                    .deserialize_seq(EntryVisitor { visit })
                    .map_err(|error| Error::damaged(Key::record(bytes.digest), &error))?
            }
        }
    }

    /// Like [`Self::each`]. Afterwards [`Self::each_of_versions`] finds these `versions` without parsing the record.
    pub(crate) fn each_and_remember(
        &self,
        versions: &HashSet<&Version>,
        visit: Visit,
    ) -> Result<(), Error> {
        let Self::Streamed { remembered, .. } = self else {
            return self.each(visit);
        };
        let mut found: HashMap<Version, Vec<Listed>> = versions
            .iter()
            .map(|&it| (it.clone(), Vec::new()))
            .collect();
        self.each(&mut |file| {
            if let Some(files) = found.get_mut(file.name.version()) {
                files.push(file.as_ref().clone());
            }
            visit(file)
        })?;
        remembered.lock().extend(found);
        Ok(())
    }

    /// Visits the entries that have one of `versions`. Those of each version are in order.
    pub(crate) fn each_of_versions(
        &self,
        versions: &HashSet<&Version>,
        visit: Visit,
    ) -> Result<(), Error> {
        if let Self::Streamed { remembered, .. } = self {
            let remembered = remembered.lock();
            if versions.iter().all(|it| remembered.contains_key(*it)) {
                let files = versions.iter().flat_map(|it| &remembered[*it]);
                return files.map(Cow::Borrowed).try_for_each(visit);
            }
        }
        self.each(&mut |file| {
            if versions.contains(file.name.version()) {
                visit(file)?;
            }
            Ok(())
        })
    }
}

/// Passes each element of a JSON array to `visit`, until that fails.
struct EntryVisitor<'a> {
    visit: Visit<'a>,
}

impl<'de> Visitor<'de> for EntryVisitor<'_> {
    /// The result of `visit`, which is kept apart from errors in the JSON.
    type Value = Result<(), Error>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of files")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        // The array is read to its end in any case, or serde would report a syntax error.
        let mut result = Ok(());
        while let Some(file) = entries.next_element()? {
            if result.is_ok() {
                result = (self.visit)(Cow::Owned(file));
            }
        }
        Ok(result)
    }
}

/// Writes a record. `entries` must call the function that it is given once for each entry.
pub(crate) fn write(
    generation: u64,
    project: &ProjectName,
    base: Option<Digest>,
    entries: impl FnOnce(Visit) -> Result<(), Error>,
) -> Result<Spool, Error> {
    Spool::fill(|out| {
        write!(
            out,
            r#"{{"generation":{generation},"project":{},"base":{},"files":["#,
            json!(project),
            json!(base),
        )?;
        let mut separator = "";
        entries(&mut |file| {
            out.write_all(separator.as_bytes())?;
            separator = ",";
            Ok(serde_json::to_writer(&mut *out, &file).map_err(io::Error::from)?)
        })?;
        Ok(out.write_all(b"]}")?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::listed;

    fn list(base: Option<Digest>, length: usize) -> FileList {
        let file = |number| listed("2026-12-20", &format!("demo-{number}-py3-none-any.whl"), "");
        FileList {
            generation: u64::MAX,
            project: "p".repeat(100).parse().unwrap(),
            base,
            files: (0..length).map(file).collect(),
        }
    }

    fn written(list: &FileList) -> Spool {
        let entries = |visit: Visit| list.files.iter().map(Cow::Borrowed).try_for_each(visit);
        write(list.generation, &list.project, list.base, entries).unwrap()
    }

    #[test]
    fn a_streamed_list_has_the_bytes_that_serde_gives_it() {
        for list in [list(None, 0), list(None, 3), list(Some(Digest::of("")), 1)] {
            assert_eq!(
                written(&list).to_vec().unwrap(),
                serde_json::to_vec(&list).unwrap()
            );
        }
    }

    #[test]
    fn a_large_list_is_read_as_a_stream() {
        let list = list(None, 6000);
        let record = ListRecord::read(written(&list)).unwrap();
        assert!(matches!(record, ListRecord::Streamed { .. }));
        let mut files = Vec::new();
        let mut collect = |file: Cow<Listed>| {
            files.push(file.into_owned());
            Ok(())
        };
        record.each(&mut collect).unwrap();
        assert_eq!(files, list.files);

        let failed = record.each(&mut |_| Err(Error::Contended));
        assert!(matches!(failed, Err(Error::Contended)));
    }

    #[test]
    fn remembered_versions_are_found_without_parsing() {
        let list = list(None, 6000);
        let [present, absent, other]: [Version; 3] =
            ["17", "6000", "18"].map(|it| it.parse().unwrap());
        let mut record = ListRecord::read(written(&list)).unwrap();
        let versions = HashSet::from([&present, &absent]);
        record
            .each_and_remember(&versions, &mut |_| Ok(()))
            .unwrap();
        let search = |record: &ListRecord, versions: &HashSet<&Version>| {
            let mut files = Vec::new();
            let result = record.each_of_versions(versions, &mut |file| {
                files.push(file.into_owned());
                Ok(())
            });
            result.map(|()| files)
        };
        let with_other = HashSet::from([&present, &other]);
        assert_eq!(search(&record, &with_other).unwrap(), list.files[17..19]);

        if let ListRecord::Streamed { bytes, .. } = &mut record {
            *bytes = String::from("no longer a list").into();
        }
        assert_eq!(search(&record, &versions).unwrap(), list.files[17..18]);
        assert!(search(&record, &with_other).is_err());
    }
}
