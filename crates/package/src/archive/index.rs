//! The index of a zip file or folder: where each member's bytes are, so that members can be read in any order.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::member::Member;
use super::zip_entry::ZipEntry;

pub(super) struct IndexedMember {
    pub(super) member: Member,
    pub(super) location: Location,
}

/// Where a member's bytes are.
pub(super) enum Location {
    Zip(ZipEntry),
    File(PathBuf),
    /// The member has no bytes, because it is not a regular file.
    Empty,
}

impl Location {
    /// Returns the member's bytes from `offset` on.
    pub(super) fn open(&self, offset: u64) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Zip(entry) => entry.open(offset),
            Self::File(path) => {
                let mut file = fs_err::File::open(path)?;
                file.seek(SeekFrom::Start(offset))?;
                Ok(Box::new(file))
            }
            Self::Empty => Ok(Box::new(io::empty())),
        }
    }
}
