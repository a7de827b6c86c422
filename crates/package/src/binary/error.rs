//! Why parsing a binary stops.

use std::io;

#[derive(Debug)]
pub(super) enum Error {
    /// The stream failed, which says nothing about the binary.
    Io(io::Error),
    /// The binary is damaged. The text says how, and follows "cannot be read:".
    Malformed(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

pub(super) fn malformed<T>(what: &str) -> Result<T, Error> {
    Err(Error::Malformed(what.to_owned()))
}
