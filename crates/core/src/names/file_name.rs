//! The name of a file that a channel can hold, and what the file's kind means for how it is published.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use serde::Deserialize;
use serde_with::SerializeDisplay;

use super::version::without_fix;
use super::wheel_name::strip_extension;
use crate::{
    ArchiveName, BuildTag, ParseError, PlatformTag, ProjectName, SdistName, Version, WheelName,
};

/// The name of a wheel, a source distribution or an archive. Two spellings of one name are equal.
#[derive(Debug, Clone, SerializeDisplay)]
pub struct FileName {
    parts: NameParts,
    /// How another index spelled an imported name, such as `MarkupSafe-2.1.5-py3-none-any.whl`, if
    /// that is not the normal form. Lock files hold that text, so the file keeps it.
    spelling: Option<Arc<str>>,
}

/// What a file's name says.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum NameParts {
    Wheel(WheelName),
    Sdist(SdistName),
    Archive(ArchiveName),
}

impl FileName {
    /// Whether `text` ends in `.whl`. The rest of it need not be valid.
    pub fn is_wheel_name(text: &str) -> bool {
        strip_extension(text, ".whl").is_some()
    }

    /// Parses a name that is to be printed exactly as `text` has it, unless a page or a key would need that escaped.
    pub fn as_spelled(text: &str) -> Result<Self, ParseError> {
        let name: Self = text.parse()?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.+!".contains(c);
        let is_kept = name.to_string() != text && text.chars().all(is_plain);
        Ok(Self {
            spelling: is_kept.then(|| text.into()),
            ..name
        })
    }

    /// Returns the same name, which is printed in its normal form.
    pub fn normalised(&self) -> Self {
        self.parts.clone().into()
    }

    /// Returns what the name says.
    pub fn parts(&self) -> &NameParts {
        &self.parts
    }

    /// Returns what the name says, if it is a wheel's.
    pub fn wheel(&self) -> Option<&WheelName> {
        match &self.parts {
            NameParts::Wheel(wheel) => Some(wheel),
            _ => None,
        }
    }

    /// Whether the file is in the wheel format.
    pub fn is_wheel(&self) -> bool {
        self.wheel().is_some()
    }

    /// Returns the kind of the file that has this name.
    pub fn file_kind(&self) -> FileKind {
        match self.parts {
            NameParts::Wheel(_) => FileKind::Wheel,
            NameParts::Sdist(_) => FileKind::Sdist,
            NameParts::Archive(_) => FileKind::Archive,
        }
    }

    /// Returns the normalised name of the project that the file belongs to.
    pub fn project(&self) -> ProjectName {
        match &self.parts {
            NameParts::Wheel(wheel) => wheel.project.clone(),
            NameParts::Sdist(sdist) => sdist.project.clone(),
            NameParts::Archive(archive) => archive.name.project(),
        }
    }

    /// Returns the version, including any local part.
    pub fn version(&self) -> &Version {
        match &self.parts {
            NameParts::Wheel(wheel) => &wheel.version,
            NameParts::Sdist(sdist) => &sdist.version,
            NameParts::Archive(archive) => &archive.version,
        }
    }

    /// Returns the build tag, if the name has one.
    pub fn build(&self) -> Option<&BuildTag> {
        match &self.parts {
            NameParts::Wheel(wheel) => wheel.build.as_ref(),
            NameParts::Sdist(_) => None,
            NameParts::Archive(archive) => archive.build.as_ref(),
        }
    }

    /// Returns the platform tags. An archive has exactly one, and a source distribution none.
    pub fn platform_tags(&self) -> &[PlatformTag] {
        match &self.parts {
            NameParts::Wheel(wheel) => &wheel.platforms,
            NameParts::Sdist(_) => &[],
            NameParts::Archive(archive) => std::slice::from_ref(&archive.tag),
        }
    }

    /// Whether it has a tag such as `linux_x86_64`, which promises nothing about the libraries that it needs.
    pub fn has_bare_linux_tag(&self) -> bool {
        let mut tags = self.platform_tags().iter();
        tags.any(|tag| matches!(tag, PlatformTag::Linux(_)))
    }

    /// Returns what tells files of one project and platform apart: `cp311-abi3`, or `.tar.gz`.
    pub fn flavor(&self) -> String {
        match &self.parts {
            NameParts::Wheel(wheel) => wheel.interpreter(),
            NameParts::Sdist(SdistName { format, .. })
            | NameParts::Archive(ArchiveName { format, .. }) => format.extension().to_owned(),
        }
    }

    /// Returns the same name with another build tag, or with none. A source distribution has no place for one.
    pub fn with_build(&self, build: Option<BuildTag>) -> Self {
        self.with_parts(match self.parts.clone() {
            NameParts::Wheel(wheel) => NameParts::Wheel(WheelName { build, ..wheel }),
            sdist @ NameParts::Sdist(_) => sdist,
            NameParts::Archive(archive) => NameParts::Archive(ArchiveName { build, ..archive }),
        })
    }

    /// Returns the same name with another version.
    pub fn with_version(&self, version: Version) -> Self {
        self.with_parts(match self.parts.clone() {
            NameParts::Wheel(wheel) => NameParts::Wheel(WheelName { version, ..wheel }),
            NameParts::Sdist(sdist) => NameParts::Sdist(SdistName { version, ..sdist }),
            NameParts::Archive(archive) => NameParts::Archive(ArchiveName { version, ..archive }),
        })
    }

    /// A name keeps its spelling only while it says the same.
    fn with_parts(&self, parts: NameParts) -> Self {
        Self {
            spelling: self.spelling.clone().filter(|_| parts == self.parts),
            parts,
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

    /// Whether the two differ at most in their build numbers.
    pub fn same_but_build(&self, other: &Self) -> bool {
        self.version() == other.version()
            && self.platform_tags() == other.platform_tags()
            && self.flavor() == other.flavor()
            && self.project() == other.project()
    }
}

impl From<NameParts> for FileName {
    fn from(parts: NameParts) -> Self {
        Self {
            parts,
            spelling: None,
        }
    }
}

impl PartialEq for FileName {
    fn eq(&self, other: &Self) -> bool {
        self.parts == other.parts
    }
}

impl Eq for FileName {}

impl Hash for FileName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts.hash(state);
    }
}

impl FromStr for FileName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parts = if Self::is_wheel_name(text) {
            NameParts::Wheel(text.parse()?)
        } else {
            let sdist = |error| SdistName::parse(text).map(NameParts::Sdist).ok_or(error);
            text.parse().map(NameParts::Archive).or_else(sdist)?
        };
        Ok(parts.into())
    }
}

impl<'de> Deserialize<'de> for FileName {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::as_spelled(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = &self.spelling {
            return f.write_str(text);
        }
        match &self.parts {
            NameParts::Wheel(wheel) => wheel.fmt(f),
            NameParts::Sdist(sdist) => write!(f, "{}{}", sdist.stem(), sdist.format.extension()),
            NameParts::Archive(archive) => {
                write!(f, "{}{}", archive.stem(), archive.format.extension())
            }
        }
    }
}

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

// Other code asks these questions, and never assumes that a file which is not a wheel is an archive.
// Each kind has an arm of its own, so that the compiler asks for a new kind's answers.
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

    #[test]
    fn a_source_distribution_has_no_platform_tag() {
        let name: FileName = "My-Pkg-1.0.tar.gz".parse().unwrap();
        assert_eq!(name.file_kind(), FileKind::Sdist);
        assert_eq!(name.platform_tags(), []);
        assert_eq!(name.to_string(), "my_pkg-1.0.tar.gz");
    }

    #[test]
    fn a_name_keeps_its_spelling_until_it_is_changed() {
        let text = "MarkupSafe-2.1-py3-none-any.whl";
        let name = FileName::as_spelled(text).unwrap();
        assert_eq!(name, name.normalised());
        assert_eq!(name.with_build(None).to_string(), text);
        let later = name.with_version("3".parse().unwrap());
        assert_eq!(later.to_string(), "markupsafe-3-py3-none-any.whl");
    }
}
