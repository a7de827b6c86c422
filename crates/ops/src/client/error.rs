//! What can go wrong in `download`, `diff` and `bisect`.

use nightwheel_channel as channel;
use nightwheel_package::archive;

/// Why a file could not be chosen, downloaded, compared or tested.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// The channel could not be read.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] channel::Error),
    /// A downloaded file could not be read or unpacked.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Archive(#[from] archive::Error),
    /// An operation on a local file failed, or the command was interrupted.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// The request is ambiguous or invalid, so the user has to change it.
    #[error("{what}")]
    Choice {
        /// What is wrong with the request.
        what: String,
        /// How to change it.
        #[help]
        hint: String,
    },
    /// The request is valid but cannot be met, as when the channel has no such file.
    #[error("{what}")]
    Failed {
        /// What went wrong.
        what: String,
        /// What to do about it.
        #[help]
        hint: String,
    },
}

impl Error {
    pub(super) fn choice(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Choice {
            what: what.into(),
            hint: hint.into(),
        }
    }

    pub(super) fn failed(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Failed {
            what: what.into(),
            hint: hint.into(),
        }
    }
}
