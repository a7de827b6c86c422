//! Why an index, or one of its files, cannot be read.

use std::io;

use nightwheel_core::{ByteSize, http};

use super::hashes::Algorithm;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Http(#[from] http::Error),
    #[error("{url} cannot be read: {cause}")]
    #[diagnostic(help(
        "check the address; it should be one that pip takes for `--index-url` or `--find-links`"
    ))]
    Malformed { url: String, cause: String },
    #[error("{url} does not have the {algorithm} that its link states")]
    #[diagnostic(help("the file has changed since it was listed, or was damaged in transit"))]
    WrongHash { url: String, algorithm: Algorithm },
    #[error("{0} does not have the sha256 that the source states")]
    #[diagnostic(help("the file has changed since it was listed"))]
    WrongSha256(String),
    #[error("{url} is past the limit of {limit}")]
    #[diagnostic(help(
        "check the address; of a very large index, take a few projects at a time with `--project`"
    ))]
    PastLimit { url: String, limit: String },
    #[error("{url} has more than the {size} bytes that its link states")]
    #[diagnostic(help("the file has changed since it was listed"))]
    LongerThanStated { url: String, size: u64 },
    #[error("{0} did not answer in full before the time was up")]
    #[diagnostic(help("check the address, the network and any proxy"))]
    OutOfTime(String),
}

impl Error {
    pub(super) fn malformed(url: &url::Url, cause: impl std::fmt::Display) -> Self {
        Self::Malformed {
            url: http::redact(url),
            cause: cause.to_string(),
        }
    }

    pub(super) fn past_limit(url: &url::Url, limit: String) -> Self {
        let url = http::redact(url);
        Self::PastLimit { url, limit }
    }

    pub(crate) fn too_long(url: &url::Url, limit: u64) -> Self {
        Self::past_limit(url, ByteSize(limit).to_string())
    }

    pub(crate) fn not_found(url: &url::Url) -> Self {
        http::Error::status(url, reqwest::StatusCode::NOT_FOUND).into()
    }

    /// Whether the server has answered with a status such as 403 or 404, which it may give for any page that it lacks.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Http(http::Error::Status { .. })) && !self.is_outage()
    }

    /// Whether the server has answered that there is no such file.
    pub(crate) fn is_not_found(&self) -> bool {
        match self {
            Self::Http(http::Error::Status { status, .. }) => [404, 410].contains(&status.as_u16()),
            Self::Http(http::Error::Io(error)) => error.kind() == io::ErrorKind::NotFound,
            _ => false,
        }
    }

    /// Whether the server itself is down or overloaded, so that its other pages are not worth trying.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Http(error) if error.is_transient())
            || matches!(self, Self::OutOfTime(_))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Http(error.into())
    }
}
