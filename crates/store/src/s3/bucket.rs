//! The requests for single objects and for listings. A method whose name ends in `_once` does not
//! retry, and is meant for [`Bucket::retry`].

use std::fmt::Display;
use std::sync::OnceLock;

use aws_sdk_s3::Client;
use aws_sdk_s3::primitives::{ByteStream, DateTime};
use aws_sdk_s3::types::{ChecksumMode, Object};
use nightwheel_core::http::with_causes;
use nightwheel_core::{Digest, Key, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::buffers::Buffers;
use super::checksum::{KnownDigest, checksum};
use super::failure::{Failure, absent_as_none};
use super::location::S3Location;
use super::quirks::{Conditions, Quirks};
use super::retry::{Latency, Retrier};
use crate::{Condition, ETag, Entry, Error, Head, Written};

/// How many parts all uploads together may hold in memory.
pub(super) const MAX_PARTS_IN_MEMORY: usize = 5;

/// An async client for the store's prefix in a bucket.
pub(super) struct Bucket {
    pub(super) client: Client,
    /// The location, with the endpoint and the region that are really used.
    pub(super) location: S3Location,
    /// One permit for each part that is in memory.
    pub(super) part_permits: Semaphore,
    pub(super) buffers: Buffers,
    retrier: Retrier,
    /// `None` until they have been read or probed.
    pub(super) quirks: Mutex<Option<Quirks>>,
    /// Set once the store has been found to keep none.
    pub(super) lacks_quirks: OnceLock<()>,
}

/// The body of a `PUT`.
pub(super) struct Payload {
    pub(super) stream: ByteStream,
    /// The digest of the stream.
    pub(super) digest: Digest,
    /// The digest that the server is told to check. Only the probe makes it differ.
    pub(super) claimed_digest: Digest,
}

impl Payload {
    pub(super) fn new(stream: ByteStream, digest: Digest) -> Self {
        Self {
            stream,
            digest,
            claimed_digest: digest,
        }
    }
}

/// The headers that make a write conditional.
#[derive(Default)]
pub(super) struct Preconditions {
    pub(super) if_match: Option<String>,
    pub(super) if_none_match: Option<String>,
}

/// Up to 1,000 entries of a listing.
pub(super) struct ListingPage {
    pub(super) entries: Vec<Entry>,
    /// The token for the next page. `None` on the last one.
    pub(super) next_token: Option<String>,
}

/// A missing time counts as the far future, so that garbage collection never takes it for old.
pub(super) fn timestamp(time: Option<&DateTime>) -> Timestamp {
    time.and_then(|time| Timestamp::from_timestamp(time.secs(), 0))
        .unwrap_or(Timestamp::MAX_UTC)
}

impl Bucket {
    pub(super) fn new(client: Client, location: S3Location) -> Self {
        Self {
            client,
            location,
            part_permits: Semaphore::new(MAX_PARTS_IN_MEMORY),
            buffers: Buffers::default(),
            retrier: Retrier::default(),
            quirks: Mutex::default(),
            lacks_quirks: OnceLock::new(),
        }
    }

    fn quirks(&self) -> Quirks {
        self.quirks.lock().unwrap_or(Quirks::NONE)
    }

    pub(super) fn uses_checksums(&self) -> bool {
        self.location.checksums && self.quirks().checksums
    }

    /// Whether checksums are sent, and a probe has seen the server refuse a wrong one.
    pub(super) fn is_known_to_check_checksums(&self) -> bool {
        self.location.checksums && self.quirks.lock().is_some_and(|it| it.checksums)
    }

    /// Returns an object's key in the bucket, which starts with the store's prefix.
    pub(super) fn full_key(&self, key: &Key) -> String {
        format!("{}{key}", self.location.prefix)
    }

    /// Sends a request with retries. `key` is for the error message.
    pub(super) async fn retry<T>(
        &self,
        key: &dyn Display,
        latency: Latency,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let result = self.retrier.run(latency, request).await;
        result.map_err(|failure| failure.into_error(&self.location.bucket, key.to_string()))
    }

    /// Returns the headers for `condition`. There are none if the server cannot check them.
    pub(super) fn preconditions(&self, condition: &Condition) -> Preconditions {
        let mut headers = Preconditions::default();
        if self.location.conditional_writes {
            match condition {
                Condition::Always => {}
                Condition::Absent => headers.if_none_match = Some("*".into()),
                Condition::Unchanged(etag)
                    if self.quirks().conditions == Conditions::HonouredWithoutQuotes =>
                {
                    headers.if_match = Some(etag.as_str().trim_matches('"').into());
                }
                Condition::Unchanged(etag) => headers.if_match = Some(etag.as_str().into()),
            }
        }
        headers
    }

    /// Returns the checksum to send with a body, unless checksums are turned off.
    pub(super) fn checksum(&self, digest: Digest) -> Option<String> {
        self.uses_checksums().then(|| checksum(digest))
    }

    /// An empty `If-Match` is no condition at all, so an ETag is required where conditions are used.
    fn etag(&self, header: Option<String>) -> Result<ETag, Failure> {
        if header.is_none() && self.location.conditional_writes {
            return Err(Failure::not_from_s3("ETag"));
        }
        Ok(ETag(header.unwrap_or_default()))
    }

    pub(super) async fn head_once(&self, key: &Key) -> Result<Option<Head>, Failure> {
        let request = self
            .client
            .head_object()
            .bucket(&self.location.bucket)
            .key(self.full_key(key));
        let Some(response) = absent_as_none(request.send().await)? else {
            return Ok(None);
        };
        let tag = self.etag(response.e_tag)?;
        let Some(size) = response.content_length else {
            return Err(Failure::not_from_s3("Content-Length"));
        };
        Ok(Some(Head {
            tag,
            size: size.unsigned_abs(),
            headers: Some((
                response.content_type.unwrap_or_default(),
                response.cache_control.unwrap_or_default(),
            )),
        }))
    }

    pub(super) async fn get_once(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Failure> {
        let request = self
            .client
            .get_object()
            .bucket(&self.location.bucket)
            .key(self.full_key(key))
            .set_checksum_mode(self.uses_checksums().then_some(ChecksumMode::Enabled));
        let Some(response) = absent_as_none(request.send().await)? else {
            return Ok(None);
        };
        match response.body.collect().await {
            Ok(body) => Ok(Some((body.to_vec(), self.etag(response.e_tag)?))),
            Err(error) => Err(Failure::Transient(with_causes(&error))),
        }
    }

    pub(super) async fn open_once(
        &self,
        key: &Key,
        offset: u64,
    ) -> Result<Option<ByteStream>, Failure> {
        let mut request = self
            .client
            .get_object()
            .bucket(&self.location.bucket)
            .key(self.full_key(key));
        if offset > 0 {
            request = request.range(format!("bytes={offset}-"));
        }
        match absent_as_none(request.send().await) {
            Ok(Some(response)) => {
                // A page that a gateway made up has no ETag.
                self.etag(response.e_tag)?;
                Ok(Some(response.body))
            }
            Ok(None) => Ok(None),
            Err(Failure::PastEnd) if offset > 0 => Ok(Some(ByteStream::default())),
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn put_once(
        &self,
        key: &Key,
        payload: Payload,
        condition: &Condition,
    ) -> Result<Written, Failure> {
        let headers = self.preconditions(condition);
        let must_match = headers.if_match.is_some();
        let is_conditional = must_match || headers.if_none_match.is_some();
        let request = self
            .client
            .put_object()
            .bucket(&self.location.bucket)
            .key(self.full_key(key))
            .body(payload.stream)
            .content_type(key.content_type())
            .cache_control(key.cache_control())
            .set_if_match(headers.if_match)
            .set_if_none_match(headers.if_none_match)
            .set_checksum_sha256(self.checksum(payload.claimed_digest))
            .customize()
            .interceptor(KnownDigest(payload.digest));
        match request.send().await.map_err(Failure::from) {
            Ok(response) if response.e_tag.is_some() => Ok(Written::Done),
            // A success with no ETag may come from a gateway.
            Ok(_) => self.confirm_write(key, payload.digest).await,
            Err(Failure::PreconditionFailed) if is_conditional => Ok(Written::Conflict),
            // AWS answers `If-Match` on a deleted key with 404.
            Err(Failure::Absent) if must_match => Ok(Written::Conflict),
            Err(Failure::PreconditionFailed | Failure::Absent) => Err(Failure::Transient(
                "it answered 404 or 412, which no condition explains".into(),
            )),
            Err(failure) => Err(failure),
        }
    }

    /// Reads an object back, to see that a write took effect.
    async fn confirm_write(&self, key: &Key, digest: Digest) -> Result<Written, Failure> {
        match self.get_once(key).await? {
            Some((stored, _)) if Digest::of(&stored) == digest => Ok(Written::Done),
            _ => Err(Failure::Rejected(
                "it reported success for a write that did not take effect".into(),
            )),
        }
    }

    /// Objects are deleted one by one, because servers disagree on the checksum that a batch needs.
    pub(super) async fn delete_once(&self, key: &Key) -> Result<(), Failure> {
        let request = self
            .client
            .delete_object()
            .bucket(&self.location.bucket)
            .key(self.full_key(key));
        // Some servers answer 404 for a deleted key, but so does a gateway that lost the request.
        let was_not_found = absent_as_none(request.send().await)?.is_none();
        if was_not_found && self.head_once(key).await?.is_some() {
            return Err(Failure::Transient(
                "it answered 404, and still has the object".into(),
            ));
        }
        Ok(())
    }

    /// Returns one page of the objects below `folder`. `token` is `None` for the first page.
    pub(super) async fn list_page(
        &self,
        folder: &str,
        token: Option<&str>,
    ) -> Result<ListingPage, Error> {
        let request = self
            .client
            .list_objects_v2()
            .bucket(&self.location.bucket)
            .prefix(format!("{}{folder}", self.location.prefix))
            .set_continuation_token(token.map(str::to_owned));
        let send = async || {
            let page = request.clone().send().await?;
            if page.name.is_none() && page.is_truncated.is_none() {
                return Err(Failure::not_from_s3("listing"));
            }
            Ok(page)
        };
        let page = self.retry(&folder, Latency::Normal, send).await?;
        let objects = page.contents().iter();
        let entries = objects.filter_map(|object| self.entry(object)).collect();
        let next_token = match page.next_continuation_token {
            _ if page.is_truncated != Some(true) => None,
            Some(token) => Some(token),
            None => {
                return Err(Error::Rejected {
                    key: folder.to_owned(),
                    cause: "its listing is truncated, and has no continuation token".into(),
                });
            }
        };
        Ok(ListingPage {
            entries,
            next_token,
        })
    }

    /// Returns `None` for a name that is not a valid key, because nightwheel did not write it.
    fn entry(&self, object: &Object) -> Option<Entry> {
        let name = object.key()?.strip_prefix(&self.location.prefix)?;
        Some(Entry {
            key: name.parse().ok()?,
            modified: timestamp(object.last_modified()),
        })
    }
}
