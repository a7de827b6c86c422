//! The files that hold a package's version, and how the version is found and rewritten in them.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::{ParseError, Version, parse_version, string_schema};
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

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

    pub fn has_one_group(&self) -> bool {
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
    /// A regular expression with one group, which matches the version: `'__version__ = "(.*)"'`.
    /// Its first match is rewritten. This key is required.
    pub pattern: VersionPattern,
}

impl VersionFile {
    /// Returns the version that the file's contents hold.
    pub fn version_in(&self, bytes: &[u8]) -> Option<Version> {
        parse_version(self.pattern.find(without_mark(bytes))?.trim()).ok()
    }

    /// Returns the contents with `version` in them, or `None` if the pattern does not match.
    pub fn with_version(&self, bytes: &[u8], version: &Version) -> Option<Vec<u8>> {
        let (mark, text) = bytes.split_at(bytes.len() - without_mark(bytes).len());
        let old = self.pattern.0.captures(text)?.get(1)?;
        let new = if self.path.as_str().ends_with("Cargo.toml") {
            as_semver(version)
        } else {
            version.to_string()
        };
        Some(
            [
                mark,
                &text[..old.start()],
                new.as_bytes(),
                &text[old.end()..],
            ]
            .concat(),
        )
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Spells a version as Cargo requires. Python's tools read `1.2.0-dev.20261220+cpu` as the same version.
fn as_semver(version: &Version) -> String {
    let part = |index: usize| version.release().get(index).unwrap_or(&0);
    let suffixes = [
        version
            .pre()
            .map(|pre| format!("{}.{}", pre.kind, pre.number)),
        version.post().map(|number| format!("post.{number}")),
        version.dev().map(|number| format!("dev.{number}")),
    ];
    let suffixes = Vec::from_iter(suffixes.into_iter().flatten());
    let local = Vec::from_iter(version.local().iter().map(ToString::to_string));
    let mut text = format!("{}.{}.{}", part(0), part(1), part(2));
    for (separator, parts) in [('-', suffixes), ('+', local)] {
        if !parts.is_empty() {
            text.push(separator);
            text.push_str(&parts.join("."));
        }
    }
    text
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
        assert_eq!(file.version_in(&new), Some(version));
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
            assert_eq!(file.version_in(&new), Some(version));
        }
    }
}
