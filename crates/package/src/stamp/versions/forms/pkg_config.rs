//! Reads the version of a `.pc` file, and those that it requires.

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
    let requires = file.field("Requires").chain(file.field("Requires.private"));
    let requirements = requires.flat_map(|field| requirements_in(&file, field, bytes));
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

fn requirements_in(file: &PkgConfig, field: &Definition, bytes: &[u8]) -> Vec<Requirement> {
    // A line may be continued with a backslash between any two words.
    pattern!(REQUIREMENT = r"([\w.+-]+)[\s\\]*[<>]?=[\s\\]*([^\s\\,]+)");
    let start = field.range.start;
    let found = REQUIREMENT.captures_iter(&bytes[field.range.clone()]);
    let requirements = found.filter_map(|found| {
        let version = found.get(2)?;
        let range = start + version.start()..start + version.end();
        Some(Requirement {
            name: lossy(&found[1]),
            version: version_in(&file.expand(version.as_bytes()))?,
            slot: Slot::new(range, Spelling::Public),
        })
    });
    requirements.collect()
}
