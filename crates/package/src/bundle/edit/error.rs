//! Why a binary cannot be edited.

use std::io;

/// Why a binary cannot be edited. The message follows "cannot change `FILE`:".
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{0}")]
    #[diagnostic(help("check the free space of the work folder or the output folder"))]
    Io(#[from] io::Error),
    #[error("{0}")]
    #[diagnostic(help("link it again, and do not pack or compress it afterwards"))]
    Malformed(String),
    #[error("its load commands need {missing} more bytes than its header has room for")]
    #[diagnostic(help("link it with `-Wl,-headerpad_max_install_names`"))]
    NoRoomForLoadCommands { missing: u64 },
}

impl Error {
    pub(super) fn malformed(what: &str) -> Self {
        Self::Malformed(what.to_owned())
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl From<object::write::Error> for Error {
    fn from(error: object::write::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Converts an offset or a size for a field that has fewer bits.
pub(super) fn narrow<T: TryFrom<U>, U>(value: U) -> Result<T, Error> {
    T::try_from(value).map_err(|_| Error::malformed("it would be too large for its format"))
}
