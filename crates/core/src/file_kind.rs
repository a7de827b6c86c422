//! The kinds of file that a channel holds, and how each kind is published.
//!
//! Other code asks a kind one of the questions below, and never assumes that a file which is not a
//! wheel is an archive. To add a kind, add a variant and recognise its name in
//! [`FileName::file_kind`]. The compiler then asks for its answer to each question.

use crate::FileName;

/// What a published file is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileKind {
    /// `tinyinfer-0.3.0-py3-none-any.whl`
    Wheel,
    /// `tinyinfer-0.3.0-manylinux_2_17_x86_64.tar.gz`
    Archive,
    /// `tinyinfer-0.3.0.tar.gz`
    Sdist,
}

/// How a downloaded file is made ready for use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Installation {
    Pip,
    Unpack,
}

impl FileName {
    /// Returns the kind of the file that has this name.
    pub fn file_kind(&self) -> FileKind {
        match self {
            Self::Wheel(_) => FileKind::Wheel,
            Self::Archive(archive) if archive.is_sdist() => FileKind::Sdist,
            Self::Archive(_) => FileKind::Archive,
        }
    }
}

// Each kind has an arm of its own, so that a new one changes only this file.
#[allow(clippy::match_same_arms)]
impl FileKind {
    /// Whether the pip index lists files of this kind.
    pub fn in_index(self) -> bool {
        match self {
            Self::Wheel => true,
            Self::Sdist => true,
            Self::Archive => false,
        }
    }

    /// Whether the newest file of this kind gets a copy and a pointer under `latest/`.
    pub fn in_latest(self) -> bool {
        match self {
            Self::Wheel => false,
            Self::Sdist => false,
            Self::Archive => true,
        }
    }

    /// Whether nightwheel compresses such a file itself, with every member under one top folder.
    pub fn is_repacked(self) -> bool {
        match self {
            Self::Wheel => false,
            Self::Sdist => true,
            Self::Archive => true,
        }
    }

    /// Whether the name of such a file has a place for a build number.
    pub fn takes_build_number(self) -> bool {
        match self {
            Self::Wheel => true,
            Self::Sdist => false,
            Self::Archive => true,
        }
    }

    /// How `bisect` installs a file of this kind. With `None`, neither it nor `download` chooses one.
    pub fn installation(self) -> Option<Installation> {
        match self {
            Self::Wheel => Some(Installation::Pip),
            Self::Sdist => None,
            Self::Archive => Some(Installation::Unpack),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind_of(name: &str) -> FileKind {
        name.parse::<FileName>().unwrap().file_kind()
    }

    #[test]
    fn a_wheel_is_in_the_index_and_not_under_latest() {
        let kind = kind_of("demo-1.0-py3-none-any.whl");
        assert_eq!(kind, FileKind::Wheel);
        assert!(kind.in_index() && !kind.in_latest());
    }

    #[test]
    fn an_archive_is_under_latest_and_not_in_the_index() {
        let kind = kind_of("demo-1.0-win_amd64.zip");
        assert_eq!(kind, FileKind::Archive);
        assert!(!kind.in_index() && kind.in_latest());
    }
}
