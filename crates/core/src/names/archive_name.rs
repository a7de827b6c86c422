//! The file names of archives and of source distributions.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::wheel_name::strip_extension;
use crate::{
    BuildTag, Name, ParseError, Platform, PlatformTag, ProjectName, Version, parse_version,
};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
pub enum ArchiveFormat {
    #[serde(rename = "tar.zst")]
    TarZst,
    #[serde(rename = "zip")]
    Zip,
    #[serde(rename = "tar.gz")]
    TarGz,
}

impl ArchiveFormat {
    /// Returns the format that users of the platform expect.
    pub fn usual_for(platform: Platform) -> Self {
        if matches!(platform, Platform::Windows(_)) {
            Self::Zip
        } else {
            Self::TarGz
        }
    }

    /// Returns the extension with its leading dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::TarGz => ".tar.gz",
            Self::TarZst => ".tar.zst",
            Self::Zip => ".zip",
        }
    }

    /// Splits a file name into its stem and the format that its extension names.
    pub fn split(name: &str) -> Option<(&str, Self)> {
        let formats = [Self::TarGz, Self::TarZst, Self::Zip];
        formats
            .into_iter()
            .find_map(|format| Some((strip_extension(name, format.extension())?, format)))
    }
}

/// An archive's name: `tinyinfer-0.3.0.dev20261220+cpu-manylinux_2_17_x86_64.tar.gz`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ArchiveName {
    /// `tinyinfer`
    pub name: Name,
    /// `0.3.0.dev20261220+cpu`
    pub version: Version,
    /// The build number, which only a forced rebuild has.
    pub build: Option<BuildTag>,
    /// `manylinux_2_17_x86_64`
    pub tag: PlatformTag,
    /// The format that the extension names.
    pub format: ArchiveFormat,
}

impl ArchiveName {
    /// Returns the name without its extension, which is also the archive's top folder.
    pub fn stem(&self) -> String {
        let build = self
            .build
            .as_ref()
            .map(|build| format!("-{build}"))
            .unwrap_or_default();
        format!("{}-{}{build}-{}", self.name, self.version, self.tag)
    }

    /// Parses the name of an archive, also of one in a format that is read but never published, such as `.tar.xz`.
    pub fn with_any_compression(file_name: &str) -> Option<Self> {
        Self::parse(file_name)
            .or_else(|| Self::parse(&format!("{}.tar.gz", archive_stem(file_name)?)))
    }

    /// Finds a name and a version in a file name of any form, such as `foo-1.2.0-linux.tgz`.
    pub fn guess(file_name: &str) -> Option<(Name, Version)> {
        if let Some(exact) = Self::with_any_compression(file_name) {
            return Some((exact.name, exact.version));
        }
        let stem = archive_stem(file_name).unwrap_or(file_name);
        let parts: Vec<_> = stem.split('-').collect();
        (1..parts.len()).find_map(|index| {
            let (name, rest) = parts.split_at(index);
            let version = leading_version(rest)?;
            Some((name.join("-").parse().ok()?, version))
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let (stem, format) = ArchiveFormat::split(text)?;
        let (rest, tag) = stem.rsplit_once('-')?;
        let tag: PlatformTag = tag.parse().ok()?;
        tag.platform()?;
        // The part before the tag is a build number if a version precedes it, and else the version.
        let (before, last) = rest.rsplit_once('-')?;
        let (name, version, build) = if let Some(build) = BuildTag::parse(last)
            && build.suffix.is_empty()
            && let Some((name, version)) = before.rsplit_once('-')
            && let Ok(version) = parse_version(version)
        {
            (name, version, Some(build))
        } else {
            (before, parse_version(last).ok()?, None)
        };
        Some(Self {
            name: name.parse().ok()?,
            version,
            build,
            tag,
            format,
        })
    }
}

/// Returns a file name without its extension, if that is one of an archive.
pub fn archive_stem(file_name: &str) -> Option<&str> {
    let extensions = [
        ".tar.gz", ".tar.zst", ".tar.xz", ".tar.bz2", ".tgz", ".txz", ".tbz2", ".tbz", ".tzst",
        ".tar", ".zip",
    ];
    extensions
        .iter()
        .find_map(|extension| strip_extension(file_name, extension))
}

/// Returns the version that these parts of a name start with. A number with no dot is not one.
fn leading_version(parts: &[&str]) -> Option<Version> {
    let first = parts.first()?;
    if !first.contains('.') {
        return None;
    }
    // `1.0-rc1` is one version.
    if let Some(second) = parts.get(1)
        && second.starts_with(char::is_alphabetic)
        && let Ok(version) = parse_version(&format!("{first}-{second}"))
    {
        return Some(version);
    }
    parse_version(first).ok()
}

impl FromStr for ArchiveName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text).ok_or_else(|| {
            ParseError::new(
                text,
                "an archive's name",
                "name it `NAME-VERSION-PLATFORMTAG.tar.gz`",
            )
        })
    }
}

/// A source distribution's name: `tinyinfer-0.3.0.dev20261220.tar.gz`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SdistName {
    /// `tinyinfer`
    pub project: ProjectName,
    /// `0.3.0.dev20261220`
    pub version: Version,
    /// The format that the extension names. Only an imported one can be a zip file.
    pub format: ArchiveFormat,
}

impl SdistName {
    /// Returns the name that PEP 625 prescribes.
    pub fn new(project: ProjectName, version: Version) -> Self {
        Self {
            project,
            version,
            format: ArchiveFormat::TarGz,
        }
    }

    /// Returns the name without its extension, which is also the top folder.
    pub fn stem(&self) -> String {
        format!("{}-{}", self.project.escaped(), self.version)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (stem, format) =
            ArchiveFormat::split(text).filter(|(_, format)| *format != ArchiveFormat::TarZst)?;
        // Before PEP 625, both the project and the version could hold a `-`.
        stem.match_indices('-').find_map(|(index, _)| {
            Some(Self {
                version: parse_version(&stem[index + 1..]).ok()?,
                project: stem[..index].parse().ok()?,
                format,
            })
        })
    }
}
