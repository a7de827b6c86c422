//! A small cache of parsed records. Records never change, so an entry cannot go stale.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Error;
use crate::model::Digest;

const MAX_ENTRIES: usize = 12;

struct Entry {
    digest: Digest,
    record: Arc<dyn Any + Send + Sync>,
}

/// The most recently used records of any type, newest first.
#[derive(Default)]
pub(super) struct RecordCache(Mutex<VecDeque<Entry>>);

impl RecordCache {
    /// Returns the record that has this digest, and calls `read` if it is not in the cache.
    pub(super) fn get_or_read<T: Send + Sync + 'static>(
        &self,
        digest: Digest,
        read: impl FnOnce() -> Result<T, Error>,
    ) -> Result<Arc<T>, Error> {
        let record = match self.get(digest) {
            Some(record) => record,
            None => Arc::new(read()?),
        };
        self.insert(digest, record.clone());
        Ok(record)
    }

    fn get<T: Send + Sync + 'static>(&self, digest: Digest) -> Option<Arc<T>> {
        let entries = self.0.lock();
        let entry = entries.iter().find(|entry| entry.digest == digest)?;
        entry.record.clone().downcast().ok()
    }

    /// Adds a record, and drops the least recently used one if the cache is full.
    pub(super) fn insert<T: Send + Sync + 'static>(&self, digest: Digest, record: Arc<T>) {
        let mut entries = self.0.lock();
        entries.retain(|entry| entry.digest != digest);
        entries.push_front(Entry { digest, record });
        entries.truncate(MAX_ENTRIES);
    }
}
