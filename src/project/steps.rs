//! The tables of a recipe that run commands: `[build]`, `[[test]]` and `[[check]]`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::defaults::yes;
use super::{Axes, When};
use crate::model::{ByteSize, Many, Name, ParseError, Span, string_schema};

/// A path that stays inside the job's copy of the source, with `/` between its parts.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Inside(pub String);

impl FromStr for Inside {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if crate::inspect::archive::escapes(text) {
            return Err(ParseError::new(
                text,
                "a path in the job's source",
                "make it relative, with no `..`",
            ));
        }
        Ok(Self(
            text.split(['/', '\\'])
                .filter(|part| !["", "."].contains(part))
                .collect::<Vec<_>>()
                .join("/"),
        ))
    }
}

impl fmt::Display for Inside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "." } else { &self.0 })
    }
}

/// A pattern for such paths: `dist/*.whl`, `lib/**/*.a`. Only `**` crosses folders.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct PathPattern(GlobMatcher);

impl PathPattern {
    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path)
    }

    /// Whether it matches the path or a folder above it.
    pub fn covers(&self, path: &str) -> bool {
        self.matches(path)
            || path
                .match_indices('/')
                .any(|(at, _)| self.matches(&path[..at]))
    }

    /// The folder that holds every match.
    pub fn folder(&self) -> &str {
        let text = self.0.glob().glob();
        crate::inspect::archive::parent(
            &text[..text.find(['*', '?', '[', '{']).unwrap_or(text.len())],
        )
    }
}

impl FromStr for PathPattern {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse::<crate::model::Pattern>()?;
        let glob = GlobBuilder::new(&text.parse::<Inside>()?.0)
            .literal_separator(true)
            .build();
        glob.map(|glob| Self(glob.compile_matcher()))
            .map_err(|error| ParseError::new(text, "a pattern", error.kind().to_string()))
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.glob().glob())
    }
}

/// A variable's name: `CMAKE_ARGS`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct VariableName(String);

impl FromStr for VariableName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let valid = text.starts_with(|c: char| !c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        valid.then(|| Self(text.to_owned())).ok_or_else(|| {
            ParseError::new(text, "a variable's name", "use letters, digits and `_`")
        })
    }
}

impl fmt::Display for VariableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

string_schema!(Inside, PathPattern, VariableName);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    Sh,
    Bash,
    Cmd,
    Pwsh,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    /// Cores on each node.
    pub cpus: Option<u32>,
    /// Memory on each node: `"32 GiB"`.
    pub memory: Option<ByteSize>,
    /// GPUs on each node.
    pub gpus: Option<u32>,
    /// With more than one, each command runs once on every node, and only Slurm serves it.
    pub nodes: Option<u32>,
    /// The Slurm partition.
    pub partition: Option<String>,
}

/// The keys that every table of commands has.
#[derive(Debug, Clone, Serialize)]
pub struct Steps {
    pub run: Vec<String>,
    pub shell: Option<Shell>,
    pub env: Vec<(String, String)>,
    pub container: Option<String>,
    #[serde(skip)]
    pub timeout: Span,
    #[serde(skip)]
    pub labels: Vec<String>,
    #[serde(skip)]
    pub resources: Resources,
}

/// `flatten` would turn off the check for unknown keys, so the shared keys are spelled into each table.
macro_rules! with_steps {
    ($name:ident, $hours:literal, { $($own:tt)* }) => {
        #[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// Commands, each in a new shell in the job's copy of the source. The first that fails ends the list.
            #[serde(default)]
            pub run: Many<String>,
            /// Default: `cmd` on a Windows machine, else `sh`.
            pub shell: Option<Shell>,
            /// More variables. Their values are taken as they stand.
            #[serde(default)]
            pub env: BTreeMap<VariableName, String>,
            #[doc = concat!("For all the commands together. Default: `", $hours, "h`.")]
            pub timeout: Option<Span>,
            /// An image to run the commands in.
            pub container: Option<String>,
            /// What a runner must offer to be chosen.
            #[serde(default)]
            pub labels: Many<String>,
            #[serde(default)]
            pub resources: Resources,
            $($own)*
        }

        impl $name {
            pub fn steps(&self) -> Steps {
                Steps {
                    run: self.run.to_vec(),
                    shell: self.shell,
                    env: self.env.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
                    container: self.container.clone().filter(|image| !image.is_empty()),
                    timeout: self.timeout.unwrap_or(Span::seconds($hours * 3600)),
                    labels: self.labels.to_vec(),
                    resources: self.resources.clone(),
                }
            }
        }
    };
}

with_steps!(BuildSettings, 6, {
    /// How many more times to try a job that fails.
    #[serde(default)]
    pub retries: u32,
    /// The wait before each of those tries. Default: `30s`.
    pub retry_delay: Option<Span>,
    /// Turn off for a build that compiles in the date or version, so that an unchanged night builds again.
    pub cache: Option<bool>,
});

with_steps!(TestSettings, 2, {
    /// Default: `test`, with a number if there are several.
    pub name: Option<Name>,
    /// The cells that it is for.
    #[serde(default)]
    pub when: When,
    /// Axes of its own. Each combination is a suite, with `MATRIX_<KEY>` set.
    #[serde(default)]
    pub matrix: Axes,
    /// First install the job's wheels into a new virtual environment, and put it on `PATH`.
    #[serde(default)]
    pub install: bool,
    /// It runs on a machine of any platform, as with an emulator or a check of the files alone.
    #[serde(default)]
    pub cross: bool,
    /// It uses the build's tree, as `ctest` does, so the job is built again whenever this suite must run.
    #[serde(default)]
    pub needs_build: bool,
    /// Programs that it needs. Without them it is recorded as not tested.
    #[serde(default)]
    pub requires: Many<String>,
    /// How many more times to run it if it fails.
    #[serde(default)]
    pub retries: u32,
    /// Publish even if it fails.
    #[serde(default)]
    pub allow_failure: bool,
});

with_steps!(CheckSettings, 1, {
    /// Default: `check`, with a number if there are several.
    pub name: Option<Name>,
    /// Whether its failure stops the recipe's jobs.
    #[serde(default = "yes")]
    pub blocking: bool,
});
