//! Reads and writes one [`FileList`] record as a stream.
//!
//! A project's list never shrinks, so a long one is never held in memory. The bytes are the same
//! as serde would produce for a [`FileList`], which the tests below check.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::json;

use super::Error;
use crate::model::{Digest, FileList, Key, Listed, ProjectName};
use crate::store::Spool;

/// What precedes the entries of a list that has no base. A record without it is parsed whole.
const BEFORE_ENTRIES: &[u8] = br#""base":null,"files":"#;

/// The fields before the entries fit in this many bytes, even with the longest project name.
const MAX_HEADER_SIZE: u64 = 512;

/// A function that is called with each entry of a list.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Cow<Listed>) -> Result<(), Error>;

/// A file list record that has been read from the store.
pub(super) enum ListRecord {
    /// It is small, or has a base and therefore few entries.
    Parsed(FileList),
    /// It is large and has no base. Its entries are parsed each time that they are needed.
    Streamed { bytes: Spool, entries_offset: u64 },
}

impl ListRecord {
    /// Parses a record, or only finds its entries if it is large.
    pub(super) fn read(bytes: Spool) -> Result<Self, Error> {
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
                });
            }
        }
        serde_json::from_slice(&bytes.to_vec()?)
            .map(Self::Parsed)
            .map_err(|error| Error::damaged(Key::record(bytes.digest), &error))
    }

    /// Visits the record's own entries in order.
    pub(super) fn each(&self, visit: Visit) -> Result<(), Error> {
        match self {
            Self::Parsed(list) => list.files.iter().map(Cow::Borrowed).try_for_each(visit),
            Self::Streamed {
                bytes,
                entries_offset,
            } => {
                let mut reader = bytes.reader();
                reader.seek(SeekFrom::Start(*entries_offset))?;
                serde_json::Deserializer::from_reader(reader)
                    .deserialize_seq(EntryVisitor { visit })
                    .map_err(|error| Error::damaged(Key::record(bytes.digest), &error))?
            }
        }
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
pub(super) fn write(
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
    use crate::model::samples::listed;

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
}
