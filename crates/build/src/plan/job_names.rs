//! The ids of jobs and the names of suites and checks. They also appear in file names.

use nightwheel_core::{JobId, Name, ParseError};

use super::matrix::ExpandedCell;
use crate::config::Cell;

/// Returns the name of the table at `index` among `count` tables, such as a recipe's `[[test]]`s.
///
/// A table without a `name` is called `default` if it is the only one, and otherwise `default-1`,
/// `default-2` and so on.
pub fn numbered(name: Option<&Name>, default: &str, index: usize, count: usize) -> String {
    match name {
        Some(name) => name.to_string(),
        None if count == 1 => default.to_owned(),
        None => format!("{default}-{}", index + 1),
    }
}

/// Returns `RECIPE-PLATFORM[-VARIANT][-OTHER AXES]`.
pub(super) fn job_id(recipe: &Name, expanded: &ExpandedCell) -> Result<JobId, ParseError> {
    let other_keys = expanded.id_keys.iter().map(String::as_str);
    let mut parts = vec![sanitize(recipe.as_str())];
    for key in ["platform", "variant"].into_iter().chain(other_keys) {
        let value = expanded.cell.text(key).unwrap_or_default();
        if !value.is_empty() {
            parts.push(sanitize(value));
        }
    }
    parts.join("-").parse()
}

/// Returns the name of a test followed by the values of one cell of the test's own matrix.
pub(super) fn suite_name(test_name: &str, cell: &Cell) -> String {
    let mut parts = vec![test_name.to_owned()];
    parts.extend(cell.values().map(|value| sanitize(&value.name)));
    parts.join("-")
}

/// Makes a value safe to use in a file name: `c++17` becomes `cxx17`.
fn sanitize(text: &str) -> String {
    let is_unsafe = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
    text.replace('+', "x")
        .replace(is_unsafe, "_")
        .trim_matches(|c: char| !c.is_ascii_alphanumeric())
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unnamed_table_gets_a_number_only_if_there_are_several() {
        assert_eq!(numbered(None, "test", 0, 1), "test");
        assert_eq!(numbered(None, "test", 0, 2), "test-1");
        assert_eq!(numbered(Some(&"gpu".parse().unwrap()), "test", 1, 2), "gpu");
    }

    #[test]
    fn values_become_safe_parts_of_a_file_name() {
        assert_eq!(sanitize("c++17"), "cxx17");
        assert_eq!(sanitize("../gcc 13/"), "gcc_13");
    }
}
