//! Writes a zip or tar file, one member at a time.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use chrono::{Datelike, Timelike};
use nightwheel_core::{ArchiveFormat, Digest, Hashing, Timestamp};
use tar::EntryType;
use zip::write::{SimpleFileOptions, ZipFileBuilder};

use super::deflate::{Deflated, ParallelGzip};
use super::output::HashedFile;
use crate::archive::{BUFFER_BYTES, Kind, Member};

/// Deflate can make its input a little larger, so a zip member switches to ZIP64 well before 4 GiB.
pub(crate) const MIN_ZIP64_BYTES: u64 = 0xF000_0000;
/// A smaller zip member is not worth compressing in parallel.
const MIN_PARALLEL_BYTES: u64 = 2 << 20;
const ZSTD_LEVEL: i32 = 9;

enum Writer {
    Zip {
        zip: Box<zip::ZipWriter<HashedFile>>,
        /// Where large members are compressed into temporary files.
        scratch_folder: PathBuf,
    },
    Gzip(Box<tar::Builder<ParallelGzip<HashedFile>>>),
    Zstd(Box<tar::Builder<zstd::Encoder<'static, HashedFile>>>),
    Plain(Box<tar::Builder<HashedFile>>),
}

/// Writes a zip or tar file, one member at a time.
pub struct Packer {
    writer: Writer,
    time: Timestamp,
}

/// Converts `time` for a zip header, to the minute. A time that zip cannot hold becomes the start of 1980.
fn zip_time(time: Timestamp) -> zip::DateTime {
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
    /// Creates an archive at `path`. Every member gets `time` as its modification time.
    pub fn create(path: &Path, format: ArchiveFormat, time: Timestamp) -> io::Result<Self> {
        let file = HashedFile::create(path)?;
        let writer = match format {
            ArchiveFormat::Zip => Writer::Zip {
                zip: Box::new(zip::ZipWriter::new(file)),
                scratch_folder: std::path::absolute(path)?.with_file_name(""),
            },
            ArchiveFormat::TarGz => {
                Writer::Gzip(Box::new(tar::Builder::new(ParallelGzip::new(file)?)))
            }
            ArchiveFormat::TarZst => {
                let mut encoder = zstd::Encoder::new(file, ZSTD_LEVEL)?;
                encoder.include_checksum(true)?;
                Writer::Zstd(Box::new(tar::Builder::new(encoder)))
            }
        };
        Ok(Self { writer, time })
    }

    /// Creates a tar file that is not compressed.
    pub(crate) fn create_plain_tar(path: &Path, time: Timestamp) -> io::Result<Self> {
        let writer = Writer::Plain(Box::new(tar::Builder::new(HashedFile::create(path)?)));
        Ok(Self { writer, time })
    }

    fn zip(&mut self) -> io::Result<&mut zip::ZipWriter<HashedFile>> {
        match &mut self.writer {
            Writer::Zip { zip, .. } => Ok(zip),
            _ => Err(io::Error::other("only a zip file takes compressed members")),
        }
    }

    /// Adds a regular file of another zip file as it is stored there, under `name`.
    pub(crate) fn copy_from_zip<R: Read>(
        &mut self,
        file: zip::read::ZipFile<R>,
        name: &str,
    ) -> io::Result<()> {
        Ok(self.zip()?.raw_copy_file_rename(file, name)?)
    }

    /// Adds a regular file of less than [`MIN_ZIP64_BYTES`] to a zip file, from bytes that are compressed already.
    pub(crate) fn add_deflated(&mut self, member: &Member, deflated: Deflated) -> io::Result<()> {
        let time = zip_time(self.time);
        let mut entry = deflated.into_zip_entry(member)?;
        let file =
            zip::read::read_zipfile_from_stream(&mut entry)?.ok_or(io::ErrorKind::InvalidData)?;
        Ok(self
            .zip()?
            .raw_copy_file_touch(file, time, Some(member.mode))?)
    }

    /// Adds a regular file to a zip file. It is compressed in memory first, so that the writer need not seek back
    /// to fill in its sizes, and [`HashedFile`] can go on hashing.
    pub(super) fn add_without_seeking(
        &mut self,
        name: &str,
        mode: u32,
        content: &mut impl Read,
    ) -> io::Result<()> {
        let mut compressed = ZipFileBuilder::new(name, zip_options(mode, self.time))?;
        io::copy(content, &mut compressed)?;
        Ok(self.zip()?.add_prepared_file(compressed.finish()?)?)
    }

    /// Adds a member. For a regular file, `content` must have exactly `member.size` bytes.
    pub fn add(&mut self, member: &Member, content: &mut dyn Read) -> io::Result<()> {
        let content = ExactSizeReader {
            inner: content,
            remaining: member.size,
        };
        let mut content = io::BufReader::with_capacity(BUFFER_BYTES, content);
        let is_parallel = member.kind == Kind::File
            && (MIN_PARALLEL_BYTES..MIN_ZIP64_BYTES).contains(&member.size);
        match &mut self.writer {
            Writer::Zip { scratch_folder, .. } if is_parallel => {
                let scratch = tempfile::tempfile_in(scratch_folder)?;
                self.add_deflated(member, Deflated::in_parallel(&mut content, scratch)?)
            }
            Writer::Plain(tar) => add_to_tar(tar, member, &mut content, self.time),
            Writer::Zip { zip, .. } => add_to_zip(zip, member, &mut content, self.time),
            Writer::Gzip(tar) => add_to_tar(tar, member, &mut content, self.time),
            Writer::Zstd(tar) => add_to_tar(tar, member, &mut content, self.time),
        }
    }

    /// Adds a regular file, and returns the digest of its bytes.
    pub(crate) fn add_and_hash(
        &mut self,
        member: &Member,
        content: impl Read,
    ) -> io::Result<Digest> {
        let mut hashing = Hashing::new(content);
        self.add(member, &mut hashing)?;
        Ok(hashing.finish().0)
    }

    /// Ends the archive, and returns its digest and size.
    pub fn finish(self) -> io::Result<(Digest, u64)> {
        match self.writer {
            Writer::Zip { zip, .. } => zip.finish()?.finish(),
            Writer::Gzip(tar) => tar.into_inner()?.finish()?.finish(),
            Writer::Zstd(tar) => tar.into_inner()?.finish()?.finish(),
            Writer::Plain(tar) => tar.into_inner()?.finish(),
        }
    }
}

fn zip_options(mode: u32, time: Timestamp) -> SimpleFileOptions {
    SimpleFileOptions::default()
        .system(zip::System::Unix)
        .last_modified_time(zip_time(time))
        .unix_permissions(mode)
}

fn add_to_zip<W: Write + io::Seek>(
    zip: &mut zip::ZipWriter<W>,
    member: &Member,
    content: &mut impl Read,
    time: Timestamp,
) -> io::Result<()> {
    let options = zip_options(member.mode, time).large_file(member.size >= MIN_ZIP64_BYTES);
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
        Kind::Symlink(target) => {
            header.set_entry_type(EntryType::Symlink);
            tar.append_link(&mut header, &member.name, target)
        }
        Kind::HardLink(target) => {
            header.set_entry_type(EntryType::Link);
            tar.append_link(&mut header, &member.name, target)
        }
        Kind::Special => Err(io::Error::other(format!(
            "`{}` is a device, pipe or socket",
            member.name
        ))),
    }
}

/// A reader that fails unless it has exactly the expected size. A tar header states the size before the data, so a
/// file that changed while it was read would corrupt the archive.
struct ExactSizeReader<'a> {
    inner: &'a mut dyn Read,
    remaining: u64,
}

impl Read for ExactSizeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let is_too_long = count as u64 > self.remaining;
        let is_too_short = count == 0 && !buffer.is_empty() && self.remaining > 0;
        if is_too_long || is_too_short {
            let cause = "a file changed size while it was being packed";
            return Err(io::Error::other(cause));
        }
        self.remaining -= count as u64;
        Ok(count)
    }
}
