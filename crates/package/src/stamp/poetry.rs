//! The version constraints in `[tool.poetry.dependencies]`, which have a syntax of their own.
//!
//! <https://python-poetry.org/docs/dependency-specification/> describes it.

use std::sync::LazyLock;

use nightwheel_core::{Version, parse_version};
use regex::Regex;
use toml_edit::{Item, Value};

use crate::config_file::regex;

/// Returns the constraints of a dependency: a string, a table with a `version`, or a list of such tables.
pub(super) fn constraints_of(dependency: &mut Item) -> Vec<&mut Value> {
    match dependency {
        Item::Value(value) => constraints_in(value),
        Item::Table(table) => Vec::from_iter(table.get_mut("version").and_then(Item::as_value_mut)),
        Item::ArrayOfTables(tables) => {
            let versions = tables.iter_mut().filter_map(|it| it.get_mut("version"));
            versions.filter_map(Item::as_value_mut).collect()
        }
        Item::None => Vec::new(),
    }
}

fn constraints_in(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::InlineTable(table) => Vec::from_iter(table.get_mut("version")),
        Value::Array(list) => list.iter_mut().flat_map(constraints_in).collect(),
        other => vec![other],
    }
}

/// Returns the constraint that a dependency must have after stamping, or `None` if it stays.
/// `repin` does the same for a PEP 508 requirement.
pub(super) fn repinned(
    name: &str,
    constraint: &str,
    repin: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let requirement = repin(&format!("{name}{}", as_specifiers(constraint)?))?;
    requirement.strip_prefix(name).map(str::to_owned)
}

/// Returns a constraint as PEP 440 writes it. That has no way to write alternatives.
fn as_specifiers(constraint: &str) -> Option<String> {
    static PART: LazyLock<Regex> = LazyLock::new(|| regex(r"([\^~=!<>]*) *([^\^~=!<>, ]+)"));
    if constraint.contains('|') {
        return None;
    }
    let parts = PART.captures_iter(constraint).map(|part| {
        let (_, [operator, version]) = part.extract();
        Some(match operator {
            "" | "=" => format!("=={version}"),
            "^" | "~" => format!(">={version},<{}", upper_bound(operator, version)?),
            _ => format!("{operator}{version}"),
        })
    });
    Some(parts.collect::<Option<Vec<_>>>()?.join(","))
}

/// `^` keeps the first number that is not zero, and `~` the first two numbers.
fn upper_bound(operator: &str, version: &str) -> Option<Version> {
    let mut numbers = parse_version(version).ok()?.release().to_vec();
    let zeros = numbers.iter().take_while(|number| **number == 0).count();
    numbers.truncate(if operator == "^" { zeros + 1 } else { 2 });
    let last = numbers.last_mut()?;
    *last = last.checked_add(1)?;
    Some(Version::new(numbers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_allows_what_poetrys_manual_says() {
        for (constraint, specifiers) in [
            ("1.2.3", "==1.2.3"),
            ("1.2.*", "==1.2.*"),
            ("^1.2.3", ">=1.2.3,<2"),
            ("^0.2.3", ">=0.2.3,<0.3"),
            ("^0.0.3", ">=0.0.3,<0.0.4"),
            ("^0.0", ">=0.0,<0.1"),
            ("~1.2.3", ">=1.2.3,<1.3"),
            ("~1", ">=1,<2"),
            ("~=1.2", "~=1.2"),
            (">= 1.2, < 1.5", ">=1.2,<1.5"),
        ] {
            assert_eq!(as_specifiers(constraint).as_deref(), Some(specifiers));
        }
        assert_eq!(as_specifiers("^1 || ^2"), None);
        assert_eq!(as_specifiers("^x"), None);
    }
}
