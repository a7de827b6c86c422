//! Reuses the buffers of uploaded parts.
//!
//! An allocator keeps freed memory for the thread that took it, so new buffers would make the process grow with each thread that uploads.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// The buffers that are not in use. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Buffers(Arc<Mutex<Vec<Vec<u8>>>>);

/// A buffer that goes back when it is dropped.
struct Lent {
    bytes: Vec<u8>,
    owner: Buffers,
}

impl Buffers {
    /// Reads up to `length` bytes.
    pub(super) fn read(&self, reader: impl Read, length: u64) -> io::Result<Bytes> {
        let mut bytes = self.0.lock().pop().unwrap_or_default();
        bytes.clear();
        bytes.reserve_exact(usize::try_from(length).unwrap_or(0));
        reader.take(length).read_to_end(&mut bytes)?;
        let owner = self.clone();
        Ok(Bytes::from_owner(Lent { bytes, owner }))
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.owner.0.lock().push(std::mem::take(&mut self.bytes));
    }
}
