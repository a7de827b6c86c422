//! The blocking [`Store`] for an S3 bucket, which runs the async requests on a runtime of its own.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use aws_sdk_s3::primitives::ByteStream;
use nightwheel_core::http::with_causes;
use nightwheel_core::{Digest, Key, Timestamp};
use tokio::runtime::Runtime;

use super::body::{BlockingBody, stream_of};
use super::bucket::{Bucket, Payload};
use super::connect::connect;
use super::failure::Failure;
use super::location::S3Location;
use super::quirks::{Conditions, Quirks};
use super::retry::Latency;
use super::upload::LocalFile;
use crate::interface::has_bytes;
use crate::{Condition, ETag, Entry, Error, Head, Spool, Store, Written};

/// A store in an S3 bucket. It retries each request after a transient failure.
///
/// It blocks on a Tokio runtime of its own, so it must not be created, called, read from or dropped
/// in async code, where Tokio would panic. Use `tokio::task::spawn_blocking` there.
pub struct S3Store {
    runtime: Arc<Runtime>,
    pub(super) bucket: Bucket,
}

impl S3Store {
    /// Sets up the client. No request is sent to the bucket yet.
    pub fn connect(location: &S3Location) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?;
        let bucket = runtime.block_on(connect(location))?;
        Ok(Self {
            runtime: Arc::new(runtime),
            bucket,
        })
    }

    /// Returns the same store, which uses exactly the features that `quirks` allow.
    pub(super) fn with_features(&self, quirks: Quirks) -> Self {
        let location = S3Location {
            conditional_writes: quirks.conditions != Conditions::Ignored,
            checksums: true,
            directory_keys: true,
            ..self.bucket.location.clone()
        };
        let bucket = Bucket::new(self.bucket.client.clone(), location);
        *bucket.quirks.lock() = Some(quirks);
        Self {
            runtime: self.runtime.clone(),
            bucket,
        }
    }

    /// Returns the URL at which the bucket's own endpoint serves the store.
    pub fn url(&self) -> Option<url::Url> {
        self.bucket.location.public_address()
    }

    /// Sends a request with retries, and waits for it.
    fn call<T>(
        &self,
        key: &Key,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let retried = self.bucket.retry(key, Latency::Normal, request);
        self.runtime.block_on(retried)
    }

    /// Checks a condition here if the server cannot, and returns whether the write may go ahead.
    /// That check is not atomic, so it is enough only for one publisher at a time.
    fn may_write(&self, key: &Key, condition: &Condition) -> Result<bool, Error> {
        Ok(self.bucket.location.conditional_writes || condition.holds(|| self.head(key))?)
    }

    /// Whether the server accepts a right checksum and refuses a wrong one.
    pub(super) fn test_checksums(&self, key: &Key) -> Result<bool, Error> {
        const BODY: &[u8] = b"probe";
        self.put(key, BODY, &Condition::Always)?;
        self.call(key, async || {
            let payload = Payload {
                stream: ByteStream::from_static(BODY),
                digest: Digest::of(BODY),
                claimed_digest: Digest::of("other"),
            };
            match self.bucket.put_once(key, payload, &Condition::Always).await {
                Ok(_) => Ok(false),
                Err(Failure::BadChecksum(_) | Failure::Rejected(_)) => Ok(true),
                Err(failure) => Err(failure),
            }
        })
    }

    /// Checks that an upload has left an object of the right size.
    ///
    /// A bad object is never deleted here: by then another uploader may have written and listed a
    /// good one. The next upload overwrites it, or garbage collection removes it.
    fn confirm_size(&self, key: &Key, size: u64) -> Result<(), Error> {
        let cause = match self.head(key)? {
            Some(head) if head.size == size => return Ok(()),
            Some(head) => format!("{size} bytes were sent and {} are stored", head.size),
            None => "the store does not have it after the upload".into(),
        };
        Err(Error::Damaged {
            key: key.to_string(),
            cause,
        })
    }
}

impl Store for S3Store {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.call(key, async || self.bucket.head_once(key).await)
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.call(key, async || self.bucket.get_once(key).await)
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let request = async || self.bucket.open_once(key, offset).await;
        let Some(stream) = self.call(key, request)? else {
            return Ok(None);
        };
        let body = BlockingBody::new(stream, self.runtime.handle().clone());
        Ok(Some(Box::new(body)))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        let written = self.put_spool(key, &bytes.to_vec().into(), condition)?;
        // A retry can conflict with its own first try, whose response was lost.
        if written == Written::Conflict && has_bytes(self, key, bytes)? {
            return Ok(Written::Done);
        }
        Ok(written)
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        if !self.may_write(key, condition)? {
            return Ok(Written::Conflict);
        }
        // The request shares the file's position, so nothing else may read until it is done.
        let spool = spool.unshared_if_small();
        let storage = spool.lock();
        self.call(key, async || {
            let stream = stream_of(&storage)
                .await
                .map_err(|error| Failure::Transient(with_causes(&error)))?;
            let payload = Payload::new(stream, spool.digest);
            self.bucket.put_once(key, payload, condition).await
        })
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let size = fs_err::metadata(path)?.len();
        let file = LocalFile { path, size, digest };
        self.runtime.block_on(self.bucket.upload(key, file))?;
        // The answer to a single request with a checksum proves that the object has arrived whole.
        if file.is_sent_whole() && self.bucket.is_known_to_check_checksums() {
            return Ok(());
        }
        self.confirm_size(key, size)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let source = self.head(from)?.ok_or_else(|| Error::missing(from))?;
        if !self.may_write(to, condition)? {
            return Ok(Written::Conflict);
        }
        let copy = self.bucket.copy(from, to, source.size, condition);
        self.runtime.block_on(copy)
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.call(key, async || self.bucket.delete_once(key).await)
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.list_where(folder, &|_| true)
    }

    /// Each page is retried on its own. `keep` runs outside the runtime, so it may use the store.
    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        let mut token = None;
        loop {
            let request = self.bucket.list_page(folder, token.as_deref());
            let page = self.runtime.block_on(request)?;
            entries.extend(page.entries.into_iter().filter(keep));
            token = page.next_token;
            if token.is_none() {
                return Ok(entries);
            }
        }
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        self.runtime.block_on(self.bucket.abort_older_than(time))
    }

    fn has_directory_keys(&self) -> bool {
        // If the store cannot be read, the caller's next request says so.
        let quirks = self.kept_quirks().ok().flatten();
        self.bucket.location.directory_keys && quirks.unwrap_or(Quirks::NONE).directory_keys
    }

    fn must_be_probed(&self) -> bool {
        self.bucket.location.conditional_writes
    }

    fn prepare_for_writing(&self) -> Result<bool, Error> {
        // A server that failed this test may have been upgraded since.
        let is_usable = |it: &Quirks| {
            it.conditions != Conditions::Ignored || !self.bucket.location.conditional_writes
        };
        let quirks = match self.kept_quirks()?.filter(is_usable) {
            Some(quirks) => quirks,
            None => self.probe_and_save()?,
        };
        Ok(quirks.conditions != Conditions::Ignored)
    }
}

impl fmt::Display for S3Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let S3Location { bucket, prefix, .. } = &self.bucket.location;
        write!(f, "s3://{bucket}/{}", prefix.trim_end_matches('/'))
    }
}
