//! The members that hold a package's version: how it is found in them, and how it is rewritten.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use aho_corasick::{AhoCorasick, MatchKind};
use nightwheel_core::{Digest, ParseError, Version, parse_version, string_schema};
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::build_info::{DESCRIPTION_FILE, is_written_by_stamping};
use super::error::Error;
use crate::Inside;
use crate::archive::{Container, Kind, Member, base_name};
use crate::facts::Facts;
use crate::write::Rewrite;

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
    pub(crate) fn version_in(&self, bytes: &[u8]) -> Option<Version> {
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

/// The largest member that is taken for a version file.
const MAX_BYTES: u64 = 16 << 20;

impl Rewrite<Error> for VersionFiles<'_> {
    fn applies_to(&self, member: &Member) -> bool {
        self.may_include(member)
    }

    fn apply(&self, member: &Member, content: &mut dyn Read) -> Result<Vec<u8>, Error> {
        Ok(self.rewrite(member, content)?)
    }
}

/// Replaces a package's own version by its stamped one, in the members that `[[version_file]]` names.
#[derive(Clone, Copy)]
pub(super) struct VersionFiles<'a> {
    pub(super) files: &'a [VersionFile],
    pub(super) own: &'a Version,
    pub(super) stamped: &'a Version,
    /// Whether every text member counts. Only a version with a date is distinct enough for that.
    pub(super) in_any_text: bool,
}

impl VersionFiles<'_> {
    /// Installing moves a file, so a member is known by the last part of its path.
    fn named_like<'s>(&'s self, member: &'s Member) -> impl Iterator<Item = &'s VersionFile> {
        self.files.iter().filter(move |file| {
            member.kind == Kind::File
                && member.size <= MAX_BYTES
                && base_name(&member.name) == base_name(file.path.as_str())
        })
    }

    pub(super) fn may_include(&self, member: &Member) -> bool {
        (self.in_any_text && member.kind == Kind::File && member.size <= MAX_BYTES)
            || self.named_like(member).next().is_some()
    }

    /// Reads a member, and returns it with the stamped version. One that holds another version than
    /// the package's own stays as it is, because it is some other file of the same name.
    pub(super) fn rewrite(&self, member: &Member, content: &mut dyn Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        content.take(MAX_BYTES).read_to_end(&mut bytes)?;
        if self.in_any_text && !bytes.contains(&0) {
            let spellings = |version: &Version| {
                [
                    version.to_string(),
                    version.clone().without_local().to_string(),
                ]
            };
            let finder = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(spellings(self.own));
            bytes = finder
                .map_err(io::Error::other)?
                .replace_all_bytes(&bytes, &spellings(self.stamped));
        }
        for file in self.named_like(member) {
            if self.own != self.stamped
                && file.version_in(&bytes).as_ref() == Some(self.own)
                && let Some(rewritten) = file.with_version(&bytes, self.stamped)
            {
                bytes = rewritten;
            }
        }
        Ok(bytes)
    }

    /// Returns the digest that each version file would have if it held the version 0, by its name.
    pub(super) fn unversioned_digests(
        &self,
        container: &Container,
        facts: &Facts,
    ) -> Result<HashMap<String, Digest>, Error> {
        if !facts
            .members()
            .any(|it| self.named_like(it).next().is_some())
        {
            return Ok(HashMap::new());
        }
        let members = container.scan(|member, content| {
            if self.named_like(member).next().is_none() {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            content.reader.take(MAX_BYTES).read_to_end(&mut bytes)?;
            for file in self.named_like(member) {
                bytes = file
                    .with_version(&bytes, &Version::new([0]))
                    .unwrap_or(bytes);
            }
            Ok(Some(Digest::of(bytes)))
        })?;
        let digests = members.into_iter();
        Ok(digests
            .filter_map(|(member, digest)| Some((member.name, digest?)))
            .collect())
    }

    /// Returns a member whose name or contents would still hold the date of the package's own
    /// version after stamping. `is_stamped` is given each path below the top folder, and says if stamping sees to that member.
    pub(super) fn member_with_old_date(
        &self,
        container: &Container,
        is_stamped: impl Fn(&str) -> bool + Sync,
    ) -> Result<Option<String>, Error> {
        let Some(old) = self
            .own
            .dev()
            .filter(|old| Some(*old) != self.stamped.dev())
        else {
            return Ok(None);
        };
        // These are Python's and Cargo's spellings. A Windows resource has the text in UTF-16.
        let texts = [format!("dev{old}"), format!("dev.{old}")];
        let wide = |text: &String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let patterns = texts
            .iter()
            .map(wide)
            .chain(texts.clone().map(String::into_bytes));
        let finder =
            AhoCorasick::new(patterns.collect::<Vec<Vec<u8>>>()).map_err(io::Error::other)?;

        let members = container.scan(|member, content| {
            // Stamping renames the top folders that hold the version, and writes the description anew.
            let below_top = member.name.split_once('/').map_or("", |(_, rest)| rest);
            if is_written_by_stamping(&member.name)
                || below_top == DESCRIPTION_FILE
                || is_stamped(below_top)
            {
                Ok(false)
            } else if finder.is_match(below_top) {
                Ok(true)
            } else if self.may_include(member) {
                Ok(finder.is_match(&self.rewrite(member, content.reader)?))
            } else {
                let first = finder.stream_find_iter(content.reader).next();
                Ok(first.transpose()?.is_some())
            }
        })?;
        let found = members.into_iter().find(|(_, has_date)| *has_date);
        Ok(found.map(|(member, _)| member.name))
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
