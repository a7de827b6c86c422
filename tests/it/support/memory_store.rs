//! A store in memory that behaves as S3 does, with a hook for faults; and a clock that tests move.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_core::{Clock, Digest, Key, Timestamp};
use nightwheel_store::{
    Body, Condition, ETag, Entry, Error, Head, Listing, ListingPage, Spool, Store, Written,
};
use parking_lot::Mutex;

/// A clock that stands still until the test advances it.
pub(crate) struct TestClock(Mutex<Timestamp>);

impl TestClock {
    pub(crate) fn at(time: &str) -> Arc<Self> {
        Arc::new(Self(Mutex::new(time.parse().unwrap())))
    }

    pub(crate) fn advance_days(&self, days: i64) {
        *self.0.lock() += chrono::TimeDelta::days(days);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }

    fn sleep(&self, _: Duration) {}
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Object {
    pub(crate) bytes: Vec<u8>,
    pub(crate) modified: Timestamp,
}

pub(crate) type Objects = BTreeMap<Key, Object>;

/// What a hook is told. It is called twice for each operation.
pub(crate) struct Operation<'a> {
    /// The name of the `Store` method, such as `put`.
    pub(crate) name: &'a str,
    pub(crate) key: &'a Key,
    /// False in the call before the operation, and true in the call after it. An error from the
    /// second call is a lost response: the operation took effect, but the caller sees a failure.
    pub(crate) is_done: bool,
}

type Hook = dyn Fn(&Operation) -> Result<(), Error> + Send + Sync;

/// Clones share their objects.
#[derive(Clone)]
pub(crate) struct MemoryStore {
    pub(crate) objects: Arc<Mutex<Objects>>,
    pub(crate) clock: Arc<TestClock>,
    hook: Arc<Hook>,
}

impl MemoryStore {
    pub(crate) fn new(objects: Objects, clock: &Arc<TestClock>) -> Self {
        Self {
            objects: Arc::new(Mutex::new(objects)),
            clock: clock.clone(),
            hook: Arc::new(|_| Ok(())),
        }
    }

    /// Returns an empty store whose clock shows `time`.
    pub(crate) fn empty_at(time: &str) -> Self {
        Self::new(Objects::new(), &TestClock::at(time))
    }

    /// Returns a store with its own copy of the objects.
    pub(crate) fn fork(&self) -> Self {
        Self::new(self.contents(), &self.clock)
    }

    /// Returns a view of the same objects that calls `hook` around each operation.
    pub(crate) fn with_hook(
        &self,
        hook: impl Fn(&Operation) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self {
            hook: Arc::new(hook),
            ..self.clone()
        }
    }

    pub(crate) fn contents(&self) -> Objects {
        self.objects.lock().clone()
    }

    #[track_caller]
    pub(crate) fn bytes_of(&self, key: &str) -> Vec<u8> {
        self.objects.lock()[&key.parse().unwrap()].bytes.clone()
    }

    fn run<T>(
        &self,
        name: &str,
        key: &Key,
        work: impl FnOnce(&mut Objects) -> T,
    ) -> Result<T, Error> {
        let call_hook = |is_done| (self.hook)(&Operation { name, key, is_done });
        call_hook(false)?;
        let result = work(&mut self.objects.lock());
        call_hook(true)?;
        Ok(result)
    }

    fn write(
        &self,
        objects: &mut Objects,
        key: &Key,
        bytes: &[u8],
        condition: &Condition,
    ) -> Written {
        let stored = objects.get(key).map(|object| object.bytes.as_slice());
        if *condition != Condition::Always && *condition != Condition::still(stored.map(etag)) {
            // A retry of a write that took effect finds its own bytes.
            return if stored == Some(bytes) {
                Written::Done
            } else {
                Written::Conflict
            };
        }
        let object = Object {
            bytes: bytes.to_vec(),
            modified: self.clock.now(),
        };
        objects.insert(key.clone(), object);
        Written::Done
    }
}

/// As on S3, the same bytes have the same ETag.
fn etag(bytes: &[u8]) -> ETag {
    ETag(Digest::of(bytes).to_string())
}

impl Store for MemoryStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.run("head", key, |objects| {
            let bytes = &objects.get(key)?.bytes;
            Some(Head {
                tag: etag(bytes),
                size: bytes.len() as u64,
                headers: None,
                shows_token: false,
            })
        })
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.run("get", key, |objects| {
            let bytes = &objects.get(key)?.bytes;
            Some((bytes.clone(), etag(bytes)))
        })
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        let Some((mut bytes, _)) = self.get(key)? else {
            return Ok(None);
        };
        let rest = bytes.split_off(offset.try_into().unwrap());
        Ok(Some(Box::new(Cursor::new(rest))))
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        let bytes = spool.to_vec()?;
        self.run("put", key, |objects| {
            self.write(objects, key, &bytes, condition)
        })
    }

    fn put_file(&self, key: &Key, path: &Path, _: Digest) -> Result<(), Error> {
        self.run("put_file", key, |objects| {
            let bytes = std::fs::read(path).unwrap();
            self.write(objects, key, &bytes, &Condition::Always);
        })
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let copied = self.run("copy", to, |objects| {
            let bytes = objects.get(from)?.bytes.clone();
            Some(self.write(objects, to, &bytes, condition))
        })?;
        copied.ok_or_else(|| Error::Missing {
            key: from.to_string(),
        })
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.run("delete", key, |objects| {
            objects.remove(key);
        })
    }

    fn listing(&self, folder: &str) -> Listing {
        let (store, folder): (_, Key) = (self.clone(), folder.parse().unwrap());
        Box::new(move || {
            store.run("list", &folder, |objects| {
                let entries = objects
                    .iter()
                    .filter(|(key, _)| key.as_str().starts_with(folder.as_str()))
                    .map(|(key, object)| Entry {
                        key: key.clone(),
                        modified: object.modified,
                    });
                ListingPage {
                    entries: entries.collect(),
                    is_last: true,
                }
            })
        })
    }
}

impl std::fmt::Display for MemoryStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("memory")
    }
}
