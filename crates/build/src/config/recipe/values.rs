//! The values of a recipe that can be written in several forms: `version`, `msvc`, `bundle` and `symbols`.

use std::borrow::Cow;
use std::fmt;

use nightwheel_core::{Many, Version, parse_version};
use nightwheel_package::Inside;
use nightwheel_package::stamp::VersionPattern;
use schemars::JsonSchema;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

/// How a recipe's version is found in each night's source.
#[derive(Debug, Clone)]
pub enum VersionSource {
    /// The nearest tag that matches this glob.
    Tag(String),
    /// With no pattern, the file holds nothing but the version.
    File {
        path: Inside,
        pattern: Option<VersionPattern>,
    },
    /// What this command prints.
    Command(String),
}

/// The value of a recipe's `version`.
#[derive(Debug, Clone)]
pub(super) enum VersionKey {
    Fixed(Version),
    Found(VersionSource),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct VersionTable {
    /// A glob for the tags of releases, such as `"v*"`. The nearest one before the commit gives the version.
    tag: Option<String>,
    /// A file of the source that holds the version.
    file: Option<Inside>,
    /// A regular expression for the version in `file`. Several groups are joined by dots.
    pattern: Option<VersionPattern>,
    /// A command that prints the version. It runs in a copy of the source.
    command: Option<String>,
}

impl VersionTable {
    fn into_source(self) -> Option<VersionSource> {
        match (self.tag, self.file, self.pattern, self.command) {
            (Some(glob), None, None, None) => Some(VersionSource::Tag(glob)),
            (None, Some(path), pattern, None) => Some(VersionSource::File { path, pattern }),
            (None, None, None, Some(command)) => Some(VersionSource::Command(command)),
            _ => None,
        }
    }
}

// An untagged enum would be shorter, but its errors give neither the line nor the reason.
impl<'de> Deserialize<'de> for VersionKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = VersionKey;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, or a table with `tag`, `file` or `command`")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<VersionKey, E> {
                parse_version(text)
                    .map(VersionKey::Fixed)
                    .map_err(E::custom)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<VersionKey, A::Error> {
                let table = VersionTable::deserialize(de::value::MapAccessDeserializer::new(map))?;
                let hint =
                    "give exactly one of `tag`, `file` and `command`; `pattern` goes with `file`";
                let source = table.into_source().ok_or_else(|| de::Error::custom(hint))?;
                Ok(VersionKey::Found(source))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for VersionKey {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "VersionKey".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let table = generator.subschema_for::<VersionTable>();
        schemars::json_schema!({ "anyOf": [{ "type": "string" }, table] })
    }
}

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

    pub(crate) fn toolset(&self) -> Option<&str> {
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

/// `true`, `false`, or a table that names folders to search.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "this must be `true`, `false`, or a table such as `{ search = [\"deps/lib\"] }`"
)]
#[schemars(inline)]
pub enum Switch {
    Plain(bool),
    WithFolders { search: Many<String> },
}

impl Default for Switch {
    fn default() -> Self {
        Self::Plain(false)
    }
}

impl Switch {
    /// Returns the folders to search, or `None` if it is off.
    pub fn folders(&self) -> Option<&[String]> {
        match self {
            Self::Plain(is_on) => is_on.then_some(&[]),
            Self::WithFolders { search } => Some(search),
        }
    }
}

/// `true`, `false`, or a table that names folders to search and libraries to include.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "this must be `true`, `false`, or a table such as `{ search = [\"deps/lib\"], include = [\"libplugin.so\"] }`"
)]
#[schemars(inline)]
pub enum Bundle {
    Plain(bool),
    Table {
        #[serde(default)]
        search: Many<String>,
        #[serde(default)]
        include: Many<String>,
    },
}

impl Default for Bundle {
    fn default() -> Self {
        Self::Plain(false)
    }
}

impl Bundle {
    /// Returns the folders to search, or `None` if it is off.
    pub fn folders(&self) -> Option<&[String]> {
        match self {
            Self::Plain(is_on) => is_on.then_some(&[]),
            Self::Table { search, .. } => Some(search),
        }
    }

    /// Returns the libraries to bundle although no binary links to them.
    pub(crate) fn included(&self) -> &[String] {
        match self {
            Self::Plain(_) => &[],
            Self::Table { include, .. } => include,
        }
    }
}

/// What is done to a wheel or an archive between its build and its audit.
#[derive(Debug, Clone)]
pub(crate) struct Portability {
    pub bundle: Bundle,
    pub symbols: Switch,
}

impl Portability {
    pub(crate) fn is_on(&self) -> bool {
        self.bundle.folders().is_some() || self.symbols.folders().is_some()
    }
}
