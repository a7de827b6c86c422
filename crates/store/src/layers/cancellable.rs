//! A layer that stops waiting for a store once the run is cancelled.
//!
//! A blocking request cannot be interrupted, so each one runs on a thread of its own, which may
//! outlive the caller. That is why this layer copies its arguments and is not a `Middleware`.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use nightwheel_core::{BestEffort, Cancel, Digest, Key, Timestamp};
use parking_lot::Mutex;

use super::layer::Layer;
use crate::{Condition, ETag, Entry, Error, Head, Spool, Store, Written};

const CANCELLED: &str = "it had not answered when the run had to stop";
const CALLER_LEFT: &str = "the caller has stopped waiting";

/// Each read of a body starts a thread, so reads are made large.
const READ_SIZE: usize = 256 << 10;

/// How many entries of a listing may wait for the caller to look at them.
const MAX_QUEUED_ENTRIES: usize = 1000;

/// Stops waiting for a request once the token is cancelled. The request may still take effect
/// later. The order of writes allows for that, because it looks like a writer that stalled.
pub struct Cancellable(pub Cancel);

impl Layer for Cancellable {
    fn wrap(self, store: Arc<dyn Store>) -> Arc<dyn Store> {
        let Self(cancel) = self;
        Arc::new(CancellableStore { store, cancel })
    }
}

struct CancellableStore {
    store: Arc<dyn Store>,
    cancel: Cancel,
}

impl CancellableStore {
    /// Runs `send` on another thread, and waits for it or for the cancellation. `subject` is the
    /// key or folder of the request.
    fn race<S, T>(
        &self,
        subject: &S,
        send: impl FnOnce(&dyn Store, S::Owned) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error>
    where
        S: ToOwned<Owned: Send + 'static> + fmt::Display + ?Sized + 'static,
        T: Send + 'static,
    {
        let store = self.store.clone();
        let owned_subject = subject.to_owned();
        let span = tracing::Span::current();
        let request = move || span.in_scope(|| send(&*store, owned_subject));
        self.cancel.race(request).unwrap_or_else(|| {
            Err(Error::Unreachable {
                key: subject.to_string(),
                cause: CANCELLED.into(),
            })
        })
    }
}

impl Store for CancellableStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.race(key, |store, key| store.head(&key))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.race(key, |store, key| store.get(&key))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let Some(body) = self.race(key, move |store, key| store.open(&key, offset))? else {
            return Ok(None);
        };
        let body = CancellableBody {
            body: Arc::new(Mutex::new(body)),
            cancel: self.cancel.clone(),
        };
        let buffered = io::BufReader::with_capacity(READ_SIZE, body);
        Ok(Some(Box::new(buffered)))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        let bytes = bytes.to_vec();
        let condition = condition.clone();
        self.race(key, move |store, key| store.put(&key, &bytes, &condition))
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        let spool = spool.clone();
        let condition = condition.clone();
        self.race(key, move |store, key| {
            store.put_spool(&key, &spool, &condition)
        })
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let path = path.to_owned();
        self.race(key, move |store, key| store.put_file(&key, &path, digest))
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let from = from.clone();
        let condition = condition.clone();
        self.race(to, move |store, to| store.copy(&from, &to, &condition))
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.race(key, |store, key| store.delete(&key))
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.race(folder, |store, folder| store.list(&folder))
    }

    /// `keep` cannot move to another thread, so the entries are sent to this one. `None` marks
    /// their end, because a cancelled listing may never drop its sender.
    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        let (sender, entries) = sync_channel(MAX_QUEUED_ENTRIES);
        let entry_sender = sender.clone();
        let forward = move |entry: &Entry| {
            let entry = Some(entry.clone());
            entry_sender.send(entry).best_effort(CALLER_LEFT);
            false
        };
        let span = tracing::Span::current();
        let list = move || {
            let _entered = span.enter();
            let result = self.race(folder, move |store, folder| {
                store.list_where(&folder, &forward)
            });
            sender.send(None).best_effort(CALLER_LEFT);
            result
        };
        std::thread::scope(|scope| {
            let listing = scope.spawn(list);
            let entries = entries.into_iter().map_while(|entry| entry);
            let kept = entries.filter(keep).collect();
            nightwheel_core::parallel::join(listing)?;
            Ok(kept)
        })
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        self.race("unfinished uploads", move |store, _| {
            store.sweep_unfinished(time)
        })
    }

    fn release_reserve(&self) -> Result<(), Error> {
        self.store.release_reserve()
    }

    fn has_directory_keys(&self) -> bool {
        // This can take a request. Once the run has to stop, no page is written in any case.
        let answer = self.race(Key::PROBES, |store, _| Ok(store.has_directory_keys()));
        answer.unwrap_or(false)
    }

    fn must_be_probed(&self) -> bool {
        self.store.must_be_probed()
    }

    fn prepare_for_writing(&self) -> Result<bool, Error> {
        self.race(Key::PROBES, |store, _| store.prepare_for_writing())
    }
}

impl fmt::Display for CancellableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

/// An object's body, whose reads fail once the token is cancelled.
struct CancellableBody {
    body: Arc<Mutex<Box<dyn Read + Send>>>,
    cancel: Cancel,
}

impl Read for CancellableBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let body = self.body.clone();
        let mut chunk = vec![0; buffer.len()];
        let read = move || -> io::Result<Vec<u8>> {
            let count = body.lock().read(&mut chunk)?;
            chunk.truncate(count);
            Ok(chunk)
        };
        match self.cancel.race(read) {
            Some(chunk) => chunk?.as_slice().read(buffer),
            None => Err(io::Error::other(CANCELLED)),
        }
    }
}
