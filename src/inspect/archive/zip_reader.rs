//! Lists the members of a zip file, and refuses files that tools would unpack in different ways.
//!
//! The format is specified in <https://pkware.cachefly.net/webdocs/casestudies/APPNOTE.TXT>.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use zip::read::{ArchiveOffset, Config};
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, ZipArchive};

use super::error::Error;
use super::index::{IndexedMember, Location};
use super::limits::{LimitCheck, MAX_NAME_BYTES};
use super::member::{Kind, Member};
use super::path::normalize;
use super::zip_entry::ZipEntry;

/// The archive must start at the first byte. If its start were searched for, a truncated file could be taken
/// for a zip file that is stored inside it.
const CONFIG: Config = Config {
    archive_offset: ArchiveOffset::Known(0),
};

/// Opens a zip file. It is an error if the file has too many members, or two members with one name.
pub fn open_zip(path: &Path) -> Result<ZipArchive<BufReader<File>>, Error> {
    let open = || {
        File::open(path)
            .map(BufReader::new)
            .map_err(|error| Error::unreadable(path, error))
    };
    let not_zip = |error| Error::unreadable(path, format!("it is not a whole zip file ({error})"));
    // `ZipArchive` holds the whole directory in memory, so the members are counted first.
    let mut listing = ZipIterable::try_new(open()?, CONFIG).map_err(not_zip)?;
    LimitCheck::new(path).check_count(listing.len())?;
    let archive = ZipArchive::with_config(CONFIG, open()?).map_err(not_zip)?;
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
