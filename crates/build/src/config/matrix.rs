//! A recipe's `[matrix]` as it is written, and its JSON Schema. The planner expands it into cells.

use std::borrow::Cow;
use std::fmt;

use nightwheel_core::{ParseError, Platform, Variant, text};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, MapAccess};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::cell::{Axes, AxisValue, Values, When, parse_key};

/// The keys of `[matrix]` that have a meaning of their own. Any other key is a user's axis.
const BUILT_IN_KEYS: &[&str] = &["platform", "variant", "include", "exclude", "command"];

/// A recipe's `[matrix]`, before it is expanded into cells.
#[derive(Debug, Clone, Default)]
pub struct Matrix {
    /// Each combination of these axes' values is a cell.
    pub axes: Axes,
    /// Cells that match one of these are removed.
    pub exclude: Vec<When>,
    /// Each entry adds keys to the cells that it matches, or else adds new cells.
    pub include: Vec<Axes>,
    /// A shell command that prints more of the matrix as JSON.
    pub command: Option<String>,
    /// The cells that the command printed as a list. All their keys count as axes.
    pub cells: Vec<Axes>,
}

impl Matrix {
    /// Adds the output of `command`, which is a list of cells or a table like `[matrix]`.
    pub fn with_printed(mut self, json: &str) -> Result<Self, serde_json::Error> {
        // PowerShell starts its output with a byte order mark.
        let json = text::decode(json.as_bytes());
        let json = json.trim_start();
        if json.starts_with('[') {
            self.cells = serde_json::from_str(json)?;
            return Ok(self);
        }
        let printed: Self = serde_json::from_str(json)?;
        self.axes.replace_with(printed.axes);
        self.exclude.extend(printed.exclude);
        self.include.extend(printed.include);
        Ok(self)
    }

    /// Returns every key that a cell may have. A key can appear more than once.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let tables = std::iter::once(&self.axes)
            .chain(&self.include)
            .chain(&self.cells);
        ["platform", "variant"]
            .into_iter()
            .chain(tables.flat_map(Axes::keys))
    }
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MatrixVisitor)
    }
}

struct MatrixVisitor;

impl<'de> de::Visitor<'de> for MatrixVisitor {
    type Value = Matrix;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of axes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Matrix, A::Error> {
        let mut matrix = Matrix::default();
        while let Some(MatrixKey(key)) = map.next_key()? {
            match key.as_str() {
                "exclude" => matrix.exclude = map.next_value()?,
                "include" => matrix.include = map.next_value()?,
                "command" => matrix.command = Some(map.next_value()?),
                key => matrix
                    .axes
                    .push(key, map.next_value_seed(AxisSeed { key })?),
            }
        }
        Ok(matrix)
    }
}

/// A key of `[matrix]` that is not a likely typo of a built-in key.
///
/// Any unknown key is an axis, so without this check `variants` would be accepted silently.
struct MatrixKey(String);

impl<'de> Deserialize<'de> for MatrixKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = parse_key(&String::deserialize(deserializer)?)?;
        let is_one_edit_away = |built_in: &&str| strsim::damerau_levenshtein(built_in, &key) == 1;
        if !BUILT_IN_KEYS.contains(&key.as_str()) && BUILT_IN_KEYS.iter().any(is_one_edit_away) {
            return Err(de::Error::unknown_field(&key, BUILT_IN_KEYS));
        }
        Ok(Self(key))
    }
}

/// Checks the values of an axis while they are deserialized, so that an error points at their line.
struct AxisSeed<'a> {
    key: &'a str,
}

impl AxisSeed<'_> {
    fn check(&self, value: &AxisValue) -> Result<(), ParseError> {
        let name = &value.name;
        // A variant with a `{placeholder}` is checked once the planner has filled it in.
        let is_literal_variant = self.key == "variant" && !name.is_empty() && !name.contains('{');
        if self.key == "platform" {
            name.parse::<Platform>()?;
        } else if is_literal_variant {
            name.parse::<Variant>()?;
        }
        Ok(())
    }
}

impl<'de> de::DeserializeSeed<'de> for AxisSeed<'_> {
    type Value = Values;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Values, D::Error> {
        let values = Values::deserialize(deserializer)?;
        for value in values.as_slice() {
            self.check(value).map_err(de::Error::custom)?;
        }
        Ok(values)
    }
}

const PLATFORM: &str = "The platforms to build for, such as `linux-x86_64`. By default it is the \
    platform of this machine.";
const VARIANT: &str = "The variants to build, such as `cpu` and `cu126`. In a variant, `{axis}` \
    and `{axis.field}` are replaced by the cell's values. By default the jobs have no variant.";
const EXCLUDE: &str = "A list of tables of patterns, like those of `when`. A cell that matches one \
    of them is removed. By default no cell is removed.";
const INCLUDE: &str = "A list of tables. A table whose axes match some cells adds its other keys \
    to them, and any other table adds new cells. By default nothing is added.";
const COMMAND: &str = "A shell command that runs in the recipe's folder and prints more of the \
    matrix as JSON: a list of cells, or a table like this one. By default no command runs.";

/// The schema is written out because any key can be an axis.
fn matrix_keys() -> Value {
    json!({
        "platform": { "type": ["string", "array"], "description": PLATFORM },
        "variant": { "type": ["string", "array"], "description": VARIANT },
        "exclude": { "type": "array", "description": EXCLUDE },
        "include": { "type": "array", "description": INCLUDE },
        "command": { "type": "string", "description": COMMAND },
    })
}

/// Returns the schema of a table that has the given keys, and also accepts any axis.
fn table_of_axes(known_keys: &Value) -> Schema {
    json_schema!({
        "type": "object",
        "properties": known_keys,
        "additionalProperties": { "type": ["string", "integer", "boolean", "object", "array"] },
    })
}

macro_rules! table_schema {
    ($name:ty, $known_keys:expr) => {
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                table_of_axes(&$known_keys)
            }
        }
    };
}

table_schema!(Axes, json!({}));
table_schema!(When, json!({}));
table_schema!(Matrix, matrix_keys());

#[cfg(test)]
mod tests {
    use super::*;

    fn matrix() -> Matrix {
        toml::from_str("python = '3.12'\nsm = 80").unwrap()
    }

    #[test]
    fn a_typo_of_a_built_in_key_is_not_an_axis() {
        assert!(toml::from_str::<Matrix>("variants = ['cpu']").is_err());
        assert!(toml::from_str::<Matrix>("variety = ['cpu']").is_ok());
    }

    #[test]
    fn a_printed_table_replaces_axes_and_keeps_the_others() {
        let printed = r#"{"python": ["3.13", "3.14"], "exclude": [{"sm": 80}]}"#;
        let matrix = matrix().with_printed(printed).unwrap();
        assert_eq!(Vec::from_iter(matrix.axes.keys()), ["sm", "python"]);
        assert_eq!(matrix.axes.get("python").unwrap().as_slice().len(), 2);
        assert_eq!(matrix.exclude.len(), 1);
    }

    #[test]
    fn a_printed_list_is_cells_even_after_a_byte_order_mark() {
        let printed = "\u{feff}\r\n[{\"cuda\": 12}, {\"cuda\": 13}]";
        assert_eq!(matrix().with_printed(printed).unwrap().cells.len(), 2);
    }
}
