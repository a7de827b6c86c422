//! The path of an `[[alias]]`, such as `whl/nightly/{variant}`.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::names::area::{self, SIMPLE};
use crate::{Key, Night, ParseError, Revision, Variant};

const VARIANT: &str = "{variant}";
const DATE: &str = "{date}";
const COMMIT: &str = "{commit}";
/// How the store's root is written.
const ROOT: &str = ".";

/// A path below the store's root that may hold fields. It has no `/` at either end, and is empty for the root itself.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct AliasPath(String);

/// The values of a path's fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PathValues {
    pub variant: Option<Variant>,
    pub date: Option<Night>,
    pub commit: Option<Revision>,
}

impl AliasPath {
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_variant(&self) -> bool {
        self.0.contains(VARIANT)
    }

    pub fn has_date(&self) -> bool {
        self.0.contains(DATE)
    }

    pub fn has_commit(&self) -> bool {
        self.0.contains(COMMIT)
    }

    pub fn has_fields(&self) -> bool {
        self.0.contains('{')
    }

    /// Returns the path with these values in place of its fields.
    pub fn filled(&self, values: &PathValues) -> Key {
        let variant = values.variant.as_ref().map_or(VARIANT, Variant::as_str);
        let date = values
            .date
            .map_or(DATE.to_owned(), |it| it.number().to_string());
        let commit = values
            .commit
            .as_ref()
            .map_or(COMMIT.to_owned(), ToString::to_string);
        Key(self
            .0
            .replace(VARIANT, variant)
            .replace(DATE, &date)
            .replace(COMMIT, &commit))
    }

    /// Returns the folder that holds all that the path can stand for. It is empty or ends in `/`.
    pub fn fixed_folder(&self) -> String {
        match self.0.split_once('{') {
            Some((fixed, _)) => fixed[..fixed.rfind('/').map_or(0, |it| it + 1)].to_owned(),
            None if self.is_root() => String::new(),
            None => format!("{}/", self.0),
        }
    }

    /// Whether it lies in the store's own index of this variant.
    pub fn is_in_index_of(&self, variant: &Variant) -> bool {
        let mut segments = self.0.split('/');
        segments
            .next()
            .is_some_and(|it| it.eq_ignore_ascii_case(variant.as_str()))
            && segments.next() == Some(SIMPLE)
    }

    /// Returns each way in which `key` is this path or lies below it, with the rest of the key after the `/`.
    pub fn matches<'k>(&self, key: &'k Key) -> Vec<(PathValues, &'k str)> {
        if self.is_root() {
            return vec![(PathValues::default(), key.as_str())];
        }
        let mut found = Vec::new();
        match_rest(&self.0, key.as_str(), PathValues::default(), &mut found);
        found
    }
}

fn match_rest<'k>(
    path: &str,
    key: &'k str,
    values: PathValues,
    found: &mut Vec<(PathValues, &'k str)>,
) {
    let (text, path) = path.split_at(path.find('{').unwrap_or(path.len()));
    let Some(key) = key.strip_prefix(text) else {
        return;
    };
    let Some((field, path)) = path.find('}').map(|end| path.split_at(end + 1)) else {
        let rest = key.strip_prefix('/').or(key.is_empty().then_some(key));
        return found.extend(rest.map(|rest| (values, rest)));
    };
    let segment = key.split('/').next().unwrap_or_default();
    for (value, rest) in (1..=segment.len()).filter_map(|end| key.split_at_checked(end)) {
        let mut values = values.clone();
        let fits = match field {
            VARIANT => assign(&mut values.variant, value.parse().ok()),
            DATE => assign(
                &mut values.date,
                value
                    .parse()
                    .ok()
                    .filter(|it: &Night| it.number().to_string() == value),
            ),
            _ => assign(
                &mut values.commit,
                value.parse().ok().filter(Revision::is_full_hash),
            ),
        };
        if fits {
            match_rest(path, rest, values, found);
        }
    }
}

/// Returns whether there is a value, and the field has had no other.
fn assign<T: PartialEq>(field: &mut Option<T>, value: Option<T>) -> bool {
    let fits = value.is_some() && (field.is_none() || *field == value);
    *field = value;
    fits
}

impl FromStr for AliasPath {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |why: &str| Err(ParseError::new(text, "an alias's path", why));
        let path = text.trim().trim_start_matches("./").trim_matches('/');
        if path == ROOT || (path.is_empty() && !text.trim().is_empty()) {
            return Ok(Self(String::new()));
        }
        let sample = path
            .replace(VARIANT, "v")
            .replace(DATE, "0")
            .replace(COMMIT, "0");
        if sample.contains(['{', '}']) {
            return refuse("its fields are `{variant}`, `{date}` and `{commit}`");
        }
        if path.contains("://") {
            return refuse("leave out the host, and write the part after the store's own URL");
        }
        if path.is_empty()
            || sample.parse::<Key>().is_err()
            || sample.contains(['?', '#', '*', '"', '<', '>', '|'])
        {
            return refuse(
                r#"write a path below the store's root, like `whl/nightly`, or `.` for the root; no part may start with `.` or hold any of `\:?#*"<>|`"#,
            );
        }
        let first = sample.split('/').next().unwrap_or_default();
        let is_variants_index = path.split('/').take(2).eq([VARIANT, SIMPLE]);
        if area::is_taken_at_root(first) || is_variants_index {
            return refuse(
                "the store needs that place for itself; choose another, or put the store one folder higher",
            );
        }
        Ok(Self(path.to_owned()))
    }
}

impl fmt::Display for AliasPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_root() { ROOT } else { &self.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_back_the_values_that_it_was_made_of() {
        let path: AliasPath = "/ci/{date}-{variant}/{commit}/".parse().unwrap();
        let values = PathValues {
            variant: "cu12-8".parse().ok(),
            date: "2026-12-20".parse().ok(),
            commit: "ab".repeat(20).parse().ok(),
        };
        let key = path.filled(&values).join("demo/index.html");
        assert!(key.as_str().starts_with("ci/20261220-cu12-8/abab"));
        assert_eq!(path.matches(&key), [(values, "demo/index.html")]);
        assert_eq!(path.matches(&"ci/20261220-cpu/abab/x".parse().unwrap()), []);
        assert_eq!(path.fixed_folder(), "ci/");
    }

    #[test]
    fn a_path_cannot_leave_the_store_or_take_a_place_of_its_own() {
        for text in [
            "",
            "../x",
            "a/{day}",
            "a\\b",
            "https://example.org/whl",
            "simple",
            "Latest/x.zip",
            "files/x",
            "index.html",
            "status.json",
            "complete/x",
            "tracks",
            "symbols/x",
            "{variant}/simple",
        ] {
            assert!(text.parse::<AliasPath>().is_err(), "{text}");
        }
    }
}
