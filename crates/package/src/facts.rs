//! Reads a package once, and gathers the facts that the audit judges and that packaging reuses.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;

use nightwheel_core::{Digest, FileName, Hashing};
use sha2::{Digest as _, Sha384, Sha512};

use crate::archive::{self, Container, Content, Format, Headers, Kind, Member};
use crate::binary::{self, Depth, Reading, SpareBlocks};

/// The memory in which all threads together may cache parts of binaries.
const MAX_CACHE_BYTES: usize = 64 << 20;
/// The largest `METADATA`, `WHEEL` or `RECORD` that is read. The `RECORD` of a wheel at the member limit fits.
const MAX_DIST_FILE_BYTES: u64 = 128 << 20;
/// The largest `PKG-INFO` that is read. It holds the project's whole README.
const MAX_PKG_INFO_BYTES: u64 = 4 << 20;
/// The largest CMake or pkg-config file that is read.
const MAX_CONFIG_FILE_BYTES: u64 = 1 << 20;
/// The largest `__init__.py` that is read. One that only declares a namespace package is smaller.
const MAX_INIT_FILE_BYTES: u64 = 8 << 10;
/// The top folders of an install tree. One of these is not a wrapper around the package, even if it holds everything.
const INSTALL_FOLDERS: [&str; 5] = ["lib", "lib64", "bin", "include", "share"];

/// What was learnt from a member's bytes.
#[derive(Debug, Clone)]
pub enum Contents {
    /// The member is neither a binary nor a text file that the audit reads.
    Other,
    /// The bytes of a wheel's `METADATA`, `WHEEL`, `RECORD` or `nightly.json`, of a CMake, pkg-config or libtool
    /// file, or of a small `__init__.py` near the top.
    Text(Vec<u8>),
    /// The member starts like a binary, and this is why it cannot be parsed as one.
    Malformed(String),
    /// A library, a program, an object file or GPU code.
    Binary(binary::Binary),
}

/// The facts about one member.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The member's name, kind and size.
    pub member: Member,
    /// The digest of its unpacked bytes.
    pub sha256: Digest,
    /// What its bytes hold.
    pub contents: Contents,
}

/// Everything that the audit needs to know about a package.
#[derive(Debug, Clone)]
pub struct Facts {
    /// The last part of the package's path.
    pub file_name: String,
    /// How the package is stored.
    pub format: Format,
    /// The size on disk in bytes, or zero for a folder.
    pub size: u64,
    /// How much of each binary was read.
    pub depth: Depth,
    /// One entry for each member, in the package's order.
    pub entries: Vec<Entry>,
    /// The actual hash, as `RECORD` would spell it, of each member that `RECORD` lists with SHA-384 or SHA-512.
    pub other_hashes: HashMap<String, String>,
}

impl Facts {
    /// Reads and hashes every member, on all cores if the format allows, and parses those that are binaries.
    pub fn gather(container: &Container, depth: Depth) -> Result<Self, archive::Error> {
        let path = container.path();
        let file_name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let format = container.format();
        if is_named_as_zip(path, &file_name) && !matches!(format, Format::Zip | Format::Folder) {
            return Err(archive::Error::unreadable(path, "it is not a zip file"));
        }
        let spares = SpareBlocks::default();
        let entries = container
            .scan(|member, content| read_member(member, content, depth, &spares))?
            .into_iter()
            .map(|(member, (sha256, contents))| Entry {
                member,
                sha256,
                contents,
            })
            .collect();
        let mut facts = Self {
            file_name,
            format,
            size: size_on_disk(path).map_err(|error| archive::Error::unreadable(path, error))?,
            depth,
            entries,
            other_hashes: HashMap::new(),
        };
        facts.other_hashes = facts.compute_other_hashes(container)?;
        Ok(facts)
    }

    /// Returns the members, in the package's order.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.entries.iter().map(|entry| &entry.member)
    }

    /// Whether the package is a zip file whose name ends in `.whl`.
    pub fn is_wheel(&self) -> bool {
        self.format == Format::Zip && FileName::is_wheel_name(&self.file_name)
    }

    /// Whether it is a single file of which nothing was understood, such as an archive in another format.
    pub(crate) fn is_unknown_file(&self) -> bool {
        let is_unknown = |entry: &Entry| matches!(entry.contents, Contents::Other);
        self.format == Format::Single && self.entries.iter().all(is_unknown)
    }

    /// Returns the top-level `.dist-info` folders, sorted. A valid wheel has exactly one.
    pub(crate) fn dist_infos(&self) -> Vec<&str> {
        let mut folders = Vec::new();
        for member in self.members() {
            if let Some((top, _)) = member.name.split_once('/')
                && top.ends_with(".dist-info")
            {
                folders.push(top);
            }
        }
        folders.sort_unstable();
        folders.dedup();
        folders
    }

    /// Returns the bytes of `METADATA`, `WHEEL`, `RECORD` or `nightly.json` in the first `.dist-info` folder.
    pub(crate) fn dist_file(&self, name: &str) -> Option<&[u8]> {
        let path = format!("{}/{name}", self.dist_infos().first()?);
        let entry = self
            .entries
            .iter()
            .find(|entry| entry.member.name == path)?;
        match &entry.contents {
            Contents::Text(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Returns the fields of `METADATA` or `WHEEL` in the first `.dist-info` folder.
    pub(crate) fn dist_headers(&self, name: &str) -> Option<Headers> {
        self.dist_file(name).map(Headers::parse)
    }

    /// Returns the `PKG-INFO` in the top folder, which every source distribution has.
    pub(crate) fn pkg_info(&self) -> Option<&[u8]> {
        let path = format!("{}/PKG-INFO", self.top_folder()?);
        match &self
            .entries
            .iter()
            .find(|entry| entry.member.name == path)?
            .contents
        {
            Contents::Text(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Returns the target of each symlink, by the link's name.
    pub fn symlinks(&self) -> HashMap<&str, &str> {
        let mut links = HashMap::new();
        for member in self.members() {
            if let Kind::Symlink(target) = &member.kind {
                links.insert(member.name.as_str(), target.as_str());
            }
        }
        links
    }

    /// Visits each name that leads to a regular file, with that file's index. A symlink to a folder gives a name to each file in it.
    pub(crate) fn each_file_through_symlinks<'a>(
        &'a self,
        mut visit: impl FnMut(Cow<'a, str>, usize),
    ) {
        let links = self.symlinks();
        let index_of_file: HashMap<&str, usize> = self
            .members()
            .enumerate()
            .filter(|(_, member)| member.kind == Kind::File && !links.is_empty())
            .map(|(index, member)| (member.name.as_str(), index))
            .collect();
        let resolve = |name: &str| archive::resolve(name, |link| links.get(link).copied());

        for (index, member) in self.members().enumerate() {
            let target = match member.kind {
                Kind::File => {
                    visit(Cow::from(&member.name), index);
                    continue;
                }
                Kind::Symlink(_) => resolve(&member.name),
                Kind::Folder | Kind::HardLink(_) | Kind::Special => None,
            };
            let Some(target) = target else { continue };
            if let Some(&index) = index_of_file.get(target.as_str()) {
                visit(Cow::from(&member.name), index);
                continue;
            }
            for inner in self.members() {
                if let Some(rest) = inner.name.strip_prefix(&target)
                    && rest.starts_with('/')
                    && let Some(real) = resolve(&inner.name)
                    && let Some(&index) = index_of_file.get(real.as_str())
                {
                    visit(format!("{}{rest}", member.name).into(), index);
                }
            }
        }
    }

    /// Returns the one folder that wraps everything in an archive, such as `zlib-1.3`.
    ///
    /// A folder that belongs to an install tree, such as `lib`, does not count.
    pub fn top_folder(&self) -> Option<&str> {
        let top = self.members().next()?.name.split(['/', '\\']).next()?;
        let is_inside = |member: &Member| match member.name.strip_prefix(top) {
            Some("") => member.kind == Kind::Folder,
            Some(rest) => rest.starts_with(['/', '\\']),
            None => false,
        };
        let is_install_folder = INSTALL_FOLDERS
            .iter()
            .any(|folder| folder.eq_ignore_ascii_case(top));
        if self.format == Format::Folder || is_install_folder || !self.members().all(is_inside) {
            return None;
        }
        Some(top)
    }

    /// Reads the package a second time if its `RECORD` uses another algorithm than SHA-256, which is rare.
    fn compute_other_hashes(
        &self,
        container: &Container,
    ) -> Result<HashMap<String, String>, archive::Error> {
        let record = self.dist_file("RECORD").unwrap_or_default();
        if !mentions_other_algorithm(record) {
            return Ok(HashMap::new());
        }
        // The audit reports a `RECORD` that does not parse.
        let rows = archive::record_rows(record)
            .collect::<Result<Vec<_>, _>>()
            .unwrap_or_default();
        let mut algorithms = HashMap::new();
        for row in &rows {
            if let Some((algorithm, _digest)) = row.hash.split_once('=') {
                algorithms.insert(row.path.as_str(), algorithm);
            }
        }
        if algorithms.is_empty() {
            return Ok(HashMap::new());
        }
        let hashes =
            container.scan(
                |member, content| match algorithms.get(member.name.as_str()) {
                    Some(&"sha384") => hash_with(Sha384::new(), "sha384", content.reader).map(Some),
                    Some(&"sha512") => hash_with(Sha512::new(), "sha512", content.reader).map(Some),
                    _ => Ok(None),
                },
            )?;
        Ok(hashes
            .into_iter()
            .filter_map(|(member, hash)| Some((member.name, hash?)))
            .collect())
    }
}

fn is_named_as_zip(path: &Path, file_name: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    FileName::is_wheel_name(file_name) || extension.eq_ignore_ascii_case("zip")
}

fn size_on_disk(path: &Path) -> io::Result<u64> {
    let metadata = path.metadata()?;
    Ok(if metadata.is_file() {
        metadata.len()
    } else {
        0
    })
}

/// Searches the bytes of a `RECORD` for an algorithm other than SHA-256, which is much faster than parsing it.
fn mentions_other_algorithm(record: &[u8]) -> bool {
    memchr::memmem::find_iter(record, b",sha").any(|index| !record[index..].starts_with(b",sha256"))
}

/// Returns the hash of `reader` as a `RECORD` spells it.
fn hash_with(
    mut hasher: impl sha2::Digest,
    algorithm: &str,
    reader: &mut dyn Read,
) -> io::Result<String> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(archive::record_hash(algorithm, &hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// Whether the audit needs this member's text.
fn is_wanted_as_text(member: &Member) -> bool {
    if let Some((top, "METADATA" | "WHEEL" | "RECORD" | "nightly.json" | "entry_points.txt")) =
        member.name.split_once('/')
        && top.ends_with(".dist-info")
    {
        return member.size <= MAX_DIST_FILE_BYTES;
    }
    if let Some((_, "PKG-INFO")) = member.name.split_once('/') {
        return member.size <= MAX_PKG_INFO_BYTES;
    }
    if member.name.ends_with("/__init__.py") {
        return member.size <= MAX_INIT_FILE_BYTES && member.name.matches('/').count() <= 3;
    }
    (matches!(
        member.name.rsplit_once('.'),
        Some((_, "cmake" | "pc" | "la"))
    ) || member.name.ends_with("nightly.json"))
        && member.size <= MAX_CONFIG_FILE_BYTES
}

/// Reads a member to its end, and returns its digest and what it holds.
fn read_member(
    member: &Member,
    content: Content,
    depth: Depth,
    spares: &SpareBlocks,
) -> io::Result<(Digest, Contents)> {
    let Content {
        reader,
        reopen,
        readers,
    } = content;
    let mut hashing = Hashing::new(reader);
    let mut start = Vec::new();
    (&mut hashing)
        .take(binary::MAGIC_BYTES)
        .read_to_end(&mut start)?;
    let contents = if member.kind == Kind::File && binary::has_magic(&start) {
        let mut reader = start.as_slice().chain(&mut hashing);
        let stream = binary::Stream {
            reader: &mut reader,
            size: member.size,
            reopen,
            budget: MAX_CACHE_BYTES / readers,
        };
        match binary::read(stream, depth, spares)? {
            Reading::NotBinary => Contents::Other,
            Reading::Malformed(what) => Contents::Malformed(what),
            Reading::Binary(binary) => Contents::Binary(binary),
        }
    } else if is_wanted_as_text(member) {
        hashing.read_to_end(&mut start)?;
        Contents::Text(start)
    } else {
        let capacity = archive::buffer_size(member.size, 8192);
        let mut rest = io::BufReader::with_capacity(capacity, &mut hashing);
        io::copy(&mut rest, &mut io::sink())?;
        Contents::Other
    };
    let (digest, _size) = hashing.finish();
    Ok((digest, contents))
}
