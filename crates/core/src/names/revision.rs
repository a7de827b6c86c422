//! Identifies the source code that a build used.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{Digest, ParseError};

/// The source that a file was built from.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub enum Revision {
    /// `9fceb02d0ae598e95dc970b74767f19372d61af8`
    Commit(String),
    /// `sha256:2c26b46b…`: the digest of a folder that is not taken from git.
    Folder(Digest),
}

impl Revision {
    /// Whether it is a commit's whole SHA-1 or SHA-256.
    pub fn is_full_hash(&self) -> bool {
        matches!(self, Self::Commit(hash) if [40, 64].contains(&hash.len()))
    }

    /// Whether the two name the same source, although one may be a shortened hash.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Commit(a), Self::Commit(b)) => a.starts_with(b) || b.starts_with(a),
            _ => self == other,
        }
    }

    /// Returns the revision with its hash cut to twelve digits.
    pub fn short(&self) -> String {
        match self {
            Self::Commit(commit) => commit.chars().take(12).collect(),
            Self::Folder(digest) => format!("sha256:{}", digest.short()),
        }
    }
}

impl FromStr for Revision {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if let Some(digest) = text.strip_prefix("sha256:") {
            return digest.parse().map(Self::Folder);
        }
        if (4..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self::Commit(text.to_ascii_lowercase()));
        }
        Err(ParseError::new(
            text,
            "a commit hash",
            "give what `git rev-parse HEAD` prints",
        ))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(commit) => f.write_str(commit),
            Self::Folder(digest) => write!(f, "sha256:{digest}"),
        }
    }
}
