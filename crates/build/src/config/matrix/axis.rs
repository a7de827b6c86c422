//! The values of a matrix's axes, and the cells that are made of them.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize};

use super::ordered::Ordered;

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
pub type Axes = Ordered<Values>;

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
}
