//! One `Requires-Dist` field of a wheel.
//!
//! The syntax is specified in <https://packaging.python.org/en/latest/specifications/dependency-specifiers/>.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use pep440_rs::{Operator, VersionSpecifiers};
use pep508_rs::{ExtraName, MarkerTree, VersionOrUrl};

use super::name::ProjectName;
use super::version::Version;
use crate::error::ParseError;

const MAX_LENGTH: usize = 4096;
/// The most parentheses, `and`s and `or`s in a marker that is evaluated. The parser recurses into
/// parentheses, and its work can double with each operator.
const MAX_MARKER_PARTS: usize = 32;

/// A requirement on a project by name. One on a URL is not of this type.
#[derive(Debug, Clone)]
pub struct Requirement {
    text: String,
    pub project: ProjectName,
    pub extras: Vec<ExtraName>,
    specifiers: VersionSpecifiers,
}

impl Requirement {
    /// Parses text such as `core[gpu]>=1.2; sys_platform == "linux"`.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let invalid = || {
            let fix = "write a name, with or without a version: `mylib` or `mylib==1.2.*`";
            ParseError::new(text, "a requirement", fix)
        };
        let head = before_marker(text);
        // `pep440_rs` adds one to some numbers when it compares versions, which must not overflow.
        if text.len() > MAX_LENGTH
            || !head.is_ascii()
            || head.contains('@')
            || head.contains(&u64::MAX.to_string())
        {
            return Err(invalid());
        }
        // The name is checked first, because `pep508_rs` panics on one that ends in punctuation.
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let name = head.trim_start().split(|c| !is_in_name(c)).next();
        let project = name.unwrap_or_default().parse()?;
        if let Some((_, rest)) = head.split_once('[') {
            let extras = rest.split(']').next().unwrap_or_default().split(',');
            for extra in extras.map(str::trim).filter(|extra| !extra.is_empty()) {
                extra.parse::<ProjectName>().map_err(|_| invalid())?;
            }
        }
        let parsed: pep508_rs::Requirement<url::Url> = head.parse().map_err(|_| invalid())?;
        Ok(Self {
            text: text.to_owned(),
            project,
            extras: parsed.extras,
            specifiers: match parsed.version_or_url {
                Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers,
                Some(VersionOrUrl::Url(_)) => return Err(invalid()),
                None => VersionSpecifiers::empty(),
            },
        })
    }

    /// Whether pip refuses a wheel that has this requirement. What is not parsed here is given the benefit of the doubt.
    pub fn is_malformed(text: &str) -> bool {
        match Self::parse(text) {
            Ok(requirement) => requirement
                .parse_marker()
                .is_some_and(|marker| marker.is_err()),
            Err(_) => !text.contains('@') && text.len() <= MAX_LENGTH,
        }
    }

    /// Returns the condition under which the requirement applies. One that cannot be read always holds.
    pub fn marker(&self) -> MarkerTree {
        self.parse_marker()
            .and_then(Result::ok)
            .unwrap_or(MarkerTree::TRUE)
    }

    /// Returns `None` if there is no marker, or one that is not safe to parse.
    fn parse_marker(&self) -> Option<Result<MarkerTree, <MarkerTree as FromStr>::Err>> {
        let (_, marker) = self.text.split_once(';')?;
        let words = marker.split(|c: char| !c.is_ascii_alphabetic());
        let operators = words.filter(|word| matches!(*word, "and" | "or")).count();
        // `pep508_rs` panics on `'3' ~= os_name`, and on every marker that it is given after that.
        let mut before_tildes = marker.rsplit("~=").skip(1);
        let has_literal_before_tilde =
            before_tildes.any(|text| text.trim_end().ends_with(['\'', '"']));
        if operators + marker.matches('(').count() > MAX_MARKER_PARTS
            || has_literal_before_tilde
            || !marker.is_ascii()
            || marker.contains(&u64::MAX.to_string())
        {
            return None;
        }
        Some(marker.parse())
    }

    /// Whether `version` is in the required range. A pre-release counts like any other version.
    pub fn allows(&self, version: &Version) -> bool {
        self.specifiers.contains(version)
    }

    pub fn has_range(&self) -> bool {
        !self.specifiers.is_empty()
    }

    /// Returns the version after `==` or `===`, unless it has a wildcard.
    pub fn exact(&self) -> Option<&Version> {
        let mut specifiers = self.specifiers.iter();
        let exact =
            specifiers.find(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
        exact.map(pep440_rs::VersionSpecifier::version)
    }

    /// Returns the text that requires exactly `version`. The name, extras and marker keep their spelling.
    pub fn pinned_to(&self, version: &Version) -> String {
        let span = self.specifier_span();
        let old = &self.text[span.clone()];
        let operator = if old.starts_with("== ") { "== " } else { "==" };
        let mut text = self.text.clone();
        text.replace_range(span, &format!("{operator}{version}"));
        text
    }

    /// Returns where the specifiers are in the text, or where they would go.
    fn specifier_span(&self) -> Range<usize> {
        let head = before_marker(&self.text).trim_end();
        let end = head.trim_end_matches(')').trim_end().len();
        head.find(['<', '>', '=', '!', '~']).unwrap_or(end)..end
    }

    /// Returns the requirement without its marker, for a message.
    pub fn summary(&self) -> &str {
        before_marker(&self.text).trim()
    }
}

fn before_marker(text: &str) -> &str {
    text.split_once(';').map_or(text, |(head, _)| head)
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_pin_replaces_only_the_specifiers() {
        let version = "1.2.dev5".parse().unwrap();
        for (before, after) in [
            ("core>=1.2,<2", "core==1.2.dev5"),
            ("Core[a,b] (~=1.2)", "Core[a,b] (==1.2.dev5)"),
            ("core===1.2", "core==1.2.dev5"),
            ("core", "core==1.2.dev5"),
            (
                "core >=1.2 ; python_version >= '3.9'",
                "core ==1.2.dev5 ; python_version >= '3.9'",
            ),
        ] {
            let requirement = Requirement::parse(before).unwrap();
            assert_eq!(requirement.pinned_to(&version), after);
        }
    }

    #[test]
    fn a_compatible_release_of_something_that_is_no_version_always_holds() {
        for text in ["a; '3' ~= os_name", "a; os_name ~= '3'"] {
            assert!(Requirement::parse(text).unwrap().marker().is_true());
        }
    }

    #[test]
    fn a_marker_past_the_limit_always_holds() {
        let deep = format!("a; {}os_name == 'nt'{}", "(".repeat(900), ")".repeat(900));
        assert!(Requirement::parse(&deep).unwrap().marker().is_true());
        let plain = Requirement::parse("a; os_name == 'nt'").unwrap();
        assert!(!plain.marker().is_true());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn slow_whatever_parses_can_be_pinned(
            head in r"(a|b-|_|é| |\[|\]|x\.|,|\(|\)|==|===|~=|<|!=|1|2\.0|\.\*|\+c|@){0,8}",
            marker in r"(;(os_name|extra|python_version|python_full_version|'3'|'3\.1\.\*'|'3\.1a'|'é'|''| |==|===|~=|<| in | not | and |\(|\)){0,7})?",
        ) {
            let version: Version = "7.dev1".parse().unwrap();
            if let Ok(requirement) = Requirement::parse(&format!("{head}{marker}")) {
                let pinned = Requirement::parse(&requirement.pinned_to(&version)).unwrap();
                prop_assert_eq!(pinned.exact(), Some(&version));
                prop_assert_eq!(pinned.marker(), requirement.marker());
            }
        }
    }
}
