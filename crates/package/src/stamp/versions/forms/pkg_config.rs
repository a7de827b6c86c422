//! Reads the version of a `.pc` file, and those that it requires.

use std::collections::HashMap;

use regex::bytes::Captures;

use super::statement::{Requirement, Role, Stated, Statement, lossy, pattern, version_in};
use crate::stamp::versions::spelling::{Slot, Spelling};

/// Variables that are defined by each other could double a value's length with every line.
const MAX_VALUE_BYTES: usize = 256;

pub(super) fn read(name: &str, bytes: &[u8]) -> Stated {
    pattern!(LINE = r"^(?:\xef\xbb\xbf)?[ \t]*([\w.]+)[ \t]*([:=])[ \t]*([^#\r\n]*[^#\s]|)");
    pattern!(REQUIREMENT = r"([\w.+-]+)[ \t]*[<>]?=[ \t]*([^\s,]+)");
    let mut variables = HashMap::new();
    let mut stated = Stated::default();
    for line in LINE.captures_iter(bytes) {
        let (Some(key), Some(value)) = (line.get(1), line.get(3)) else {
            continue;
        };
        // The field gets the version itself, because a variable that it names may be part of a path too.
        match (&key.as_bytes().to_ascii_lowercase()[..], &line[2]) {
            (_, b"=") => {
                variables.insert(key.as_bytes(), expand(value.as_bytes(), &variables));
            }
            (b"version", _) => {
                let text = expand(value.as_bytes(), &variables);
                stated.statement = Some(Statement {
                    role: Role::Library,
                    name: Some(name.to_owned()),
                    slots: vec![Slot::new(value.range(), Spelling::Public)],
                    text,
                });
            }
            (b"requires" | b"requires.private", _) => {
                let requirements = REQUIREMENT
                    .captures_iter(value.as_bytes())
                    .filter_map(|it| {
                        let version = it.get(2)?;
                        let range = value.start() + version.start()..value.start() + version.end();
                        Some(Requirement {
                            name: lossy(&it[1]),
                            version: version_in(&expand(version.as_bytes(), &variables))?,
                            slot: Slot::new(range, Spelling::Public),
                        })
                    });
                stated.requirements.extend(requirements);
            }
            _ => {}
        }
    }
    stated
}

fn expand(value: &[u8], variables: &HashMap<&[u8], String>) -> String {
    pattern!(VARIABLE = r"\$\{([\w.]+)\}");
    let value = &value[..value.len().min(MAX_VALUE_BYTES)];
    let expanded = VARIABLE.replace_all(value, |found: &Captures| {
        variables.get(&found[1]).cloned().unwrap_or_default()
    });
    lossy(&expanded[..expanded.len().min(MAX_VALUE_BYTES)])
}
