//! The [`Store`] trait, the values that it deals in, and the operations that are built on it for every store.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_core::{Cancel, Digest, Key, Night, Timestamp, http};
use serde::{Deserialize, Serialize};

use crate::catalog::Links;
use crate::error::Error;
use crate::spool::Spool;

/// A map from keys to objects, which several processes may use at once.
///
/// - Every write is atomic: a reader sees the old object or the new one, and never a part.
/// - A write that has returned is durable, and every later read and listing sees it. On GitHub, another process sees a release
///   asset only once it is in a catalog, and a page only once it has read the ledger again or some seconds have passed.
/// - A write that returns an error may still have taken effect, or may take effect later.
/// - A store that keeps headers sets the `Content-Type` and `Cache-Control` that the key calls for, unless a [`Spool`] names its own type.
/// - Every method blocks. From async code, call it through `spawn_blocking`.
///
/// `Display` shows where the store is, and never shows credentials.
pub trait Store: Send + Sync + fmt::Display {
    /// Returns an object's metadata, or `None` if there is no such object. A failure to find out
    /// is an error, and never `None`.
    fn head(&self, key: &Key) -> Result<Option<Head>, Error>;

    /// Returns all of an object's bytes, with the ETag of those very bytes, or `None` if there is
    /// no such object. A read-only store may return an empty ETag.
    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error>;

    /// Streams an object from byte `offset` on, or returns `None` if there is no such object. At or
    /// past the end, the stream is empty. If the stream breaks, the caller must open it again.
    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error>;

    /// Writes an object if `condition` holds. A retry may report a conflict with its own first try,
    /// whose response was lost.
    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error>;

    /// Uploads a file of any size, and replaces any object at `key`. If the file does not have this
    /// digest, nothing is written and the error is [`Error::Damaged`].
    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error>;

    /// Copies an object inside the store, if `condition` holds for `to`. A missing source is
    /// [`Error::Missing`]. A retry may report a conflict with its own first try.
    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error>;

    /// Deletes an object. Deleting one that does not exist succeeds.
    fn delete(&self, key: &Key) -> Result<(), Error>;

    /// Lists the objects below `folder`, at any depth. `folder` is empty or ends in `/`. Names that
    /// are not valid keys are left out. No request is sent until the first page is asked for.
    fn listing(&self, folder: &str) -> Listing;

    /// Deletes the leftovers of writes that began before a time and never finished, such as
    /// temporary files and multipart uploads. Returns how many writes there were.
    fn sweep_unfinished(&self, _time: Timestamp) -> Result<usize, Error> {
        Ok(0)
    }

    /// Frees any space that the store keeps in reserve, so that pruning can commit on a full disk.
    fn release_reserve(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Deletes whatever the store keeps beside its objects, once all of those have been deleted for good.
    fn remove_root(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns what the store supports.
    fn capabilities(&self, _: Probing) -> Result<Capabilities, Error> {
        Ok(Capabilities::FULL)
    }

    /// Whether the store is below a prefix in a bucket, so that its root has a name under which an object can be kept.
    fn has_root_key(&self) -> bool {
        false
    }

    /// Whether each write is a push, which is slow and rationed. Writers then gather theirs in a [`Store::batch`].
    fn prefers_batches(&self) -> bool {
        false
    }

    /// Returns a view of the store as it is now, which keeps its writes to itself until [`Store::finish_batch`].
    /// Only a store that [prefers batches](Store::prefers_batches) has one.
    fn batch(&self) -> Result<Arc<dyn Store>, Error> {
        Err(Error::rejected(self, "this store has no batches"))
    }

    /// Makes all of a batch's writes at once, or none if the condition of one no longer holds.
    fn finish_batch(&self) -> Result<Written, Error> {
        Ok(Written::Done)
    }

    /// Fails if an object of this size cannot be kept at `key`, where users expect it.
    fn check_fits(&self, _key: &Key, _size: u64) -> Result<(), Error> {
        Ok(())
    }

    /// Returns where users get the files and logs of these nights, if that is not at their keys.
    fn links(&self, _nights: &[Night]) -> Result<Links, Error> {
        Ok(Links::default())
    }

    /// Returns for how long users may still get a page after it has been replaced.
    fn page_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// Has the site serve the newest pages, if this is a writer and that takes a request of its own.
    fn deploy_pages(&self, _: Urgency) -> Result<(), Error> {
        Ok(())
    }

    /// Returns the same store, whose requests and reads fail as soon as the token is cancelled. If it
    /// cannot be interrupted, `cancelled_by` gives each of them a thread instead.
    fn interruptible(&self, _: &Cancel) -> Option<Arc<dyn Store>> {
        None
    }

    /// Whether anything but a probe may have been written since the store was opened. The wrapper keeps track of this.
    fn may_have_written(&self) -> bool {
        true
    }
}

impl dyn Store + '_ {
    /// Writes an object if `condition` holds. If it does not hold but the object already has these
    /// bytes, the result is [`Written::Done`] too, so that the write is safe to retry.
    pub fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        match self.put_spool(key, &bytes.to_vec().into(), condition)? {
            Written::Conflict if self.has_bytes(key, bytes)? => Ok(Written::Done),
            written => Ok(written),
        }
    }

    /// Whether an object has exactly these bytes.
    pub(crate) fn has_bytes(&self, key: &Key, bytes: &[u8]) -> Result<bool, Error> {
        Ok(self.get(key)?.is_some_and(|(stored, _)| stored == bytes))
    }

    /// Returns every object below `folder`, or an error: never a partial listing.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.list_where(folder, &|_| true)
    }

    /// Like [`list`](Self::list), for the objects that `keep` accepts, so that the others are never
    /// all in memory. `keep` is called once for each object, and may use the store.
    pub fn list_where(
        &self,
        folder: &str,
        keep: &dyn Fn(&Entry) -> bool,
    ) -> Result<Vec<Entry>, Error> {
        let mut next_page = self.listing(folder);
        let mut entries = Vec::new();
        loop {
            let page = next_page()?;
            entries.extend(page.entries.into_iter().filter(keep));
            if page.is_last {
                return Ok(entries);
            }
        }
    }

    /// Whether an index page must also be stored under the key that ends in `/`, because the
    /// server does not look for `index.html` there.
    pub fn has_directory_keys(&self) -> bool {
        self.capabilities(Probing::Never)
            .is_ok_and(|it| it.directory_keys == Some(true))
    }

    /// Whether the server ignores the condition on a write, and the config does not accept that. A
    /// writer asks this before its first write, which also lets the store adapt to its server.
    pub fn ignores_conditions(&self) -> Result<bool, Error> {
        Ok(self.capabilities(Probing::IfNeeded)?.conditions == Conditions::Ignored)
    }

    /// Writes an object, whatever was there before.
    pub fn overwrite(&self, key: &Key, bytes: impl Into<Spool>) -> Result<(), Error> {
        match self.put_spool(key, &bytes.into(), &Condition::Always)? {
            Written::Done => Ok(()),
            Written::Conflict => Err(Error::damaged(
                key,
                "the store reported a conflict for a write with no condition",
            )),
        }
    }

    /// Returns the bytes of an object that must exist.
    pub fn get_required(&self, key: &Key) -> Result<Vec<u8>, Error> {
        match self.get(key)? {
            Some((bytes, _)) => Ok(bytes),
            None => Err(Error::missing(key)),
        }
    }

    /// Reads an object of any length. If its stream breaks, this falls back to [`Store::get`],
    /// which is retried but holds the object in memory.
    pub fn get_spool(&self, key: &Key) -> Result<Option<Spool>, Error> {
        let Some(mut reader) = self.open(key, 0)? else {
            return Ok(None);
        };
        match Spool::fill(|out| io::copy(&mut reader, out).map(drop)) {
            Ok(spool) => Ok(Some(spool)),
            Err(_) => Ok(self.get(key)?.map(|(bytes, _)| bytes.into())),
        }
    }

    /// Copies an object to `path`, resuming if it can, and checks its digest.
    pub fn download(
        &self,
        key: &Key,
        digest: Digest,
        path: &Path,
        cancel: &Cancel,
    ) -> Result<(), Error> {
        let open = |offset| self.open(key, offset)?.ok_or_else(|| Error::missing(key));
        http::download(path, digest, &format!("`{key}`"), cancel, open)
    }

    /// Uploads a file, unless an object of its size is there. `key` must contain the digest, so
    /// that such an object is the same file.
    pub fn ensure_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let size = fs_err::metadata(path)?.len();
        if self.head(key)?.is_some_and(|head| head.size == size) {
            return Ok(());
        }
        self.put_file(key, path, digest)
    }
}

/// An opaque version of an object, as in HTTP's `ETag` header. It changes whenever the object does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ETag(pub String);

impl ETag {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What must be true of an object for a write to replace it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    /// Write whatever is there.
    Always,
    /// Write only if there is no such object: `If-None-Match: *`.
    Absent,
    /// Write only if the object still has this ETag: `If-Match`.
    Unchanged(ETag),
}

impl Condition {
    /// Returns the condition that the object is still as it was seen. `None` means that it was absent.
    pub fn still(seen: Option<ETag>) -> Self {
        seen.map_or(Self::Absent, Self::Unchanged)
    }

    /// Whether the condition holds for an object. `head` reads its metadata, if that is needed.
    pub(crate) fn holds<E>(
        &self,
        head: impl FnOnce() -> Result<Option<Head>, E>,
    ) -> Result<bool, E> {
        Ok(match self {
            Self::Always => true,
            Self::Absent => head()?.is_none(),
            Self::Unchanged(etag) => head()?.is_some_and(|head| head.tag == *etag),
        })
    }
}

/// The outcome of a conditional write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Written {
    /// The object has these bytes, whoever wrote them.
    Done,
    /// The condition did not hold, so nothing was written.
    Conflict,
}

/// An object's metadata.
#[derive(Debug, Clone)]
pub struct Head {
    /// The object's ETag.
    pub tag: ETag,
    /// Its length in bytes.
    pub size: u64,
    /// Its `Content-Type` and `Cache-Control`, in that order, if the store keeps headers.
    pub headers: Option<(String, String)>,
    /// Whether the server shows every reader the shared access signature with which the object was copied.
    pub shows_token: bool,
}

/// An object in a listing.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The object's key.
    pub key: Key,
    /// When it was last written, by the store's clock.
    pub modified: Timestamp,
}

/// An object's bytes, as a stream.
pub type Body = Box<dyn Read + Send>;

/// Returns the next page of a listing each time that it is called. After a transient error, the
/// next call asks for the same page.
pub type Listing = Box<dyn FnMut() -> Result<ListingPage, Error> + Send>;

/// As many entries of a listing as one request returns.
pub struct ListingPage {
    pub entries: Vec<Entry>,
    pub is_last: bool,
}

/// What a store supports. An S3 store keeps this as JSON, so that its server is probed only once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    pub conditions: Conditions,
    /// Whether bytes that do not match their checksum are refused.
    pub checksums: bool,
    /// Whether a key that ends in `/` can hold a page. `None` if a separate web server decides what is there.
    pub directory_keys: Option<bool>,
}

impl Capabilities {
    /// Those of a store that has every feature, and leaves it to a web server to find `index.html`.
    pub(crate) const FULL: Self = Self {
        conditions: Conditions::Honoured,
        checksums: true,
        directory_keys: None,
    };
}

/// What a store does with the condition on a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conditions {
    Honoured,
    /// Some Ceph releases match an ETag in `If-Match` only if it has no quotes.
    HonouredWithoutQuotes,
    Ignored,
    /// The config turns them off, so the client looks before it writes. That is enough for one publisher at a time.
    #[serde(skip)]
    CheckedByClient,
}

/// Whether a store may write test objects to find out its [`Capabilities`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probing {
    /// It returns what is known or assumed, less what the config turns off.
    Never,
    /// It first tests whatever a writer must be sure of.
    IfNeeded,
    /// It tests everything again, even what the config turns off.
    Always,
}

/// How soon a site must show new pages. GitHub Pages allows only a few deployments in an hour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Nothing else may be written for hours.
    Now,
    /// A later call will have them deployed, so this one may leave it to that.
    IfAllowed,
}
