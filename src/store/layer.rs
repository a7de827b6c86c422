//! Behaviour that wraps any store. A [`Layer`] sees each request, and decides how it is sent.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Condition, Entry, Error, Head, Spool, Store, Tag, Written};
use crate::model::{BestEffort, Cancel, Digest, Key, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) trait Layer: Send + Sync + 'static {
    /// Sends one request, by calling `send`.
    fn call<T: Send + 'static>(
        &self,
        access: Access,
        key: &str,
        send: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error>;

    /// Wraps the body of an object that is being streamed.
    fn body(&self, body: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        body
    }

    fn wrap(self, store: Arc<dyn Store>) -> Arc<dyn Store>
    where
        Self: Sized,
    {
        Arc::new(Layered { store, layer: self })
    }
}

/// Stops waiting for a request once the token is cancelled. The request may still take effect
/// later, which the order of writes allows for: it looks like a writer that stalled.
pub(crate) struct Cancellable(pub(crate) Cancel);

const GAVE_UP: &str = "it had not answered when the run had to stop";

impl Layer for Cancellable {
    fn call<T: Send + 'static>(
        &self,
        _: Access,
        key: &str,
        send: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.0.race(send).unwrap_or_else(|| {
            Err(Error::Unreachable {
                key: key.to_owned(),
                cause: GAVE_UP.into(),
            })
        })
    }

    fn body(&self, body: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        let body = CancellableBody {
            body: Arc::new(Mutex::new(body)),
            cancel: self.0.clone(),
        };
        Box::new(io::BufReader::with_capacity(1 << 18, body))
    }
}

struct CancellableBody {
    body: Arc<Mutex<Box<dyn Read + Send>>>,
    cancel: Cancel,
}

impl Read for CancellableBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (body, mut chunk) = (self.body.clone(), vec![0; buffer.len()]);
        let read = move || {
            let count = body
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .read(&mut chunk)?;
            chunk.truncate(count);
            Ok::<_, io::Error>(chunk)
        };
        let chunk = self
            .cancel
            .race(read)
            .ok_or_else(|| io::Error::other(GAVE_UP))??;
        chunk.as_slice().read(buffer)
    }
}

/// Notes whether anything but a probe may have been written.
#[derive(Clone, Default)]
pub(crate) struct WriteTracker(Arc<AtomicBool>);

impl WriteTracker {
    pub(crate) fn has_written(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

impl Layer for WriteTracker {
    fn call<T: Send + 'static>(
        &self,
        access: Access,
        key: &str,
        send: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let result = send();
        let refused = matches!(
            result,
            Err(Error::Denied { .. } | Error::NoBucket { .. } | Error::ReadOnly)
        );
        if access == Access::Write && !refused && !key.starts_with(Key::PROBES) {
            self.0.store(true, Ordering::SeqCst);
        }
        result
    }
}

struct Layered<L> {
    store: Arc<dyn Store>,
    layer: L,
}

impl<L: Layer> Layered<L> {
    fn call<T: Send + 'static>(
        &self,
        access: Access,
        key: &Key,
        send: impl FnOnce(&dyn Store, &Key) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (store, owned_key) = (self.store.clone(), key.clone());
        self.layer
            .call(access, key.as_str(), move || send(&*store, &owned_key))
    }
}

impl<L: Layer> Store for Layered<L> {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.call(Access::Read, key, |store, key| store.head(key))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, Tag)>, Error> {
        self.call(Access::Read, key, |store, key| store.get(key))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let body = self.call(Access::Read, key, move |store, key| store.open(key, offset))?;
        Ok(body.map(|body| self.layer.body(body)))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        let (bytes, condition) = (bytes.to_vec(), condition.clone());
        self.call(Access::Write, key, move |store, key| {
            store.put(key, &bytes, &condition)
        })
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        let (spool, condition) = (spool.clone(), condition.clone());
        self.call(Access::Write, key, move |store, key| {
            store.put_spool(key, &spool, &condition)
        })
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let path = path.to_owned();
        self.call(Access::Write, key, move |store, key| {
            store.put_file(key, &path, digest)
        })
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let (from, condition) = (from.clone(), condition.clone());
        self.call(Access::Write, to, move |store, to| {
            store.copy(&from, to, &condition)
        })
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.call(Access::Write, key, |store, key| store.delete(key))
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        let (store, owned_folder) = (self.store.clone(), folder.to_owned());
        self.layer
            .call(Access::Read, folder, move || store.list(&owned_folder))
    }

    /// `keep` cannot move to another thread, so the entries are sent to it. `None` ends the stream.
    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        let (sender, entries) = sync_channel(1000);
        let (store, owned_folder, entry_sender) =
            (self.store.clone(), folder.to_owned(), sender.clone());
        let list = move || {
            store.list_where(&owned_folder, &|entry| {
                entry_sender
                    .send(Some(entry.clone()))
                    .best_effort("the caller has stopped waiting");
                false
            })
        };
        std::thread::scope(|scope| {
            let listing = scope.spawn(move || {
                let result = self.layer.call(Access::Read, folder, list);
                sender
                    .send(None)
                    .best_effort("the caller has stopped waiting");
                result
            });
            let kept = entries
                .into_iter()
                .map_while(|entry| entry)
                .filter(keep)
                .collect();
            listing
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                .map(|_| kept)
        })
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        let store = self.store.clone();
        self.layer
            .call(Access::Write, "unfinished uploads", move || {
                store.sweep_unfinished(time)
            })
    }

    fn release_reserve(&self) -> Result<(), Error> {
        self.store.release_reserve()
    }

    fn has_directory_keys(&self) -> bool {
        self.store.has_directory_keys()
    }

    fn must_be_probed(&self) -> bool {
        self.store.must_be_probed()
    }
}

impl<L> fmt::Display for Layered<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}
