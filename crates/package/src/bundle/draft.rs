//! A package with changes that have not been written yet.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nightwheel_core::Digest;
use rayon::prelude::*;

use super::edit::Patched;
use super::error::Error;
use super::splice::Blocks;
use crate::archive::{Container, Format, Kind, Member, open_zip};
use crate::facts::Facts;

/// A smaller member is compressed again sooner than its blocks are found.
const MIN_SPLICED_BYTES: u64 = 1 << 20;

/// A member that has been unpacked, or a new one.
pub(super) struct File {
    pub(super) content: Patched,
    pub(super) mode: u32,
    /// The compressed form of what was unpacked.
    pub(super) blocks: Option<Blocks>,
    is_changed: bool,
    checksums: OnceLock<Checksums>,
}

#[derive(Clone, Copy)]
pub(super) struct Checksums {
    pub(super) sha256: Digest,
    pub(super) crc32: u32,
}

impl File {
    fn new(content: Patched, mode: u32, blocks: Option<Blocks>) -> Self {
        Self {
            content,
            mode,
            blocks,
            is_changed: false,
            checksums: OnceLock::new(),
        }
    }

    pub(super) fn checksums(&self) -> io::Result<Checksums> {
        if let Some(known) = self.checksums.get() {
            return Ok(*known);
        }
        let mut reader = flate2::CrcReader::new(self.content.reader());
        let (sha256, _size) = Digest::of_reader(&mut reader)?;
        let crc32 = reader.crc().sum();
        Ok(*self.checksums.get_or_init(|| Checksums { sha256, crc32 }))
    }
}

pub(super) struct Draft<'a> {
    pub(super) container: &'a Container,
    pub(super) facts: &'a Facts,
    /// A folder that nothing else uses.
    pub(super) scratch: &'a Path,
    files: BTreeMap<String, File>,
    /// The target of each new symlink.
    pub(super) links: BTreeMap<String, String>,
    pub(super) removed: BTreeSet<String>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(container: &'a Container, facts: &'a Facts, scratch: &'a Path) -> Self {
        Self {
            container,
            facts,
            scratch,
            files: BTreeMap::new(),
            links: BTreeMap::new(),
            removed: BTreeSet::new(),
        }
    }

    /// Makes these members readable. A tar file is read from its start each time, so callers name many at once.
    pub(super) fn unpack<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Result<(), Error> {
        let names: HashSet<&str> = names
            .into_iter()
            .filter(|name| !self.files.contains_key(*name))
            .collect();
        let is_wanted =
            |member: &Member| member.kind == Kind::File && names.contains(member.name.as_str());
        let wanted = Vec::from_iter(
            self.facts
                .members()
                .enumerate()
                .filter(|(_, member)| is_wanted(member)),
        );
        if wanted.is_empty() {
            return Ok(());
        }
        let package = self.container.path();
        let mut blocks = Vec::from_iter(wanted.iter().map(|_| None));
        match self.container.format() {
            Format::Folder => {}
            Format::Zip => blocks = self.unzip(&wanted)?,
            _ => self
                .container
                .for_each(|member, content| -> Result<(), Error> {
                    if is_wanted(member) {
                        io::copy(
                            content.reader,
                            &mut fs_err::File::create(self.unpacked_path(member))?,
                        )?;
                    }
                    Ok(())
                })?,
        }
        for ((_, member), blocks) in wanted.into_iter().zip(blocks) {
            let path = if self.container.format() == Format::Folder {
                package.join(&member.name)
            } else {
                self.unpacked_path(member)
            };
            self.files.insert(
                member.name.clone(),
                File::new(Patched::open(&path)?, member.mode, blocks),
            );
        }
        Ok(())
    }

    fn unpacked_path(&self, member: &Member) -> PathBuf {
        self.scratch.join(Digest::of(&member.name).to_string())
    }

    /// Unpacks the members at these indexes of a zip file. Their checksums were verified when the facts were gathered.
    fn unzip(&self, members: &[(usize, &Member)]) -> Result<Vec<Option<Blocks>>, Error> {
        let package = self.container.path();
        let mut zip = open_zip(package)?;
        let mut starts = Vec::new();
        for (index, member) in members {
            let raw = zip.by_index_raw(*index)?;
            let is_spliced = raw.compression() == zip::CompressionMethod::Deflated
                && member.size >= MIN_SPLICED_BYTES;
            starts.push(raw.data_start().filter(|_| is_spliced));
            drop(raw);
            if !is_spliced {
                io::copy(
                    &mut zip.by_index(*index)?,
                    &mut fs_err::File::create(self.unpacked_path(member))?,
                )?;
            }
        }
        let inflate = |((_, member), start): (&(usize, &Member), Option<u64>)| -> Result<Option<Blocks>, Error> {
            let Some(start) = start else { return Ok(None) };
            let mut output = BufWriter::new(fs_err::File::create(self.unpacked_path(member))?);
            let blocks = Blocks::inflate(package.to_owned(), start, &mut output)?;
            output.flush()?;
            Ok(Some(blocks))
        };
        members
            .par_iter()
            .zip(starts)
            .with_max_len(1)
            .map(inflate)
            .collect()
    }

    /// Returns a member that has been unpacked or added.
    pub(super) fn file(&self, name: &str) -> Result<&File, Error> {
        let missing = || io::Error::other(format!("`{name}` is not a regular file"));
        Ok(self.files.get(name).ok_or_else(missing)?)
    }

    /// Gives a member new contents, or adds one that is not executable.
    pub(super) fn set(&mut self, name: &str, content: Patched) {
        let (mode, blocks) = self
            .files
            .remove(name)
            .map_or((0o644, None), |old| (old.mode, old.blocks));
        let file = File {
            is_changed: true,
            ..File::new(content, mode, blocks)
        };
        self.files.insert(name.to_owned(), file);
    }

    pub(super) fn set_executable(&mut self, name: &str, content: Patched) {
        self.set(name, content);
        self.files
            .entry(name.to_owned())
            .and_modify(|file| file.mode = 0o755);
    }

    /// Returns the members that are new or have other contents.
    pub(super) fn changed_files(&self) -> BTreeMap<&str, &File> {
        let changed = self
            .files
            .iter()
            .filter(|(name, file)| file.is_changed && !self.removed.contains(*name));
        changed.map(|(name, file)| (name.as_str(), file)).collect()
    }

    /// Computes the checksums of all changed members, on all cores.
    pub(super) fn hash_changed_files(&self) -> io::Result<()> {
        self.changed_files()
            .par_iter()
            .try_for_each(|(_, file)| file.checksums().map(drop))
    }

    pub(super) fn is_changed(&self) -> bool {
        !(self.changed_files().is_empty() && self.links.is_empty() && self.removed.is_empty())
    }
}
