//! `when` tables, which select cells of a matrix by pattern.

use nightwheel_core::{ParseError, Pattern, Platform};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::axis::{Axes, AxisValue, Cell};

/// A condition on cells, such as `{ platform = "windows-*", python = ["3.12", "3.13"] }`.
///
/// A cell matches if every key matches one of its patterns. A key that the cell lacks counts as
/// the empty string.
// The pairs are a path for `Cell::text` and its patterns. Their serialized form is part of the
// build cache key, so they cannot become a struct.
#[derive(Debug, Clone, Default, Serialize)]
pub struct When(Vec<(String, Vec<Pattern>)>);

impl When {
    /// Reads each value as a pattern. A single table is a condition on each of its fields.
    pub fn of(axes: &Axes) -> Result<Self, ParseError> {
        let mut conditions = Vec::new();
        for (key, values) in axes.entries() {
            match values.as_slice() {
                [table] if !table.fields.is_empty() => {
                    for (field, text) in &table.fields {
                        conditions.push((format!("{key}.{field}"), vec![text.parse()?]));
                    }
                }
                values => {
                    let patterns = values.iter().map(|value| pattern(key, value));
                    conditions.push((key.to_owned(), patterns.collect::<Result<_, _>>()?));
                }
            }
        }
        Ok(Self(conditions))
    }

    /// Whether the cell meets every condition. An empty `when` matches every cell.
    pub fn matches(&self, cell: &Cell) -> bool {
        self.0.iter().all(|(path, patterns)| {
            let value = cell.text(path).unwrap_or_default();
            patterns.iter().any(|pattern| pattern.matches(value))
        })
    }

    /// Returns the keys of the matrix that the conditions refer to.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .map(|(path, _)| path.split('.').next().unwrap_or(path))
    }
}

/// Parses a value as a pattern. A literal platform gets the standard spelling, which cells use.
fn pattern(key: &str, value: &AxisValue) -> Result<Pattern, ParseError> {
    let is_literal = !value.name.contains(['*', '?', '[', '{']);
    if key == "platform" && is_literal {
        value.name.parse::<Platform>()?.to_string().parse()
    } else {
        value.name.parse()
    }
}

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(&Axes::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CELL: &str = r#"
platform = "macos-arm64"
python = "3.12"
cuda = { name = "cu126", cudnn = "9.5" }
"#;

    fn matches(when: &str) -> bool {
        let mut cell = Cell::default();
        for (key, values) in toml::from_str::<Axes>(CELL).unwrap().entries() {
            cell.push(key, values.as_slice()[0].clone());
        }
        toml::from_str::<When>(when).unwrap().matches(&cell)
    }

    #[test]
    fn every_key_must_match_one_of_its_patterns() {
        assert!(matches(""));
        assert!(matches("platform = 'macos-*'\npython = ['3.11', '3.12']"));
        assert!(!matches("platform = 'macos-*'\npython = '3.11'"));
    }

    #[test]
    fn a_key_that_the_cell_lacks_is_empty() {
        assert!(matches("variant = ''"));
        assert!(matches("variant = '*'"));
        assert!(!matches("variant = 'cpu'"));
    }

    #[test]
    fn a_platform_matches_in_any_spelling() {
        assert!(matches("platform = 'MacOS-aarch64'"));
        assert!(toml::from_str::<When>("platform = 'macos'").is_err());
    }

    #[test]
    fn a_table_matches_by_name_or_by_field() {
        assert!(matches("cuda = 'cu12*'"));
        assert!(matches("cuda.cudnn = '9.*'"));
        assert!(!matches("cuda.cudnn = '8.*'"));
    }

    #[test]
    fn the_serialized_form_is_that_of_the_cache_key() {
        let when: When = toml::from_str("cuda.cudnn = '9.*'\npy = [3, 4]").unwrap();
        assert_eq!(
            serde_json::to_string(&when).unwrap(),
            r#"[["cuda.cudnn",["9.*"]],["py",["3","4"]]]"#
        );
    }
}
