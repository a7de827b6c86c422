//! The key `msvc`.

use schemars::JsonSchema;
use serde::Deserialize;

/// Whether steps on Windows get MSVC's environment, or the version of the toolset that they get.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`msvc` must be `true`, `false`, or a toolset's version in quotes, such as \"14.29\""
)]
pub enum Msvc {
    Newest(bool),
    Toolset(String),
}

impl Default for Msvc {
    fn default() -> Self {
        Self::Newest(false)
    }
}

impl Msvc {
    pub fn is_on(&self) -> bool {
        *self != Self::Newest(false)
    }

    pub fn toolset(&self) -> Option<&str> {
        match self {
            Self::Newest(_) => None,
            Self::Toolset(version) => Some(version),
        }
    }

    /// The version goes into a command line of `cmd`, so it may hold nothing else.
    pub(super) fn is_valid(&self) -> bool {
        self.toolset()
            .is_none_or(|version| version.split('.').all(|part| part.parse::<u32>().is_ok()))
    }
}
