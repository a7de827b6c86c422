//! The file name of a wheel.
//!
//! See <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::fmt;
use std::str::FromStr;

use super::python_tag::normalise_tag;
use crate::{AbiTag, ParseError, PlatformTag, ProjectName, PythonTag, Version, parse_version};

/// The longest file name that common file systems allow, in bytes.
const MAX_NAME_LENGTH: usize = 255;

/// A wheel's build tag: `1`, `17404_abc`. Installers prefer the higher one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildTag {
    /// The leading digits: 17404 in `17404_abc`.
    pub number: u64,
    /// The rest, which may be empty: `_abc` in `17404_abc`.
    pub suffix: String,
}

impl BuildTag {
    pub(crate) fn parse(text: &str) -> Option<Self> {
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
pub(crate) fn strip_extension<'a>(name: &'a str, extension: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(extension.len())?)?;
    end.eq_ignore_ascii_case(extension).then_some(stem)
}
