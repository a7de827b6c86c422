//! Why a package cannot be read, and the limits that bound the time and memory that reading one can take.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use nightwheel_core::ByteSize;

use super::member::Member;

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

pub(crate) const MAX_MEMBERS: usize = 500_000;
pub(crate) const MAX_UNPACKED_BYTES: u64 = 64 << 30;
/// The most parts that a member's path may have.
pub(crate) const MAX_DEPTH: usize = 128;
pub(super) const MAX_NAME_BYTES: usize = 4096;

/// Checks a package's members against the limits, before their bytes are read.
pub(super) struct LimitCheck<'a> {
    path: &'a Path,
    members: usize,
    bytes: u64,
}

impl<'a> LimitCheck<'a> {
    pub(super) fn new(path: &'a Path) -> Self {
        Self {
            path,
            members: 0,
            bytes: 0,
        }
    }

    /// Checks a number of members. A zip file states it up front.
    pub(super) fn check_count(&self, members: usize) -> Result<(), Error> {
        if members > MAX_MEMBERS {
            return self.exceeded(format!("more members than the limit of {MAX_MEMBERS}"));
        }
        Ok(())
    }

    /// Adds `member` to the totals, and checks both the member and the totals.
    pub(super) fn add(&mut self, member: &Member) -> Result<(), Error> {
        self.members += 1;
        self.bytes = self.bytes.saturating_add(member.size);
        self.check_count(self.members)?;
        if self.bytes > MAX_UNPACKED_BYTES {
            let limit = ByteSize(MAX_UNPACKED_BYTES);
            return self.exceeded(format!("more than the limit of {limit} when unpacked"));
        }
        if member.name.len() > MAX_NAME_BYTES {
            let what = format!("a name longer than the limit of {MAX_NAME_BYTES} bytes");
            return self.exceeded(what);
        }
        if member.name.split('/').count() > MAX_DEPTH {
            let what = format!("folders nested deeper than the limit of {MAX_DEPTH}");
            return self.exceeded(what);
        }
        Ok(())
    }

    fn exceeded(&self, what: String) -> Result<(), Error> {
        Err(Error::PastLimit {
            path: self.path.to_owned(),
            what,
        })
    }
}
