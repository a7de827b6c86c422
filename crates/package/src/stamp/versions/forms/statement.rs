//! What a file says about versions.

use std::cmp::Ordering;

use nightwheel_core::{Version, parse_version};

use crate::stamp::versions::spelling::Slot;

#[derive(Debug, Default)]
pub(crate) struct Stated {
    pub(crate) statement: Option<Statement>,
    /// The versions of other pkg-config modules or CMake packages that it asks for.
    pub(crate) requirements: Vec<Requirement>,
    /// Set if a module's `__version__` is no plain string.
    pub(crate) computed: Option<Computed>,
}

/// The version of the code that a file belongs to.
#[derive(Debug)]
pub(crate) struct Statement {
    pub(crate) role: Role,
    /// The name of that code, if the file gives one.
    pub(crate) name: Option<String>,
    /// The version as it is written.
    pub(crate) text: String,
    /// Every place that holds it. There are none if it is not known how to change it.
    pub(crate) slots: Vec<Slot>,
}

/// Who reads a statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Python's users, as `__version__`.
    Module,
    /// pkg-config, or CMake's `find_package`.
    Library,
    /// Python's users, as `version_info`, in a module that has no `__version__`.
    VersionTuple,
    /// Perhaps nobody: a `VERSION` may be that of a protocol or a file format.
    Uncertain,
}

impl Role {
    /// Whether the statement is surely the version of the code that it is in.
    pub(crate) fn is_certain(self) -> bool {
        matches!(self, Self::Module | Self::Library)
    }
}

#[derive(Debug)]
pub(crate) struct Requirement {
    pub(crate) name: String,
    pub(crate) version: Version,
    /// How a version that meets it may compare with `version`.
    pub(crate) allowed: &'static [Ordering],
    pub(crate) slot: Slot,
}

impl Requirement {
    /// pkg-config and CMake compare only the numbers.
    pub(crate) fn allows(&self, version: &Version) -> bool {
        let order = version.release().cmp(self.version.release());
        self.allowed.contains(&order)
    }
}

/// Where a `__version__` comes from.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Computed {
    /// The installed wheel's metadata, which is always right.
    Metadata,
    /// The module whose name ends in this.
    Module(String),
    Expression,
}

impl Statement {
    pub(crate) fn version(&self) -> Option<Version> {
        version_in(&self.text)
    }

    /// Whether it has room for more than a version's numbers.
    pub(crate) fn has_suffixes(&self) -> bool {
        self.slots.iter().any(|slot| slot.spelling.has_suffixes())
    }
}

/// Reads a version, or only its numbers if PEP 440 does not know the rest, as in `1.2.0-git`.
pub(super) fn version_in(text: &str) -> Option<Version> {
    let numbers = text
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()?;
    let parsed = parse_version(text).or_else(|_| parse_version(numbers.trim_end_matches('.')));
    parsed.ok()
}

pub(super) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Declares a regular expression over bytes, in which `^` and `$` match at each line.
macro_rules! pattern {
    ($name:ident = $text:expr) => {
        static $name: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
            regex::bytes::Regex::new(concat!("(?mR-u)", $text)).expect("the pattern is valid")
        });
    };
}
pub(crate) use pattern;
