//! The [`Store`] trait, and the operations that are built on it for every store.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use nightwheel_core::{Cancel, Digest, Key, Timestamp, http};

use crate::error::Error;
use crate::object::{Condition, ETag, Entry, Head, Written};
use crate::spool::Spool;

/// A map from keys to objects, which several processes may use at once.
///
/// - Every write is atomic: a reader sees the old object or the new one, and never a part.
/// - A write that has returned is durable, and every later read and listing sees it.
/// - A write that returns an error may still have taken effect, or may take effect later.
/// - A store that keeps headers sets the `Content-Type` and `Cache-Control` that the key calls for.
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
    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error>;

    /// Writes an object if `condition` holds. If it does not hold but the object already has these
    /// bytes, the result is [`Written::Done`] too, so that the write is safe to retry.
    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error>;

    /// Like [`put`](Self::put), for bytes of any length. It need not compare the bytes, so a retry
    /// may report a conflict with its own first try, whose response was lost.
    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        self.put(key, &spool.to_vec()?, condition)
    }

    /// Uploads a file of any size, and replaces any object at `key`. If the file does not have this
    /// digest, nothing is written and the error is [`Error::Damaged`].
    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error>;

    /// Copies an object inside the store, if `condition` holds for `to`. A missing source is
    /// [`Error::Missing`]. A retry may report a conflict with its own first try.
    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error>;

    /// Deletes an object. Deleting one that does not exist succeeds.
    fn delete(&self, key: &Key) -> Result<(), Error>;

    /// Returns every object below `folder`, at any depth, or an error: never a partial listing.
    /// `folder` is empty or ends in `/`. Names that are not valid keys are left out.
    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error>;

    /// Like [`list`](Self::list), for the objects that `keep` accepts. `keep` is called once for
    /// each object. A store should override this, so that the others are never all in memory.
    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        Ok(self.list(folder)?.into_iter().filter(keep).collect())
    }

    /// Deletes the leftovers of writes that began before `time` and never finished, such as
    /// temporary files and multipart uploads. Returns how many writes there were.
    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error>;

    /// Frees any space that the store keeps in reserve, so that pruning can commit on a full disk.
    fn release_reserve(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether an index page must also be stored under the key that ends in `/`, because the
    /// server does not look for `index.html` there.
    fn has_directory_keys(&self) -> bool {
        false
    }

    /// Whether the server might ignore the condition on a write. If so, a writer first checks that
    /// with [`honours_conditions`](crate::honours_conditions).
    fn must_be_probed(&self) -> bool {
        false
    }

    /// Whether anything but a probe may have been written since the store was opened.
    fn may_have_written(&self) -> bool {
        true
    }

    /// Lets a store adapt itself to its server, before the first write of a run. Returns whether that has also shown the
    /// server to honour conditions, so that the writer need not check.
    fn prepare_for_writing(&self) -> Result<bool, Error> {
        Ok(false)
    }
}

/// Whether an object has exactly these bytes. [`Store::put`] asks this after a conflict.
pub(super) fn has_bytes(store: &dyn Store, key: &Key, bytes: &[u8]) -> Result<bool, Error> {
    Ok(store.get(key)?.is_some_and(|(stored, _)| stored == bytes))
}

impl dyn Store {
    /// Returns the same store, which stops waiting for its requests once `cancel` is cancelled.
    pub fn cancelled_by(self: &std::sync::Arc<Self>, cancel: &Cancel) -> std::sync::Arc<Self> {
        crate::Layer::wrap(crate::Cancellable(cancel.clone()), self.clone())
    }

    /// Whether the server ignores the condition on a write. A writer asks this before its first write.
    pub fn ignores_conditions(&self) -> Result<bool, Error> {
        Ok(!self.prepare_for_writing()?
            && self.must_be_probed()
            && !crate::honours_conditions(self)?)
    }

    /// Writes an object, whatever was there before.
    pub fn overwrite(&self, key: &Key, bytes: impl Into<Spool>) -> Result<(), Error> {
        match self.put_spool(key, &bytes.into(), &Condition::Always)? {
            Written::Done => Ok(()),
            Written::Conflict => Err(Error::Damaged {
                key: key.to_string(),
                cause: "the store reported a conflict for a write with no condition".into(),
            }),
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
