//! Names that end up in paths, URLs and versions.

use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::ParseError;

/// Names at the top of a store or of a night's folder, where a variant's index also lives.
const RESERVED: [&str; 16] = [
    "simple",
    "latest",
    "nights",
    "files",
    "records",
    "logs",
    "leases",
    "probes",
    "staging",
    "mirror",
    "ledger.json",
    "index.html",
    "status.json",
    "feed.xml",
    "badge.svg",
    "sha256sums",
];

fn check(text: &str, what: &'static str, longest: usize) -> Result<(), ParseError> {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let valid = text.len() <= longest
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c));
    if valid {
        return Ok(());
    }
    let fix = format!(
        "use up to {longest} ASCII letters, digits, `-`, `_` and `.`, with a letter or digit at each end"
    );
    Err(ParseError::new(text, what, fix))
}

/// Lower case, with each run of `-`, `_` and `.` replaced by `separator`.
fn normalise(text: &str, separator: &str) -> String {
    let parts: Vec<_> = text
        .split(['-', '_', '.'])
        .filter(|part| !part.is_empty())
        .collect();
    parts.join(separator).to_ascii_lowercase()
}

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $parse:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
        pub struct $name(String);

        impl $name {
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
    /// `tinyinfer-linux-x86_64-cpu`
    JobId,
    |text| check(text, "a job id", 200).map(|()| text.to_owned())
);

name_type!(
    /// A flavour that no wheel tag can express, as written: `cu129_cudnn910_sm89`.
    Variant,
    |text| {
        check(text, "a variant", 64)?;
        let lower = text.to_ascii_lowercase();
        if RESERVED.contains(&lower.as_str()) || lower.rsplit_once('.').is_some_and(|(_, end)| end == "json") {
            let fix = "the store uses that name itself, so choose another";
            return Err(ParseError::new(text, "a variant", fix));
        }
        Ok(text.to_owned())
    }
);

impl Name {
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
    /// As a wheel's file name spells it: `my_pkg`.
    pub fn escaped(&self) -> String {
        self.0.replace('-', "_")
    }
}

impl Variant {
    /// As a version's local part spells it: `cu129.cudnn910.sm89`.
    pub fn local(&self) -> String {
        let normal = normalise(&self.0, ".");
        let parts: Vec<_> = normal
            .split('.')
            .map(|part| {
                part.parse::<u64>()
                    .map_or_else(|_| part.to_owned(), |n| n.to_string())
            })
            .collect();
        parts.join(".")
    }

    /// Whether installers would take the two for one, like `cu12-8` and `cu12_8`.
    pub fn same_as(&self, other: &Self) -> bool {
        self == other || self.local() == other.local()
    }
}

/// A shell-style pattern for a name: `linux-*`. Letter case does not count.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct Pattern(GlobMatcher);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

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
