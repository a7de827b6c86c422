//! Why an index, or one of its files, cannot be read.

use std::io;

use nightwheel_core::http;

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
    WrongHash { url: String, algorithm: String },
}

impl Error {
    pub(super) fn malformed(url: &url::Url, cause: impl std::fmt::Display) -> Self {
        Self::Malformed {
            url: http::redact(url),
            cause: cause.to_string(),
        }
    }

    /// Whether the server itself is down or overloaded, so that its other pages are not worth trying.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Http(error) if error.is_transient())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Http(error.into())
    }
}
