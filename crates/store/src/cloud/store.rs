//! The blocking [`Store`] for Google Cloud and Azure, which runs the async requests on a runtime of its own.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use bytes::{Buf, Bytes};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nightwheel_core::{BestEffort, Digest, Hashing, Key, Page, Timestamp};
use object_store::client::HttpError;
use object_store::{Attribute, Attributes, MultipartUpload, ObjectMeta};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::Semaphore;

use super::connect::connect;
use super::location::CloudLocation;
use super::objects::Objects;
use super::signing::{CHECKSUM, checksum};
use crate::interface::has_bytes;
use crate::{Condition, ETag, Entry, Error, Head, Store, Written};

/// With Google's limit of 10,000 parts, this covers 156 GiB: more than the largest package allowed.
const PART_SIZE: u64 = 16 << 20;
/// How many parts all uploads together may hold in memory.
const MAX_PARTS_IN_MEMORY: usize = 5;

pub(super) struct CloudStore {
    runtime: Runtime,
    objects: Objects,
    part_permits: Semaphore,
}

impl CloudStore {
    pub(super) fn connect(location: &CloudLocation) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?;
        let address = location.to_string();
        let service_url = location.service_url().ok_or_else(|| location.denied(&address, "nothing names the account, so set `store.endpoint` to `https://ACCOUNT.blob.core.windows.net`"))?;
        let clients =
            connect(location, &service_url).map_err(|error| location.denied(&address, error))?;
        Ok(Self {
            runtime,
            objects: Objects {
                location: location.clone(),
                service_url,
                clients,
            },
            part_permits: Semaphore::new(MAX_PARTS_IN_MEMORY),
        })
    }

    /// Returns the URL at which the service itself serves the store.
    pub(super) fn url(&self) -> Option<url::Url> {
        self.objects.url(&"".parse().ok()?).parse().ok()
    }

    /// Whether the server refuses a wrong checksum.
    pub(super) fn test_checksums(&self, key: &Key) -> Result<bool, Error> {
        let wrong = vec![(CHECKSUM, checksum(b"other"))];
        let answer = self
            .runtime
            .block_on(self.objects.send_put(key, "probe".into(), wrong))?;
        Ok(answer.is_err_and(|refusal| refusal.status == hyper::StatusCode::BAD_REQUEST))
    }

    fn library_path(&self, key: &str) -> Result<object_store::path::Path, Error> {
        let path =
            object_store::path::Path::parse(format!("{}{key}", self.objects.location.prefix));
        path.map_err(|error| Error::Rejected {
            key: key.to_owned(),
            cause: error.to_string(),
        })
    }

    /// Returns `None` for a name that is not a valid key, because nightwheel did not write it.
    fn entry(&self, object: &ObjectMeta) -> Option<Entry> {
        let name = object
            .location
            .as_ref()
            .strip_prefix(&self.objects.location.prefix)?;
        // The library drops a final `/`, which only the key of a page has.
        let page = format!("{name}/index.html")
            .parse::<Page>()
            .ok()
            .filter(|page| !matches!(page, Page::Latest(_)));
        Some(Entry {
            key: page
                .and_then(|page| page.key().directory())
                .or_else(|| name.parse().ok())?,
            modified: object.last_modified,
        })
    }

    async fn upload_whole(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let _permit = self.part_permits.acquire().await;
        let bytes = fs_err::read(path)?;
        if Digest::of(&bytes) != digest {
            return Err(Error::file_changed(key, path));
        }
        self.objects
            .put(key, bytes.into(), &Condition::Always)
            .await
            .map(drop)
    }

    async fn upload_in_parts(
        &self,
        key: &Key,
        path: &Path,
        size: u64,
        digest: Digest,
    ) -> Result<(), Error> {
        let failed = |error| self.objects.location.failed(key.as_str(), &error);
        let attributes = Attributes::from_iter([
            (Attribute::ContentType, key.content_type()),
            (
                Attribute::CacheControl,
                self.objects.location.provider.cache_control(key),
            ),
        ]);
        let library = &self.objects.clients.library;
        let mut upload = library
            .put_multipart_opts(&self.library_path(key.as_str())?, attributes.into())
            .await
            .map_err(failed)?;
        let result = match self.send_parts(key, &mut *upload, path, size).await {
            Ok(sent) if sent == (digest, size) => upload.complete().await.map(drop).map_err(failed),
            Ok(_) => Err(Error::file_changed(key, path)),
            Err(error) => Err(error),
        };
        if result.is_err() {
            upload
                .abort()
                .await
                .best_effort("the service discards old parts");
        }
        result
    }

    /// Reads the parts in order, and sends several at once. Returns the digest and the size of what was sent.
    async fn send_parts(
        &self,
        key: &Key,
        upload: &mut dyn MultipartUpload,
        path: &Path,
        size: u64,
    ) -> Result<(Digest, u64), Error> {
        let mut reader = Hashing::new(fs_err::File::open(path)?);
        stream::iter(0..size.div_ceil(PART_SIZE))
            .then(|_| self.part_permits.acquire())
            .map(|permit| {
                let mut bytes = Vec::new();
                let sending = (&mut reader)
                    .take(PART_SIZE)
                    .read_to_end(&mut bytes)
                    .map(|_| upload.put_part(bytes.into()));
                async move {
                    let _permit = permit;
                    sending?
                        .await
                        .map_err(|error| self.objects.location.failed(key.as_str(), &error))
                }
            })
            .buffer_unordered(MAX_PARTS_IN_MEMORY)
            .try_collect::<()>()
            .await?;
        Ok(reader.finish())
    }
}

impl Store for CloudStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.runtime.block_on(self.objects.head(key))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        self.runtime.block_on(self.objects.get(key))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let Some(body) = self.runtime.block_on(self.objects.open(key, offset))? else {
            return Ok(None);
        };
        Ok(Some(Box::new(BlockingBody {
            stream: body.bytes_stream(),
            unread: Bytes::new(),
            runtime: self.runtime.handle().clone(),
        })))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        let written = self.runtime.block_on(self.objects.put(
            key,
            Bytes::copy_from_slice(bytes),
            condition,
        ))?;
        // A retry can conflict with its own first try, whose response was lost.
        if written == Written::Conflict && has_bytes(self, key, bytes)? {
            return Ok(Written::Done);
        }
        Ok(written)
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        match fs_err::metadata(path)?.len() {
            ..=PART_SIZE => self.runtime.block_on(self.upload_whole(key, path, digest)),
            size => self
                .runtime
                .block_on(self.upload_in_parts(key, path, size, digest)),
        }
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        self.runtime
            .block_on(self.objects.copy(from, to, condition))
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.runtime.block_on(self.objects.delete(key))
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.list_where(folder, &|_| true)
    }

    /// `keep` runs outside the runtime, so it may use the store.
    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        let mut listing = self
            .objects
            .clients
            .library
            .list(Some(&self.library_path(folder)?));
        let mut entries = Vec::new();
        while let Some(object) = self.runtime.block_on(listing.next()) {
            let object = object.map_err(|error| self.objects.location.failed(folder, &error))?;
            entries.extend(self.entry(&object).filter(keep));
        }
        Ok(entries)
    }

    /// Azure discards the parts of an unfinished upload after a week, and Google does so by a lifecycle rule.
    fn sweep_unfinished(&self, _: Timestamp) -> Result<usize, Error> {
        Ok(0)
    }

    fn has_directory_keys(&self) -> bool {
        self.objects.location.directory_keys
    }

    /// The services themselves honour conditions, but some emulators do not.
    fn must_be_probed(&self) -> bool {
        let url = &self.objects.service_url;
        !(url.ends_with(".googleapis.com") || url.ends_with(".blob.core.windows.net"))
    }
}

impl fmt::Display for CloudStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.objects.location.fmt(f)
    }
}

/// A response body as a blocking reader.
struct BlockingBody {
    stream: BoxStream<'static, Result<Bytes, HttpError>>,
    /// What has arrived and has not been read yet.
    unread: Bytes,
    runtime: Handle,
}

impl Read for BlockingBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.runtime.block_on(self.stream.next()) {
                Some(chunk) => self.unread = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
