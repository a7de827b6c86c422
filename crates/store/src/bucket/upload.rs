//! Reads a file for an upload, whole or in parts, with a bound on memory and a check of its digest.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Cancel, Digest, Hashing, Key};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::runtime::wait;
use crate::error::Error;

/// With a limit of 10,000 parts, this covers 156 GiB: more than the largest package allowed.
const PART_SIZE: u64 = 16 << 20;
/// How many parts all uploads to a store together may hold in memory.
const MAX_PARTS_IN_MEMORY: usize = 5;

/// The memory for a store's uploads.
pub(super) struct PartBuffers {
    /// One permit for each part that is in memory.
    permits: Semaphore,
    /// An allocator keeps freed memory for the thread that took it, so new buffers would make the
    /// process grow with each thread that uploads.
    unused: Arc<Mutex<Vec<Vec<u8>>>>,
}

/// A buffer that goes back when it is dropped.
struct Lent {
    bytes: Vec<u8>,
    unused: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl PartBuffers {
    pub(super) fn new() -> Self {
        Self {
            permits: Semaphore::new(MAX_PARTS_IN_MEMORY),
            unused: Arc::default(),
        }
    }

    /// Reads up to `length` bytes.
    fn read(&self, reader: impl Read, length: u64) -> io::Result<Bytes> {
        let mut bytes = self.unused.lock().pop().unwrap_or_default();
        bytes.clear();
        bytes.reserve_exact(usize::try_from(length).unwrap_or(0));
        reader.take(length).read_to_end(&mut bytes)?;
        let unused = self.unused.clone();
        Ok(Bytes::from_owner(Lent { bytes, unused }))
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.unused.lock().push(std::mem::take(&mut self.bytes));
    }
}

/// A file on its way to `key`, with the size and digest that it must still have.
pub(super) struct FileUpload<'a> {
    pub(super) key: &'a Key,
    pub(super) path: &'a Path,
    pub(super) size: u64,
    pub(super) digest: Digest,
    pub(super) buffers: &'a PartBuffers,
    pub(super) cancel: &'a Cancel,
}

impl FileUpload<'_> {
    pub(super) fn fits_in_one_part(&self) -> bool {
        self.size <= PART_SIZE
    }

    /// Gives `send` all the bytes, once their digest has been checked.
    pub(super) fn send_whole<T>(
        &self,
        send: impl FnOnce(Bytes) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _permit = wait(self.cancel, self.key, self.buffers.permits.acquire())?;
        let file = fs_err::File::open(self.path)?;
        let bytes = self.buffers.read(file, self.size)?;
        if Digest::of(&bytes) != self.digest {
            return Err(Error::file_changed(self.key, self.path));
        }
        send(bytes)
    }

    /// Gives `send` each part with its index, several at once, and returns its results in order.
    /// The digest is checked last, so the caller must not complete the upload after an error.
    pub(super) fn send_parts<T: Send>(
        &self,
        send: impl Fn(usize, Bytes) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        // The digest needs the parts in order, so a thread takes whichever is next once it has a permit.
        let next = Mutex::new((0, Hashing::new(fs_err::File::open(self.path)?)));
        let turns = Vec::from_iter(0..self.size.div_ceil(PART_SIZE));
        let mut sent = in_parallel(&turns, MAX_PARTS_IN_MEMORY, |_| {
            let _permit = wait(self.cancel, self.key, self.buffers.permits.acquire())?;
            let (index, bytes) = {
                let (count, reader) = &mut *next.lock();
                *count += 1;
                (*count - 1, self.buffers.read(reader, PART_SIZE)?)
            };
            send(index, bytes).map(|result| (index, result))
        })?;
        let (_, reader) = next.into_inner();
        if reader.finish() != (self.digest, self.size) {
            return Err(Error::file_changed(self.key, self.path));
        }
        sent.sort_by_key(|(index, _)| *index);
        Ok(sent.into_iter().map(|(_, result)| result).collect())
    }
}
