//! The web backend together with its layers, as one public type.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use nightwheel_core::{Digest, Key, Timestamp};

use crate::{Condition, ETag, Entry, Error, Head, Location, Store, Written};

/// A published channel, read over HTTP. It is the store that [`Location::Web`] opens.
pub struct WebStore(Arc<dyn Store>);

impl WebStore {
    /// Opens the channel at `url`. No request is sent yet.
    pub fn new(url: &url::Url) -> Result<Self, Error> {
        Location::Web(url.clone()).open().map(Self)
    }
}

impl Store for WebStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.0.head(key)
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.0.get(key)
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        self.0.open(key, offset)
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        self.0.put(key, bytes, condition)
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        self.0.put_file(key, path, digest)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        self.0.copy(from, to, condition)
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.0.delete(key)
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.0.list(folder)
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        self.0.sweep_unfinished(time)
    }

    fn has_directory_keys(&self) -> bool {
        self.0.has_directory_keys()
    }
}

impl fmt::Display for WebStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
