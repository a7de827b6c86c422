//! Limits on the size of a package, which bound the time and memory that reading one can take.

use std::path::Path;

use nightwheel_core::ByteSize;

use super::error::Error;
use super::member::Member;

pub const MAX_MEMBERS: usize = 500_000;
pub const MAX_UNPACKED_BYTES: u64 = 64 << 30;
/// The most parts that a member's path may have.
pub const MAX_DEPTH: usize = 128;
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
