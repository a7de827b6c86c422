//! A zip file's members, each readable on its own thread.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use flate2::bufread::DeflateDecoder;
use zip::read::{ArchiveOffset, Config};
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, ZipArchive};

use super::ahead::read_ahead;
use super::{Error, Kind, LONGEST_NAME, Member, Place, Tally, skip, tidy, unreadable};

/// With a detected offset, a truncated file could pass for a zip file stored inside it.
const CONFIG: Config = Config {
    archive_offset: ArchiveOffset::Known(0),
};

/// A smaller member is not worth a thread.
const READ_AHEAD_FROM: u64 = 4 << 20;

pub(super) struct Entry {
    path: Arc<Path>,
    start: u64,
    stored_size: u64,
    size: u64,
    crc: u32,
    deflated: bool,
}

/// Opens a zip file, and refuses one that is past the member limit or names a member twice.
pub fn open_zip(path: &Path) -> Result<ZipArchive<BufReader<File>>, Error> {
    let open = || {
        File::open(path)
            .map(BufReader::new)
            .map_err(|error| unreadable(path, error))
    };
    let not_zip = |error| unreadable(path, format!("it is not a whole zip file ({error})"));
    let mut listing = ZipIterable::try_new(open()?, CONFIG).map_err(not_zip)?;
    Tally::new(path).count(listing.len())?;
    let archive = ZipArchive::with_config(CONFIG, open()?).map_err(not_zip)?;
    if archive.has_duplicate_names() {
        // `ZipArchive` shows only one of the two, and tools differ on which they unpack.
        let mut seen = HashSet::new();
        let files = listing.files().map_err(not_zip)?;
        let mut twice = String::new();
        while let Some(Ok(file)) = files.next() {
            if !seen.insert(file.name_raw().to_vec()) {
                twice = String::from_utf8_lossy(file.name_raw()).into_owned();
            }
        }
        return Err(unreadable(
            path,
            format!("it has two members named `{}`", twice.escape_debug()),
        ));
    }
    Ok(archive)
}

pub(super) fn index(path: &Path) -> Result<Vec<(Member, Place)>, Error> {
    let mut archive = open_zip(path)?;
    let shared: Arc<Path> = path.into();
    let mut tally = Tally::new(path);
    let mut index = Vec::with_capacity(archive.len());
    let mut ranges = Vec::with_capacity(archive.len());
    for at in 0..archive.len() {
        let file = archive
            .by_index_raw(at)
            .map_err(|error| unreadable(path, error))?;
        let name = file.name().map_err(|error| unreadable(path, error))?;
        let refuse = |why: &str| unreadable(path, format!("`{}` {why}", name.escape_debug()));
        if file.encrypted() {
            return Err(refuse("is encrypted"));
        }
        let deflated = match file.compression() {
            CompressionMethod::Stored => false,
            CompressionMethod::Deflated => true,
            _ => return Err(refuse("is compressed with a method other than deflate")),
        };
        let start = file.data_start().ok_or_else(|| refuse("has no data"))?;
        let entry = Entry {
            path: shared.clone(),
            start,
            stored_size: file.compressed_size(),
            size: file.size(),
            crc: file.crc32(),
            deflated,
        };
        ranges.push((file.header_start(), start.saturating_add(entry.stored_size)));
        let (kind, usual_mode) = if name.ends_with(['/', '\\']) {
            (Kind::Folder, 0o755)
        } else if file.is_symlink() {
            let mut target = String::new();
            let read = entry
                .open(0)
                .and_then(|reader| reader.take(LONGEST_NAME as u64).read_to_string(&mut target));
            read.map_err(|error| refuse(&format!("is a damaged symlink: {error}")))?;
            (Kind::Symlink(target), 0o777)
        } else {
            (Kind::File, 0o644)
        };
        let mode = file
            .unix_mode()
            .map(|mode| mode & 0o777)
            .filter(|mode| *mode != 0)
            .unwrap_or(usual_mode);
        let member = Member {
            name: tidy(&name),
            kind,
            mode,
            size: entry.size,
        };
        tally.add(&member)?;
        index.push((member, Place::Zip(entry)));
    }
    ranges.sort_unstable();
    if ranges.windows(2).any(|pair| pair[0].1 > pair[1].0) {
        return Err(unreadable(path, "its members overlap, as in a zip bomb"));
    }
    Ok(index)
}

impl Entry {
    pub(super) fn open(&self, offset: u64) -> io::Result<Box<dyn Read>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.start))?;
        let stored = file.take(self.stored_size);
        let inner: Box<dyn Read + Send> = if self.deflated {
            let capacity = usize::try_from(self.stored_size)
                .unwrap_or(usize::MAX)
                .clamp(1, 1 << 18);
            Box::new(DeflateDecoder::new(BufReader::with_capacity(
                capacity, stored,
            )))
        } else {
            Box::new(stored)
        };
        let inner = if self.deflated && self.size >= READ_AHEAD_FROM {
            read_ahead(inner)?
        } else {
            inner
        };
        let checked = Checked {
            inner,
            left: self.size,
            crc: flate2::Crc::new(),
            expected: self.crc,
        };
        Ok(Box::new(skip(checked, offset)?))
    }
}

/// Holds a member to the size and checksum that the directory states.
struct Checked {
    inner: Box<dyn Read>,
    left: u64,
    crc: flate2::Crc,
    expected: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.crc.update(&buffer[..count]);
        self.left = self
            .left
            .checked_sub(count as u64)
            .ok_or_else(|| io::Error::other("it is longer than its stated size"))?;
        if count == 0 && !buffer.is_empty() && (self.left != 0 || self.crc.sum() != self.expected) {
            return Err(io::Error::other("its bytes do not match its checksum"));
        }
        Ok(count)
    }
}
