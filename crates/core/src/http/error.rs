//! Why an HTTP request failed, and how to say so without showing credentials.

use std::io;

use reqwest::StatusCode;
use url::Url;

use crate::{BestEffort, Digest};

/// A failed request or download. Its URL has been through [`redact`].
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// There was no response, or it broke off.
    #[error("cannot reach {url}: {cause}")]
    #[diagnostic(help("check the address, the network and any proxy"))]
    Unreachable {
        /// What was requested.
        url: String,
        /// How the last try failed.
        cause: String,
    },
    /// The response has a status that the caller cannot use.
    #[error("{url} answered {status}")]
    #[diagnostic(help("check the address, and who may read it"))]
    Status {
        /// What was requested.
        url: String,
        /// The status of the last response.
        status: StatusCode,
    },
    /// A download does not have the digest that it should have.
    #[error("{url} has sha256 {actual}, but {expected} was expected")]
    #[diagnostic(help("the file changed or was damaged in transit; the download was deleted"))]
    WrongDigest {
        /// What was downloaded.
        url: String,
        /// The digest that it should have.
        expected: Digest,
        /// The digest of the bytes that arrived.
        actual: Digest,
    },
    /// A download has gone on past the size that it should have.
    #[error("{url} has more than the {max_size} bytes that were expected")]
    #[diagnostic(help("the file has changed; the download was deleted"))]
    TooLong { url: String, max_size: u64 },
    /// A local failure, such as a full disk.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub fn status(url: &Url, status: StatusCode) -> Self {
        Self::Status {
            url: redact(url),
            status,
        }
    }

    /// Whether the same request may succeed if it is sent again.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Status { status, .. } => is_transient_status(*status),
            Self::WrongDigest { .. } | Self::TooLong { .. } | Self::Io(_) => false,
        }
    }
}

pub(super) fn is_transient_status(status: StatusCode) -> bool {
    status.is_server_error()
        || status == StatusCode::REQUEST_TIMEOUT
        || status == StatusCode::TOO_MANY_REQUESTS
}

/// Returns an error's message followed by those of its sources, which is where HTTP libraries put
/// the reason.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut messages: Vec<String> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    messages.dedup();
    messages.join(": ")
}

/// Returns a URL without its user, password and query, which may hold credentials.
pub fn redact(url: &Url) -> String {
    let mut url = url.clone();
    url.set_username("")
        .and_then(|()| url.set_password(None))
        .map_err(|()| "the URL has no host")
        .best_effort("such a URL has no credentials");
    url.set_query(None);
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redacted_url_has_no_user_password_or_query() {
        let url = "https://me:pw@example.org/a/b?token=1".parse().unwrap();
        assert_eq!(redact(&url), "https://example.org/a/b");
        assert_eq!(redact(&"file:///a".parse().unwrap()), "file:///a");
    }

    #[test]
    fn only_timeouts_throttling_and_server_errors_are_transient() {
        let is_transient = |code| is_transient_status(StatusCode::from_u16(code).unwrap());
        assert!([408, 429, 500, 503].into_iter().all(is_transient));
        assert!(![200, 304, 403, 404, 416].into_iter().any(is_transient));
    }
}
