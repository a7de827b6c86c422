//! Classifies the ways in which one request to S3 can fail.

use std::error::Error as StdError;
use std::fmt::Display;
use std::io;
use std::time::Duration;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use nightwheel_core::http::with_causes;

use crate::error::{CANCELLED, Error};

const CREDENTIALS_HINT: &str = "check that they may list, read and write the prefix; \
    for S3 they come from `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or `AWS_PROFILE`";

/// Why one try of a request failed. A string is the cause, for the error message.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// S3 says that there is no such key or upload.
    Absent,
    /// A 404 without S3's error code: the response to a `HEAD`, or one from a gateway.
    NotFound(String),
    /// 412: the write's condition did not hold.
    PreconditionFailed,
    /// 416: the range starts past the end of the object.
    PastEnd,
    NoBucket,
    /// 507: the server is out of space.
    Full(String),
    /// The credentials are missing, or do not allow the request.
    Denied(String),
    /// The token or the request's timestamp was out of date.
    Expired(String),
    /// The server does not accept such a request.
    Rejected(String),
    /// The bytes did not match their checksum.
    BadChecksum(String),
    /// The connection failed, the server is overloaded or has a fault, or its response was damaged.
    Transient(String),
    /// 409: another conditional write to the key was in progress.
    Busy(String),
    /// No bytes moved for this long.
    Silent(Duration),
    Cancelled,
}

impl Failure {
    /// A success that lacks something which every S3 server sends, so that a gateway may have made it up.
    pub(super) fn not_from_s3(missing: &str) -> Self {
        Self::Transient(format!(
            "the answer has no {missing}, so a gateway may have sent it"
        ))
    }

    /// Classifies an error response. `code` is S3's error code, and is empty if there is none.
    fn of_response(status: u16, code: &str, message: &str) -> Self {
        let cause = format!("{status} {code} {message}").trim().to_owned();
        match code {
            "NoSuchBucket" => Self::NoBucket,
            "NoSuchKey" | "NoSuchUpload" if status == 404 => Self::Absent,
            "ExpiredToken" | "TokenRefreshRequired" | "InvalidToken" | "RequestTimeTooSkewed" => {
                Self::Expired(cause)
            }
            "BadDigest" | "XAmzContentSHA256Mismatch" | "XAmzContentChecksumMismatch" => {
                Self::BadChecksum(cause)
            }
            "IncompleteBody" | "RequestTimeout" | "SlowDown" | "InternalError" | "MalformedXML" => {
                Self::Transient(cause)
            }
            _ => Self::of_status(status, cause),
        }
    }

    fn of_status(status: u16, cause: String) -> Self {
        match status {
            404 => Self::NotFound(cause),
            412 => Self::PreconditionFailed,
            416 => Self::PastEnd,
            401 | 403 => Self::Denied(cause),
            501 => Self::Rejected(cause),
            507 => Self::Full(cause),
            // 2xx: a long request put an error in its body.
            200..300 | 408 | 429 | 500.. => Self::Transient(cause),
            409 => Self::Busy(cause),
            _ => Self::Rejected(cause),
        }
    }

    /// Classifies a request that got no response, which includes one that could not be signed.
    fn of_dispatch(error: &(dyn StdError + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |error| (*error).source());
        match causes.find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
            Some(CredentialsError::CredentialsNotLoaded(_)) => {
                Self::Denied("no credentials were found".into())
            }
            Some(cause) => Self::Expired(with_causes(cause)),
            None => Self::Transient(with_causes(error)),
        }
    }

    /// Returns the store's error, which is transient if another try may help.
    pub(super) fn into_error(self, bucket: &str, key: impl Display) -> Error {
        let key = key.to_string();
        match self {
            Self::Transient(cause)
            | Self::Busy(cause)
            | Self::BadChecksum(cause)
            | Self::NotFound(cause) => Error::Unreachable { key, cause }.transient(),
            Self::Silent(time) => {
                let cause = format!("the connection was silent for {} seconds", time.as_secs());
                Error::Unreachable { key, cause }.transient()
            }
            Self::Cancelled => Error::unreachable(key, CANCELLED),
            Self::NoBucket => Error::NoBucket {
                bucket: bucket.to_owned(),
            },
            Self::Full(cause) => {
                let message = format!("cannot write `{key}`: {cause}");
                io::Error::new(io::ErrorKind::StorageFull, message).into()
            }
            Self::Denied(cause) => Error::Denied {
                key,
                cause,
                hint: CREDENTIALS_HINT,
            },
            // The SDK renews the credentials or corrects its clock, if it can.
            Self::Expired(cause) => Error::Denied {
                key,
                cause,
                hint: CREDENTIALS_HINT,
            }
            .transient(),
            Self::Rejected(cause) => Error::Rejected { key, cause },
            Self::Absent => Error::Missing { key },
            Self::PreconditionFailed => Error::rejected(key, "412, to a request with no condition"),
            Self::PastEnd => Error::rejected(key, "416, to a request with no range"),
        }
    }
}

impl<E: ProvideErrorMetadata + StdError + 'static> From<SdkError<E, HttpResponse>> for Failure {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        if let Some(response) = error.raw_response()
            && let Some(region) = response.headers().get("x-amz-bucket-region")
            && (response.status().as_u16() == 301
                || error.code() == Some("AuthorizationHeaderMalformed"))
        {
            return Self::Rejected(format!(
                "the bucket is in another region, so set `region = \"{region}\"` under `[store]`"
            ));
        }
        match &error {
            SdkError::ServiceError(response) => Self::of_response(
                response.raw().status().as_u16(),
                error.code().unwrap_or_default(),
                error.message().unwrap_or_default(),
            ),
            SdkError::ResponseError(_) => Self::Transient(with_causes(&error)),
            SdkError::ConstructionFailure(_) => Self::Rejected(with_causes(&error)),
            _ => Self::of_dispatch(&error),
        }
    }
}

/// Turns any 404 into `None`.
pub(super) fn absent_as_none<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Failure::Absent | Failure::NotFound(_)) => Ok(None),
        Err(failure) => Err(failure),
    }
}

#[cfg(test)]
mod tests {
    use super::Failure::*;
    use super::*;

    #[test]
    fn the_error_code_decides_before_the_status() {
        let classify = |status, code| Failure::of_response(status, code, "");
        assert_eq!(classify(404, "NoSuchKey"), Absent);
        assert_eq!(classify(404, "NoSuchBucket"), NoBucket);
        assert_eq!(classify(404, ""), NotFound("404".into()));
        assert!(matches!(classify(400, "RequestTimeout"), Transient(_)));
        assert!(matches!(classify(403, "RequestTimeTooSkewed"), Expired(_)));
        assert!(matches!(classify(400, "InvalidArgument"), Rejected(_)));
    }

    #[test]
    fn a_server_error_is_transient_unless_a_retry_cannot_help() {
        let classify = |status| Failure::of_response(status, "", "");
        assert!(matches!(classify(504), Transient(_)));
        assert!(matches!(classify(501), Rejected(_)));
        assert!(classify(507).into_error("b", "k").is_full());
    }
}
