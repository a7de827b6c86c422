//! Why a package cannot be read.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Why a package cannot be read or unpacked.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// The file is missing, damaged or in a format that is not supported.
    #[error("cannot read `{}`: {cause}", path.display())]
    #[diagnostic(help(
        "fix what the message names; a file that was cut short must be built or downloaded again"
    ))]
    Unreadable {
        /// The package.
        path: PathBuf,
        /// What went wrong.
        cause: String,
    },
    /// The package exceeds a limit on its members, size or nesting.
    #[error("`{}` has {what}", path.display())]
    #[diagnostic(help("split it into several packages"))]
    PastLimit {
        /// The package.
        path: PathBuf,
        /// The limit, in words that follow "has": `more members than the limit of 500000`.
        what: String,
    },
    /// Unpacking a member would write outside the target folder.
    #[error("`{}` has a member that leaves it: `{}`", path.display(), member.escape_debug())]
    #[diagnostic(help("pack it again with relative paths that have no `..`"))]
    Escapes {
        /// The package.
        path: PathBuf,
        /// The member's name.
        member: String,
    },
}

impl Error {
    pub fn unreadable(path: &Path, cause: impl Display) -> Self {
        Self::Unreadable {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}
