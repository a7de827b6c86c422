//! The traits for wrapping a store: [`Layer`] in general, and [`Middleware`] for a layer that
//! treats every request alike.

use std::cell::Cell;
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use nightwheel_core::{Digest, Key, Timestamp};

use crate::{Condition, ETag, Entry, Error, Head, Spool, Store, Written};

/// Adds behaviour to a store.
pub trait Layer {
    /// Returns a store that passes its requests on to `store`.
    fn wrap(self, store: Arc<dyn Store>) -> Arc<dyn Store>;
}

/// A layer that runs around each request. It uses the caller's thread and copies no bodies.
pub(super) trait Middleware: Send + Sync + 'static {
    fn may_have_written(&self) -> bool {
        true
    }

    /// Handles one request. Each call of `send` passes it on to the wrapped store.
    fn call<T: Response>(
        &self,
        request: &Request<'_>,
        send: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error>;
}

impl<M: Middleware> Layer for M {
    fn wrap(self, store: Arc<dyn Store>) -> Arc<dyn Store> {
        Arc::new(Wrapped {
            store,
            middleware: self,
        })
    }
}

/// The kinds of request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Operation {
    Head,
    Get,
    Open,
    List,
    Put,
    Copy,
    Delete,
    SweepUnfinished,
}

impl Operation {
    pub(super) fn is_write(self) -> bool {
        match self {
            Self::Head | Self::Get | Self::Open | Self::List => false,
            Self::Put | Self::Copy | Self::Delete | Self::SweepUnfinished => true,
        }
    }
}

/// What a middleware knows of a request.
pub(super) struct Request<'a> {
    pub(super) operation: Operation,
    /// The key that is read or written, or the folder that is listed. Empty for the whole store.
    pub(super) key: &'a str,
    /// Set once a listing has shown the caller an entry, which a retry would show again.
    has_shown_entries: Cell<bool>,
}

impl<'a> Request<'a> {
    fn new(operation: Operation, key: &'a str) -> Self {
        Self {
            operation,
            key,
            has_shown_entries: Cell::new(false),
        }
    }

    /// Whether the request can be sent again without the caller noticing.
    pub(super) fn is_repeatable(&self) -> bool {
        !self.has_shown_entries.get()
    }
}

/// The value of a request that succeeded.
pub(super) trait Response {
    /// Returns one word for the outcome.
    fn outcome(&self) -> &'static str {
        "ok"
    }
}

impl Response for () {}

impl Response for bool {}

impl Response for usize {}

impl Response for Vec<Entry> {}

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

/// A store whose requests pass through a middleware.
struct Wrapped<M> {
    store: Arc<dyn Store>,
    middleware: M,
}

impl<M: Middleware> Wrapped<M> {
    fn call<T: Response>(
        &self,
        operation: Operation,
        key: &Key,
        send: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let request = Request::new(operation, key.as_str());
        self.middleware.call(&request, send)
    }
}

impl<M: Middleware> Store for Wrapped<M> {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.call(Operation::Head, key, || self.store.head(key))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.call(Operation::Get, key, || self.store.get(key))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        self.call(Operation::Open, key, || self.store.open(key, offset))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        let send = || self.store.put(key, bytes, condition);
        self.call(Operation::Put, key, send)
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        let send = || self.store.put_spool(key, spool, condition);
        self.call(Operation::Put, key, send)
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let send = || self.store.put_file(key, path, digest);
        self.call(Operation::Put, key, send)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        self.call(Operation::Copy, to, || self.store.copy(from, to, condition))
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.call(Operation::Delete, key, || self.store.delete(key))
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        let request = Request::new(Operation::List, folder);
        self.middleware.call(&request, || self.store.list(folder))
    }

    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        let request = Request::new(Operation::List, folder);
        let keep = |entry: &Entry| {
            request.has_shown_entries.set(true);
            keep(entry)
        };
        let send = || self.store.list_where(folder, &keep);
        self.middleware.call(&request, send)
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        let request = Request::new(Operation::SweepUnfinished, "");
        let send = || self.store.sweep_unfinished(time);
        self.middleware.call(&request, send)
    }

    fn release_reserve(&self) -> Result<(), Error> {
        self.store.release_reserve()
    }

    fn has_directory_keys(&self) -> bool {
        self.store.has_directory_keys()
    }

    fn may_have_written(&self) -> bool {
        self.middleware.may_have_written()
    }

    fn must_be_probed(&self) -> bool {
        self.store.must_be_probed()
    }

    fn prepare_for_writing(&self) -> Result<bool, Error> {
        let request = Request::new(Operation::Put, Key::PROBES);
        self.middleware
            .call(&request, || self.store.prepare_for_writing())
    }
}

impl<M> fmt::Display for Wrapped<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}
