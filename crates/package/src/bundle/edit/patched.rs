//! A file with changes that are held in memory, so that editing a large binary copies none of it.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use object::Pod;

use super::error::{Error, narrow};

/// The largest table that is read into memory.
const MAX_TABLE_BYTES: u64 = 16 << 20;
/// The longest name or list of run paths that is read.
const MAX_STRING_BYTES: u64 = 1 << 16;

/// A stretch of a [`Patched`] file.
#[derive(Debug, Clone)]
pub(crate) enum Piece {
    /// This range of the file on disk.
    Original(Range<u64>),
    New(Bytes),
    /// This many zero bytes.
    Zeros(u64),
}

impl Piece {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Original(range) => range.end - range.start,
            Self::New(bytes) => bytes.len() as u64,
            Self::Zeros(count) => *count,
        }
    }

    fn part(&self, start: u64, end: u64) -> Result<Self, Error> {
        Ok(match self {
            Self::Original(range) => Self::Original(range.start + start..range.start + end),
            Self::New(bytes) => Self::New(bytes.slice(narrow::<usize, _>(start)?..narrow(end)?)),
            Self::Zeros(_) => Self::Zeros(end - start),
        })
    }
}

/// A sequence of pieces, some of which are ranges of one file on disk. That file is never written.
#[derive(Debug, Clone)]
pub(crate) struct Patched {
    path: Arc<Path>,
    pieces: Vec<Piece>,
}

impl Patched {
    /// Returns the whole file, with no changes yet.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.into(),
            pieces: vec![Piece::Original(0..fs_err::metadata(path)?.len())],
        })
    }

    /// Returns contents that have no file behind them.
    pub(crate) fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            path: Path::new("").into(),
            pieces: vec![Piece::New(bytes.into().into())],
        }
    }

    /// Returns empty contents, to which slices of this file can be appended.
    pub(super) fn emptied(&self) -> Self {
        Self {
            path: self.path.clone(),
            pieces: Vec::new(),
        }
    }

    /// Returns the file on disk, which has none of the changes.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub(crate) fn len(&self) -> u64 {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// Returns `length` bytes from `offset` on. It is an error if they are not all there.
    pub(crate) fn slice(&self, offset: u64, length: u64) -> Result<Self, Error> {
        let end = offset.checked_add(length).filter(|end| *end <= self.len());
        let end = end.ok_or_else(|| Error::malformed("a table lies past its end"))?;
        let mut slice = self.emptied();
        let mut start = 0;
        for piece in &self.pieces {
            let (from, to) = (offset.max(start), end.min(start + piece.len()));
            if from < to {
                slice.push_piece(piece.part(from - start, to - start)?);
            }
            start += piece.len();
        }
        Ok(slice)
    }

    fn push_piece(&mut self, piece: Piece) {
        match (self.pieces.last_mut(), piece) {
            (Some(Piece::Original(last)), Piece::Original(next)) if last.end == next.start => {
                last.end = next.end;
            }
            (_, piece) => self.pieces.push(piece),
        }
    }

    /// Appends new bytes, or a slice of the same file.
    pub(super) fn append(&mut self, other: Self) {
        for piece in other.pieces {
            self.push_piece(piece);
        }
    }

    /// Appends zeros, unless the contents are that long already.
    pub(super) fn pad_to(&mut self, length: u64) {
        self.push_piece(Piece::Zeros(length.saturating_sub(self.len())));
    }

    /// Appends zeros up to a multiple of `alignment`, and returns the new length.
    pub(super) fn align(&mut self, alignment: u64) -> u64 {
        self.pad_to(self.len().next_multiple_of(alignment.max(1)));
        self.len()
    }

    /// Puts `other` in the place of `length` bytes at `offset`. What follows moves if the lengths differ.
    pub(crate) fn replace(&mut self, offset: u64, length: u64, other: Self) -> Result<(), Error> {
        self.slice(offset, length)?;
        let rest = self.slice(offset + length, self.len() - offset - length)?;
        *self = self.slice(0, offset)?;
        self.append(other);
        self.append(rest);
        Ok(())
    }

    /// Returns `count` zero bytes, to pass to [`Self::replace`].
    pub(super) fn zeros(count: u64) -> Self {
        let mut zeros = Self::from_bytes([]);
        zeros.pad_to(count);
        zeros
    }

    pub(super) fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.replace(offset, bytes.len() as u64, Self::from_bytes(bytes))
    }

    pub(super) fn write<T: Pod>(&mut self, offset: u64, value: &T) -> Result<(), Error> {
        self.overwrite(offset, object::pod::bytes_of(value))
    }

    pub(crate) fn bytes(&self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        if length > MAX_TABLE_BYTES {
            return Err(Error::malformed(
                "a table is longer than the limit of 16 MiB",
            ));
        }
        let mut bytes = vec![0; narrow(length)?];
        self.slice(offset, length)?
            .reader()
            .read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads `count` structures.
    pub(super) fn table<T: Pod>(&self, offset: u64, count: u64) -> Result<Vec<T>, Error> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        let rows = object::pod::slice_from_all_bytes::<T>(&bytes);
        Ok(rows
            .map_err(|()| Error::malformed("a table is misaligned"))?
            .to_vec())
    }

    /// Reads one structure.
    pub(super) fn read<T: Pod>(&self, offset: u64) -> Result<T, Error> {
        let row = self.table(offset, 1)?.pop();
        row.ok_or_else(|| Error::malformed("a table is empty"))
    }

    /// Reads a NUL-terminated string.
    pub(super) fn string(&self, offset: u64) -> Result<Vec<u8>, Error> {
        let available = self.len().saturating_sub(offset);
        let mut bytes = self.bytes(offset, available.min(MAX_STRING_BYTES))?;
        let end = memchr::memchr(0, &bytes).ok_or_else(|| Error::malformed("a name has no end"))?;
        bytes.truncate(end);
        Ok(bytes)
    }

    pub(crate) fn reader(&self) -> impl Read + use<> {
        let mut remaining = self.pieces.clone();
        remaining.reverse();
        Reader {
            path: self.path.clone(),
            remaining,
            current: Box::new(io::empty()),
        }
    }
}

struct Reader {
    path: Arc<Path>,
    /// The pieces that have not been started, with the next one last.
    remaining: Vec<Piece>,
    current: Box<dyn Read>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.current = match self.remaining.pop() {
                None => return Ok(0),
                Some(Piece::New(bytes)) => Box::new(io::Cursor::new(bytes)),
                Some(Piece::Zeros(count)) => Box::new(io::repeat(0).take(count)),
                Some(Piece::Original(range)) => {
                    let mut file = fs_err::File::open(&*self.path)?;
                    file.seek(SeekFrom::Start(range.start))?;
                    Box::new(file.take(range.end - range.start))
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn replacing_does_what_it_does_to_a_vector(
            edits in prop::collection::vec((0..80usize, 0..20usize, any::<Vec<u8>>()), 0..8),
        ) {
            let mut expected: Vec<u8> = (0..64).collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &expected).unwrap();
            let mut patched = Patched::open(file.path()).unwrap();
            for (offset, length, bytes) in edits {
                let new = Patched::from_bytes(bytes.clone());
                let result = patched.replace(offset as u64, length as u64, new);
                prop_assert_eq!(result.is_ok(), offset + length <= expected.len());
                if result.is_ok() {
                    expected.splice(offset..offset + length, bytes);
                }
            }
            prop_assert_eq!(patched.bytes(0, patched.len()).unwrap(), expected);
        }
    }
}
