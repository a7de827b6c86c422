//! Chooses by a file's name how to read it.

use nightwheel_core::{Version, parse_version};

use super::statement::{Role, Stated, Statement, lossy, pattern};
use super::{cmake, pkg_config, python};
use crate::archive::base_name;
use crate::stamp::versions::spelling::{Slot, Spelling};

/// A kind of file that may state a version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form<'a> {
    Python,
    /// `VERSION` or `VERSION.txt`, with nothing but the version in it.
    Plain,
    /// The `.pc` file of the named module.
    PkgConfig(&'a str),
    /// The file that `find_package` asks whether the named package has a fitting version.
    CMakeVersion(&'a str),
    /// The file that `find_package` then loads.
    CMakeConfig(&'a str),
    CMakeLists,
}

impl<'a> Form<'a> {
    pub(crate) fn of(path: &'a str) -> Option<Self> {
        let file = base_name(path);
        let (stem, extension) = file.rsplit_once('.').unwrap_or((file, ""));
        let without = |text: &'a str, word: &str| {
            let (start, end) = text.split_at_checked(text.len().checked_sub(word.len())?)?;
            end.eq_ignore_ascii_case(word)
                .then(|| start.trim_end_matches('-'))
        };
        match extension {
            "py" => Some(Self::Python),
            "pc" => Some(Self::PkgConfig(stem)),
            "cmake" => match without(stem, "version") {
                Some(config) => without(config, "config").map(Self::CMakeVersion),
                None => without(stem, "config").map(Self::CMakeConfig),
            },
            "txt" if stem == "CMakeLists" => Some(Self::CMakeLists),
            "" | "txt" if stem.eq_ignore_ascii_case("version") => Some(Self::Plain),
            _ => None,
        }
    }

    /// A file may hold several versions. `is_expected` picks those of the package among the ones with no telling name.
    pub(crate) fn read(self, bytes: &[u8], is_expected: &dyn Fn(&Version) -> bool) -> Stated {
        match self {
            Self::Python => python::read(bytes, is_expected),
            Self::PkgConfig(name) => pkg_config::read(name, bytes),
            Self::CMakeConfig(name) => cmake::read_config(name, bytes),
            Self::CMakeVersion(name) => only(Some(cmake::read_version_file(name, bytes))),
            Self::CMakeLists => only(cmake::read_project(bytes)),
            Self::Plain => only(read_plain(bytes)),
        }
    }
}

fn only(statement: Option<Statement>) -> Stated {
    Stated {
        statement,
        ..Stated::default()
    }
}

fn read_plain(bytes: &[u8]) -> Option<Statement> {
    pattern!(WHOLE = r"\A(?:\xef\xbb\xbf)?\s*v?(\S+)\s*\z");
    let found = WHOLE.captures(bytes)?.get(1)?;
    let text = lossy(found.as_bytes());
    parse_version(&text).is_ok().then(|| Statement {
        role: Role::Uncertain,
        name: None,
        text,
        slots: vec![Slot::new(found.range(), Spelling::Full)],
    })
}
