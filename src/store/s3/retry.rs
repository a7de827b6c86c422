//! Sorts S3's failures into those worth another try and the rest.
//!
//! The SDK's own retries do not cover a body that breaks off or fails its checksum, and stop when a quota runs out.

use std::fmt::Display;
use std::sync::atomic::Ordering;
use std::time::Duration;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::{Error, S3Store};
use crate::http::{backoff, with_causes};

const TRIES: u32 = 12;
const TRIES_AT_FIRST_CONTACT: u32 = 5;

/// How long a request that moves this many bytes may take: a minute, and then as if at 16 KiB/s.
pub(super) fn patience(bytes: u64) -> Duration {
    Duration::from_secs(60 + bytes / (16 << 10))
}

#[derive(Debug)]
pub(super) enum Failure {
    Absent,
    Condition,
    PastEnd,
    NoBucket,
    Denied(String),
    Rejected(String),
    /// The server was busy, or bytes were damaged on the way.
    Passing(String),
    NoAnswer(String),
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E, HttpResponse>> for Failure {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        const PASSING: [&str; 8] = [
            "BadDigest",
            "XAmzContentSHA256Mismatch",
            "XAmzContentChecksumMismatch",
            "IncompleteBody",
            "RequestTimeout",
            "SlowDown",
            "InternalError",
            "MalformedXML",
        ];
        let status = match &error {
            SdkError::ServiceError(answer) => answer.raw().status().as_u16(),
            SdkError::ResponseError(_) => return Self::Passing(with_causes(&error)),
            SdkError::ConstructionFailure(_) => return Self::Rejected(with_causes(&error)),
            _ if with_causes(&error).contains("credential") => return Self::Denied("no credentials were found".into()),
            _ => return Self::NoAnswer(with_causes(&error)),
        };
        let code = error.code().unwrap_or_default();
        let said = format!("{status} {code} {}", error.message().unwrap_or_default()).trim().to_owned();
        match status {
            _ if code == "NoSuchBucket" => Self::NoBucket,
            _ if PASSING.contains(&code) => Self::Passing(said),
            404 => Self::Absent,
            412 => Self::Condition,
            416 => Self::PastEnd,
            401 | 403 => Self::Denied(said),
            501 => Self::Rejected(said),
            // 409: another conditional write to the key was under way. 200: an error in the body of a long request.
            200 | 408 | 409 | 429 | 500.. => Self::Passing(said),
            _ => Self::Rejected(said),
        }
    }
}

impl S3Store {
    pub(super) fn call<T>(
        &self,
        key: &dyn Display,
        limit: Duration,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        self.runtime.block_on(self.retry(key, limit, request))
    }

    pub(super) async fn retry<T>(
        &self,
        key: &dyn Display,
        limit: Duration,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let mut failures = 0;
        loop {
            let result = tokio::time::timeout(limit, request())
                .await
                .unwrap_or_else(|_| Err(Failure::NoAnswer("it timed out".into())));
            let answered = !matches!(result, Err(Failure::NoAnswer(_)));
            let tries = if self.answered.fetch_or(answered, Ordering::Relaxed) || answered {
                TRIES
            } else {
                TRIES_AT_FIRST_CONTACT
            };
            failures += 1;
            let key = key.to_string();
            return Err(match result {
                Ok(value) => return Ok(value),
                Err(Failure::Passing(_) | Failure::NoAnswer(_)) if failures < tries => {
                    tokio::time::sleep(backoff(failures - 1)).await;
                    continue;
                }
                Err(Failure::Passing(cause) | Failure::NoAnswer(cause)) => Error::Unreachable { key, cause },
                Err(Failure::NoBucket) => Error::NoBucket { bucket: self.location.bucket.clone() },
                Err(Failure::Denied(cause)) => Error::Denied { key, cause },
                Err(Failure::Rejected(cause)) => Error::Rejected { key, cause },
                Err(Failure::Absent) => Error::Missing { key },
                Err(other @ (Failure::Condition | Failure::PastEnd)) => {
                    Error::Rejected { key, cause: format!("{other:?}") }
                }
            });
        }
    }
}
