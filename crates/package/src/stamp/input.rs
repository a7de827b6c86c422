//! The kinds of file that can be packaged, and the packages that are none of them, which `upload dist/*` must not take for archives.

use std::fmt;

use nightwheel_core::{ArchiveFormat, DebugFile, Digest, FileName, Name, NameParts, Version};

use crate::archive::{Format, Kind};
use crate::audit::TagInName;
use crate::facts::Facts;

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
                top_folder: TopFolder::Own,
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
    pub top_folder: TopFolder,
}

/// What the folder that holds all of an archive's members is called.
#[derive(Debug, Clone, Default)]
pub enum TopFolder {
    /// Like the published file, without its extension.
    #[default]
    OfFileName,
    /// As it is already, unless that name holds the archive's version.
    Own,
    Named(Name),
}

/// A kind of package that a channel does not hold. It prints with its article.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OtherKind(&'static str);

const SDIST: OtherKind =
    OtherKind("a Python source distribution that is not named `PROJECT-VERSION.tar.gz`");
const CONDA: OtherKind = OtherKind("a conda package");
const EGG: OtherKind = OtherKind("a Python egg");
const JAVA: OtherKind = OtherKind("a Java or Android package");
const NUGET: OtherKind = OtherKind("a NuGet package");
const SYSTEM: OtherKind = OtherKind("a package for a system's installer");
const RENAMED_WHEEL: OtherKind = OtherKind("a wheel whose name does not end in `.whl`");
const WHEELS: OtherKind = OtherKind("a bundle of wheels");

impl OtherKind {
    /// Recognises a package by its file's extension.
    pub fn by_name(file: &str) -> Option<Self> {
        let (_, extension) = file.rsplit_once('.')?;
        match extension.to_ascii_lowercase().as_str() {
            "conda" => Some(CONDA),
            "egg" => Some(EGG),
            "jar" | "aar" | "apk" | "war" => Some(JAVA),
            "nupkg" | "snupkg" => Some(NUGET),
            "deb" | "rpm" | "msi" | "msix" | "dmg" | "pkg" => Some(SYSTEM),
            "gem" => Some(OtherKind("a Ruby gem")),
            "crate" => Some(OtherKind("a Rust crate")),
            _ => None,
        }
    }

    /// Recognises a zip or tar file by the members that its format requires. A folder is always
    /// taken as it is, which is the way to publish an SDK that has such a member.
    pub(super) fn by_members(facts: &Facts) -> Option<Self> {
        if facts.format == Format::Folder {
            return None;
        }
        let names = || {
            let files = facts.members().filter(|member| member.kind == Kind::File);
            files.map(|member| member.name.as_str())
        };
        if names().next().is_some() && names().all(FileName::is_wheel_name) {
            return Some(WHEELS);
        }
        names().find_map(|name| match name.split_once('/') {
            Some(("EGG-INFO", _)) => Some(EGG),
            Some((_, "PKG-INFO")) if facts.top_folder().is_some() => Some(SDIST),
            Some(("info", "index.json")) => Some(CONDA),
            Some(("META-INF", "MANIFEST.MF")) => Some(JAVA),
            Some((top, "WHEEL")) if top.ends_with(".dist-info") => Some(RENAMED_WHEEL),
            None if name == "PKG-INFO" => Some(SDIST),
            None if name.ends_with(".nuspec") => Some(NUGET),
            _ => None,
        })
    }
}

impl fmt::Display for OtherKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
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
