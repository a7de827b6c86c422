//! Reads what `diff` compares of one published file: its members, libraries, symbols and
//! dependencies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use nightwheel_channel::format::Listed;
use nightwheel_core::{Digest, Fingerprints, VersionFormat, without_hash};
use nightwheel_package::summary::{self, Line};
use nightwheel_store::Spool;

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
    pub(super) fn read(file: &Listed, summary: &[u8]) -> io::Result<Self> {
        let stamps = stamps_of(file);
        let without_date = |text: &str| {
            let stamps = stamps.iter();
            stamps.fold(text.to_owned(), |text, (stamp, word)| {
                text.replace(stamp, word)
            })
        };
        let mut listed = Vec::new();
        let mut dependencies = BTreeSet::from_iter(
            file.requires_python
                .iter()
                .map(|range| format!("python {range}")),
        );
        summary::read(summary, |line| {
            match line {
                Line::Member(name, size, sha256) => listed.push((name, Member { size, sha256 })),
                Line::Requires(field) => dependencies.extend([without_date(&field)]),
                _ => {}
            }
            Ok(())
        })?;
        let top_folder = top_folder(file, listed.iter().map(|(name, _)| name.as_str())).len();
        let members = listed
            .into_iter()
            .map(|(name, member)| (without_date(&name[top_folder..]), member));
        let members: BTreeMap<_, _> = members
            .filter(|(name, _)| !is_rewritten_every_night(name))
            .collect();

        let mut names: HashMap<Digest, Vec<&String>> = HashMap::new();
        for (name, member) in &members {
            names.entry(member.sha256).or_default().push(name);
        }
        let mut libraries = BTreeSet::new();
        let symbols = Symbols::collect(|add_symbol| {
            let mut copies: &[&String] = &[];
            summary::read(summary, |line| {
                match line {
                    Line::Binary(digest) => copies = names.get(&digest).map_or(&[], Vec::as_slice),
                    Line::Needs(library) => {
                        libraries.extend(copies.iter().map(|name| format!("{name}: {library}")));
                    }
                    Line::Exports(_, symbol) => copies
                        .iter()
                        .try_for_each(|name| add_symbol(format!("{name}: {symbol}")))?,
                    _ => {}
                }
                Ok(())
            })
        })?;
        Ok(Self {
            members,
            libraries,
            symbols,
            dependencies,
        })
    }
}

/// Returns the parts of a file's version that differ between any two nights or commits, each with the text to show in its place.
fn stamps_of(file: &Listed) -> Vec<(String, String)> {
    let version = file.name.version();
    let mut stamps = vec![(format!(".dev{}", file.date.number()), ".devDATE".to_owned())];
    if let Some(format) = VersionFormat::of(version).filter(VersionFormat::depends_on_commit) {
        if let Some(distance) = version.dev().filter(|_| !format.has_date()) {
            stamps.push((format!(".dev{distance}"), ".devN".to_owned()));
        }
        let local = version.local().iter();
        let hashes = local.filter(|part| !without_hash(version).local().contains(part));
        stamps.extend(hashes.map(|hash| (hash.to_string(), "COMMIT".to_owned())));
    }
    stamps
}

/// Returns the folder that holds all of an archive's members and has its version in its name, with a final `/`. It may be empty.
fn top_folder<'a>(file: &Listed, mut names: impl Iterator<Item = &'a str>) -> &'a str {
    let first = names.next().unwrap_or_default();
    let top = first.find('/').map_or("", |index| &first[..=index]);
    let is_wrapper = file.name.file_kind().is_repacked() && names.all(|name| name.starts_with(top));
    if is_wrapper { top } else { "" }
}

/// Whether a member holds the nightly version, and so differs between any two nights.
fn is_rewritten_every_night(name: &str) -> bool {
    let in_dist_info = |file: &str| name.ends_with(&format!(".dist-info/{file}"));
    name == "nightly.json"
        || ["METADATA", "RECORD", "WHEEL", "nightly.json"]
            .into_iter()
            .any(in_dist_info)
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
    /// `each` is given a function to call with each name.
    fn collect(
        each: impl FnOnce(&mut dyn FnMut(String) -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut hashes = Fingerprints::default();
        let names = Spool::fill(|out| {
            each(&mut |name| {
                if hashes.insert(&name) {
                    serde_json::to_writer(&mut *out, &name)?;
                }
                Ok(())
            })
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
        let symbols = |names: &[&str]| {
            Symbols::collect(|add| names.iter().try_for_each(|name| add((*name).to_owned())))
        };
        let old = symbols(&["kept", "removed"]).unwrap();
        let new = symbols(&["z", "kept", "a", "z"]).unwrap();
        assert_eq!(new.not_in(&old).unwrap(), ["a", "z"]);
        assert_eq!(old.not_in(&new).unwrap(), ["removed"]);
    }
}
