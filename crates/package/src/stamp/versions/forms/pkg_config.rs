//! Reads the version of a `.pc` file, and those that it requires.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::statement::{Requirement, Role, Stated, Statement, lossy, pattern, version_in};
use crate::pkg_config::{Definition, PkgConfig};
use crate::stamp::versions::spelling::{Slot, Spelling};

pub(super) fn read(name: &str, bytes: &[u8]) -> Stated {
    let file = PkgConfig::parse(bytes);
    let statement = file.field("Version").last().map(|version| {
        let holders = [Some(version), variable_of(&file, version, bytes)];
        let holders = holders.into_iter().flatten();
        Statement {
            role: Role::Library,
            name: Some(name.to_owned()),
            text: version.value.clone(),
            slots: Vec::from_iter(holders.map(|it| Slot::new(it.range.clone(), Spelling::Public))),
        }
    });
    let requirements = ["Requires", "Requires.private", "Conflicts"]
        .into_iter()
        .flat_map(|field| requirements_in(&file, field, bytes));
    Stated {
        statement,
        requirements: requirements.collect(),
        computed: None,
    }
}

/// Returns the variable that `Version: ${name}` names, unless anything else uses it, as a library's name or a path may.
fn variable_of<'a>(
    file: &'a PkgConfig,
    version: &Definition,
    bytes: &[u8],
) -> Option<&'a Definition> {
    let written = &bytes[version.range.clone()];
    let name = written.strip_prefix(b"${")?.strip_suffix(b"}")?;
    let uses = memchr::memmem::find_iter(bytes, written).count();
    file.variable(&lossy(name)).filter(|_| uses == 1)
}

fn requirements_in(file: &PkgConfig, field: &str, bytes: &[u8]) -> Vec<Requirement> {
    // A line may be continued with a backslash between any two words.
    pattern!(REQUIREMENT = r"([\w.+-]+)[\s\\]*([<>!=]+)[\s\\]*([^\s\\,]+)");
    let in_line = |line: &Definition| {
        let start = line.range.start;
        let found = REQUIREMENT.captures_iter(&bytes[line.range.clone()]);
        found.filter_map(move |found| {
            let version = found.get(3)?;
            let range = start + version.start()..start + version.end();
            Some(Requirement {
                name: lossy(&found[1]),
                version: version_in(&file.expand(version.as_bytes()))?,
                allowed: allowed_by(&found[2], field == "Conflicts")?,
                slot: Slot::new(range, Spelling::Public),
            })
        })
    };
    file.field(field).flat_map(in_line).collect()
}

/// A conflict with `> 1` is a requirement for `<= 1`.
fn allowed_by(operator: &[u8], is_conflict: bool) -> Option<&'static [Ordering]> {
    Some(match (operator, is_conflict) {
        (b"=", false) | (b"!=", true) => &[Equal],
        (b"!=", false) | (b"=", true) => &[Less, Greater],
        (b"<", false) | (b">=", true) => &[Less],
        (b"<=", false) | (b">", true) => &[Less, Equal],
        (b">", false) | (b"<=", true) => &[Greater],
        (b">=", false) | (b"<", true) => &[Equal, Greater],
        _ => return None,
    })
}
