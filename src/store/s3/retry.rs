//! Classifies S3's failures, and retries the transient ones.
//!
//! The SDK's own retries do not cover a body that breaks off or fails its checksum, and stop when a quota runs out.

use std::fmt::Display;
use std::io;
use std::sync::atomic::Ordering;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::idle::unless_idle;
use super::{Error, S3Store};
use crate::support::http::{IDLE_TIMEOUT, backoff, with_causes};

const MAX_TRIES: u32 = 12;
/// Until the server has answered once, a wrong address is likelier than an outage.
const MAX_TRIES_AT_FIRST_CONTACT: u32 = 5;
/// The SDK renews the credentials or corrects its clock after one such answer, if it can at all.
const MAX_TRIES_WHEN_EXPIRED: u32 = 3;

/// How soon a healthy server answers a request.
#[derive(Debug, Clone, Copy)]
pub(super) enum Pace {
    Prompt,
    /// Joining or copying parts can take minutes, and not every server sends keep-alives meanwhile.
    /// The idle timeout doubles each time that it is reached.
    Slow,
}

#[derive(Debug)]
pub(super) enum Failure {
    /// S3 says that there is no such key or upload.
    Absent,
    /// A 404 without S3's error code: the answer to a `HEAD`, or a gateway's own.
    NotFound(String),
    Condition,
    PastEnd,
    NoBucket,
    Full(String),
    Denied(String),
    /// The token or the request's time stamp was out of date.
    Expired(String),
    Rejected(String),
    /// The bytes did not match their checksum.
    BadChecksum(String),
    Transient(String),
    NoAnswer(String),
}

impl Failure {
    /// A success that lacks what every S3 server sends with one, so that it came from something in between.
    pub(super) fn not_from_s3(lacking: &str) -> Self {
        Self::Transient(format!(
            "the answer has no {lacking}, so a gateway may have sent it"
        ))
    }
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E, HttpResponse>>
    for Failure
{
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let status = match &error {
            SdkError::ServiceError(answer) => answer.raw().status().as_u16(),
            SdkError::ResponseError(_) => return Self::Transient(with_causes(&error)),
            SdkError::ConstructionFailure(_) => return Self::Rejected(with_causes(&error)),
            _ => {
                let mut causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                        error.source()
                    });
                return match causes.find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
                    Some(CredentialsError::CredentialsNotLoaded(_)) => {
                        Self::Denied("no credentials were found".into())
                    }
                    Some(cause) => Self::Expired(with_causes(cause)),
                    None => Self::NoAnswer(with_causes(&error)),
                };
            }
        };
        let code = error.code().unwrap_or_default();
        let said = format!("{status} {code} {}", error.message().unwrap_or_default())
            .trim()
            .to_owned();
        match (code, status) {
            ("NoSuchBucket", _) => Self::NoBucket,
            ("NoSuchKey" | "NoSuchUpload", 404) => Self::Absent,
            (
                "ExpiredToken" | "TokenRefreshRequired" | "InvalidToken" | "RequestTimeTooSkewed",
                _,
            ) => Self::Expired(said),
            ("BadDigest" | "XAmzContentSHA256Mismatch" | "XAmzContentChecksumMismatch", _) => {
                Self::BadChecksum(said)
            }
            (
                "IncompleteBody" | "RequestTimeout" | "SlowDown" | "InternalError" | "MalformedXML",
                _,
            ) => Self::Transient(said),
            (_, 404) => Self::NotFound(said),
            (_, 412) => Self::Condition,
            (_, 416) => Self::PastEnd,
            (_, 401 | 403) => Self::Denied(said),
            (_, 501) => Self::Rejected(said),
            (_, 507) => Self::Full(said),
            // 409: another conditional write to the key was under way. 2xx: an error in the body of a long request.
            (_, 200..300 | 408 | 409 | 429 | 500..) => Self::Transient(said),
            _ => Self::Rejected(said),
        }
    }
}

impl S3Store {
    pub(super) fn call<T>(
        &self,
        key: &dyn Display,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        self.runtime
            .block_on(self.retry(key, Pace::Prompt, request))
    }

    pub(super) async fn retry<T>(
        &self,
        key: &dyn Display,
        pace: Pace,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let (mut failures, mut idle_timeout) = (0, IDLE_TIMEOUT);
        loop {
            let result = unless_idle(idle_timeout, Box::pin(request()))
                .await
                .unwrap_or_else(|| {
                    let cause = format!(
                        "the connection was silent for {} seconds",
                        idle_timeout.as_secs()
                    );
                    if matches!(pace, Pace::Slow) {
                        idle_timeout = (idle_timeout * 2).min(IDLE_TIMEOUT * 32);
                    }
                    Err(Failure::NoAnswer(cause))
                });
            self.answered.fetch_or(
                !matches!(result, Err(Failure::NoAnswer(_))),
                Ordering::Relaxed,
            );
            let failure = match result {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            failures += 1;
            if failures >= self.max_tries(&failure) {
                return Err(self.error(key.to_string(), failure));
            }
            tracing::debug!(%key, ?failure, "retrying");
            tokio::time::sleep(backoff(failures - 1)).await;
        }
    }

    fn max_tries(&self, failure: &Failure) -> u32 {
        match failure {
            Failure::NoAnswer(_) if !self.answered.load(Ordering::Relaxed) => {
                MAX_TRIES_AT_FIRST_CONTACT
            }
            Failure::NotFound(_) => MAX_TRIES_AT_FIRST_CONTACT,
            Failure::Transient(_) | Failure::BadChecksum(_) | Failure::NoAnswer(_) => MAX_TRIES,
            Failure::Expired(_) => MAX_TRIES_WHEN_EXPIRED,
            _ => 1,
        }
    }

    pub(super) fn error(&self, key: String, failure: Failure) -> Error {
        match failure {
            Failure::Transient(cause)
            | Failure::BadChecksum(cause)
            | Failure::NotFound(cause)
            | Failure::NoAnswer(cause) => Error::Unreachable { key, cause },
            Failure::NoBucket => Error::NoBucket {
                bucket: self.location.bucket.clone(),
            },
            Failure::Full(cause) => io::Error::new(
                io::ErrorKind::StorageFull,
                format!("cannot write `{key}`: {cause}"),
            )
            .into(),
            Failure::Denied(cause) | Failure::Expired(cause) => Error::Denied { key, cause },
            Failure::Rejected(cause) => Error::Rejected { key, cause },
            Failure::Absent => Error::Missing { key },
            Failure::Condition => Error::Rejected {
                key,
                cause: "412, to a request with no condition".into(),
            },
            Failure::PastEnd => Error::Rejected {
                key,
                cause: "416, to a request with no range".into(),
            },
        }
    }
}
