//! Asks a machine's package managers which package a library came with.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::Error;
use super::machine::Machine;

/// What a package URL escapes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// A package of Debian, conda, pip or their like.
pub(super) struct Owner {
    pub(super) name: String,
    pub(super) version: String,
    /// As <https://github.com/package-url/purl-spec> specifies it: `pkg:deb/debian/libgomp1@12.2.0-14`.
    pub(super) url: String,
}

/// Returns the owners that are known, by the file's path. A Windows machine knows none.
pub(super) fn of(files: &[&str], machine: &dyn Machine) -> Result<HashMap<String, Owner>, Error> {
    if files.is_empty() || machine.is_windows() {
        return Ok(HashMap::new());
    }
    let lines = machine.shell(include_str!("owners.sh"), files)?;
    Ok(lines.lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<(String, Owner)> {
    let [file, kind, distribution, name, version] = Vec::from_iter(line.split('\t'))[..] else {
        return None;
    };
    let name = if kind == "pypi" {
        name.to_lowercase().replace('_', "-")
    } else {
        name.to_owned()
    };
    let parts = [kind, distribution, &name]
        .into_iter()
        .filter(|part| !part.is_empty());
    let parts = Vec::from_iter(parts.map(|part| utf8_percent_encode(part, ESCAPED).to_string()));
    let owner = Owner {
        url: format!(
            "pkg:{}@{}",
            parts.join("/"),
            utf8_percent_encode(version, ESCAPED)
        ),
        name,
        version: version.to_owned(),
    };
    Some((file.to_owned(), owner))
}
