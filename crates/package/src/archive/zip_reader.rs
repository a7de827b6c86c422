//! Lists the members of a zip file, and refuses files that tools would unpack in different ways.
//!
//! The format is specified in <https://pkware.cachefly.net/webdocs/casestudies/APPNOTE.TXT>.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use zip::read::{ArchiveOffset, Config, ZipFile};
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, ZipArchive, ZipReadOptions};

use super::error::{Error, LimitCheck, MAX_NAME_BYTES};
use super::index::{IndexedMember, Location, ZipEntry};
use super::member::{Kind, Member};
use super::path::normalize;

/// The archive must start at the first byte. If its start were searched for, a truncated file could be taken
/// for a zip file that is stored inside it.
const CONFIG: Config = Config {
    archive_offset: ArchiveOffset::Known(0),
};

/// Opens a zip file. It is an error if the file has too many members, or two members with one name.
pub fn open_zip(path: &Path) -> Result<ZipArchive<BufReader<File>>, Error> {
    let not_zip = |error| not_zip(path, &error);
    // `ZipArchive` holds the whole directory in memory, so the members are counted first.
    let mut listing = listing(path)?;
    let archive = ZipArchive::with_config(CONFIG, open(path)?).map_err(not_zip)?;
    if !archive.has_duplicate_names() {
        return Ok(archive);
    }
    // Tools differ on which of the two they unpack. `ZipArchive` shows only one, so the listing gives the name.
    let mut seen = HashSet::new();
    let mut duplicate = String::new();
    let files = listing.files().map_err(not_zip)?;
    while let Some(Ok(file)) = files.next() {
        if !seen.insert(file.name_raw().to_vec()) {
            duplicate = String::from_utf8_lossy(file.name_raw()).into_owned();
        }
    }
    let cause = format!("it has two members named `{}`", duplicate.escape_debug());
    Err(Error::unreadable(path, cause))
}

fn open(path: &Path) -> Result<BufReader<File>, Error> {
    let file = File::open(path).map_err(|error| Error::unreadable(path, error))?;
    Ok(BufReader::new(file))
}

fn not_zip(path: &Path, error: &ZipError) -> Error {
    Error::unreadable(path, format!("it is not a whole zip file ({error})"))
}

/// Opens the central directory, to be read one member at a time.
fn listing(path: &Path) -> Result<ZipIterable<BufReader<File>>, Error> {
    let listing =
        ZipIterable::try_new(open(path)?, CONFIG).map_err(|error| not_zip(path, &error))?;
    LimitCheck::new(path).check_count(listing.len())?;
    Ok(listing)
}

/// Visits the members at `positions` of a zip file that has been indexed.
///
/// The directory is held in memory only if the positions go back more than once.
pub(crate) fn each_zip_file<E: From<Error>>(
    path: &Path,
    positions: &[usize],
    mut visit: impl FnMut(ZipFile<BufReader<File>>) -> Result<(), E>,
) -> Result<(), E> {
    let unreadable = |error| Error::unreadable(path, error);
    let passes = Vec::from_iter(positions.chunk_by(|a, b| a < b));
    if passes.len() > 2 {
        let mut archive = open_zip(path)?;
        for &position in positions {
            visit(archive.by_index(position).map_err(unreadable)?)?;
        }
        return Ok(());
    }
    let mut listing = listing(path)?;

    for pass in passes {
        let mut files = listing
            .files_with_reader(open(path)?, ZipReadOptions::new())
            .map_err(unreadable)?;
        let mut next = 0;
        for &position in pass {
            for _ in next..position {
                files.next();
            }
            let file = files.next().unwrap_or(Err(ZipError::FileNotFound));
            visit(file.map_err(unreadable)?)?;
            next = position + 1;
        }
    }
    Ok(())
}

/// Lists the members in the order of the central directory.
pub(super) fn index(path: &Path) -> Result<Vec<IndexedMember>, Error> {
    let mut archive = open_zip(path)?;
    let shared_path: Arc<Path> = path.into();
    let mut limits = LimitCheck::new(path);
    let mut index = Vec::with_capacity(archive.len());
    let mut extents = Vec::with_capacity(archive.len());
    let unreadable = |error| Error::unreadable(path, error);
    for position in 0..archive.len() {
        let file = archive.by_index_raw(position).map_err(unreadable)?;
        let name = file.name().map_err(unreadable)?;
        let refuse =
            |why: &str| Error::unreadable(path, format!("`{}` {why}", name.escape_debug()));
        if file.encrypted() {
            return Err(refuse("is encrypted"));
        }
        let is_deflated = match file.compression() {
            CompressionMethod::Stored => false,
            CompressionMethod::Deflated => true,
            _ => return Err(refuse("is compressed with a method other than deflate")),
        };
        let entry = ZipEntry {
            path: shared_path.clone(),
            data_start: file.data_start().ok_or_else(|| refuse("has no data"))?,
            compressed_size: file.compressed_size(),
            size: file.size(),
            crc: file.crc32(),
            is_deflated,
        };
        extents.push(file.header_start()..entry.data_start.saturating_add(entry.compressed_size));

        let kind = if name.ends_with(['/', '\\']) {
            Kind::Folder
        } else if file.is_symlink() {
            let damaged = |error| refuse(&format!("is a damaged symlink: {error}"));
            Kind::Symlink(read_link(&entry).map_err(damaged)?)
        } else {
            Kind::File
        };
        let member = Member {
            name: normalize(&name),
            mode: permissions(file.unix_mode(), &kind),
            kind,
            size: entry.size,
        };
        limits.add(&member)?;
        index.push(IndexedMember {
            member,
            location: Location::Zip(entry),
        });
    }
    if any_overlap(extents) {
        let cause = "its members overlap, as in a zip bomb";
        return Err(Error::unreadable(path, cause));
    }
    Ok(index)
}

/// Returns a symlink's target, which a zip file stores as the member's contents.
fn read_link(entry: &ZipEntry) -> io::Result<String> {
    let mut target = String::new();
    let mut reader = entry.open(0)?.take(MAX_NAME_BYTES as u64);
    reader.read_to_string(&mut target)?;
    Ok(target)
}

/// Returns the stored permission bits, or the usual ones if the tool that wrote the file stored none.
fn permissions(unix_mode: Option<u32>, kind: &Kind) -> u32 {
    let stored = unix_mode.unwrap_or(0) & 0o777;
    match kind {
        _ if stored != 0 => stored,
        Kind::Folder => 0o755,
        Kind::Symlink(_) => 0o777,
        _ => 0o644,
    }
}

fn any_overlap(mut extents: Vec<Range<u64>>) -> bool {
    extents.sort_unstable_by_key(|extent| (extent.start, extent.end));
    extents.windows(2).any(|pair| pair[0].end > pair[1].start)
}
