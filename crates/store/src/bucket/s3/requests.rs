//! The client for an S3 bucket, and its requests for single objects and listings. Each is sent once.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::primitives::{ByteStream, DateTime};
use aws_sdk_s3::types::{ChecksumMode, Object};
use base64::Engine;
use nightwheel_core::http::{IDLE_TIMEOUT, with_causes};
use nightwheel_core::{Digest, Key, Timestamp};
use parking_lot::Mutex;

use super::body::{KnownDigest, unless_idle};
use super::failure::{Failure, absent_as_none};
use crate::bucket::BucketLocation;
use crate::bucket::runtime::wait;
use crate::bucket::upload::PartBuffers;
use crate::error::Error;
use crate::retry::Retry;
use crate::store::{Capabilities, Condition, Conditions, ETag, Entry, Head, Written};

/// A store in an S3 bucket. Clones share their connections and what they know of the server.
#[derive(Clone)]
pub(crate) struct S3Store {
    pub(super) client: Client,
    /// The location, with the endpoint and the region that are really used.
    pub(super) location: Arc<BucketLocation>,
    /// For the steps of an operation that takes several requests.
    pub(super) retry: Retry,
    pub(super) buffers: Arc<PartBuffers>,
    pub(super) probed: Arc<Mutex<Probed>>,
}

/// What a probe has found out about the server, in this run or an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probed {
    /// The store has not been asked for an earlier run's record.
    Unread,
    /// It has none.
    Never,
    Found(Capabilities),
}

/// The headers that make a write conditional.
#[derive(Default)]
pub(super) struct Preconditions {
    pub(super) if_match: Option<String>,
    pub(super) if_none_match: Option<String>,
}

/// The body of a `PUT`.
pub(super) struct Payload {
    pub(super) stream: ByteStream,
    /// The digest of the stream.
    pub(super) digest: Digest,
    /// The digest that the server is told to check. Only the probe makes it differ.
    pub(super) claimed_digest: Digest,
    /// By default it is the one that the key calls for.
    pub(super) content_type: Option<&'static str>,
}

impl Payload {
    pub(super) fn new(stream: ByteStream, digest: Digest) -> Self {
        Self {
            stream,
            digest,
            claimed_digest: digest,
            content_type: None,
        }
    }
}

/// A missing time counts as the far future, so that garbage collection never takes it for old.
pub(super) fn timestamp(time: Option<&DateTime>) -> Timestamp {
    time.and_then(|time| Timestamp::from_timestamp(time.secs(), 0))
        .unwrap_or(Timestamp::MAX_UTC)
}

impl S3Store {
    pub(super) fn found(&self) -> Option<Capabilities> {
        match *self.probed.lock() {
            Probed::Found(found) => Some(found),
            Probed::Unread | Probed::Never => None,
        }
    }

    /// Returns what requests use: all that the server is not known to lack, and the config does not turn off.
    pub(super) fn in_use(&self) -> Capabilities {
        let server = &self.location.server;
        let found = self.found().unwrap_or(Capabilities::FULL);
        Capabilities {
            conditions: if server.conditional_writes {
                found.conditions
            } else {
                Conditions::CheckedByClient
            },
            checksums: server.checksums && found.checksums,
            directory_keys: Some(server.directory_keys && found.directory_keys != Some(false)),
        }
    }

    /// Sends a request and waits for it.
    pub(super) fn send<T>(
        &self,
        request: impl Future<Output = Result<T, impl Into<Failure>>>,
    ) -> Result<T, Failure> {
        self.send_within(IDLE_TIMEOUT, request)
    }

    /// Like [`Self::send`], with another limit on the time in which no bytes move.
    pub(super) fn send_within<T>(
        &self,
        idle_timeout: Duration,
        request: impl Future<Output = Result<T, impl Into<Failure>>>,
    ) -> Result<T, Failure> {
        let watched = unless_idle(idle_timeout, Box::pin(request));
        match wait(&self.retry.cancel, &self.location.bucket, watched) {
            Ok(Some(result)) => result.map_err(Into::into),
            Ok(None) => Err(Failure::Silent(idle_timeout)),
            Err(_) => Err(Failure::Cancelled),
        }
    }

    /// Reports the result of a request about `key`, which the wrapper may then retry.
    pub(super) fn report<T>(
        &self,
        key: impl Display,
        result: Result<T, Failure>,
    ) -> Result<T, Error> {
        result.map_err(|failure| failure.into_error(&self.location.bucket, key))
    }

    /// Retries one step of an operation, so that a failure does not restart all of it.
    pub(super) fn step<T>(
        &self,
        key: impl Display,
        mut send: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        self.retry.run(|| self.report(&key, send()))
    }

    /// Returns the headers for `condition`. There are none if the server cannot check them.
    pub(super) fn preconditions(&self, condition: &Condition) -> Preconditions {
        let mut headers = Preconditions::default();
        match (condition, self.in_use().conditions) {
            (Condition::Always, _) | (_, Conditions::CheckedByClient) => {}
            (Condition::Absent, _) => headers.if_none_match = Some("*".into()),
            (Condition::Unchanged(etag), Conditions::HonouredWithoutQuotes) => {
                headers.if_match = Some(etag.as_str().trim_matches('"').into());
            }
            (Condition::Unchanged(etag), _) => headers.if_match = Some(etag.as_str().into()),
        }
        headers
    }

    /// Checks a condition here if the server cannot, and returns whether the write may go ahead.
    pub(super) fn may_write(&self, key: &Key, condition: &Condition) -> Result<bool, Failure> {
        Ok(self.location.server.conditional_writes || condition.holds(|| self.head_object(key))?)
    }

    /// Returns the value of `x-amz-checksum-sha256` for a body, unless checksums are turned off.
    pub(super) fn checksum(&self, digest: Digest) -> Option<String> {
        let encode = || base64::engine::general_purpose::STANDARD.encode(digest.bytes());
        self.in_use().checksums.then(encode)
    }

    /// An empty `If-Match` is no condition at all, so an ETag is required where conditions are used.
    fn etag(&self, header: Option<String>) -> Result<ETag, Failure> {
        if header.is_none() && self.location.server.conditional_writes {
            return Err(Failure::not_from_s3("ETag"));
        }
        Ok(ETag(header.unwrap_or_default()))
    }

    pub(super) fn head_object(&self, key: &Key) -> Result<Option<Head>, Failure> {
        let request = self
            .client
            .head_object()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(key));
        let Some(response) = absent_as_none(self.send(request.send()))? else {
            return Ok(None);
        };
        let tag = self.etag(response.e_tag)?;
        let Some(size) = response.content_length else {
            return Err(Failure::not_from_s3("Content-Length"));
        };
        Ok(Some(Head {
            shows_token: false,
            tag,
            size: size.unsigned_abs(),
            headers: Some((
                response.content_type.unwrap_or_default(),
                response.cache_control.unwrap_or_default(),
            )),
        }))
    }

    pub(super) fn get_object(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Failure> {
        let request = self
            .client
            .get_object()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(key))
            .set_checksum_mode(self.in_use().checksums.then_some(ChecksumMode::Enabled));
        let read = async {
            let response = request.send().await?;
            match response.body.collect().await {
                Ok(body) => Ok((body.to_vec(), self.etag(response.e_tag)?)),
                Err(error) => Err(Failure::Transient(with_causes(&error))),
            }
        };
        absent_as_none(self.send(read))
    }

    pub(super) fn open_object(
        &self,
        key: &Key,
        offset: u64,
    ) -> Result<Option<ByteStream>, Failure> {
        let mut request = self
            .client
            .get_object()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(key));
        if offset > 0 {
            request = request.range(format!("bytes={offset}-"));
        }
        match absent_as_none(self.send(request.send())) {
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

    pub(super) fn put_object(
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
            .key(self.location.full_key(key))
            .body(payload.stream)
            .content_type(payload.content_type.unwrap_or(key.content_type()))
            .cache_control(key.cache_control())
            .set_if_match(headers.if_match)
            .set_if_none_match(headers.if_none_match)
            .set_checksum_sha256(self.checksum(payload.claimed_digest))
            .customize()
            .interceptor(KnownDigest(payload.digest));
        match self.send(request.send()) {
            Ok(response) if response.e_tag.is_some() => Ok(Written::Done),
            // A success with no ETag may come from a gateway.
            Ok(_) => self.confirm_write(key, payload.digest),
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
    fn confirm_write(&self, key: &Key, digest: Digest) -> Result<Written, Failure> {
        match self.get_object(key)? {
            Some((stored, _)) if Digest::of(&stored) == digest => Ok(Written::Done),
            _ => Err(Failure::Rejected(
                "it reported success for a write that did not take effect".into(),
            )),
        }
    }

    /// Objects are deleted one by one, because servers disagree on the checksum that a batch needs.
    pub(super) fn delete_object(&self, key: &Key) -> Result<(), Failure> {
        let request = self
            .client
            .delete_object()
            .bucket(&self.location.bucket)
            .key(self.location.full_key(key));
        // Some servers answer 404 for a deleted key, but so does a gateway that lost the request.
        let was_not_found = absent_as_none(self.send(request.send()))?.is_none();
        if was_not_found && self.head_object(key)?.is_some() {
            return Err(Failure::Transient(
                "it answered 404, and still has the object".into(),
            ));
        }
        Ok(())
    }

    /// Returns one page of the objects below `folder`, and the token for the next. `token` is `None` for the first page.
    pub(super) fn list_page(
        &self,
        folder: &str,
        token: Option<String>,
    ) -> Result<(Vec<Entry>, Option<String>), Failure> {
        let request = self
            .client
            .list_objects_v2()
            .bucket(&self.location.bucket)
            .prefix(self.location.full_key(folder))
            .set_continuation_token(token);
        let page = self.send(request.send())?;
        if page.name.is_none() && page.is_truncated.is_none() {
            return Err(Failure::not_from_s3("listing"));
        }
        let objects = page.contents().iter();
        let entries = objects.filter_map(|object| self.entry(object)).collect();
        match page.next_continuation_token {
            _ if page.is_truncated != Some(true) => Ok((entries, None)),
            Some(token) => Ok((entries, Some(token))),
            None => Err(Failure::Rejected(
                "its listing is truncated, and has no continuation token".into(),
            )),
        }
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
