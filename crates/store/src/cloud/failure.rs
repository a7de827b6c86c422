//! Turns the services' refusals, and `object_store`'s errors, into a store's errors.

use std::error::Error as StdError;

use hyper::StatusCode;
use nightwheel_core::http::with_causes;
use object_store::client::HttpResponse;

use super::location::CloudLocation;
use super::signing::NoCredentials;
use crate::Error;

/// A response that is not a success.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    /// The service's own word for it, such as `BlobAlreadyExists`. It may be empty.
    pub(super) code: String,
}

const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];

impl Refusal {
    pub(super) async fn of(response: HttpResponse) -> Self {
        let (parts, body) = response.into_parts();
        let body = body.bytes().await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let in_body = body
            .split_once("<Code>")
            .and_then(|(_, rest)| rest.split('<').next());
        let in_header = parts
            .headers
            .get("x-ms-error-code")
            .and_then(|value| value.to_str().ok());
        Self {
            status: parts.status,
            code: in_header.or(in_body).unwrap_or_default().to_owned(),
        }
    }

    pub(super) fn is_absent(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && !NO_BUCKET.contains(&self.code.as_str())
    }

    /// Azure answers 409 to whoever loses the race to create an object.
    pub(super) fn is_failed_condition(&self) -> bool {
        self.status == StatusCode::PRECONDITION_FAILED || self.code == "BlobAlreadyExists"
    }

    pub(super) fn is_bad_checksum(&self) -> bool {
        ["BadDigest", "Md5Mismatch"].contains(&self.code.as_str())
    }
}

impl CloudLocation {
    pub(super) fn denied(&self, key: &str, cause: impl std::fmt::Display) -> Error {
        Error::Denied {
            key: key.to_owned(),
            cause: format!("{cause}; {}", self.provider.credentials_hint()),
        }
    }

    pub(super) fn refused(&self, key: &str, refusal: &Refusal) -> Error {
        let cause = format!("{} {}", refusal.status.as_u16(), refusal.code);
        let key = key.to_owned();
        match refusal.status.as_u16() {
            404 if !refusal.is_absent() => Error::NoBucket {
                bucket: self.bucket.clone(),
            },
            401 | 403 => self.denied(&key, cause),
            400 if refusal.is_bad_checksum() => Error::Unreachable { key, cause },
            // A 404 or 412 that no condition explains may come from a gateway.
            404 | 408 | 409 | 412 | 429 | 500 | 502.. => Error::Unreachable { key, cause },
            _ => Error::Rejected { key, cause },
        }
    }

    /// Classifies a request that got no response, or one that `object_store` made.
    pub(super) fn failed(&self, key: &str, error: &(dyn StdError + 'static)) -> Error {
        let mut causes = std::iter::successors(Some(error), |error| (*error).source());
        if let Some(missing) = causes.find_map(|cause| cause.downcast_ref::<NoCredentials>()) {
            return self.denied(key, missing);
        }
        // The library gives the status of a listing only in its message, together with the response's body.
        let cause = with_causes(error);
        if NO_BUCKET
            .iter()
            .any(|code| cause.contains(&format!("<Code>{code}<")))
        {
            return Error::NoBucket {
                bucket: self.bucket.clone(),
            };
        }
        match ["401 Unauthorized", "403 Forbidden"]
            .into_iter()
            .find(|status| cause.contains(status))
        {
            Some(status) => self.denied(key, status),
            None => Error::Unreachable {
                key: key.to_owned(),
                cause,
            },
        }
    }
}
