//! Why a request to a store failed.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::time::Duration;

use nightwheel_core::{Explanation, Key, http};

/// The cause of a request or a read that was given up.
pub(crate) const CANCELLED: &str = "it had not answered when the run had to stop";

/// A failed request to a store.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// A local file could not be read or written, or the store is full.
    #[error("{0}")]
    #[diagnostic(help(
        "check the store folder's permissions and free space, then run the command again"
    ))]
    Io(#[from] io::Error),
    /// The bucket does not exist.
    #[error("the bucket `{bucket}` does not exist")]
    #[diagnostic(help("create it, or correct `store.url` and `store.endpoint`"))]
    NoBucket {
        /// The bucket's name.
        bucket: String,
    },
    /// The credentials are missing, expired, or do not allow the request.
    #[error("the store refused the credentials for `{key}`: {cause}")]
    Denied {
        /// The key or folder of the request.
        key: String,
        /// What the server said.
        cause: String,
        /// Where this kind of store takes its credentials from, and what they must allow.
        #[help]
        hint: &'static str,
    },
    /// This kind of store cannot do what was asked, or is not set up for it.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Unsuitable(Explanation),
    /// The server has asked for fewer requests. It is returned only when waiting has not helped.
    #[error("the store keeps refusing requests for `{key}`, because there are too many: {cause}")]
    #[diagnostic(help("run the command again later, or start fewer jobs at once"))]
    Throttled {
        /// The key or folder of the request.
        key: String,
        /// What the server said.
        cause: String,
        /// How long it has asked to wait.
        wait: Option<Duration>,
    },
    /// The server does not support the request, so a retry would fail too.
    #[error("the store rejected a request for `{key}`: {cause}")]
    #[diagnostic(help(
        "`nightwheel check` says what this store supports, and which settings suit it"
    ))]
    Rejected {
        /// The key or folder of the request.
        key: String,
        /// What the server said.
        cause: String,
    },
    /// There was no usable answer, as after a timeout, a broken connection or an overloaded server.
    #[error("cannot reach the store for `{key}`: {cause}")]
    #[diagnostic(help("check `store.endpoint` and the network, then run the command again"))]
    Unreachable {
        /// The key or folder of the request.
        key: String,
        /// How the last try failed.
        cause: String,
    },
    /// A write ended without storing the bytes that it was meant to store.
    #[error("`{key}` did not arrive whole: {cause}")]
    #[diagnostic(help("run the command again; no page links to the incomplete object"))]
    Damaged {
        /// The key that was written.
        key: String,
        /// How the damage was noticed.
        cause: String,
    },
    /// An object that must exist does not.
    #[error("`{key}` is missing from the store")]
    #[diagnostic(help(
        "`nightwheel verify` lists all that is missing, and `nightwheel recover` fixes the channel"
    ))]
    Missing {
        /// The object's key.
        key: String,
    },
    /// The store cannot be written or listed.
    #[error("a channel's URL can only be read")]
    #[diagnostic(help("use the config of the channel, with `--config`"))]
    ReadOnly,
    /// An HTTP request or a download failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Http(#[from] http::Error),
    /// One try failed like this, and another may succeed. A store that [`Location::open`](crate::Location::open) has opened never returns it.
    #[error(transparent)]
    Transient(Box<Self>),
}

impl Error {
    /// Asks the wrapper to send the request again.
    pub fn transient(self) -> Self {
        match self {
            Self::Transient(_) => self,
            _ => Self::Transient(Box::new(self)),
        }
    }

    pub(crate) fn unreachable(key: impl Display, cause: impl Display) -> Self {
        Self::Unreachable {
            key: key.to_string(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn unsuitable(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Unsuitable(Explanation::new(what, hint))
    }

    /// Asks the wrapper to send the request again after `wait`, or else after a pause of its own choice.
    pub(crate) fn throttled(
        key: impl Display,
        cause: impl Display,
        wait: Option<Duration>,
    ) -> Self {
        let (key, cause) = (key.to_string(), cause.to_string());
        Self::Throttled { key, cause, wait }.transient()
    }

    pub(crate) fn rejected(key: impl Display, cause: impl Display) -> Self {
        Self::Rejected {
            key: key.to_string(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn damaged(key: impl Display, cause: impl Display) -> Self {
        Self::Damaged {
            key: key.to_string(),
            cause: cause.to_string(),
        }
    }

    pub fn missing(key: &Key) -> Self {
        Self::Missing {
            key: key.to_string(),
        }
    }

    /// The file at `path` no longer has the digest that it was to be uploaded with.
    pub fn file_changed(key: &Key, path: &Path) -> Self {
        Self::damaged(
            key,
            format!("`{}` changed after it was hashed", path.display()),
        )
    }

    /// Whether the store has run out of space, or its user out of quota.
    pub fn is_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded))
    }

    /// Returns a word or two for the trace. The text comes from a server, which could echo credentials.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Io(_) => "I/O error",
            Self::NoBucket { .. } => "no bucket",
            Self::Denied { .. } => "denied",
            Self::Unsuitable(_) => "unsuitable",
            Self::Throttled { .. } => "throttled",
            Self::Rejected { .. } => "rejected",
            Self::Unreachable { .. } => "unreachable",
            Self::Damaged { .. } => "damaged",
            Self::Missing { .. } => "missing",
            Self::ReadOnly => "read-only",
            Self::Http(_) => "HTTP error",
            Self::Transient(error) => error.kind(),
        }
    }
}
