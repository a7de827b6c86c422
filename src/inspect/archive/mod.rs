//! Reads and writes zip files, tar files and folders as one kind of thing: a list of members.

mod ahead;
mod deflate;
mod extract;
mod folder;
mod headers;
mod output;
mod pack;
mod record;
mod tar_reader;
mod zip_reader;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rayon::prelude::*;

pub use extract::{extract, symlink};
pub use folder::mode_of;
pub use headers::Headers;
pub use output::Output;
pub use pack::{Packer, zip_time};
pub use record::{Record, RecordEntry, parse_record, record_hash, write_record};
pub use zip_reader::open_zip;

use crate::model::{ByteSize, Cancel};

pub const MOST_MEMBERS: usize = 500_000;
pub const MOST_BYTES: u64 = 64 << 30;
pub const DEEPEST: usize = 128;
const LONGEST_NAME: usize = 4096;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot read `{}`: {cause}", path.display())]
    #[diagnostic(help(
        "mend what the message names; a file that was cut short must be built or downloaded again"
    ))]
    Unreadable { path: PathBuf, cause: String },
    #[error("`{}` has {what}", path.display())]
    #[diagnostic(help("split it into several packages"))]
    PastLimit { path: PathBuf, what: String },
    #[error("`{}` has a member that leaves it: `{}`", path.display(), member.escape_debug())]
    #[diagnostic(help("pack it again with relative paths that have no `..`"))]
    Escapes { path: PathBuf, member: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// The target, relative to the link's folder.
    Symlink(String),
    /// The target, from the archive's root.
    HardLink(String),
    /// A device, pipe or socket.
    Special,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// As stored, less a leading `./` and a trailing `/`.
    pub name: String,
    pub kind: Kind,
    /// Permission bits.
    pub mode: u32,
    pub size: u64,
}

impl Member {
    /// A plain file that nightwheel itself adds.
    pub fn file(name: String, bytes: &[u8]) -> Self {
        Self {
            name,
            kind: Kind::File,
            mode: 0o644,
            size: bytes.len() as u64,
        }
    }

    pub fn folder(name: String) -> Self {
        Self {
            name,
            kind: Kind::Folder,
            mode: 0o755,
            size: 0,
        }
    }
}

/// Opens a member again, at an offset.
pub type Reopen<'a> = &'a dyn Fn(u64) -> io::Result<Box<dyn Read>>;

/// A member's bytes.
pub struct Content<'a> {
    pub reader: &'a mut dyn Read,
    pub reopen: Reopen<'a>,
    /// How many members are being read at once, so that readers can share a memory budget.
    pub readers: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Zip,
    Tar,
    TarGz,
    TarZst,
    Folder,
    /// Any other file, read as a package of one member.
    Single,
}

/// Where a member of a zip file or folder can be read, in any order.
enum Place {
    Zip(zip_reader::Entry),
    File(PathBuf),
    Nowhere,
}

impl Place {
    fn open(&self, offset: u64) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Zip(entry) => entry.open(offset),
            Self::File(path) => folder::open(path, offset),
            Self::Nowhere => Ok(Box::new(io::empty())),
        }
    }
}

/// Chooses a folder's members by name.
pub type Filter = std::sync::Arc<dyn Fn(&Member) -> bool + Send + Sync>;

/// A package on disk.
#[derive(Clone)]
pub struct Container {
    path: PathBuf,
    format: Format,
    filter: Option<Filter>,
    cancel: Cancel,
}

/// A member's bytes, which end with an error once the run is cancelled.
struct UntilCancelled<'a>(&'a mut dyn Read, &'a Cancel);

impl Read for UntilCancelled<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() {
            Err(io::Error::other("the run was told to stop"))
        } else {
            self.0.read(buffer)
        }
    }
}

impl Container {
    /// Tells the format from the first bytes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let sniff = || -> io::Result<Format> {
            let metadata = std::fs::metadata(path)?;
            if metadata.is_dir() {
                return Ok(Format::Folder);
            }
            if !metadata.is_file() {
                return Err(io::Error::other("it is neither a file nor a folder"));
            }
            let mut start = Vec::new();
            std::fs::File::open(path)?
                .take(512)
                .read_to_end(&mut start)?;
            Ok(match start[..] {
                [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Format::Zip,
                [0x1f, 0x8b, ..] => Format::TarGz,
                [0x28, 0xb5, 0x2f, 0xfd, ..] => Format::TarZst,
                _ if start.get(257..262) == Some(b"ustar") => Format::Tar,
                _ => Format::Single,
            })
        };
        let format = sniff().map_err(|error| unreadable(path, error))?;
        Ok(Self {
            path: path.to_owned(),
            format,
            filter: None,
            cancel: Cancel::default(),
        })
    }

    /// Makes reading fail once `cancel` is cancelled.
    pub(crate) fn until(self, cancel: &Cancel) -> Self {
        Self {
            cancel: cancel.clone(),
            ..self
        }
    }

    /// Leaves out a folder's members that `filter` rejects.
    pub fn filtered(self, filter: Filter) -> Self {
        Self {
            filter: Some(filter),
            ..self
        }
    }

    /// Takes an archive as the one file that it is.
    pub fn unopened(self) -> Self {
        Self {
            format: if self.format == Format::Folder {
                Format::Folder
            } else {
                Format::Single
            },
            ..self
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The members and their places, or `None` for a tar file, which can only be read in order.
    fn index(&self) -> Result<Option<Vec<(Member, Place)>>, Error> {
        match self.format {
            Format::Zip => zip_reader::index(&self.path).map(Some),
            Format::Folder | Format::Single => {
                folder::index(&self.path, self.filter.as_ref()).map(Some)
            }
            Format::Tar | Format::TarGz | Format::TarZst => Ok(None),
        }
    }

    /// Visits the members in order.
    pub fn for_each<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Member, Content) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visit = |member: &Member, content: Content| {
            let mut reader = UntilCancelled(content.reader, &self.cancel);
            visit(
                member,
                Content {
                    reader: &mut reader,
                    ..content
                },
            )
        };
        let Some(index) = self.index()? else {
            return tar_reader::for_each(&self.path, self.format, visit);
        };
        for (member, place) in &index {
            let mut reader = place
                .open(0)
                .map_err(|error| self.member_error(member, &error))?;
            visit(
                member,
                Content {
                    reader: &mut reader,
                    reopen: &|offset| place.open(offset),
                    readers: 1,
                },
            )?;
        }
        Ok(())
    }

    /// Visits the members on all cores, if the format allows. The results are in the members' order.
    pub fn scan<T: Send>(
        &self,
        visit: impl Fn(&Member, Content) -> io::Result<T> + Sync,
    ) -> Result<Vec<(Member, T)>, Error> {
        let Some(index) = self.index()? else {
            let mut results = Vec::new();
            self.for_each(|member, content| -> Result<(), Error> {
                let result =
                    visit(member, content).map_err(|error| self.member_error(member, &error))?;
                results.push((member.clone(), result));
                Ok(())
            })?;
            return Ok(results);
        };
        // Largest first, so that no core is left alone with a large member at the end.
        let mut order: Vec<usize> = (0..index.len()).collect();
        order.sort_by_key(|&at| std::cmp::Reverse(index[at].0.size));
        let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let readers = rayon::current_num_threads();
        // A thread that is busy with another package joins late or not at all, and holds nothing up.
        let batches = (0..readers)
            .into_par_iter()
            .with_max_len(1)
            .flat_map_iter(|_| {
                let mut results = Vec::new();
                while let Some(&at) = order
                    .get(next.fetch_add(1, Ordering::Relaxed))
                    .filter(|_| !failed.load(Ordering::Relaxed))
                {
                    let (member, place) = &index[at];
                    let result = place.open(0).and_then(|mut reader| {
                        let reopen = |offset| place.open(offset);
                        visit(
                            member,
                            Content {
                                reader: &mut UntilCancelled(&mut reader, &self.cancel),
                                reopen: &reopen,
                                readers,
                            },
                        )
                    });
                    failed.fetch_or(result.is_err(), Ordering::Relaxed);
                    results.push((
                        at,
                        result.map_err(|error| self.member_error(member, &error)),
                    ));
                }
                results
            });
        let mut results: Vec<_> = batches.collect();
        results.sort_by_key(|(at, _)| *at);
        let results: Vec<T> = results
            .into_iter()
            .map(|(_, result)| result)
            .collect::<Result<_, _>>()?;
        Ok(index
            .into_iter()
            .map(|(member, _)| member)
            .zip(results)
            .collect())
    }

    fn member_error(&self, member: &Member, error: &io::Error) -> Error {
        unreadable(
            &self.path,
            format!("in `{}`: {error}", member.name.escape_debug()),
        )
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Unreadable {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

/// Counts members against the limits, before their bytes are read.
struct Tally<'a> {
    path: &'a Path,
    members: usize,
    bytes: u64,
}

impl<'a> Tally<'a> {
    fn new(path: &'a Path) -> Self {
        Self {
            path,
            members: 0,
            bytes: 0,
        }
    }

    fn count(&self, members: usize) -> Result<(), Error> {
        self.require(members <= MOST_MEMBERS, || {
            format!("more members than the limit of {MOST_MEMBERS}")
        })
    }

    fn add(&mut self, member: &Member) -> Result<(), Error> {
        self.members += 1;
        self.bytes = self.bytes.saturating_add(member.size);
        self.count(self.members)?;
        self.require(self.bytes <= MOST_BYTES, || {
            format!(
                "more than the limit of {} when unpacked",
                ByteSize(MOST_BYTES)
            )
        })?;
        self.require(member.name.len() <= LONGEST_NAME, || {
            format!("a name longer than the limit of {LONGEST_NAME} bytes")
        })?;
        self.require(member.name.split('/').count() <= DEEPEST, || {
            format!("folders nested deeper than the limit of {DEEPEST}")
        })
    }

    fn require(&self, holds: bool, what: impl FnOnce() -> String) -> Result<(), Error> {
        if holds {
            Ok(())
        } else {
            Err(Error::PastLimit {
                path: self.path.to_owned(),
                what: what(),
            })
        }
    }
}

fn tidy(name: &str) -> String {
    let name = name.trim_start_matches("./");
    if name == "." {
        String::new()
    } else {
        name.strip_suffix('/').unwrap_or(name).to_owned()
    }
}

/// Whether a path starts at a root, on any system.
pub fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\'])
        || matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Whether unpacking a member of this name, on any system, could write outside the target folder.
pub fn escapes(name: &str) -> bool {
    is_absolute(name) || name.contains('\0') || name.split(['/', '\\']).any(|part| part == "..")
}

/// `path` as a member of the folder `root` is named. `None` if it is outside, or is not UTF-8.
pub fn name_in(root: &Path, path: &Path) -> Option<String> {
    Some(
        path.strip_prefix(root)
            .ok()?
            .to_str()?
            .replace(std::path::MAIN_SEPARATOR, "/"),
    )
}

/// The folder that holds `name`, which is empty at the root.
pub fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn base_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Where `path` leads when its symlinks are followed as a kernel follows them.
/// `None` if it leaves the root or loops.
pub fn resolve<'a>(path: &'a str, link: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    const MOST_HOPS: usize = 40;
    let mut todo: Vec<&str> = path.rsplit('/').collect();
    let mut done: Vec<&str> = Vec::new();
    let mut hops = 0;
    while let Some(part) = todo.pop() {
        match part {
            "" | "." => {}
            ".." => drop(done.pop()?),
            _ => {
                done.push(part);
                if let Some(target) = link(&done.join("/")) {
                    hops += 1;
                    if hops > MOST_HOPS || is_absolute(target) {
                        return None;
                    }
                    done.pop();
                    todo.extend(target.rsplit('/'));
                }
            }
        }
    }
    Some(done.join("/"))
}

/// Skips `count` bytes of a stream that cannot seek.
fn skip<R: Read>(mut reader: R, count: u64) -> io::Result<R> {
    io::copy(
        &mut io::BufReader::with_capacity(1 << 18, (&mut reader).take(count)),
        &mut io::sink(),
    )?;
    Ok(reader)
}
