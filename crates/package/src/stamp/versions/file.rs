//! A file that the user has named as holding the package's version.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::text::BYTE_ORDER_MARK;
use nightwheel_core::{ParseError, Version, parse_version, string_schema};
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::forms::{Form, is_project_version};
use super::spelling::{Slot, Spelling, edited, numbers_of};
use crate::Inside;

/// A regular expression whose groups match a version. `^` and `$` match at each line.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct VersionPattern(Regex);

string_schema!(VersionPattern);

impl VersionPattern {
    /// Returns the text of the first match's groups, joined by dots.
    pub fn find(&self, bytes: &[u8]) -> Option<String> {
        let captures = self.0.captures(bytes)?;
        let groups = captures.iter().skip(1).flatten();
        let groups: Vec<_> = groups
            .map(|it| String::from_utf8_lossy(it.as_bytes()))
            .collect();
        Some(groups.join("."))
    }

    fn has_one_group(&self) -> bool {
        self.0.captures_len() == 2
    }
}

impl FromStr for VersionPattern {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = |why: String| ParseError::new(text, "a version pattern", why);
        let regex = RegexBuilder::new(text).multi_line(true).crlf(true).build();
        let regex = regex.map_err(|error| {
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default();
            invalid(cause.trim_start_matches("error: ").to_owned())
        })?;
        if regex.captures_len() < 2 {
            return Err(invalid(
                "put parentheses around the part that matches the version".into(),
            ));
        }
        Ok(Self(regex))
    }
}

impl fmt::Display for VersionPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

/// One `[[version_file]]` of a recipe: a file that holds the stamped version, in the build and after every restamp.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VersionFile {
    /// The file, relative to the top of the source. This key is required.
    pub path: Inside,
    /// A regular expression with one group, which matches the version: `'__version__ = "(.*)"'`. Its first match is rewritten.
    /// By default it is the version that a Python module, a `VERSION` file, a `.pc` file or CMake's `project()` states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<VersionPattern>,
    /// Whether to write only the version's numbers, such as `1.2.1`, as CMake needs. The pattern may then have a group for each number.
    /// By default only the version in `project()` is written so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub numeric: bool,
}

/// Reads `PATH` or `PATH=PATTERN`. A pattern with several groups takes one number in each.
impl FromStr for VersionFile {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (path, pattern) = match text.split_once('=') {
            Some((path, pattern)) => (path, Some(pattern.parse::<VersionPattern>()?)),
            None => (text, None),
        };
        Ok(Self {
            path: path.parse()?,
            numeric: pattern.as_ref().is_some_and(|it| !it.has_one_group()),
            pattern,
        })
    }
}

/// The version in a file, and where it is.
struct Found {
    version: Option<Version>,
    slots: Vec<Slot>,
}

impl VersionFile {
    /// Whether the pattern has several groups, of which it is not clear which to rewrite.
    pub fn is_ambiguous(&self) -> bool {
        !self.numeric && self.pattern.as_ref().is_some_and(|it| !it.has_one_group())
    }

    /// Whether the member with this path is that very file. Packaging may drop folders such as `src` from its start.
    pub(super) fn is_at(&self, path: &str) -> bool {
        let dropped = self.path.as_str().strip_suffix(path);
        dropped.is_some_and(|it| it.is_empty() || (it.ends_with('/') && path.contains('/')))
    }

    /// Whether the contents hold `version`, as far as their form has room for it.
    pub(super) fn holds(&self, bytes: &[u8], version: &Version) -> bool {
        self.find(bytes).is_some_and(|found| {
            let has_suffixes = found.slots.iter().any(|it| it.spelling.has_suffixes());
            let expected = if has_suffixes {
                version.clone()
            } else {
                numbers_of(version)
            };
            found.version == Some(expected)
        })
    }

    /// Returns the contents with `version` in them, or `None` if no version is found there.
    pub fn with_version(&self, bytes: &[u8], version: &Version) -> Option<Vec<u8>> {
        let slots = self.find(bytes)?.slots;
        let edits = slots.iter().map(|slot| slot.fill(version));
        Some(edited(bytes, edits.collect()))
    }

    fn find(&self, bytes: &[u8]) -> Option<Found> {
        let mut found = if let Some(pattern) = &self.pattern {
            self.find_by(pattern, bytes)?
        } else {
            let stated = Form::of(self.path.as_str())?.read(bytes, &|_| false);
            let statement = stated.statement?;
            Found {
                version: statement.version(),
                slots: statement.slots,
            }
        };
        for slot in &mut found.slots {
            if self.numeric && matches!(slot.spelling, Spelling::Full | Spelling::Public) {
                slot.spelling = Spelling::Numeric;
            }
        }
        (!found.slots.is_empty()).then_some(found)
    }

    fn find_by(&self, pattern: &VersionPattern, bytes: &[u8]) -> Option<Found> {
        let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let offset = bytes.len() - text.len();
        let groups = pattern.0.captures(text)?;
        let slots = groups
            .iter()
            .skip(1)
            .enumerate()
            .filter_map(|(index, group)| {
                let range = offset + group?.start()..offset + group?.end();
                let spelling = if !pattern.has_one_group() {
                    Spelling::Number(index)
                } else if self.path.as_str().ends_with("Cargo.toml") {
                    Spelling::Semver
                } else if is_project_version(bytes, range.start) {
                    Spelling::Numeric
                } else {
                    Spelling::Full
                };
                Some(Slot::new(range, spelling))
            });
        Some(Found {
            version: parse_version(pattern.find(text)?.trim()).ok(),
            slots: slots.collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, pattern: &str) -> VersionFile {
        toml::from_str(&format!("path = '{path}'\npattern = '{pattern}'")).unwrap()
    }

    #[test]
    fn a_file_from_windows_keeps_its_mark_and_its_line_endings() {
        let version = "1.2.dev5".parse().unwrap();
        let file = file("VERSION", "^(.*)$");
        let new = file
            .with_version(b"\xef\xbb\xbf1.2\r\nrest \xe9\r\n", &version)
            .unwrap();
        assert_eq!(new, b"\xef\xbb\xbf1.2.dev5\r\nrest \xe9\r\n");
        assert!(file.holds(&new, &version));
    }

    #[test]
    fn cargo_gets_a_spelling_that_reads_back_as_the_same_version() {
        let file = file("core/Cargo.toml", r#"^version = "(.*)""#);
        for (version, spelling) in [
            ("1.2.dev20261220+cpu", "1.2.0-dev.20261220+cpu"),
            ("2.0.0rc1.dev20261220", "2.0.0-rc.1.dev.20261220"),
        ] {
            let version = version.parse().unwrap();
            let new = file.with_version(br#"version = "0""#, &version).unwrap();
            assert_eq!(new, format!(r#"version = "{spelling}""#).as_bytes());
            assert!(file.holds(&new, &version));
        }
    }

    fn stamped(file: &VersionFile, text: &str, version: &str) -> String {
        let new = file.with_version(text.as_bytes(), &version.parse().unwrap());
        String::from_utf8(new.unwrap()).unwrap()
    }

    #[test]
    fn the_numeric_form_can_be_split_over_several_groups() {
        let mut file = file("v.h", r"MAJOR (\d+)\s+MINOR (\d+)\s+PATCH (\d+)");
        assert!(file.is_ambiguous());
        file.numeric = true;
        assert!(!file.is_ambiguous());
        assert_eq!(
            stamped(&file, "MAJOR 9\nMINOR 10\nPATCH 11", "10.2rc1.dev5+cpu"),
            "MAJOR 10\nMINOR 2\nPATCH 0"
        );
    }

    #[test]
    fn with_no_pattern_each_form_keeps_its_shape() {
        for (path, old, new) in [
            ("VERSION", "\u{feff}v1.0\r\n", "\u{feff}v2.1rc3+cpu\r\n"),
            (
                "CMakeLists.txt",
                "# project(a VERSION 9)\nproject(a VERSION 1.0 LANGUAGES C)",
                "# project(a VERSION 9)\nproject(a VERSION 2.1 LANGUAGES C)",
            ),
            (
                "a.pc",
                "v=1.0\r\nVersion: ${v} # c\r\nLibs: -la-${v}\r\n",
                "v=1.0\r\nVersion: 2.1rc3 # c\r\nLibs: -la-${v}\r\n",
            ),
            (
                "a.pc",
                "version='1.0'\nVersion: ${version}\n",
                "version='2.1rc3'\nVersion: 2.1rc3\n",
            ),
            (
                "a.py",
                "'''\n__version__ = '7'\n'''\n__version__: str = \"1.0\"\nVERSION = '5'",
                "'''\n__version__ = '7'\n'''\n__version__: str = \"2.1rc3+cpu\"\nVERSION = '5'",
            ),
            (
                "a.py",
                "__version_tuple__ = version_tuple = (1, 0, 0)",
                "__version_tuple__ = version_tuple = (2, 1, 'rc3', 'cpu')",
            ),
            ("a.py", "version_info = 1, 0, 0", "version_info = 2, 1, 0"),
            (
                "a.py",
                "__version__ = '1.0'\nMAJOR, MINOR = 1, 0\nparts = tuple(map(int, __version__.split('.')))",
                "__version__ = '2.1'\nMAJOR, MINOR = 2, 1\nparts = tuple(map(int, __version__.split('.')))",
            ),
            (
                "a.py",
                "VERSION = (1, 0, 0, 'final', 0)",
                "VERSION = (2, 1, 0, 'rc', 3)",
            ),
            (
                "a.py",
                "version_info = Info('1', minor='0', micro=None)",
                "version_info = Info('2', minor='1', micro=None)",
            ),
            (
                "a.py",
                "VERSION_MAJOR = 1\nVERSION_MINOR = 0",
                "VERSION_MAJOR = 2\nVERSION_MINOR = 1",
            ),
            (
                "a.py",
                "version_json = '''{\"version\": \"1.0\"}'''",
                "version_json = '''{\"version\": \"2.1rc3+cpu\"}'''",
            ),
        ] {
            assert_eq!(stamped(&path.parse().unwrap(), old, "2.1rc3+cpu"), new);
        }
    }

    proptest::proptest! {
        #[test]
        fn whatever_text_is_rewritten_then_has_the_major_version(
            start in r"__version__ = |version_info = |Version: |set\(PACKAGE_VERSION |",
            rest in r#"(version| = |1\.0|\$\{v\}|[0-9,()'" \n\\#;é]){0,12}"#,
            path in r"a\.py|a\.pc|aConfigVersion\.cmake|VERSION",
        ) {
            let file: VersionFile = path.parse().unwrap();
            if let Some(new) = file.with_version((start + &rest).as_bytes(), &Version::new([77_777, 1])) {
                proptest::prop_assert!(String::from_utf8(new).unwrap().contains("77777"));
            }
        }
    }
}
