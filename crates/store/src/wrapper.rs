//! The wrapper that gives every store its retries, its tracing and its cancellation.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nightwheel_core::{Cancel, Digest, Key, Night, Timestamp};
use parking_lot::Mutex;

use crate::catalog::Links;
use crate::error::{CANCELLED, Error};
use crate::retry::Retry;
use crate::spool::Spool;
use crate::store::{
    Body, Capabilities, Condition, ETag, Head, Listing, ListingPage, Probing, Store, Urgency,
    Written,
};

/// Where each read of a body takes a thread, reads are made this large.
const READ_SIZE: usize = 256 << 10;

impl dyn Store {
    /// Returns the same store, which stops waiting for its requests once `cancel` is cancelled.
    ///
    /// Such a request may still take effect later. The order of writes allows for that, because it
    /// looks like a writer that stalled.
    pub fn cancelled_by(self: &Arc<Self>, cancel: &Cancel) -> Arc<Self> {
        self.interruptible(cancel).unwrap_or_else(|| {
            Arc::new(Wrapper::new(self.clone(), Retry::default()).cancelled_by(cancel))
        })
    }
}

/// A store whose requests are traced, retried after a transient failure, and given up when the run is cancelled.
#[derive(Clone)]
pub(crate) struct Wrapper {
    inner: Arc<dyn Store>,
    retry: Retry,
    /// Set if the run can be cancelled and `inner` cannot be interrupted. Each request then gets a
    /// thread, which the caller can leave behind.
    needs_threads: bool,
    /// Clones share this.
    may_have_written: Arc<AtomicBool>,
    /// For a batch: that of its store, which is set only when the batch is finished.
    store_may_have_written: Option<Arc<AtomicBool>>,
}

impl Wrapper {
    pub(crate) fn new(inner: Arc<dyn Store>, retry: Retry) -> Self {
        Self {
            inner,
            retry,
            needs_threads: false,
            may_have_written: Arc::default(),
            store_may_have_written: None,
        }
    }

    fn cancelled_by(&self, cancel: &Cancel) -> Self {
        let interruptible = self.inner.interruptible(cancel);
        Self {
            needs_threads: interruptible.is_none(),
            inner: interruptible.unwrap_or_else(|| self.inner.clone()),
            retry: self.retry.cancelled_by(cancel),
            ..self.clone()
        }
    }

    /// Sends a request about `subject`, which is its key or folder.
    fn request<S, T>(
        &self,
        operation: &str,
        subject: &S,
        send: impl Fn(&dyn Store, &S) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error>
    where
        S: Clone + fmt::Display + Send + 'static,
        T: Response + Send + 'static,
    {
        let span = tracing::debug_span!("store", %operation, key = subject.to_string());
        let _entered = span.enter();
        let start = Instant::now();
        let result = if self.needs_threads {
            let (this, owned) = (self.clone(), subject.clone());
            let retried = move || this.retry.run(|| send(&*this.inner, &owned));
            let result = self.retry.cancel.race(retried);
            result.unwrap_or_else(|| Err(Error::unreachable(subject, CANCELLED)))
        } else {
            self.retry.run(|| send(&*self.inner, subject))
        };
        let outcome = result.as_ref().map_or_else(Error::kind, T::outcome);
        tracing::debug!(outcome, duration = ?start.elapsed(), "request finished");
        result
    }

    /// Like [`Self::request`], for one that may change the store.
    fn write<S, T>(
        &self,
        operation: &str,
        subject: &S,
        send: impl Fn(&dyn Store, &S) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error>
    where
        S: Clone + fmt::Display + Send + 'static,
        T: Response + Send + 'static,
    {
        let result = self.request(operation, subject, send);
        if !was_refused(&result) && !subject.to_string().starts_with(Key::PROBES) {
            self.may_have_written.store(true, Ordering::SeqCst);
        }
        result
    }
}

/// After any other error, a write may have taken effect.
fn was_refused<T>(result: &Result<T, Error>) -> bool {
    matches!(
        result,
        Err(Error::Denied { .. } | Error::NoBucket { .. } | Error::ReadOnly | Error::Unsuitable(_))
    )
}

impl Store for Wrapper {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.request("head", key, |store, key| store.head(key))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.request("get", key, |store, key| store.get(key))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        match self.request("open", key, move |store, key| store.open(key, offset))? {
            Some(body) if self.needs_threads => {
                let body = ThreadedBody {
                    body: Arc::new(Mutex::new(body)),
                    cancel: self.retry.cancel.clone(),
                };
                let buffered = io::BufReader::with_capacity(READ_SIZE, body);
                Ok(Some(Box::new(buffered)))
            }
            body => Ok(body),
        }
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        let (spool, condition) = (spool.clone(), condition.clone());
        self.write("put", key, move |store, key| {
            store.put_spool(key, &spool, &condition)
        })
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let path = path.to_owned();
        self.write("put", key, move |store, key| {
            store.put_file(key, &path, digest)
        })
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let (from, condition) = (from.clone(), condition.clone());
        self.write("copy", to, move |store, to| {
            store.copy(&from, to, &condition)
        })
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.write("delete", key, |store, key| store.delete(key))
    }

    fn listing(&self, folder: &str) -> Listing {
        let listing = Arc::new(Mutex::new(self.inner.listing(folder)));
        let (this, folder) = (self.clone(), folder.to_owned());
        Box::new(move || {
            let listing = listing.clone();
            this.request("list", &folder, move |_, _| listing.lock()())
        })
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        self.write(
            "sweep_unfinished",
            &"unfinished uploads",
            move |store, _| store.sweep_unfinished(time),
        )
    }

    fn release_reserve(&self) -> Result<(), Error> {
        self.inner.release_reserve()
    }

    fn remove_root(&self) -> Result<(), Error> {
        self.retry.run_if_needed(|| self.inner.remove_root())
    }

    fn has_root_key(&self) -> bool {
        self.inner.has_root_key()
    }

    fn prefers_batches(&self) -> bool {
        self.inner.prefers_batches()
    }

    fn batch(&self) -> Result<Arc<dyn Store>, Error> {
        let inner = self.request("batch", &"a batch", |store, _| store.batch())?;
        Ok(Arc::new(Self {
            inner,
            may_have_written: Arc::default(),
            store_may_have_written: Some(self.may_have_written.clone()),
            ..self.clone()
        }))
    }

    fn finish_batch(&self) -> Result<Written, Error> {
        let result = self.request("finish_batch", &"a batch", |store, _| store.finish_batch());
        if let Some(of_store) = &self.store_may_have_written {
            of_store.fetch_or(
                self.may_have_written() && !was_refused(&result),
                Ordering::SeqCst,
            );
        }
        result
    }

    fn check_fits(&self, key: &Key, size: u64) -> Result<(), Error> {
        self.retry
            .run_if_needed(|| self.inner.check_fits(key, size))
    }

    fn links(&self, nights: &[Night]) -> Result<Links, Error> {
        self.retry.run_if_needed(|| self.inner.links(nights))
    }

    fn page_delay(&self) -> Duration {
        self.inner.page_delay()
    }

    fn deploy_pages(&self, urgency: Urgency) -> Result<(), Error> {
        self.retry
            .run_if_needed(|| self.inner.deploy_pages(urgency))
    }

    /// This is asked for every page and is usually known, so only the requests that it takes are traced.
    fn capabilities(&self, probing: Probing) -> Result<Capabilities, Error> {
        self.retry
            .run_if_needed(|| self.inner.capabilities(probing))
    }

    fn interruptible(&self, cancel: &Cancel) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.cancelled_by(cancel)))
    }

    fn may_have_written(&self) -> bool {
        self.may_have_written.load(Ordering::SeqCst)
    }
}

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// The value of a request that succeeded.
trait Response {
    /// Returns one word for the trace.
    fn outcome(&self) -> &'static str {
        "ok"
    }
}

impl Response for () {}

impl Response for usize {}

impl Response for ListingPage {}

impl Response for Arc<dyn Store> {}

impl<T> Response for Option<T> {
    fn outcome(&self) -> &'static str {
        if self.is_some() { "ok" } else { "absent" }
    }
}

impl Response for Written {
    fn outcome(&self) -> &'static str {
        match self {
            Self::Done => "ok",
            Self::Conflict => "conflict",
        }
    }
}

/// A body that cannot be interrupted, whose reads still fail once the run is cancelled.
struct ThreadedBody {
    body: Arc<Mutex<Body>>,
    cancel: Cancel,
}

impl Read for ThreadedBody {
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Location;

    fn open_folder() -> (tempfile::TempDir, Arc<dyn Store>) {
        let folder = tempfile::tempdir().unwrap();
        let store = Location::Folder(folder.path().into()).open().unwrap();
        (folder, store)
    }

    #[test]
    fn a_request_is_logged_with_its_key_and_outcome_but_not_its_body() {
        let (folder, store) = open_folder();
        let log = folder.path().join("log");
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_writer(Arc::new(std::fs::File::create(&log).unwrap()))
            .finish();
        // While there is only one subscriber, `tracing` lets another test's thread turn a span off for all threads.
        let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
        tracing::subscriber::with_default(subscriber, || {
            for body in [b"first body", b"other body"] {
                store.put(&Key::ledger(), body, &Condition::Absent).unwrap();
            }
        });
        let log = std::fs::read_to_string(log).unwrap();
        assert!(log.contains(r#"store{operation=put key="ledger.json"}"#));
        assert!(log.contains(r#"outcome="ok""#) && log.contains(r#"outcome="conflict""#));
        assert!(!log.contains("body"));
    }

    #[test]
    fn a_write_through_a_cancellable_view_counts_but_a_probe_does_not() {
        let (_folder, store) = open_folder();
        let view = store.cancelled_by(&Cancel::default());
        view.overwrite(&Key::probe(1), Vec::new()).unwrap();
        view.list("").unwrap();
        assert!(!store.may_have_written());
        view.overwrite(&Key::ledger(), Vec::new()).unwrap();
        assert!(store.may_have_written());
    }

    #[test]
    fn a_store_that_cannot_be_interrupted_is_abandoned() {
        let (folder, store) = open_folder();
        store.delete(&Key::ledger()).unwrap();
        let lock = std::fs::File::open(folder.path().join(".nightwheel/lock")).unwrap();
        lock.lock().unwrap();
        let soon = Cancel::default().with_deadline(Some(Duration::from_millis(50)));
        let result = store.cancelled_by(&soon).delete(&Key::ledger());
        assert!(matches!(result, Err(Error::Unreachable { .. })));
    }
}
