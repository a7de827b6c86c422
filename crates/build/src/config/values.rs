//! The types of values that several tables have: URLs and the names of environment variables.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::{ParseError, string_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// An `http` or `https` URL.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct WebUrl(pub url::Url);
string_schema!(WebUrl);

impl WebUrl {
    pub fn pypi() -> Self {
        "https://pypi.org/simple".parse().expect("it is a URL")
    }
}

impl FromStr for WebUrl {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let url = url::Url::parse(text)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self)
            .ok_or_else(|| ParseError::new(text, "a URL", "start it with `https://` or `http://`"))
    }
}

impl std::fmt::Display for WebUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The name of an environment variable, in a form that every shell accepts: `CMAKE_ARGS`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct VariableName(String);

impl FromStr for VariableName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_valid = text.starts_with(|c: char| !c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_valid {
            return Err(ParseError::new(
                text,
                "a variable's name",
                "use letters, digits and `_`",
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for VariableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

string_schema!(VariableName);

/// A default in the form that `#[serde(default = "…")]` takes.
pub(super) fn yes() -> bool {
    true
}
