//! The one error type of the front door. The command line reports its errors through it too.

use std::fmt;

use nightwheel_build::config as project;
use nightwheel_channel as channel;
use nightwheel_core::{Explanation, ParseError};
use nightwheel_ops::{self as ops, client};
use nightwheel_store as store;

/// Why a call failed. It prints what happened, and [`hint`](Self::hint) says what to do.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    inner: Box<dyn miette::Diagnostic + Send + Sync>,
}

/// Who has to act on an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request, the config, the credentials or an input is wrong. Trying again cannot help.
    Usage,
    /// The work itself failed, or the store does not allow it.
    Failed,
}

impl Error {
    fn new(error: impl miette::Diagnostic + Send + Sync + 'static, is_usage: bool) -> Self {
        Self {
            kind: if is_usage {
                ErrorKind::Usage
            } else {
                ErrorKind::Failed
            },
            inner: Box::new(error),
        }
    }

    /// A mistake in the command line.
    pub(crate) fn usage(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Explanation::new(what, hint), true)
    }

    /// Says whether the caller or the work is at fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says what to do about the error, in words for people.
    pub fn hint(&self) -> Option<String> {
        self.inner.help().map(|hint| hint.to_string())
    }

    pub(crate) fn explain(&self) -> Explanation {
        Explanation::of(&*self.inner)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.inner.source()
    }
}

impl From<ops::Error> for Error {
    fn from(error: ops::Error) -> Self {
        let is_usage = error.is_usage();
        Self::new(error, is_usage)
    }
}

impl From<channel::Error> for Error {
    fn from(error: channel::Error) -> Self {
        ops::Error::from(error).into()
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        ops::Error::from(error).into()
    }
}

impl From<project::Error> for Error {
    fn from(error: project::Error) -> Self {
        ops::Error::from(error).into()
    }
}

impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        Self::new(error, true)
    }
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Channel(error) => error.into(),
            client::Error::Choice { .. } => Self::new(error, true),
            _ => Self::new(error, false),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        client::Error::Io(error).into()
    }
}
