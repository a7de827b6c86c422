//! Reads the members of a tar file in order, decompressing it on the way.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use lzma_rust2::XzReader;
use tar::EntryType;

use super::error::{Error, LimitCheck};
use super::format::{Format, is_bzip2, is_xz};
use super::member::{Content, Kind, Member};
use super::path::normalize;
use super::stream::{read_ahead, skip};

/// The most bytes between the data of two members. The `tar` crate holds long names and PAX headers in memory.
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// `xz -9` needs 65 MiB to decompress. Only a dictionary size that was chosen by hand needs more.
const MAX_XZ_MEMORY_KIB: u32 = 1 << 20;

/// Calls `visit` for each member but the root folder, and stops at the first error.
pub(super) fn for_each<E: From<Error>>(
    path: &Path,
    format: Format,
    mut visit: impl FnMut(&Member, Content) -> Result<(), E>,
) -> Result<(), E> {
    let damaged = |error| damaged(path, &error);
    let remaining = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader {
        inner: decompress(path, format).map_err(damaged)?,
        remaining: &remaining,
    });
    let mut limits = LimitCheck::new(path);
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let Some(member) = describe(path, &entry)? else {
            continue;
        };
        limits.add(&member)?;
        remaining.set(member.size + MAX_HEADER_BYTES);
        if member.name.is_empty() && member.kind == Kind::Folder {
            continue;
        }
        let data_start = entry.raw_file_position();
        let reopen = |offset: u64| -> io::Result<Box<dyn Read>> {
            let reader = skip(decompress(path, format)?, data_start + offset)?;
            Ok(Box::new(reader.take(member.size.saturating_sub(offset))))
        };
        let content = Content {
            reader: &mut entry,
            reopen: &reopen,
            readers: 1,
        };
        visit(&member, content)?;
    }
    // The checksum of the compressed stream is at its very end, so the rest must be read too.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok(())
}

fn decompress(path: &Path, format: Format) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 17, File::open(path)?);
    let start = file.fill_buf()?;
    Ok(match format {
        _ if is_xz(start) => read_ahead(XzReader::new_mem_limit(file, true, MAX_XZ_MEMORY_KIB))?,
        _ if is_bzip2(start) => read_ahead(bzip2::bufread::MultiBzDecoder::new(file))?,
        Format::TarGz => read_ahead(flate2::bufread::MultiGzDecoder::new(file))?,
        Format::TarZst => read_ahead(zstd::Decoder::with_buffer(file)?)?,
        _ => Box::new(file),
    })
}

/// Describes `entry` as a member, or returns `None` for a global header, which is not one.
fn describe(path: &Path, entry: &tar::Entry<impl Read>) -> Result<Option<Member>, Error> {
    let link_target = || to_text(path, &entry.link_name_bytes().unwrap_or_default());
    let kind = match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
        EntryType::Directory => Kind::Folder,
        EntryType::Symlink => Kind::Symlink(link_target()?),
        EntryType::Link => Kind::HardLink(normalize(&link_target()?)),
        EntryType::XGlobalHeader => return Ok(None),
        _ => Kind::Special,
    };
    Ok(Some(Member {
        name: normalize(&to_text(path, &entry.path_bytes())?),
        kind,
        mode: entry.header().mode().unwrap_or(0o644) & 0o777,
        size: entry.size(),
    }))
}

fn to_text(path: &Path, name: &[u8]) -> Result<String, Error> {
    let Ok(text) = str::from_utf8(name) else {
        let lossy = String::from_utf8_lossy(name);
        let cause = format!("the name `{}` is not UTF-8", lossy.escape_debug());
        return Err(Error::unreadable(path, cause));
    };
    Ok(text.to_owned())
}

fn damaged(path: &Path, error: &io::Error) -> Error {
    // The `tar` crate quotes a bad header, which may hold any bytes.
    let cause: String = error
        .to_string()
        .chars()
        .take(80)
        .filter(|c| c.is_ascii() && !c.is_control())
        .collect();
    Error::unreadable(path, format!("it is not a whole tar file ({cause})"))
}

/// A reader that fails after `remaining` bytes. The limit is set again at each member, to its size plus one header.
struct LimitedReader<'a> {
    inner: Box<dyn Read>,
    remaining: &'a Cell<u64>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let Some(remaining) = self.remaining.get().checked_sub(count as u64) else {
            let cause = "a header is longer than the limit of 16 MiB";
            return Err(io::Error::other(cause));
        };
        self.remaining.set(remaining);
        Ok(count)
    }
}
