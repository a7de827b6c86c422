//! Paths and path patterns that cannot leave a job's copy of the source.

use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use nightwheel_core::{ParseError, Pattern, string_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::archive;

/// A relative path inside the job's copy of the source, with `/` between its parts.
///
/// The source folder itself is the empty string, and is displayed as `.`.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Inside(pub String);

impl Inside {
    /// Returns the path, which is empty for the source folder itself.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Inside {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if archive::escapes(text) {
            return Err(ParseError::new(
                text,
                "a path in the job's source",
                "make it relative, with no `..`",
            ));
        }
        let parts: Vec<_> = text
            .split(['/', '\\'])
            .filter(|part| !["", "."].contains(part))
            .collect();
        Ok(Self(parts.join("/")))
    }
}

impl fmt::Display for Inside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.as_str() {
            "" => ".",
            path => path,
        })
    }
}

/// A glob for paths inside the source, such as `dist/*.whl` or `lib/**/*.a`. Only `**` matches `/`.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct PathPattern(GlobMatcher);

impl PathPattern {
    /// Whether the pattern matches the whole path.
    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path)
    }

    /// Whether the pattern matches the path or one of its parent folders.
    pub fn covers(&self, path: &str) -> bool {
        let mut parents = path.match_indices('/').map(|(index, _)| &path[..index]);
        self.matches(path) || parents.any(|parent| self.matches(parent))
    }

    /// Returns the deepest folder that holds every match: `lib` for `lib/**/*.a`.
    pub fn folder(&self) -> &str {
        let text = self.as_str();
        let first_wildcard = text.find(['*', '?', '[', '{']).unwrap_or(text.len());
        archive::parent(&text[..first_wildcard])
    }

    fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

impl FromStr for PathPattern {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // This applies the limits that every pattern has, such as its length.
        text.parse::<Pattern>()?;
        let glob = GlobBuilder::new(text.parse::<Inside>()?.as_str())
            .literal_separator(true)
            .build()
            .map_err(|error| ParseError::new(text, "a pattern", error.kind().to_string()))?;
        Ok(Self(glob.compile_matcher()))
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

string_schema!(Inside, PathPattern);

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> PathPattern {
        text.parse().unwrap()
    }

    #[test]
    fn a_path_is_normalized_and_cannot_leave_the_source() {
        assert_eq!(
            r".\out//lib/".parse::<Inside>().unwrap().as_str(),
            "out/lib"
        );
        assert_eq!("./".parse::<Inside>().unwrap().to_string(), ".");
        assert!("out/../../x".parse::<Inside>().is_err());
        assert!("/etc".parse::<Inside>().is_err());
    }

    #[test]
    fn only_a_double_star_matches_across_folders() {
        assert!(!pattern("lib/*.a").matches("lib/x/y.a"));
        assert!(pattern("lib/**/*.a").matches("lib/x/y.a"));
        assert_eq!(pattern("lib/x*/*.a").folder(), "lib");
    }

    #[test]
    fn a_pattern_covers_what_is_below_a_matching_folder() {
        assert!(pattern("build").covers("build/x/y.o"));
        assert!(!pattern("build").covers("builder/y.o"));
    }
}
