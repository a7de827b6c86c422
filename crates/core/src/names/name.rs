//! Names that end up in paths, URLs and versions.

use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::area;
use crate::ParseError;

/// Refuses a name that is unsafe in a path or a URL. `what` names the kind of name in the error.
fn check(text: &str, what: &'static str, max_length: usize) -> Result<(), ParseError> {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let valid = text.len() <= max_length
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c));
    if valid {
        return Ok(());
    }
    let fix = format!(
        "use up to {max_length} ASCII letters, digits, `-`, `_` and `.`, \
         with a letter or digit at each end"
    );
    Err(ParseError::new(text, what, fix))
}

/// Returns `text` in lower case, with each run of `-`, `_` and `.` replaced by `separator`.
fn normalise(text: &str, separator: &str) -> String {
    let parts: Vec<_> = text
        .split(['-', '_', '.'])
        .filter(|part| !part.is_empty())
        .collect();
    parts.join(separator).to_ascii_lowercase()
}

/// Defines a string type whose values have all passed the function `$parse`.
macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $parse:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(SerializeDisplay, DeserializeFromStr)]
        pub struct $name(String);

        impl $name {
            /// Returns the name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                let parse: fn(&str) -> Result<String, ParseError> = $parse;
                parse(text).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name_type!(
    /// The name of a recipe, archive, check, suite or runner, as written: `paddle_inference`.
    Name,
    |text| check(text, "a name", 100).map(|()| text.to_owned())
);

name_type!(
    /// A project's name as PEP 503 normalises it: `My_Pkg` is `my-pkg`.
    ProjectName,
    |text| check(text, "a project name", 100).map(|()| normalise(text, "-"))
);

name_type!(
    /// The name of a job, made of its recipe, platform and variant: `tinyinfer-linux-x86_64-cpu`.
    JobId,
    |text| check(text, "a job id", 200).map(|()| text.to_owned())
);

name_type!(
    /// A kind of build that no wheel tag can express, as written: `cu129_cudnn910_sm89`.
    Variant,
    |text| {
        check(text, "a variant", 64)?;
        if area::is_reserved(text) {
            let fix = "the store uses that name itself, so choose another";
            return Err(ParseError::new(text, "a variant", fix));
        }
        Ok(text.to_owned())
    }
);

name_type!(
    /// The name of a track, such as `4.1` or `pr-7`. It is in lower case, because some file systems ignore case.
    TrackName,
    |text| {
        check(text, "a track's name", 64)?;
        if area::is_reserved(text) {
            let fix = "the store uses that name itself, so choose another";
            return Err(ParseError::new(text, "a track's name", fix));
        }
        Ok(text.to_ascii_lowercase())
    }
);

impl TrackName {
    const MAIN: &str = "main";

    /// Returns the name that stands for the main channel.
    pub fn main() -> Self {
        Self(Self::MAIN.to_owned())
    }

    /// Whether it stands for the main channel.
    pub fn is_main(&self) -> bool {
        self.0 == Self::MAIN
    }
}

impl Name {
    /// Returns the project that an archive of this name belongs to.
    pub fn project(&self) -> ProjectName {
        ProjectName(normalise(&self.0, "-"))
    }
}

impl From<Name> for JobId {
    fn from(name: Name) -> Self {
        Self(name.0)
    }
}

impl ProjectName {
    /// Returns the name as a wheel's file name spells it: `my_pkg`.
    pub fn escaped(&self) -> String {
        self.0.replace('-', "_")
    }
}

impl Variant {
    /// Returns the variant whose index would have the address of `complete/simple/`.
    pub fn named_complete() -> Self {
        Self(area::COMPLETE.to_owned())
    }

    /// Returns the variant whose index would be in the folder of the tracks.
    pub fn named_tracks() -> Self {
        Self(area::TRACKS.to_owned())
    }

    /// Whether only a channel that already has this variant may use it, because the store needs the name.
    pub fn is_set_aside(&self) -> bool {
        area::SET_ASIDE
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&self.0))
    }

    /// Returns the variant as a version's local part spells it: `cu129.cudnn910.sm89`.
    pub fn local(&self) -> String {
        let mut parts = Vec::new();
        for part in normalise(&self.0, ".").split('.') {
            // PEP 440 compares numeric parts as numbers, so `08` is `8`.
            match part.parse::<u64>() {
                Ok(number) => parts.push(number.to_string()),
                Err(_) => parts.push(part.to_owned()),
            }
        }
        parts.join(".")
    }

    /// Whether installers treat the two as equal, like `cu12-8` and `cu12_8`.
    pub fn same_as(&self, other: &Self) -> bool {
        self == other || self.local() == other.local()
    }
}

/// A case-insensitive, shell-style pattern for a name: `linux-*`.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct Pattern(GlobMatcher);

impl Pattern {
    /// Whether the pattern matches the whole of `text`.
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// Whether the pattern matches a project's name, with any of the separators that mean the same in one.
    pub fn matches_project(&self, project: &ProjectName) -> bool {
        let pattern = self.as_str().replace(['_', '.'], "-").parse::<Self>();
        self.matches(project.as_str()) || pattern.is_ok_and(|it| it.matches(project.as_str()))
    }

    /// Returns the pattern as it was written.
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

impl FromStr for Pattern {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let glob = GlobBuilder::new(text)
            .case_insensitive(true)
            .backslash_escape(true)
            .build();
        let invalid = |why: String| ParseError::new(text, "a pattern", why);
        if text.len() > 1000 {
            return Err(invalid("keep it under 1,000 characters".into()));
        }
        glob.map(|glob| Self(glob.compile_matcher()))
            .map_err(|error| invalid(error.kind().to_string()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
