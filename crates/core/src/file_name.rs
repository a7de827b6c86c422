//! The file names of wheels and archives.
//!
//! See <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::SerializeDisplay;

use crate::python_tag::normalise_tag;
use crate::spelling::Spelling;
use crate::version::without_fix;
use crate::{
    AbiTag, Name, ParseError, Platform, PlatformTag, ProjectName, PythonTag, Version, parse_version,
};

/// The longest file name that common file systems allow, in bytes.
const MAX_NAME_LENGTH: usize = 255;

/// What a source distribution has for a platform tag. It is no part of its name.
const SOURCE_TAG: &str = "source";

/// A wheel's build tag: `1`, `17404_abc`. Installers prefer the higher one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildTag {
    /// The leading digits: 17404 in `17404_abc`.
    pub number: u64,
    /// The rest, which may be empty: `_abc` in `17404_abc`.
    pub suffix: String,
}

impl BuildTag {
    fn parse(text: &str) -> Option<Self> {
        let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = text.strip_suffix(suffix)?;
        if !suffix
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        {
            return None;
        }
        Some(Self {
            number: number.parse().ok()?,
            suffix: suffix.to_owned(),
        })
    }
}

impl fmt::Display for BuildTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.number, self.suffix)
    }
}

/// A wheel's name: `tinyinfer-0.3.0.dev20261220+cpu-py3-none-manylinux_2_17_x86_64.whl`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WheelName {
    /// `tinyinfer`
    pub project: ProjectName,
    /// `0.3.0.dev20261220+cpu`
    pub version: Version,
    /// The build tag, which most wheels do not have.
    pub build: Option<BuildTag>,
    /// The Python tags, such as `py3`.
    pub python: Vec<String>,
    /// The ABI tags, such as `none`.
    pub abi: Vec<String>,
    /// The platform tags, such as `manylinux_2_17_x86_64`.
    pub platforms: Vec<PlatformTag>,
}

impl WheelName {
    /// Returns the tags in [`Self::python`] as values.
    pub fn python_tags(&self) -> Vec<PythonTag> {
        self.python
            .iter()
            .map(|tag| PythonTag::classify(tag))
            .collect()
    }

    /// Returns the tags in [`Self::abi`] as values.
    pub fn abi_tags(&self) -> Vec<AbiTag> {
        self.abi.iter().map(|tag| AbiTag::classify(tag)).collect()
    }

    /// Returns every `PYTHON-ABI-PLATFORM` combination that the name stands for.
    pub fn tags(&self) -> Vec<String> {
        let mut tags = Vec::new();
        for python in &self.python {
            for abi in &self.abi {
                for platform in &self.platforms {
                    tags.push(format!("{python}-{abi}-{platform}"));
                }
            }
        }
        tags
    }

    /// Returns `tinyinfer-0.3.0`, which starts the names of the `.dist-info` and `.data` folders.
    pub fn stem(&self) -> String {
        format!("{}-{}", self.project.escaped(), self.version)
    }

    /// Returns the Python and ABI tags as the name spells them: `cp311-abi3`.
    pub fn interpreter(&self) -> String {
        format!("{}-{}", self.python.join("."), self.abi.join("."))
    }
}

impl FromStr for WheelName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = || {
            ParseError::new(
                text,
                "a wheel's name",
                "name it `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`",
            )
        };
        if text.len() > MAX_NAME_LENGTH {
            return Err(invalid());
        }
        let stem = strip_extension(text, ".whl").ok_or_else(invalid)?;
        let parts: Vec<_> = stem.split('-').collect();
        let [project, version, ref build @ .., python, abi, platforms] = parts[..] else {
            return Err(invalid());
        };
        let build = match build {
            [] => None,
            [build] => Some(BuildTag::parse(build).ok_or_else(invalid)?),
            _ => return Err(invalid()),
        };
        let tags = |set: &str| split_tag_set(set).ok_or_else(invalid);
        Ok(Self {
            project: project.parse()?,
            version: parse_version(version)?,
            build,
            python: tags(python)?,
            abi: tags(abi)?,
            platforms: tags(platforms)?
                .iter()
                .map(|tag| tag.parse())
                .collect::<Result<_, _>>()?,
        })
    }
}

/// Splits a compressed tag set, such as `py2.py3`, into its tags.
fn split_tag_set(set: &str) -> Option<Vec<String>> {
    set.split('.').map(normalise_tag).collect()
}

impl fmt::Display for WheelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.stem())?;
        if let Some(build) = &self.build {
            write!(f, "-{build}")?;
        }
        let platforms: Vec<_> = self.platforms.iter().map(ToString::to_string).collect();
        write!(f, "-{}-{}.whl", self.interpreter(), platforms.join("."))
    }
}

/// Returns `name` without `extension`, which may be in any letter case.
fn strip_extension<'a>(name: &'a str, extension: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(extension.len())?)?;
    end.eq_ignore_ascii_case(extension).then_some(stem)
}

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
        if self.is_sdist() {
            return format!("{}-{}", self.name, self.version);
        }
        let build = self
            .build
            .as_ref()
            .map(|build| format!("-{build}"))
            .unwrap_or_default();
        format!("{}-{}{build}-{}", self.name, self.version, self.tag)
    }

    /// Returns the name of a source distribution: `tinyinfer-0.3.0.tar.gz`. The released [`FileName`] cannot get a variant for those.
    pub fn of_sdist(project: &ProjectName, version: Version) -> Self {
        Self {
            name: project.to_escaped_name(),
            version,
            build: None,
            tag: PlatformTag::Other(SOURCE_TAG.to_owned()),
            format: ArchiveFormat::TarGz,
        }
    }

    pub fn is_sdist(&self) -> bool {
        matches!(&self.tag, PlatformTag::Other(tag) if tag == SOURCE_TAG)
    }

    fn parse_sdist(text: &str) -> Option<Self> {
        let (stem, format) =
            ArchiveFormat::split(text).filter(|(_, format)| *format != ArchiveFormat::TarZst)?;
        // Before PEP 625, both the project and the version could hold a `-`.
        stem.match_indices('-').find_map(|(index, _)| {
            let version = parse_version(&stem[index + 1..]).ok()?;
            Some(Self {
                format,
                ..Self::of_sdist(&stem[..index].parse().ok()?, version)
            })
        })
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

/// The name of a file that a channel can hold.
#[derive(Debug, Clone, PartialEq, Eq, Hash, SerializeDisplay)]
pub enum FileName {
    /// A name that ends in `.whl`.
    Wheel(WheelName),
    /// A name that ends in the extension of an [`ArchiveFormat`]. A source distribution has one too, with the tag `source`.
    Archive(ArchiveName),
}

impl FileName {
    /// Whether `text` ends in `.whl`. The rest of it need not be valid.
    pub fn is_wheel_name(text: &str) -> bool {
        strip_extension(text, ".whl").is_some()
    }

    /// Parses a name that is to be printed exactly as `text` has it, even if that is not the normal form.
    pub fn as_spelled(text: &str) -> Result<Self, ParseError> {
        let mut name: Self = text.parse()?;
        if name.to_string() != text {
            name.set_spelling(Spelling::of(text));
        }
        Ok(name)
    }

    /// Returns the same name, which is printed in its normal form.
    pub fn normalised(&self) -> Self {
        let mut name = self.clone();
        name.set_spelling(Spelling::default());
        name
    }

    fn set_spelling(&mut self, spelling: Spelling) {
        match self {
            Self::Wheel(wheel) => wheel.project.1 = spelling,
            Self::Archive(archive) => archive.name.1 = spelling,
        }
    }

    /// Returns the text that the name was parsed from, if that is not its normal form and the name has not been changed since.
    pub fn spelling(&self) -> Option<&str> {
        let spelling = match self {
            Self::Wheel(wheel) => &wheel.project.1,
            Self::Archive(archive) => &archive.name.1,
        };
        spelling
            .text()
            .filter(|text| text.parse().is_ok_and(|name: Self| name == *self))
    }

    /// Whether the file is in the wheel format.
    pub fn is_wheel(&self) -> bool {
        matches!(self, Self::Wheel(_))
    }

    /// Returns the normalised name of the project that the file belongs to.
    pub fn project(&self) -> ProjectName {
        match self {
            Self::Wheel(wheel) => wheel.project.clone(),
            Self::Archive(archive) => archive.name.project(),
        }
    }

    /// Returns the version, including any local part.
    pub fn version(&self) -> &Version {
        match self {
            Self::Wheel(wheel) => &wheel.version,
            Self::Archive(archive) => &archive.version,
        }
    }

    /// Returns the build tag, if the name has one.
    pub fn build(&self) -> Option<&BuildTag> {
        match self {
            Self::Wheel(wheel) => wheel.build.as_ref(),
            Self::Archive(archive) => archive.build.as_ref(),
        }
    }

    /// Returns the same name with another build tag, or with none.
    pub fn with_build(&self, build: Option<BuildTag>) -> Self {
        match self.clone() {
            Self::Wheel(wheel) => Self::Wheel(WheelName { build, ..wheel }),
            Self::Archive(archive) => Self::Archive(ArchiveName { build, ..archive }),
        }
    }

    /// Returns the platform tags. An archive has exactly one.
    pub fn platform_tags(&self) -> &[PlatformTag] {
        match self {
            Self::Wheel(wheel) => &wheel.platforms,
            Self::Archive(archive) => std::slice::from_ref(&archive.tag),
        }
    }

    /// Whether it has a tag such as `linux_x86_64`, which promises nothing about the libraries that it needs.
    pub fn has_bare_linux_tag(&self) -> bool {
        let mut tags = self.platform_tags().iter();
        tags.any(|tag| matches!(tag, PlatformTag::Linux(_)))
    }

    /// Returns what tells files of one project and platform apart: `cp311-abi3`, or `.tar.gz`.
    pub fn flavor(&self) -> String {
        match self {
            Self::Wheel(wheel) => wheel.interpreter(),
            Self::Archive(archive) => archive.format.extension().to_owned(),
        }
    }

    /// Whether this is a later build, or a later fix, of the same file as `other`.
    pub fn supersedes(&self, other: &Self) -> bool {
        (self.version(), self.build()) > (other.version(), other.build())
            && without_fix(self.version()) == without_fix(other.version())
            && self.platform_tags() == other.platform_tags()
            && self.flavor() == other.flavor()
            && self.project() == other.project()
    }

    /// Returns the same name with another version.
    pub fn with_version(&self, version: Version) -> Self {
        match self.clone() {
            Self::Wheel(wheel) => Self::Wheel(WheelName { version, ..wheel }),
            Self::Archive(archive) => Self::Archive(ArchiveName { version, ..archive }),
        }
    }

    /// Whether the two differ at most in their build numbers.
    pub fn same_but_build(&self, other: &Self) -> bool {
        self.version() == other.version()
            && self.platform_tags() == other.platform_tags()
            && self.flavor() == other.flavor()
            && self.project() == other.project()
    }
}

impl FromStr for FileName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if Self::is_wheel_name(text) {
            text.parse().map(Self::Wheel)
        } else {
            let name = text
                .parse()
                .or_else(|error| ArchiveName::parse_sdist(text).ok_or(error));
            name.map(Self::Archive)
        }
    }
}

impl<'de> Deserialize<'de> for FileName {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::as_spelled(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = self.spelling() {
            return f.write_str(text);
        }
        match self {
            Self::Wheel(wheel) => wheel.fmt(f),
            Self::Archive(archive) => write!(f, "{}{}", archive.stem(), archive.format.extension()),
        }
    }
}
