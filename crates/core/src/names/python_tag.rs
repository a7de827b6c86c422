//! The Python and ABI tags in a wheel's file name.
//!
//! See <https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/>.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;

/// The interpreters that a wheel runs on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PythonTag {
    /// `cp311`
    CPython { major: u16, minor: u16 },
    /// `py3` or `py39`: any implementation.
    Generic { major: u16, minor: Option<u16> },
    /// `pp310`, or any other tag.
    Other(String),
}

/// The binary interface that a wheel's extension modules need.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AbiTag {
    /// `none`
    None,
    /// `abi3`: the stable ABI of `CPython`.
    Abi3,
    /// `cp311`, `cp313t` or `cp37m`
    CPython {
        major: u16,
        minor: u16,
        /// Whether the tag has the flag `t`.
        free_threaded: bool,
        /// The remaining flags, such as `d` for a debug build.
        flags: String,
    },
    /// `pypy310_pp73`, or any other tag.
    Other(String),
}

impl PythonTag {
    /// Reads a tag from a wheel's name, which has been validated already.
    pub(crate) fn classify(text: &str) -> Self {
        // Installers compare tags as text, so `cp3011` is not `cp311`.
        match Self::parse_known(text) {
            Some(tag) if tag.to_string() == text => tag,
            _ => Self::Other(text.to_owned()),
        }
    }

    fn parse_known(text: &str) -> Option<Self> {
        let (implementation, digits) = text.split_at_checked(2)?;
        match (implementation, split_version(digits)?) {
            ("cp", (major, Some(minor))) => Some(Self::CPython { major, minor }),
            ("py", (major, minor)) => Some(Self::Generic { major, minor }),
            _ => None,
        }
    }
}

impl AbiTag {
    /// Reads a tag from a wheel's name, which has been validated already.
    pub(crate) fn classify(text: &str) -> Self {
        match Self::parse_known(text) {
            Some(tag) if tag.to_string() == text => tag,
            _ => Self::Other(text.to_owned()),
        }
    }

    fn parse_known(text: &str) -> Option<Self> {
        match text {
            "none" => return Some(Self::None),
            "abi3" => return Some(Self::Abi3),
            _ => {}
        }
        let rest = text.strip_prefix("cp")?;
        let digits = rest.trim_end_matches(|c: char| c.is_ascii_lowercase());
        let flags = rest.strip_prefix(digits)?;
        let (major, minor) = split_version(digits)?;
        Some(Self::CPython {
            major,
            minor: minor?,
            free_threaded: flags.starts_with('t'),
            flags: flags.strip_prefix('t').unwrap_or(flags).to_owned(),
        })
    }
}

/// Splits `311` into 3 and 11. The major version is always one digit.
fn split_version(digits: &str) -> Option<(u16, Option<u16>)> {
    let (major, minor) = digits.split_at_checked(1)?;
    let major = major.parse().ok()?;
    if minor.is_empty() {
        return Some((major, None));
    }
    Some((major, Some(minor.parse().ok()?)))
}

/// Returns a tag of any kind in lower case, or `None` if it has a character that no tag may have.
pub(crate) fn normalise_tag(text: &str) -> Option<String> {
    let is_valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_valid.then(|| text.to_ascii_lowercase())
}

impl FromStr for PythonTag {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = || ParseError::new(text, "a Python tag", "write one like `cp311` or `py3`");
        Ok(Self::classify(&normalise_tag(text).ok_or_else(invalid)?))
    }
}

impl FromStr for AbiTag {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = || ParseError::new(text, "an ABI tag", "write one like `cp311` or `abi3`");
        Ok(Self::classify(&normalise_tag(text).ok_or_else(invalid)?))
    }
}

impl fmt::Display for PythonTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CPython { major, minor } => write!(f, "cp{major}{minor}"),
            Self::Generic { major, minor } => match minor {
                Some(minor) => write!(f, "py{major}{minor}"),
                None => write!(f, "py{major}"),
            },
            Self::Other(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for AbiTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Abi3 => f.write_str("abi3"),
            Self::CPython {
                major,
                minor,
                free_threaded,
                flags,
            } => {
                let threading = if *free_threaded { "t" } else { "" };
                write!(f, "cp{major}{minor}{threading}{flags}")
            }
            Self::Other(text) => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_digit_of_a_python_tag_is_the_major_version() {
        let generic = |major, minor| PythonTag::Generic { major, minor };
        let examples = [
            ("cp39", PythonTag::CPython { major: 3, minor: 9 }),
            (
                "CP311",
                PythonTag::CPython {
                    major: 3,
                    minor: 11,
                },
            ),
            ("py3", generic(3, None)),
            ("py310", generic(3, Some(10))),
            ("pp310", PythonTag::Other("pp310".into())),
            ("cp3", PythonTag::Other("cp3".into())),
            ("cp3011", PythonTag::Other("cp3011".into())),
        ];
        for (text, expected) in examples {
            assert_eq!(text.parse::<PythonTag>().unwrap(), expected);
            assert_eq!(expected.to_string(), text.to_ascii_lowercase());
        }
    }

    #[test]
    fn an_abi_tag_keeps_free_threading_apart_from_other_flags() {
        let cpython = |minor, free_threaded, flags: &str| AbiTag::CPython {
            major: 3,
            minor,
            free_threaded,
            flags: flags.into(),
        };
        let examples = [
            ("none", AbiTag::None),
            ("abi3", AbiTag::Abi3),
            ("cp312", cpython(12, false, "")),
            ("cp37m", cpython(7, false, "m")),
            ("cp313t", cpython(13, true, "")),
            ("cp313td", cpython(13, true, "d")),
            ("pypy310_pp73", AbiTag::Other("pypy310_pp73".into())),
        ];
        for (text, expected) in examples {
            assert_eq!(text.parse::<AbiTag>().unwrap(), expected);
            assert_eq!(expected.to_string(), text);
        }
    }

    #[test]
    fn a_set_of_tags_is_not_a_tag() {
        for text in ["", "py2.py3", "cp311-abi3", "pé3"] {
            assert!(text.parse::<PythonTag>().is_err() && text.parse::<AbiTag>().is_err());
        }
    }
}
