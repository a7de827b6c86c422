//! The kinds of file that can be packaged.

use nightwheel_core::{ArchiveFormat, DebugFile, Digest, FileName, Name, NameParts, Version};

use crate::audit::TagInName;

/// What kind of file is being packaged.
#[derive(Debug, Clone)]
pub enum Input {
    /// A wheel from a build back end. Its file name gives its project, version and tags.
    Wheel,
    /// A wheel from [`wheel_from_folders`](super::wheel_from_folders). Its `any` tag is a placeholder, so
    /// replacing that tag is not worth a warning.
    WheelFromFolders,
    /// A folder, or a zip or tar file, to publish as an archive.
    Archive(Identity),
    /// A source distribution. Its `PKG-INFO` gives its project and version.
    Sdist,
    /// A file that was packaged for an earlier night, to be stamped again.
    Earlier(Box<EarlierFile>),
}

/// What a file that is stamped again takes over from its earlier night.
#[derive(Debug, Clone)]
pub struct EarlierFile {
    pub name: FileName,
    /// Its version before stamping.
    pub original: Version,
    /// Whether its build number came from `--force`, and so belongs to one night only.
    pub was_numbered: bool,
    /// The digest of its contents, if that was recorded.
    pub contents: Option<Digest>,
    pub debug_files: Vec<DebugFile>,
}

impl Input {
    /// Returns the input for a file that has already been packaged as `name`, so that it can be stamped again.
    pub(super) fn of_published(name: &FileName) -> Self {
        match name.parts() {
            NameParts::Wheel(_) => Self::Wheel,
            NameParts::Sdist(_) => Self::Sdist,
            NameParts::Archive(archive) => Self::Archive(Identity {
                name: archive.name.clone(),
                version: archive.version.clone(),
                format: Some(archive.format),
            }),
        }
    }

    /// Whether the file must be a wheel, and is published as one.
    pub(super) fn is_wheel(&self) -> bool {
        match self {
            Self::Wheel | Self::WheelFromFolders => true,
            Self::Archive(_) | Self::Sdist => false,
            Self::Earlier(file) => file.name.is_wheel(),
        }
    }

    pub(super) fn tag_in_name(&self) -> TagInName {
        match self {
            Self::WheelFromFolders => TagInName::Placeholder,
            _ => TagInName::Claimed,
        }
    }
}

/// The name and version of an archive. Unlike a wheel, an archive has no metadata that states them.
#[derive(Debug, Clone)]
pub struct Identity {
    /// The first part of the published file's name, such as `libtinyinfer`.
    pub name: Name,
    /// The version before stamping.
    pub version: Version,
    /// The format to write. `None` chooses the usual one for the platform.
    pub format: Option<ArchiveFormat>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_published_archive_keeps_its_name_version_and_format() {
        let name = "lib-1.2.dev20260620-win_amd64.tar.gz".parse().unwrap();
        let Input::Archive(identity) = Input::of_published(&name) else {
            panic!("an archive was taken for a wheel");
        };
        assert_eq!(identity.name.to_string(), "lib");
        assert_eq!(identity.version.to_string(), "1.2.dev20260620");
        assert_eq!(identity.format, Some(ArchiveFormat::TarGz));
    }

    #[test]
    fn a_published_wheel_is_an_ordinary_wheel() {
        let name = "app-1.0-py3-none-any.whl".parse().unwrap();
        assert!(matches!(Input::of_published(&name), Input::Wheel));
    }
}
