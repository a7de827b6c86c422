//! The names of the environment variables that a recipe sets.

use std::fmt;
use std::str::FromStr;

use nightwheel_core::{ParseError, string_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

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
