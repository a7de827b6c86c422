//! The index of a zip file or folder: where each member's bytes are, so that members can be read in any order.
//!
//! Each reader opens the file itself, so that members can be read in parallel.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::DeflateDecoder;

use super::member::Member;
use super::stream::{buffer_size, read_ahead, skip};

pub(super) struct IndexedMember {
    pub(super) member: Member,
    pub(super) location: Location,
}

/// Where a member's bytes are.
pub(super) enum Location {
    Zip(ZipEntry),
    File(PathBuf),
    /// The member has no bytes, because it is not a regular file.
    Empty,
}

impl Location {
    /// Returns the member's bytes from `offset` on.
    pub(super) fn open(&self, offset: u64) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Zip(entry) => entry.open(offset),
            Self::File(path) => {
                let mut file = fs_err::File::open(path)?;
                file.seek(SeekFrom::Start(offset))?;
                Ok(Box::new(file))
            }
            Self::Empty => Ok(Box::new(io::empty())),
        }
    }
}

/// A smaller member is not worth a thread of its own.
const MIN_READ_AHEAD_BYTES: u64 = 4 << 20;

/// Where a member's data is in a zip file, and what the central directory says about it.
pub(super) struct ZipEntry {
    pub(super) path: Arc<Path>,
    /// The offset of the data, which follows the local header.
    pub(super) data_start: u64,
    pub(super) compressed_size: u64,
    pub(super) size: u64,
    pub(super) crc: u32,
    pub(super) is_deflated: bool,
}

impl ZipEntry {
    /// Returns the member's decompressed bytes from `offset` on.
    pub(super) fn open(&self, offset: u64) -> io::Result<Box<dyn Read>> {
        let reader = VerifyingReader {
            inner: self.decompress()?,
            remaining: self.size,
            crc: flate2::Crc::new(),
            expected_crc: self.crc,
        };
        Ok(Box::new(skip(reader, offset)?))
    }

    fn decompress(&self) -> io::Result<Box<dyn Read>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.data_start))?;
        let data = file.take(self.compressed_size);
        if !self.is_deflated {
            return Ok(Box::new(data));
        }
        let capacity = buffer_size(self.compressed_size, 1);
        let decoder = DeflateDecoder::new(BufReader::with_capacity(capacity, data));
        if self.size >= MIN_READ_AHEAD_BYTES {
            return read_ahead(decoder);
        }
        Ok(Box::new(decoder))
    }
}

/// A reader that fails unless a member has the size and checksum that the central directory states.
struct VerifyingReader {
    inner: Box<dyn Read>,
    remaining: u64,
    crc: flate2::Crc,
    expected_crc: u32,
}

impl Read for VerifyingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.crc.update(&buffer[..count]);
        self.remaining = self
            .remaining
            .checked_sub(count as u64)
            .ok_or_else(|| io::Error::other("it is longer than its stated size"))?;
        let is_at_end = count == 0 && !buffer.is_empty();
        if is_at_end && (self.remaining != 0 || self.crc.sum() != self.expected_crc) {
            return Err(io::Error::other("its bytes do not match its checksum"));
        }
        Ok(count)
    }
}
