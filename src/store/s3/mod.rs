//! A store in an S3 bucket, on AWS or a server like it.

pub(super) mod credentials;
mod idle;
mod multipart;
mod retry;

use std::fmt;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use aws_config::meta::region::RegionProviderChain;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig,
};
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ChecksumMode;
use base64::Engine;
use bytes::{Buf, Bytes};
use multipart::KnownDigest;
use retry::Failure;
use tokio::runtime::{Handle, Runtime};

use super::spool::Place;
use super::{Condition, Entry, Error, Head, Spool, Store, Tag, Written};
use crate::model::{Digest, Key, Timestamp};
use crate::support::http::{IDLE_TIMEOUT, with_causes};

#[derive(Debug, Clone)]
pub struct S3Location {
    pub bucket: String,
    /// Empty, or ending in `/`.
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Absent: on with a custom endpoint.
    pub path_style: Option<bool>,
    pub conditional_writes: bool,
    pub checksums: bool,
    pub directory_keys: bool,
    /// Without these, the usual AWS variables and profiles decide.
    pub credentials: Option<aws_sdk_s3::config::Credentials>,
}

pub struct S3Store {
    runtime: Runtime,
    client: Client,
    location: S3Location,
    /// Bounds the parts in memory, over all uploads.
    parts: tokio::sync::Semaphore,
    /// Whether the server has ever answered.
    answered: std::sync::atomic::AtomicBool,
}

fn checksum(digest: Digest) -> String {
    base64::engine::general_purpose::STANDARD.encode(digest.bytes())
}

fn time_of(time: Option<&aws_sdk_s3::primitives::DateTime>) -> Timestamp {
    time.and_then(|time| Timestamp::from_timestamp(time.secs(), 0))
        .unwrap_or(Timestamp::MAX_UTC)
}

impl S3Store {
    pub fn connect(location: &S3Location) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?;
        // The default chain would ask the instance metadata service for a region.
        let region = RegionProviderChain::first_try(location.region.clone().map(Region::new))
            .or_else(aws_config::environment::EnvironmentVariableRegionProvider::new())
            .or_else(aws_config::profile::ProfileFileRegionProvider::new())
            .or_else("us-east-1");
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(region);
        if let Some(credentials) = &location.credentials {
            loader = loader.credentials_provider(credentials.clone());
        }
        let shared = runtime.block_on(loader.load());
        let from_environment = std::env::var("AWS_ENDPOINT_URL_S3")
            .ok()
            .or_else(|| shared.endpoint_url().map(str::to_owned));
        let endpoint = location.endpoint.clone().or(from_environment);
        let mut config = aws_sdk_s3::config::Builder::from(&shared)
            .force_path_style(location.path_style.unwrap_or(endpoint.is_some()))
            // Checksums go in plain headers: some servers store the SDK's trailers as part of the body.
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            // The modules `idle` and `retry` take the place of these two.
            .interceptor(idle::ReportProgress)
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .retry_config(RetryConfig::disabled())
            .timeout_config(
                TimeoutConfig::builder()
                    .connect_timeout(Duration::from_secs(15))
                    .build(),
            );
        if let Some(endpoint) = &endpoint {
            config = config.endpoint_url(endpoint);
        }
        let location = S3Location {
            endpoint,
            region: shared.region().map(ToString::to_string),
            ..location.clone()
        };
        let parts = tokio::sync::Semaphore::new(multipart::PARTS_IN_MEMORY);
        Ok(Self {
            runtime,
            client: Client::from_conf(config.build()),
            location,
            parts,
            answered: false.into(),
        })
    }

    /// Where the bucket's own endpoint serves the store.
    pub fn url(&self) -> Option<url::Url> {
        let S3Location {
            bucket,
            prefix,
            endpoint,
            region,
            path_style,
            ..
        } = &self.location;
        let url = match endpoint
            .as_deref()
            .map(|endpoint| endpoint.trim_end_matches('/'))
        {
            Some(endpoint) if *path_style != Some(false) => format!("{endpoint}/{bucket}/{prefix}"),
            Some(endpoint) => format!(
                "{}/{prefix}",
                endpoint.replacen("://", &format!("://{bucket}."), 1)
            ),
            None => format!(
                "https://{bucket}.s3.{}.amazonaws.com/{prefix}",
                region.as_deref()?
            ),
        };
        url.parse().ok()
    }

    fn name(&self, key: &Key) -> String {
        format!("{}{key}", self.location.prefix)
    }

    /// The values of `If-Match` and `If-None-Match`.
    fn headers(&self, condition: &Condition) -> (Option<String>, Option<String>) {
        match condition {
            _ if !self.location.conditional_writes => (None, None),
            Condition::Always => (None, None),
            Condition::Absent => (None, Some("*".into())),
            Condition::Unchanged(tag) => (Some(tag.0.clone()), None),
        }
    }

    /// A store that cannot check a condition gets it checked here. That is enough for one publisher at a time.
    fn fails_unchecked(&self, key: &Key, condition: &Condition) -> Result<bool, Error> {
        Ok(!self.location.conditional_writes
            && *condition != Condition::Always
            && Condition::still(self.head(key)?.map(|head| head.tag)) != *condition)
    }

    /// `body` has the digest `digest`. The server is told to expect `stated`.
    async fn put_once(
        &self,
        key: &Key,
        body: ByteStream,
        (digest, stated): (Digest, Digest),
        condition: &Condition,
    ) -> Result<Written, Failure> {
        let (if_match, if_none_match) = self.headers(condition);
        let (must_match, must_be_absent) = (if_match.is_some(), if_none_match.is_some());
        let request = self
            .client
            .put_object()
            .bucket(&self.location.bucket)
            .key(self.name(key))
            .body(body);
        let request = request
            .content_type(key.content_type())
            .cache_control(key.cache_control());
        let request = request
            .set_if_match(if_match)
            .set_if_none_match(if_none_match);
        let request =
            request.set_checksum_sha256(self.location.checksums.then(|| checksum(stated)));
        match request
            .customize()
            .interceptor(KnownDigest(digest))
            .send()
            .await
            .map_err(Failure::from)
        {
            Ok(answer) if answer.e_tag.is_some() => Ok(Written::Done),
            Ok(_) => self.confirm_write(key, digest).await,
            Err(Failure::Condition) if must_match || must_be_absent => Ok(Written::Conflict),
            // AWS answers `If-Match` on a key that is gone with 404.
            Err(Failure::Absent) if must_match => Ok(Written::Conflict),
            Err(Failure::Condition | Failure::Absent) => Err(Failure::Transient(
                "it answered 404 or 412, which no condition explains".into(),
            )),
            Err(other) => Err(other),
        }
    }

    /// A success with no ETag may be a gateway's own, so the object is read back.
    async fn confirm_write(&self, key: &Key, digest: Digest) -> Result<Written, Failure> {
        if self
            .get_once(key)
            .await?
            .is_some_and(|(stored, _)| Digest::of(stored) == digest)
        {
            return Ok(Written::Done);
        }
        Err(Failure::Rejected(
            "it reported success for a write that did not take effect".into(),
        ))
    }

    /// An empty `If-Match` is no condition at all, so where conditions are used an ETag is required.
    fn tag(&self, e_tag: Option<String>) -> Result<Tag, Failure> {
        match e_tag {
            None if self.location.conditional_writes => Err(Failure::not_from_s3("ETag")),
            e_tag => Ok(Tag(e_tag.unwrap_or_default())),
        }
    }

    async fn head_once(&self, key: &Key) -> Result<Option<Head>, Failure> {
        let request = self
            .client
            .head_object()
            .bucket(&self.location.bucket)
            .key(self.name(key));
        let Some(head) = absent_as_none(request.send().await.map_err(Failure::from))? else {
            return Ok(None);
        };
        Ok(Some(Head {
            tag: self.tag(head.e_tag)?,
            size: head
                .content_length
                .ok_or_else(|| Failure::not_from_s3("Content-Length"))?
                .unsigned_abs(),
            headers: Some((
                head.content_type.unwrap_or_default(),
                head.cache_control.unwrap_or_default(),
            )),
        }))
    }

    async fn get_once(&self, key: &Key) -> Result<Option<(Vec<u8>, Tag)>, Failure> {
        let request = self
            .client
            .get_object()
            .bucket(&self.location.bucket)
            .key(self.name(key));
        let request =
            request.set_checksum_mode(self.location.checksums.then_some(ChecksumMode::Enabled));
        let Some(answer) = absent_as_none(request.send().await.map_err(Failure::from))? else {
            return Ok(None);
        };
        let body = answer
            .body
            .collect()
            .await
            .map_err(|error| Failure::Transient(with_causes(&error)))?;
        Ok(Some((body.to_vec(), self.tag(answer.e_tag)?)))
    }

    /// Whether the server takes a right checksum and refuses a wrong one.
    pub(super) fn checks_checksums(&self, key: &Key) -> Result<bool, Error> {
        self.put(key, b"probe", &Condition::Always)?;
        let digests = (Digest::of("probe"), Digest::of("other"));
        self.call(key, async || {
            match self
                .put_once(
                    key,
                    ByteStream::from_static(b"probe"),
                    digests,
                    &Condition::Always,
                )
                .await
            {
                Err(Failure::BadChecksum(_) | Failure::Rejected(_)) => Ok(true),
                other => other.map(|_| false),
            }
        })
    }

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

async fn body_of(place: &Place) -> io::Result<ByteStream> {
    match place {
        Place::Memory(bytes) => Ok(bytes.clone().into()),
        Place::Disk(file) => {
            let mut file = file.try_clone()?;
            file.rewind()?;
            ByteStream::read_from()
                .file(file.into())
                .buffer_size(1 << 18)
                .build()
                .await
                .map_err(io::Error::other)
        }
    }
}

fn absent_as_none<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(Failure::Absent | Failure::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl Store for S3Store {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.call(key, async || self.head_once(key).await)
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, Tag)>, Error> {
        self.call(key, async || self.get_once(key).await)
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let request = self
            .client
            .get_object()
            .bucket(&self.location.bucket)
            .key(self.name(key));
        let request = request.set_range((offset > 0).then(|| format!("bytes={offset}-")));
        let stream = self.call(key, async || {
            match request.clone().send().await.map_err(Failure::from) {
                Err(Failure::PastEnd) if offset > 0 => Ok(Some(ByteStream::default())),
                Ok(answer) => self.tag(answer.e_tag).map(|_| Some(answer.body)),
                Err(failure) => absent_as_none(Err(failure)),
            }
        })?;
        Ok(stream.map(|stream| {
            Box::new(Body {
                stream,
                chunk: Bytes::new(),
                runtime: self.runtime.handle().clone(),
            }) as _
        }))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        let written = self.put_spool(key, &bytes.to_vec().into(), condition)?;
        // A retry can lose to its own first attempt, whose answer was lost.
        let same = written == Written::Conflict
            && self.get(key)?.is_some_and(|(stored, _)| stored == bytes);
        Ok(if same { Written::Done } else { written })
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        if self.fails_unchecked(key, condition)? {
            return Ok(Written::Conflict);
        }
        // The request shares the file's position, so nothing else may read until it is done.
        let place = spool.place();
        self.call(key, async || {
            let body = body_of(&place)
                .await
                .map_err(|error| Failure::Transient(with_causes(&error)))?;
            self.put_once(key, body, (spool.digest, spool.digest), condition)
                .await
        })
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let size = fs_err::metadata(path)?.len();
        self.runtime
            .block_on(self.upload(key, path, size, digest))?;
        self.confirm_size(key, size)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let size = self
            .head(from)?
            .ok_or_else(|| Error::Missing {
                key: from.to_string(),
            })?
            .size;
        if self.fails_unchecked(to, condition)? {
            return Ok(Written::Conflict);
        }
        self.runtime
            .block_on(self.copy_in_parts(from, to, size, condition))
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        // One by one: servers disagree on the checksum that a batch delete needs.
        let request = self
            .client
            .delete_object()
            .bucket(&self.location.bucket)
            .key(self.name(key));
        self.call(key, async || {
            match request.clone().send().await.map_err(Failure::from) {
                // Some servers answer 404 for a key that is gone, and so does a gateway that lost the request.
                Err(Failure::Absent | Failure::NotFound(_)) => match self.head_once(key).await? {
                    Some(_) => Err(Failure::Transient(
                        "it answered 404, and still has the object".into(),
                    )),
                    None => Ok(()),
                },
                other => other.map(drop),
            }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.list_where(folder, &|_| true)
    }

    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        let prefix = &self.location.prefix;
        let mut request = self
            .client
            .list_objects_v2()
            .bucket(&self.location.bucket)
            .prefix(format!("{prefix}{folder}"));
        let mut entries = Vec::new();
        loop {
            let page = self.call(&folder, async || match request.clone().send().await? {
                page if page.name.is_none() && page.is_truncated.is_none() => {
                    Err(Failure::not_from_s3("listing"))
                }
                page => Ok(page),
            })?;
            // A name that is no key was not written by nightwheel.
            entries.extend(page.contents().iter().filter_map(|object| {
                Some(Entry {
                    key: object.key()?.strip_prefix(prefix)?.parse().ok()?,
                    modified: time_of(object.last_modified()),
                })
                .filter(keep)
            }));
            match page.next_continuation_token {
                _ if page.is_truncated != Some(true) => return Ok(entries),
                Some(token) => request = request.continuation_token(token),
                None => {
                    return Err(Error::Rejected {
                        key: folder.to_owned(),
                        cause: "its listing stops short, with no way to go on".into(),
                    });
                }
            }
        }
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        self.runtime.block_on(self.abort_older_than(time))
    }

    fn has_directory_keys(&self) -> bool {
        self.location.directory_keys
    }

    fn must_be_probed(&self) -> bool {
        self.location.conditional_writes
    }
}

impl fmt::Display for S3Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "s3://{}/{}",
            self.location.bucket,
            self.location.prefix.trim_end_matches('/')
        )
    }
}

/// An object's body as a blocking reader.
struct Body {
    stream: ByteStream,
    chunk: Bytes,
    runtime: Handle,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self
                .runtime
                .block_on(async { tokio::time::timeout(IDLE_TIMEOUT, self.stream.next()).await })?
            {
                Some(chunk) => self.chunk = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        let count = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
