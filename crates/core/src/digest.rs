//! SHA-256 digests, a way to compute one while reading or writing, and a compact set of short hashes.

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::{self, Read, Write};
use std::path::Path;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest as _, Sha256};

use crate::ParseError;

/// A SHA-256 digest.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Digest([u8; 32]);

impl Digest {
    /// Returns the digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Reads to the end, and returns the digest and the number of bytes.
    pub fn of_reader(reader: impl Read) -> io::Result<(Self, u64)> {
        let mut sink = Hashing::new(io::sink());
        io::copy(
            &mut io::BufReader::with_capacity(1 << 18, reader),
            &mut sink,
        )?;
        Ok(sink.finish())
    }

    /// Returns the digest and the size of a file.
    pub fn of_file(path: &Path) -> io::Result<(Self, u64)> {
        Self::of_reader(fs_err::File::open(path)?)
    }

    /// Returns the digest's raw bytes.
    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Returns the first twelve hex digits.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl FromStr for Digest {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| ParseError::new(text, "a sha256 digest", "write its 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A reader or writer that hashes and counts what passes through it.
pub struct Hashing<T> {
    inner: T,
    hasher: Sha256,
    length: u64,
}

impl<T> Hashing<T> {
    /// Wraps a reader or a writer.
    pub fn new(inner: T) -> Self {
        Self {
            inner,
            hasher: Sha256::new(),
            length: 0,
        }
    }

    /// Returns the digest and the number of the bytes that have passed through.
    pub fn finish(self) -> (Digest, u64) {
        (Digest(self.hasher.finalize().into()), self.length)
    }

    fn update(&mut self, bytes: &[u8]) -> usize {
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
        bytes.len()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        Ok(self.update(&buffer[..count]))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        Ok(self.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// A set of 64-bit hashes, which takes eight bytes for a value of any size.
///
/// It has no false negatives. With a million entries, the false-positive rate is about 1 in 10¹³.
#[derive(Debug, Default)]
pub struct Fingerprints {
    hasher: RandomState,
    hashes: HashSet<u64>,
}

impl Fingerprints {
    /// Adds a value. Returns whether it was new.
    pub fn insert(&mut self, value: &impl Hash) -> bool {
        self.hashes.insert(self.hasher.hash_one(value))
    }

    /// Removes a value. Returns whether it was in the set.
    pub fn remove(&mut self, value: &impl Hash) -> bool {
        self.hashes.remove(&self.hasher.hash_one(value))
    }

    /// Whether the value is in the set.
    pub fn contains(&self, value: &impl Hash) -> bool {
        self.hashes.contains(&self.hasher.hash_one(value))
    }

    /// Whether the set has no values.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }
}

impl<T: Hash> Extend<T> for Fingerprints {
    fn extend<I: IntoIterator<Item = T>>(&mut self, values: I) {
        self.hashes
            .extend(values.into_iter().map(|value| self.hasher.hash_one(value)));
    }
}
