//! Writes archives whose bytes depend only on their members and one time stamp.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use chrono::{Datelike, Timelike};
use gzp::ZWriter;
use gzp::par::compress::ParCompress;
use tar::EntryType;
use zip::write::SimpleFileOptions;

use super::deflate::{self, PrimedGzip};
use super::{Kind, Member, Output};
use crate::model::{ArchiveFormat, Digest, Timestamp};

/// Deflate can grow its input a little, so a zip member switches to ZIP64 well short of 4 GiB.
const ZIP64_FROM: u64 = 0xF000_0000;
/// A smaller zip member is not worth more threads.
const PARALLEL_FROM: u64 = 2 << 20;

enum Writer {
    /// With the folder for its temporary files.
    Zip(Box<zip::ZipWriter<Output>>, PathBuf),
    Gzip(Box<tar::Builder<ParCompress<'static, PrimedGzip, Output>>>),
    Zstd(Box<tar::Builder<zstd::Encoder<'static, Output>>>),
}

pub struct Packer {
    writer: Writer,
    time: Timestamp,
}

pub fn zip_time(time: Timestamp) -> zip::DateTime {
    let small = |value: u32| u8::try_from(value).unwrap_or(0);
    let year = u16::try_from(time.year()).unwrap_or(0);
    zip::DateTime::from_date_and_time(
        year,
        small(time.month()),
        small(time.day()),
        small(time.hour()),
        small(time.minute()),
        0,
    )
    .unwrap_or_default()
}

impl Packer {
    pub fn create(path: &Path, format: ArchiveFormat, time: Timestamp) -> io::Result<Self> {
        let file = Output::create(path)?;
        let writer = match format {
            ArchiveFormat::Zip => Writer::Zip(
                Box::new(zip::ZipWriter::new(file)),
                std::path::absolute(path)?.with_file_name(""),
            ),
            ArchiveFormat::TarGz => Writer::Gzip(Box::new(tar::Builder::new(deflate::gzip(file)?))),
            ArchiveFormat::TarZst => {
                let mut encoder = zstd::Encoder::new(file, 9)?;
                encoder.include_checksum(true)?;
                Writer::Zstd(Box::new(tar::Builder::new(encoder)))
            }
        };
        Ok(Self { writer, time })
    }

    pub fn add(&mut self, member: &Member, content: &mut dyn Read) -> io::Result<()> {
        let mut content = io::BufReader::with_capacity(
            1 << 18,
            Exactly {
                inner: content,
                left: member.size,
            },
        );
        match &mut self.writer {
            Writer::Zip(zip, folder)
                if member.kind == Kind::File
                    && (PARALLEL_FROM..ZIP64_FROM).contains(&member.size) =>
            {
                let mut entry =
                    deflate::zip_entry(member, &mut content, tempfile::tempfile_in(folder)?)?;
                let file = zip::read::read_zipfile_from_stream(&mut entry)?
                    .ok_or(io::ErrorKind::InvalidData)?;
                Ok(zip.raw_copy_file_touch(file, zip_time(self.time), Some(member.mode))?)
            }
            Writer::Zip(zip, _) => add_to_zip(zip, member, &mut content, self.time),
            Writer::Gzip(tar) => add_to_tar(tar, member, &mut content, self.time),
            Writer::Zstd(tar) => add_to_tar(tar, member, &mut content, self.time),
        }
    }

    /// Ends the archive, and gives its digest and size.
    pub fn finish(self) -> io::Result<(Digest, u64)> {
        match self.writer {
            Writer::Zip(zip, _) => zip.finish()?.finish(),
            Writer::Gzip(tar) => tar
                .into_inner()?
                .finish()
                .map_err(io::Error::other)?
                .finish(),
            Writer::Zstd(tar) => tar.into_inner()?.finish()?.finish(),
        }
    }
}

fn add_to_zip<W: Write + io::Seek>(
    zip: &mut zip::ZipWriter<W>,
    member: &Member,
    content: &mut impl Read,
    time: Timestamp,
) -> io::Result<()> {
    let options = SimpleFileOptions::default()
        .system(zip::System::Unix)
        .last_modified_time(zip_time(time))
        .unix_permissions(member.mode)
        .large_file(member.size >= ZIP64_FROM);
    match &member.kind {
        Kind::Folder => zip.add_directory(&member.name, options)?,
        Kind::Symlink(target) => zip.add_symlink(&member.name, target, options)?,
        Kind::File => {
            zip.start_file(
                &member.name,
                options.compression_method(zip::CompressionMethod::Deflated),
            )?;
            io::copy(content, zip)?;
        }
        Kind::HardLink(_) | Kind::Special => {
            return Err(io::Error::other(format!(
                "`{}` is a hard link or device, which a zip file cannot hold",
                member.name
            )));
        }
    }
    Ok(())
}

fn add_to_tar<W: Write>(
    tar: &mut tar::Builder<W>,
    member: &Member,
    content: &mut impl Read,
    time: Timestamp,
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mode(member.mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header.set_mtime(time.timestamp().unsigned_abs());
    match &member.kind {
        Kind::File => {
            header.set_entry_type(EntryType::Regular);
            header.set_size(member.size);
            tar.append_data(&mut header, &member.name, content)
        }
        Kind::Folder => {
            header.set_entry_type(EntryType::Directory);
            tar.append_data(&mut header, format!("{}/", member.name), io::empty())
        }
        Kind::Symlink(target) | Kind::HardLink(target) => {
            header.set_entry_type(if matches!(member.kind, Kind::Symlink(_)) {
                EntryType::Symlink
            } else {
                EntryType::Link
            });
            tar.append_link(&mut header, &member.name, target)
        }
        Kind::Special => Err(io::Error::other(format!(
            "`{}` is a device, pipe or socket",
            member.name
        ))),
    }
}

/// A tar header states the size first, so a file that changes while it is read would corrupt the archive.
struct Exactly<'a> {
    inner: &'a mut dyn Read,
    left: u64,
}

impl Read for Exactly<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self
            .left
            .checked_sub(count as u64)
            .filter(|left| count > 0 || *left == 0 || buffer.is_empty());
        self.left =
            left.ok_or_else(|| io::Error::other("a file changed size while it was being packed"))?;
        Ok(count)
    }
}
