//! Reads what `diff` compares of one published file: its members, libraries, symbols and
//! dependencies.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::download::fetch;
use super::error::Error;
use crate::channel::Channel;
use crate::inspect::archive::{Container, Kind};
use crate::inspect::binary::{Depth, Image};
use crate::inspect::facts::{Contents, Entry, Facts};
use crate::model::{Cancel, Digest, Fingerprints, Listed};
use crate::store::Spool;

/// The contents of a wheel or an archive, without anything that differs only because of its date.
pub(super) struct FileContents {
    /// The files in it, by name.
    pub(super) members: BTreeMap<String, Member>,
    /// `MEMBER: LIBRARY` for each library that a binary links to.
    pub(super) libraries: BTreeSet<String>,
    /// `MEMBER: SYMBOL` for each symbol that a binary exports.
    pub(super) symbols: Symbols,
    /// The wheel's requirements, including the versions of Python.
    pub(super) dependencies: BTreeSet<String>,
}

#[derive(PartialEq)]
pub(super) struct Member {
    pub(super) size: u64,
    sha256: Digest,
}

impl FileContents {
    /// Downloads the file into a temporary folder and reads it.
    pub(super) fn read(channel: &Channel, file: &Listed, cancel: &Cancel) -> Result<Self, Error> {
        let folder = tempfile::tempdir()?;
        let path = fetch(channel, file, folder.path(), cancel)?;
        let depth = Depth {
            cpu: false,
            exports: true,
        };
        let facts = Facts::gather(&Container::open(&path)?, depth)?;
        let dates = DateRemover::new(file, &facts);

        let mut members = BTreeMap::new();
        let mut libraries = BTreeSet::new();
        for entry in &facts.entries {
            let name = dates.member_name(entry);
            for needed in images(entry).iter().flat_map(|image| &image.needed) {
                libraries.insert(format!("{name}: {}", needed.name));
            }
            if entry.member.kind != Kind::Folder && !is_rewritten_every_night(&name) {
                let member = Member {
                    size: entry.member.size,
                    sha256: entry.sha256,
                };
                members.insert(name, member);
            }
        }
        let symbols = facts.entries.iter().flat_map(|entry| {
            let name = dates.member_name(entry);
            let exports = images(entry).iter().flat_map(|image| image.exports.iter());
            exports.map(move |symbol| format!("{name}: {symbol}"))
        });
        Ok(Self {
            members,
            libraries,
            symbols: Symbols::collect(symbols)?,
            dependencies: dependencies(file, &facts, &dates),
        })
    }
}

/// Returns the executables and libraries in a member. A universal binary has several.
fn images(entry: &Entry) -> &[Image] {
    match &entry.contents {
        Contents::Binary(binary) => &binary.images,
        _ => &[],
    }
}

/// Whether a member holds the nightly version, and so differs between any two nights.
fn is_rewritten_every_night(name: &str) -> bool {
    let in_dist_info = |file: &str| name.ends_with(&format!(".dist-info/{file}"));
    name == "nightly.json"
        || ["METADATA", "RECORD", "WHEEL"]
            .into_iter()
            .any(in_dist_info)
}

fn dependencies(file: &Listed, facts: &Facts, dates: &DateRemover) -> BTreeSet<String> {
    let mut dependencies = BTreeSet::new();
    if let Some(metadata) = facts.dist_headers("METADATA") {
        let requirements = metadata.all("Requires-Dist");
        dependencies.extend(requirements.iter().map(|line| dates.remove(line)));
    }
    if let Some(range) = &file.requires_python {
        dependencies.insert(format!("python {range}"));
    }
    dependencies
}

/// Takes a night's date out of names and requirements, so that only real changes show.
struct DateRemover {
    /// The part of a nightly version that has the date: `.dev20261220`.
    dev_segment: String,
    /// An archive's top folder, which has the version in its name, and a `/`. It may be empty.
    top_folder: String,
}

impl DateRemover {
    fn new(file: &Listed, facts: &Facts) -> Self {
        let top_folder = match facts.top_folder() {
            Some(top) if file.name.file_kind().is_repacked() => format!("{top}/"),
            _ => String::new(),
        };
        Self {
            dev_segment: format!(".dev{}", file.date.number()),
            top_folder,
        }
    }

    fn remove(&self, text: &str) -> String {
        text.replace(&self.dev_segment, ".devDATE")
    }

    fn member_name(&self, entry: &Entry) -> String {
        let name = &entry.member.name;
        self.remove(name.strip_prefix(&self.top_folder).unwrap_or(name))
    }
}

/// A set of symbol names.
///
/// A large library exports tens of megabytes of names, so only their hashes are kept in memory.
pub(super) struct Symbols {
    /// The names, as JSON strings one after another.
    names: Spool,
    hashes: Fingerprints,
}

impl Symbols {
    fn collect(names: impl Iterator<Item = String>) -> io::Result<Self> {
        let mut hashes = Fingerprints::default();
        let names = Spool::fill(|out| -> io::Result<()> {
            for name in names {
                if hashes.insert(&name) {
                    serde_json::to_writer(&mut *out, &name)?;
                }
            }
            Ok(())
        })?;
        Ok(Self { names, hashes })
    }

    /// Returns the names that `other` lacks, sorted.
    pub(super) fn not_in(&self, other: &Self) -> io::Result<Vec<String>> {
        let mut missing = Vec::new();
        for name in serde_json::Deserializer::from_reader(self.names.reader()).into_iter() {
            let name: String = name?;
            if !other.hashes.contains(&name) {
                missing.push(name);
            }
        }
        missing.sort();
        Ok(missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_difference_of_two_sets_of_symbols_is_sorted_and_has_no_duplicates() {
        let symbols = |names: &[&str]| Symbols::collect(names.iter().map(ToString::to_string));
        let old = symbols(&["kept", "removed"]).unwrap();
        let new = symbols(&["z", "kept", "a", "z"]).unwrap();
        assert_eq!(new.not_in(&old).unwrap(), ["a", "z"]);
        assert_eq!(old.not_in(&new).unwrap(), ["removed"]);
    }
}
