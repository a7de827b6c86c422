//! The formats that a package can have, and how to tell them apart.

use std::io::{self, Read};
use std::path::Path;

use nightwheel_core::ArchiveFormat;

/// How a package is stored on disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A zip file. Every wheel is one.
    Zip,
    /// A tar file that is uncompressed, or in a compression that is only read: xz or bzip2.
    Tar,
    /// A tar file compressed with gzip.
    TarGz,
    /// A tar file compressed with Zstandard.
    TarZst,
    /// A folder.
    Folder,
    /// Any other file. It is read as a package with one member.
    Single,
}

impl Format {
    /// Returns the same format, if it is one that archives are published in.
    pub fn as_archive_format(self) -> Option<ArchiveFormat> {
        match self {
            Self::Zip => Some(ArchiveFormat::Zip),
            Self::TarGz => Some(ArchiveFormat::TarGz),
            Self::TarZst => Some(ArchiveFormat::TarZst),
            Self::Tar | Self::Folder | Self::Single => None,
        }
    }

    /// Detects the format from the file's first bytes. The file's name plays no part.
    pub(super) fn detect(path: &Path) -> io::Result<Self> {
        const TAR_HEADER_BYTES: u64 = 512;
        let metadata = std::fs::metadata(path)?;
        if metadata.is_dir() {
            return Ok(Self::Folder);
        }
        if !metadata.is_file() {
            return Err(io::Error::other("it is neither a file nor a folder"));
        }
        let mut start = Vec::new();
        std::fs::File::open(path)?
            .take(TAR_HEADER_BYTES)
            .read_to_end(&mut start)?;
        Ok(match start[..] {
            // The second signature starts a zip file that has no members.
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::TarGz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::TarZst,
            _ if start.get(257..262) == Some(b"ustar") || is_xz(&start) || is_bzip2(&start) => {
                Self::Tar
            }
            _ => Self::Single,
        })
    }
}

pub(super) fn is_xz(start: &[u8]) -> bool {
    start.starts_with(b"\xfd7zXZ\0")
}

pub(super) fn is_bzip2(start: &[u8]) -> bool {
    matches!(
        start,
        [
            b'B',
            b'Z',
            b'h',
            b'1'..=b'9',
            b'1',
            b'A',
            b'Y',
            b'&',
            b'S',
            b'Y',
            ..
        ]
    )
}
