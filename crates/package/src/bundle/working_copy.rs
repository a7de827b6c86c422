//! The members that bundling has unpacked, edited, added and removed, and the draft that they come to.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nightwheel_core::Digest;
use rayon::prelude::*;

use super::edit::{Blocks, Patched};
use super::error::Error;
use crate::archive::{self, Container, Format, Kind, Member, canonical, open_zip};
use crate::facts::Facts;
use crate::loader::layout::Layout;
use crate::write::{Contents, Deflated, Draft, MIN_ZIP64_BYTES, NewFile, Packer};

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

pub(super) struct WorkingCopy<'a> {
    pub(super) container: &'a Container,
    pub(super) facts: &'a Facts,
    /// A folder that nothing else uses.
    pub(super) scratch: &'a Path,
    files: BTreeMap<String, File>,
    /// The target of each new symlink.
    pub(super) links: BTreeMap<String, String>,
    pub(super) removed: BTreeSet<String>,
}

impl<'a> WorkingCopy<'a> {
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

    /// Removes a member, and the symlinks that lead to it.
    pub(super) fn remove_with_links(&mut self, member: String) {
        let links = self.facts.symlinks();
        let target_of = |link: &str| archive::resolve(link, |name| links.get(name).copied());
        let leading_there = links
            .keys()
            .filter(|link| target_of(link).as_ref() == Some(&member));
        self.removed
            .extend(leading_there.map(|link| (*link).to_owned()));
        self.removed.insert(member);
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

    /// Returns the package with these changes. Each member's name gets `prefix` in front of it.
    pub(super) fn draft(&self, layout: &Layout, prefix: &str) -> io::Result<Draft<'_, Error>> {
        self.hash_changed_files()?;
        let packable = |name: &str, file| {
            let file = Edited {
                file,
                scratch: self.scratch,
            };
            (file.member(name), Contents::File(Box::new(file)))
        };
        let mut changed = self.changed_files();
        let mut draft = Draft::of(self.container, self.facts);
        if self.container.format() == Format::Zip {
            draft.keep_compression();
        }
        draft.replace(|old| Some(packable(&old.name, changed.remove(old.name.as_str())?)));
        for (name, file) in changed {
            let (member, contents) = packable(name, file);
            draft.add(member, contents);
        }
        for (name, target) in &self.links {
            let link = Member {
                name: name.clone(),
                kind: Kind::Symlink(target.clone()),
                mode: 0o777,
                size: 0,
            };
            draft.add(link, Contents::None);
        }
        draft.remove(|name| name.is_empty() || self.removed.contains(name));
        draft.rename(|name| Some(format!("{prefix}{}", canonical(name))).filter(|new| new != name));
        if let Layout::Wheel { stem } = layout {
            draft.add_record(&format!("{stem}.dist-info"));
        }
        Ok(draft)
    }

    pub(super) fn is_changed(&self) -> bool {
        !(self.changed_files().is_empty() && self.links.is_empty() && self.removed.is_empty())
    }
}

/// A changed file on its way into the new package.
struct Edited<'a> {
    file: &'a File,
    scratch: &'a Path,
}

impl Edited<'_> {
    fn member(&self, name: &str) -> Member {
        Member {
            name: name.to_owned(),
            kind: Kind::File,
            mode: self.file.mode,
            size: self.file.content.len(),
        }
    }
}

impl NewFile for Edited<'_> {
    fn pack(&self, member: &Member, packer: &mut Packer) -> io::Result<Digest> {
        let File {
            content, blocks, ..
        } = self.file;
        let Checksums { sha256, crc32 } = self.file.checksums()?;
        match blocks {
            // Only a member of a zip file has blocks, and a zip file is written as one again.
            Some(blocks) if member.size < MIN_ZIP64_BYTES && blocks.cover_most_of(content) => {
                let mut output = BufWriter::new(tempfile::tempfile_in(self.scratch)?);
                blocks.deflate(content, &mut output)?;
                let file = output
                    .into_inner()
                    .map_err(io::IntoInnerError::into_error)?;
                packer.add_deflated(member, Deflated { file, crc32 })?;
            }
            _ => packer.add(member, &mut content.reader())?,
        }
        Ok(sha256)
    }
}
