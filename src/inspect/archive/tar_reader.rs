//! A tar file's members, in order.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use tar::EntryType;

use super::ahead::read_ahead;
use super::{Content, Error, Format, Kind, Member, Tally, skip, tidy, unreadable};

/// How much may stand between two members. The `tar` crate holds long names and PAX headers in memory.
const LONGEST_HEADER: u64 = 16 << 20;

fn decompress(path: &Path, format: Format) -> io::Result<Box<dyn Read>> {
    let file = BufReader::with_capacity(1 << 17, File::open(path)?);
    Ok(match format {
        Format::TarGz => read_ahead(flate2::bufread::MultiGzDecoder::new(file))?,
        Format::TarZst => read_ahead(zstd::Decoder::with_buffer(file)?)?,
        _ => Box::new(file),
    })
}

/// Reads only as much as it has been allowed.
struct Allowance<'a> {
    inner: Box<dyn Read>,
    left: &'a Cell<u64>,
}

impl Read for Allowance<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(
            left.ok_or_else(|| io::Error::other("a header is longer than the limit of 16 MiB"))?,
        );
        Ok(count)
    }
}

pub(super) fn for_each<E: From<Error>>(
    path: &Path,
    format: Format,
    mut visit: impl FnMut(&Member, Content) -> Result<(), E>,
) -> Result<(), E> {
    let broken = |error: io::Error| {
        // The crate quotes a bad header, which may be any bytes.
        let cause: String = error
            .to_string()
            .chars()
            .take(80)
            .filter(|c| c.is_ascii() && !c.is_control())
            .collect();
        unreadable(path, format!("it is not a whole tar file ({cause})"))
    };
    let left = Cell::new(LONGEST_HEADER);
    let mut archive = tar::Archive::new(Allowance {
        inner: decompress(path, format).map_err(broken)?,
        left: &left,
    });
    let mut tally = Tally::new(path);
    for entry in archive.entries().map_err(broken)? {
        let mut entry = entry.map_err(broken)?;
        let text = |bytes: &[u8]| {
            let lossy = || {
                unreadable(
                    path,
                    format!(
                        "the name `{}` is not UTF-8",
                        String::from_utf8_lossy(bytes).escape_debug()
                    ),
                )
            };
            str::from_utf8(bytes)
                .map(str::to_owned)
                .map_err(|_| lossy())
        };
        let target = || text(&entry.link_name_bytes().unwrap_or_default());
        let kind = match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
            EntryType::Directory => Kind::Folder,
            EntryType::Symlink => Kind::Symlink(target()?),
            EntryType::Link => Kind::HardLink(tidy(&target()?)),
            EntryType::XGlobalHeader => continue,
            _ => Kind::Special,
        };
        let mode = entry.header().mode().unwrap_or(0o644) & 0o777;
        let member = Member {
            name: tidy(&text(&entry.path_bytes())?),
            kind,
            mode,
            size: entry.size(),
        };
        tally.add(&member)?;
        left.set(member.size + LONGEST_HEADER);
        if member.name.is_empty() && member.kind == Kind::Folder {
            continue;
        }
        let start = entry.raw_file_position();
        let reopen = |offset: u64| -> io::Result<Box<dyn Read>> {
            let rest = member.size.saturating_sub(offset);
            Ok(Box::new(
                skip(decompress(path, format)?, start + offset)?.take(rest),
            ))
        };
        visit(
            &member,
            Content {
                reader: &mut entry,
                reopen: &reopen,
                readers: 1,
            },
        )?;
    }
    // The compressed stream's checksum is at its very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(broken)?;
    Ok(())
}
