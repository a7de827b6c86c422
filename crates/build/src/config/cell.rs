//! The axes of a matrix, the cells that are made of them, and the `when` tables that select cells.
//!
//! An *axis* is a key with a list of values. A *cell* has one value for each axis, and becomes one job.

use std::fmt;
use std::marker::PhantomData;

use nightwheel_core::{ParseError, Pattern, Platform};
use serde::de::{self, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize};

/// A table whose keys stay in the order in which they were written. Job ids follow that order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Ordered<T>(pub Vec<(String, T)>);

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Ordered<T> {
    /// Returns the value of `key`, if the table has it.
    pub fn get(&self, key: &str) -> Option<&T> {
        self.entries()
            .find(|(known, _)| *known == key)
            .map(|(_, value)| value)
    }

    /// Returns the keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(key, _)| key)
    }

    /// Returns the values, in the order of their keys.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries().map(|(_, value)| value)
    }

    /// Returns each key with its value, in order.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds an entry at the end.
    pub fn push(&mut self, key: &str, value: T) {
        self.0.push((key.to_owned(), value));
    }

    /// Replaces the value of `key` in place, or adds the key at the end.
    pub fn set(&mut self, key: &str, value: T) {
        match self.0.iter_mut().find(|(known, _)| known == key) {
            Some((_, known)) => *known = value,
            None => self.push(key, value),
        }
    }

    /// Adds the entries of `other` at the end, and removes the earlier entries with the same keys.
    pub(crate) fn replace_with(&mut self, other: Self) {
        self.0.retain(|(key, _)| !other.has(key));
        self.0.extend(other.0);
    }
}

/// Checks a key and returns it in lower case.
///
/// Keys become parts of the names of environment variables, so they cannot differ only in case.
pub(crate) fn parse_key<E: de::Error>(text: &str) -> Result<String, E> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(is_allowed) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(E::custom(format!(
        "`{text}` cannot be a key of the matrix: use letters, digits, `_` and `-`"
    )))
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(OrderedVisitor(PhantomData))
    }
}

struct OrderedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for OrderedVisitor<T> {
    type Value = Ordered<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Ordered<T>, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, T>()? {
            entries.push((parse_key(&key)?, value));
        }
        Ok(Ordered(entries))
    }
}

/// One value of an axis: `"3.12"`, `86`, or a table such as `{ name = "cu126", cudnn = "9.5" }`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct AxisValue {
    /// The value as text. For a table, this is its `name`, or else its first value.
    pub name: String,
    /// The keys and values of a table. A plain value has none.
    pub fields: Vec<(String, String)>,
}

impl AxisValue {
    /// Returns a value that is not a table.
    pub fn plain(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            fields: Vec::new(),
        }
    }

    fn field(&self, key: &str) -> Option<&str> {
        self.fields
            .iter()
            .find(|(known, _)| known == key)
            .map(|(_, value)| value.as_str())
    }

    fn from_table<E: de::Error>(table: &Axes) -> Result<Self, E> {
        let mut fields = Vec::new();
        for (key, values) in table.entries() {
            match values.as_slice() {
                [value] if value.fields.is_empty() => {
                    fields.push((key.to_owned(), value.name.clone()));
                }
                _ => return Err(E::custom(format!("`{key}` must be one string or number"))),
            }
        }
        let named = fields.iter().find(|(key, _)| key == "name");
        let Some((_, name)) = named.or(fields.first()) else {
            return Err(E::custom("this table is empty"));
        };
        Ok(Self {
            name: name.clone(),
            fields,
        })
    }
}

/// The values of one axis. A recipe writes either one value or a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Values(pub Vec<AxisValue>);

impl Values {
    pub fn as_slice(&self) -> &[AxisValue] {
        &self.0
    }
}

impl From<AxisValue> for Values {
    fn from(value: AxisValue) -> Self {
        Self(vec![value])
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValuesVisitor)
    }
}

struct ValuesVisitor;

impl<'de> de::Visitor<'de> for ValuesVisitor {
    type Value = Values;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a whole number, a table, or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Values, E> {
        Ok(AxisValue::plain(text).into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Values, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Values, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Values, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Values, E> {
        Err(E::custom(
            "put this number in quotes: without them, 3.10 is the same as 3.1",
        ))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Values, A::Error> {
        let lists = Vec::<Values>::deserialize(de::value::SeqAccessDeserializer::new(items))?;
        if lists.is_empty() {
            return Err(de::Error::custom(
                "this list is empty, which would leave no cells: give it a value, or remove it",
            ));
        }
        let values = lists.into_iter().flat_map(|Values(list)| list);
        Ok(Values(values.collect()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Values, A::Error> {
        let table = Axes::deserialize(de::value::MapAccessDeserializer::new(map))?;
        AxisValue::from_table(&table).map(Values::from)
    }
}

/// Axes by name, each with all its values.
pub(crate) type Axes = Ordered<Values>;

/// One combination of a matrix: a single value for each key.
pub type Cell = Ordered<AxisValue>;

impl Cell {
    /// Returns the value of a key, such as `cuda`, or of one of its fields, such as `cuda.cudnn`.
    pub fn text(&self, path: &str) -> Option<&str> {
        match path.split_once('.') {
            None => self.get(path).map(|value| value.name.as_str()),
            Some((key, field)) => self.get(key)?.field(field),
        }
    }

    /// Returns the environment variables that steps get: `MATRIX_CUDA`, `MATRIX_CUDA_CUDNN` and so on.
    pub fn variables(&self) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        for (key, value) in self.entries() {
            variables.push((variable_name(key), value.name.clone()));
            for (field, text) in &value.fields {
                variables.push((variable_name(&format!("{key}_{field}")), text.clone()));
            }
        }
        variables
    }
}

fn variable_name(key: &str) -> String {
    format!("MATRIX_{}", key.to_ascii_uppercase().replace('-', "_"))
}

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

/// Whether a value of the key `python` is a version, such as `3.13` or `3.13t`, and not a word of the recipe's own.
pub(crate) fn is_python_version(value: &str) -> bool {
    value
        .chars()
        .all(|c| c.is_ascii_digit() || ".t".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(axis: &str) -> Vec<String> {
        let axes: Axes = toml::from_str(&format!("axis = {axis}")).unwrap();
        let values = axes.get("axis").unwrap().as_slice();
        values.iter().map(|value| value.name.clone()).collect()
    }

    #[test]
    fn numbers_booleans_and_nested_lists_become_text() {
        assert_eq!(names("'3.12'"), ["3.12"]);
        assert_eq!(names("[86, true, ['a', 'b']]"), ["86", "true", "a", "b"]);
    }

    #[test]
    fn a_table_is_named_by_its_name_or_else_by_its_first_value() {
        assert_eq!(names("{ cudnn = '9.5', name = 'cu126' }"), ["cu126"]);
        assert_eq!(names("{ cudnn = '9.5', cuda = '12.6' }"), ["9.5"]);
    }

    #[test]
    fn ambiguous_and_empty_values_are_refused() {
        for (axes, expected) in [
            ("python = 3.10", "put this number in quotes"),
            ("python = []", "this list is empty"),
            ("cuda = {}", "this table is empty"),
            ("cuda = { sm = [80, 90] }", "`sm` must be one string"),
            ("'c++' = 17", "`c++` cannot be a key"),
        ] {
            let error = toml::from_str::<Axes>(axes).unwrap_err();
            assert!(error.message().contains(expected), "{error}");
        }
    }

    #[test]
    fn each_key_and_field_of_a_cell_is_a_variable() {
        let axes: Axes = toml::from_str("Gpu-Kit = { name = 'cu126', cudnn = '9.5' }").unwrap();
        let mut cell = Cell::default();
        cell.push(
            "gpu-kit",
            axes.get("gpu-kit").unwrap().as_slice()[0].clone(),
        );

        assert_eq!(cell.text("gpu-kit.cudnn"), Some("9.5"));
        assert_eq!(cell.text("gpu-kit.absent"), None);
        let expected = [
            ("MATRIX_GPU_KIT", "cu126"),
            ("MATRIX_GPU_KIT_NAME", "cu126"),
            ("MATRIX_GPU_KIT_CUDNN", "9.5"),
        ];
        let expected = expected.map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(cell.variables(), expected);
    }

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
