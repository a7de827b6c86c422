//! One member of a package: its name, its kind and its bytes.

use std::io::{self, Read};
use std::sync::Arc;

/// What kind of thing a member is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symlink, with its target relative to the link's folder: `libz.so.1`.
    Symlink(String),
    /// A hard link, with its target relative to the archive's root: `lib/libz.so.1`.
    HardLink(String),
    /// A device, pipe or socket.
    Special,
}

/// A file, folder or link in a package.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// The path as it is stored, without a leading `./` or a trailing `/`.
    pub name: String,
    /// What kind of thing it is.
    pub kind: Kind,
    /// The Unix permission bits, such as `0o644`.
    pub mode: u32,
    /// The size in bytes when unpacked.
    pub size: u64,
}

impl Member {
    /// Describes a regular file that holds `bytes`, with the usual permissions.
    pub fn file(name: String, bytes: &[u8]) -> Self {
        Self {
            name,
            kind: Kind::File,
            mode: 0o644,
            size: bytes.len() as u64,
        }
    }

    pub(crate) fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: self.kind.clone(),
            ..*self
        }
    }

    /// Describes a folder with the usual permissions.
    pub fn folder(name: String) -> Self {
        Self {
            name,
            kind: Kind::Folder,
            mode: 0o755,
            size: 0,
        }
    }
}

/// Opens a member again, and returns its bytes from the given offset on.
pub type Reopen<'a> = &'a dyn Fn(u64) -> io::Result<Box<dyn Read>>;

/// Access to a member's bytes.
pub struct Content<'a> {
    /// The bytes, from the start.
    pub reader: &'a mut dyn Read,
    /// A way to go back. It is slow for a compressed member, which must be decompressed from its start.
    pub reopen: Reopen<'a>,
    /// How many members are being read at once, so that their readers can share a memory budget.
    pub readers: usize,
}

/// Returns whether to include a member of a folder. Excluding a folder excludes all that is in it.
pub type Filter = Arc<dyn Fn(&Member) -> bool + Send + Sync>;
