//! A small cache of parsed records. Records never change, so an entry cannot go stale.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use nightwheel_core::Digest;
use nightwheel_store::Spool;
use parking_lot::Mutex;

use crate::Error;

/// Records are kept until their stored bytes add up to this, but the newest few whatever their size.
const MAX_BYTES: u64 = 2 << 20;
const MIN_ENTRIES: usize = 12;
const MAX_ENTRIES: usize = 256;

struct Entry {
    digest: Digest,
    size: u64,
    record: Arc<dyn Any + Send + Sync>,
}

/// The most recently used records of any type, newest first.
#[derive(Default)]
pub(crate) struct RecordCache(Mutex<VecDeque<Entry>>);

impl RecordCache {
    /// Returns the record that has this digest. If it is not in the cache, its bytes are read and parsed.
    pub(crate) fn get_or_read<T: Send + Sync + 'static>(
        &self,
        digest: Digest,
        read: impl FnOnce() -> Result<Spool, Error>,
        parse: impl FnOnce(Spool) -> Result<T, Error>,
    ) -> Result<Arc<T>, Error> {
        let (size, record) = if let Some(known) = self.get(digest) {
            known
        } else {
            let bytes = read()?;
            (bytes.size, Arc::new(parse(bytes)?))
        };
        self.insert(digest, size, record.clone());
        Ok(record)
    }

    fn get<T: Send + Sync + 'static>(&self, digest: Digest) -> Option<(u64, Arc<T>)> {
        let entries = self.0.lock();
        let entry = entries.iter().find(|entry| entry.digest == digest)?;
        Some((entry.size, entry.record.clone().downcast().ok()?))
    }

    /// Adds a record that is stored in `size` bytes, and drops the least recently used ones if the cache is full.
    pub(crate) fn insert<T: Send + Sync + 'static>(
        &self,
        digest: Digest,
        size: u64,
        record: Arc<T>,
    ) {
        let mut entries = self.0.lock();
        entries.retain(|entry| entry.digest != digest);
        entries.push_front(Entry {
            digest,
            size,
            record,
        });
        let mut total = 0;
        let fitting = entries.iter().take_while(|entry| {
            total += entry.size;
            total <= MAX_BYTES
        });
        let count = fitting.count().clamp(MIN_ENTRIES, MAX_ENTRIES);
        entries.truncate(count);
    }
}
