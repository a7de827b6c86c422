//! The names of wheels and archives.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{
    AbiTag, Name, ParseError, Platform, PlatformTag, ProjectName, PythonTag, Version, parse_version,
};

/// A wheel's build tag: `1`, `17404_abc`. Installers prefer the higher one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildTag {
    pub number: u64,
    pub suffix: String,
}

impl BuildTag {
    fn parse(text: &str) -> Option<Self> {
        let (number, suffix) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit())
                .unwrap_or(text.len()),
        );
        suffix
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
            .then_some(())?;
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

/// `tinyinfer-0.3.0.dev20261220+cpu-py3-none-manylinux_2_17_x86_64.whl`
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WheelName {
    pub project: ProjectName,
    pub version: Version,
    pub build: Option<BuildTag>,
    pub python: Vec<String>,
    pub abi: Vec<String>,
    pub platforms: Vec<PlatformTag>,
}

impl WheelName {
    /// Returns the tags in [`Self::python`] as values.
    pub(crate) fn python_tags(&self) -> Vec<PythonTag> {
        self.python
            .iter()
            .map(|tag| PythonTag::classify(tag))
            .collect()
    }

    /// Returns the tags in [`Self::abi`] as values.
    pub(crate) fn abi_tags(&self) -> Vec<AbiTag> {
        self.abi.iter().map(|tag| AbiTag::classify(tag)).collect()
    }

    /// Every `PYTHON-ABI-PLATFORM` that the name stands for.
    pub fn tags(&self) -> Vec<String> {
        let mut tags = Vec::new();
        for python in &self.python {
            for abi in &self.abi {
                tags.extend(
                    self.platforms
                        .iter()
                        .map(|platform| format!("{python}-{abi}-{platform}")),
                );
            }
        }
        tags
    }

    /// `tinyinfer-0.3.0`, which starts the `.dist-info` and `.data` folders' names.
    pub fn stem(&self) -> String {
        format!("{}-{}", self.project.escaped(), self.version)
    }

    /// `cp311-abi3`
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
        let stem = strip_extension(text, ".whl")
            .filter(|_| text.len() <= 255)
            .ok_or_else(invalid)?;
        let parts: Vec<_> = stem.split('-').collect();
        let (project, version, build, python, abi, platforms) = match parts[..] {
            [project, version, python, abi, platforms] => {
                (project, version, None, python, abi, platforms)
            }
            [project, version, build, python, abi, platforms] => (
                project,
                version,
                Some(BuildTag::parse(build).ok_or_else(invalid)?),
                python,
                abi,
                platforms,
            ),
            _ => return Err(invalid()),
        };
        let words = |set: &str| -> Result<Vec<String>, ParseError> {
            let valid = |word: &&str| {
                !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            set.split('.')
                .map(|word| {
                    Some(word)
                        .filter(valid)
                        .map(str::to_ascii_lowercase)
                        .ok_or_else(invalid)
                })
                .collect()
        };
        Ok(Self {
            project: project.parse()?,
            version: parse_version(version)?,
            build,
            python: words(python)?,
            abi: words(abi)?,
            platforms: words(platforms)?
                .iter()
                .map(|tag| tag.parse())
                .collect::<Result<_, _>>()?,
        })
    }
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
    pub fn usual_for(platform: Platform) -> Self {
        if matches!(platform, Platform::Windows(_)) {
            Self::Zip
        } else {
            Self::TarGz
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::TarGz => ".tar.gz",
            Self::TarZst => ".tar.zst",
            Self::Zip => ".zip",
        }
    }

    /// A file's name without its extension, and the format that the extension names.
    pub fn split(name: &str) -> Option<(&str, Self)> {
        let formats = [Self::TarGz, Self::TarZst, Self::Zip];
        formats
            .into_iter()
            .find_map(|format| Some((strip_extension(name, format.extension())?, format)))
    }
}

/// `tinyinfer-0.3.0.dev20261220+cpu-manylinux_2_17_x86_64.tar.gz`
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ArchiveName {
    pub name: Name,
    pub version: Version,
    pub build: Option<BuildTag>,
    pub tag: PlatformTag,
    pub format: ArchiveFormat,
}

impl ArchiveName {
    /// The name without its extension, which is also the archive's top folder.
    pub fn stem(&self) -> String {
        let build = self
            .build
            .as_ref()
            .map(|build| format!("-{build}"))
            .unwrap_or_default();
        format!("{}-{}{build}-{}", self.name, self.version, self.tag)
    }

    /// The name and version that a freely named archive or folder says: `foo-1.2.0-linux.tgz`.
    pub fn guess(file_name: &str) -> Option<(Name, Version)> {
        if let Ok(exact) = file_name.parse::<Self>() {
            return Some((exact.name, exact.version));
        }
        let extensions = [".tar.gz", ".tar.zst", ".tgz", ".tar", ".zip"];
        let stem = extensions
            .iter()
            .find_map(|extension| strip_extension(file_name, extension))
            .unwrap_or(file_name);
        let parts: Vec<_> = stem.split('-').collect();
        (1..parts.len()).find_map(|at| {
            // `1.0-rc1` is one version.
            let with_mark = parts
                .get(at + 1)
                .filter(|mark| mark.starts_with(char::is_alphabetic))
                .and_then(|mark| parse_version(&format!("{}-{mark}", parts[at])).ok());
            let version = with_mark
                .or_else(|| parse_version(parts[at]).ok())
                .filter(|_| parts[at].contains('.'))?;
            Some((parts[..at].join("-").parse().ok()?, version))
        })
    }
}

impl FromStr for ArchiveName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (stem, format) = ArchiveFormat::split(text)?;
            let (rest, tag) = stem.rsplit_once('-')?;
            let tag: PlatformTag = tag.parse().ok()?;
            tag.platform()?;
            let (before, last) = rest.rsplit_once('-')?;
            let numbered = || {
                let (name, version) = before.rsplit_once('-')?;
                let build = BuildTag::parse(last).filter(|build| build.suffix.is_empty())?;
                Some((name, parse_version(version).ok()?, Some(build)))
            };
            let (name, version, build) =
                numbered().or_else(|| Some((before, parse_version(last).ok()?, None)))?;
            Some(Self {
                name: name.parse().ok()?,
                version,
                build,
                tag,
                format,
            })
        };
        parse().ok_or_else(|| {
            ParseError::new(
                text,
                "an archive's name",
                "name it `NAME-VERSION-PLATFORMTAG.tar.gz`",
            )
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub enum FileName {
    Wheel(WheelName),
    Archive(ArchiveName),
}

impl FileName {
    pub fn is_wheel_name(text: &str) -> bool {
        strip_extension(text, ".whl").is_some()
    }

    pub fn is_wheel(&self) -> bool {
        matches!(self, Self::Wheel(_))
    }

    pub fn project(&self) -> ProjectName {
        match self {
            Self::Wheel(wheel) => wheel.project.clone(),
            Self::Archive(archive) => archive.name.project(),
        }
    }

    pub fn version(&self) -> &Version {
        match self {
            Self::Wheel(wheel) => &wheel.version,
            Self::Archive(archive) => &archive.version,
        }
    }

    pub fn build(&self) -> Option<&BuildTag> {
        match self {
            Self::Wheel(wheel) => wheel.build.as_ref(),
            Self::Archive(archive) => archive.build.as_ref(),
        }
    }

    pub fn with_build(&self, build: Option<BuildTag>) -> Self {
        match self.clone() {
            Self::Wheel(wheel) => Self::Wheel(WheelName { build, ..wheel }),
            Self::Archive(archive) => Self::Archive(ArchiveName { build, ..archive }),
        }
    }

    pub fn platform_tags(&self) -> &[PlatformTag] {
        match self {
            Self::Wheel(wheel) => &wheel.platforms,
            Self::Archive(archive) => std::slice::from_ref(&archive.tag),
        }
    }

    /// Returns what tells files of one project and platform apart: `cp311-abi3`, or `.tar.gz`.
    pub(crate) fn flavor(&self) -> String {
        match self {
            Self::Wheel(wheel) => wheel.interpreter(),
            Self::Archive(archive) => archive.format.extension().to_owned(),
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
            text.parse().map(Self::Archive)
        }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wheel(wheel) => wheel.fmt(f),
            Self::Archive(archive) => write!(f, "{}{}", archive.stem(), archive.format.extension()),
        }
    }
}
