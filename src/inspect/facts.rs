//! Reads a package once, and gathers the facts that the audit judges and packaging reuses.

use std::collections::HashMap;
use std::io::{self, Read};

use sha2::{Digest as _, Sha384, Sha512};

use crate::inspect::archive::{self, Container, Format, Headers, Kind, Member};
use crate::inspect::binary::{self, Depth, Reading};
use crate::model::{Digest, FileName, Hashing};

/// Memory for binaries' tables, shared by all threads.
const BUDGET: usize = 64 << 20;
/// A `RECORD` for the most members allowed fits in this.
const LONGEST_TEXT: u64 = 128 << 20;

#[derive(Debug, Clone)]
pub enum Contents {
    Other,
    /// A file that the audit reads as text.
    Text(Vec<u8>),
    Malformed(String),
    Binary(binary::Binary),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub member: Member,
    pub sha256: Digest,
    pub contents: Contents,
}

#[derive(Debug, Clone)]
pub struct Facts {
    pub file_name: String,
    pub format: Format,
    /// On disk. Zero for a folder.
    pub size: u64,
    pub depth: Depth,
    pub entries: Vec<Entry>,
    /// The `RECORD` hashes of members for which it names a stronger hash than SHA-256.
    pub other_hashes: HashMap<String, String>,
}

impl Facts {
    pub fn gather(container: &Container, depth: Depth) -> Result<Self, archive::Error> {
        let path = container.path();
        let file_name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let format = container.format();
        let promised_zip = FileName::is_wheel_name(&file_name)
            || path
                .extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("zip"));
        if promised_zip && !matches!(format, Format::Zip | Format::Folder) {
            return Err(archive::Error::Unreadable {
                path: path.to_owned(),
                cause: "it is not a zip file".into(),
            });
        }
        let scanned = container.scan(|member, content| read(member, content, depth))?;
        let entries = scanned
            .into_iter()
            .map(|(member, (sha256, contents))| Entry {
                member,
                sha256,
                contents,
            })
            .collect();
        let metadata = path
            .metadata()
            .map_err(|error| archive::Error::Unreadable {
                path: path.to_owned(),
                cause: error.to_string(),
            })?;
        let size = if metadata.is_file() {
            metadata.len()
        } else {
            0
        };
        let mut facts = Self {
            file_name,
            format,
            size,
            depth,
            entries,
            other_hashes: HashMap::new(),
        };
        facts.other_hashes = facts.hash_again(container)?;
        Ok(facts)
    }

    /// Returns the members, in the package's order.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.entries.iter().map(|entry| &entry.member)
    }

    pub fn is_wheel(&self) -> bool {
        self.format == Format::Zip && FileName::is_wheel_name(&self.file_name)
    }

    /// The top-level `.dist-info` folders. A sound wheel has one.
    pub fn dist_infos(&self) -> Vec<&str> {
        let tops = self
            .entries
            .iter()
            .filter_map(|entry| Some(entry.member.name.split_once('/')?.0));
        let mut folders: Vec<_> = tops.filter(|top| top.ends_with(".dist-info")).collect();
        folders.sort_unstable();
        folders.dedup();
        folders
    }

    /// `METADATA`, `WHEEL` or `RECORD`.
    pub fn dist_file(&self, name: &str) -> Option<&[u8]> {
        let path = format!("{}/{name}", self.dist_infos().first()?);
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

    pub fn dist_headers(&self, name: &str) -> Option<Headers> {
        self.dist_file(name).map(Headers::parse)
    }

    /// Each symlink's target, by the link's name.
    pub fn symlinks(&self) -> HashMap<&str, &str> {
        let links = self
            .entries
            .iter()
            .filter_map(|entry| match &entry.member.kind {
                Kind::Symlink(target) => Some((entry.member.name.as_str(), target.as_str())),
                _ => None,
            });
        links.collect()
    }

    /// The one folder that holds everything, unless it is part of an install tree, such as `lib`.
    pub fn top_folder(&self) -> Option<&str> {
        let top = self
            .entries
            .first()?
            .member
            .name
            .split(['/', '\\'])
            .next()?;
        let inside = |entry: &Entry| match entry.member.name.strip_prefix(top) {
            Some("") => entry.member.kind == Kind::Folder,
            rest => rest.is_some_and(|rest| rest.starts_with(['/', '\\'])),
        };
        let part_of_tree = ["lib", "lib64", "bin", "include", "share"]
            .contains(&top.to_ascii_lowercase().as_str());
        (self.format != Format::Folder && !part_of_tree && self.entries.iter().all(inside))
            .then_some(top)
    }

    fn hash_again(&self, container: &Container) -> Result<HashMap<String, String>, archive::Error> {
        let record = self.dist_file("RECORD").filter(|record| {
            memchr::memmem::find_iter(record, b",sha")
                .any(|at| !record[at..].starts_with(b",sha256"))
        });
        // The audit reports a `RECORD` that does not parse.
        let rows = record
            .and_then(|record| archive::parse_record(record).ok())
            .unwrap_or_default();
        let wanted: HashMap<_, _> = rows
            .iter()
            .filter_map(|row| Some((row.path.as_str(), row.hash.split_once('=')?.0)))
            .collect();
        if wanted.is_empty() {
            return Ok(HashMap::new());
        }
        let hashes = container.scan(|member, content| match wanted.get(member.name.as_str()) {
            Some(&"sha384") => hash_with(Sha384::new(), "sha384", content.reader).map(Some),
            Some(&"sha512") => hash_with(Sha512::new(), "sha512", content.reader).map(Some),
            _ => Ok(None),
        })?;
        Ok(hashes
            .into_iter()
            .filter_map(|(member, hash)| Some((member.name, hash?)))
            .collect())
    }
}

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

fn is_wanted_as_text(member: &Member) -> bool {
    match member.name.split_once('/') {
        Some((top, "METADATA" | "WHEEL" | "RECORD")) if top.ends_with(".dist-info") => {
            member.size <= LONGEST_TEXT
        }
        _ => {
            matches!(member.name.rsplit_once('.'), Some((_, "cmake" | "pc")))
                && member.size <= 1 << 20
        }
    }
}

fn read(
    member: &Member,
    content: archive::Content,
    depth: Depth,
) -> io::Result<(Digest, Contents)> {
    let archive::Content {
        reader,
        reopen,
        readers,
    } = content;
    let mut hashing = Hashing::new(reader);
    let mut start = Vec::new();
    (&mut hashing).take(8).read_to_end(&mut start)?;
    let contents = if member.kind == Kind::File && binary::has_magic(&start) {
        let mut reader = start.as_slice().chain(&mut hashing);
        let stream = binary::Stream {
            reader: &mut reader,
            size: member.size,
            reopen,
            budget: BUDGET / readers,
        };
        match binary::read(stream, depth)? {
            Reading::NotBinary => Contents::Other,
            Reading::Malformed(what) => Contents::Malformed(what),
            Reading::Binary(binary) => Contents::Binary(binary),
        }
    } else if is_wanted_as_text(member) {
        hashing.read_to_end(&mut start)?;
        Contents::Text(start)
    } else {
        let capacity = usize::try_from(member.size)
            .unwrap_or(usize::MAX)
            .clamp(8192, 1 << 18);
        io::copy(
            &mut io::BufReader::with_capacity(capacity, &mut hashing),
            &mut io::sink(),
        )?;
        Contents::Other
    };
    Ok((hashing.finish().0, contents))
}
