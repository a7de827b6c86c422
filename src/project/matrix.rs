//! A recipe's matrix as written, its cells, and the `when` tables that pick among them.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::{Pattern, Platform, Variant};

/// A table whose keys keep their order, which job ids follow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Ordered<T>(pub Vec<(String, T)>);

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Ordered<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.0
            .iter()
            .find(|(known, _)| known == key)
            .map(|(_, value)| value)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }
}

/// Keys become parts of variables' names, so letter case cannot tell two apart.
fn key<E: de::Error>(text: &str) -> Result<String, E> {
    if text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Ok(text.to_ascii_lowercase());
    }
    Err(E::custom(format!(
        "`{text}` cannot be a key of the matrix: use letters, digits, `_` and `-`"
    )))
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Ordered<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Ordered<T>, A::Error> {
                let mut entries = Vec::new();
                while let Some((name, value)) = map.next_entry::<String, T>()? {
                    entries.push((key(&name)?, value));
                }
                Ok(Ordered(entries))
            }
        }

        deserializer.deserialize_map(Visitor(PhantomData))
    }
}

/// One value of an axis: `"3.12"`, `86`, or a table such as `{ name = "cu126", cudnn = "9.5" }`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct AxisValue {
    /// For a table, its `name`, or else its first value.
    pub name: String,
    pub fields: Vec<(String, String)>,
}

/// One value or a list of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Values(pub Vec<AxisValue>);

impl From<AxisValue> for Values {
    fn from(value: AxisValue) -> Self {
        Self(vec![value])
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Values;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, a whole number, a table, or a list of them")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Values, E> {
                Ok(Values(vec![AxisValue {
                    name: text.to_owned(),
                    fields: Vec::new(),
                }]))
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
                let lists =
                    Vec::<Values>::deserialize(de::value::SeqAccessDeserializer::new(items))?;
                if lists.is_empty() {
                    return Err(de::Error::custom(
                        "this list is empty, which would leave no cells: give it a value, or remove it",
                    ));
                }
                Ok(Values(lists.into_iter().flat_map(|list| list.0).collect()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Values, A::Error> {
                let table = Axes::deserialize(de::value::MapAccessDeserializer::new(map))?;
                let field = |(key, values): (String, Values)| match &values.0[..] {
                    [one] if one.fields.is_empty() => Ok((key, one.name.clone())),
                    _ => Err(de::Error::custom(format!(
                        "`{key}` must be one string or number"
                    ))),
                };
                let fields = table
                    .0
                    .into_iter()
                    .map(field)
                    .collect::<Result<Vec<_>, A::Error>>()?;
                let name = fields
                    .iter()
                    .find(|(key, _)| key == "name")
                    .or(fields.first())
                    .ok_or_else(|| de::Error::custom("this table is empty"))?;
                Ok(Values(vec![AxisValue {
                    name: name.1.clone(),
                    fields,
                }]))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

pub type Axes = Ordered<Values>;

/// One value for each key.
pub type Cell = Ordered<AxisValue>;

impl Cell {
    /// The value of `cuda`, or of `cuda.cudnn`.
    pub fn text(&self, path: &str) -> Option<&str> {
        match path.split_once('.') {
            None => self.get(path).map(|value| value.name.as_str()),
            Some((key, field)) => self
                .get(key)?
                .fields
                .iter()
                .find(|(known, _)| known == field)
                .map(|(_, value)| value.as_str()),
        }
    }

    /// `MATRIX_CUDA`, `MATRIX_CUDA_CUDNN` and so on.
    pub fn variables(&self) -> Vec<(String, String)> {
        let name = |path: &str| format!("MATRIX_{}", path.to_ascii_uppercase().replace('-', "_"));
        let mut variables = Vec::new();
        for (key, value) in &self.0 {
            variables.push((name(key), value.name.clone()));
            variables.extend(
                value
                    .fields
                    .iter()
                    .map(|(field, text)| (name(&format!("{key}_{field}")), text.clone())),
            );
        }
        variables
    }
}

/// Picks the cells in which every key matches one of its patterns. A key that a cell lacks is empty.
#[derive(Debug, Clone, Default, Serialize)]
pub struct When(Vec<(String, Vec<Pattern>)>);

impl When {
    pub fn of(axes: &Axes) -> Result<Self, crate::model::ParseError> {
        let mut conditions = Vec::new();
        for (key, values) in &axes.0 {
            if let [AxisValue { fields, .. }] = &values.0[..]
                && !fields.is_empty()
            {
                for (field, text) in fields {
                    conditions.push((format!("{key}.{field}"), vec![text.parse()?]));
                }
                continue;
            }
            let pattern = |value: &AxisValue| match key.as_str() {
                "platform" if !value.name.contains(['*', '?', '[', '{']) => {
                    value.name.parse::<Platform>()?.to_string().parse()
                }
                _ => value.name.parse(),
            };
            conditions.push((
                key.clone(),
                values.0.iter().map(pattern).collect::<Result<_, _>>()?,
            ));
        }
        Ok(Self(conditions))
    }

    pub fn matches(&self, cell: &Cell) -> bool {
        self.0.iter().all(|(path, patterns)| {
            patterns
                .iter()
                .any(|pattern| pattern.matches(cell.text(path).unwrap_or_default()))
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .map(|(path, _)| path.split('.').next().unwrap_or(path))
    }
}

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(&Axes::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// `[matrix]`
#[derive(Debug, Clone, Default)]
pub struct Matrix {
    pub axes: Axes,
    pub exclude: Vec<When>,
    pub include: Vec<Axes>,
    /// Prints more of the matrix, as JSON.
    pub command: Option<String>,
    /// Cells that the command printed as a list. All their keys are axes.
    pub cells: Vec<Axes>,
}

impl Matrix {
    /// Adds what `command` printed: a list of cells, or a table like `[matrix]`.
    pub fn with_printed(mut self, json: &str) -> Result<Self, serde_json::Error> {
        let json = json.trim_start_matches('\u{feff}').trim_start();
        if json.starts_with('[') {
            return Ok(Self {
                cells: serde_json::from_str(json)?,
                ..self
            });
        }
        let printed: Self = serde_json::from_str(json)?;
        self.axes
            .0
            .retain(|(key, _)| printed.axes.get(key).is_none());
        self.axes.0.extend(printed.axes.0);
        self.exclude.extend(printed.exclude);
        self.include.extend(printed.include);
        Ok(self)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let tables = [&self.axes]
            .into_iter()
            .chain(&self.include)
            .chain(&self.cells);
        ["platform", "variant"]
            .into_iter()
            .chain(tables.flat_map(Ordered::keys))
    }
}

/// Checks an axis's values where they stand, so that an error has their line.
struct AxisSeed<'a>(&'a str);

impl<'de> de::DeserializeSeed<'de> for AxisSeed<'_> {
    type Value = Values;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Values, D::Error> {
        let values = Values::deserialize(deserializer)?;
        for AxisValue { name, .. } in &values.0 {
            match self.0 {
                "platform" => drop(name.parse::<Platform>().map_err(de::Error::custom)?),
                "variant" if !name.is_empty() && !name.contains('{') => {
                    drop(name.parse::<Variant>().map_err(de::Error::custom)?);
                }
                _ => {}
            }
        }
        Ok(values)
    }
}

/// Any key is an axis, so a slip for one of the matrix's own keys would pass in silence.
struct MatrixKey(String);

impl<'de> Deserialize<'de> for MatrixKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const OWN: &[&str] = &["platform", "variant", "include", "exclude", "command"];
        let name = key(&String::deserialize(deserializer)?)?;
        if !OWN.contains(&name.as_str())
            && OWN
                .iter()
                .any(|own| strsim::damerau_levenshtein(own, &name) == 1)
        {
            return Err(de::Error::unknown_field(&name, OWN));
        }
        Ok(Self(name))
    }
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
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
                        _ => matrix
                            .axes
                            .0
                            .push((key.clone(), map.next_value_seed(AxisSeed(&key))?)),
                    }
                }
                Ok(matrix)
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}

macro_rules! table_schema {
    ($name:ty, $properties:tt) => {
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let value = serde_json::json!({ "type": ["string", "integer", "boolean", "object", "array"] });
                schemars::json_schema!({ "type": "object", "properties": $properties, "additionalProperties": value })
            }
        }
    };
}

table_schema!(Axes, {});
table_schema!(When, {});
table_schema!(Matrix, {
    "platform": { "type": ["string", "array"], "description": "The platforms to build for. Default: this machine's. Any further key is a further axis." },
    "variant": { "type": ["string", "array"], "description": "The variants. `{axis}` and `{axis.field}` in one stand for the cell's values." },
    "exclude": { "type": "array", "description": "Tables of patterns. Cells that match one are dropped." },
    "include": { "type": "array", "description": "Tables that add keys to the cells that they match, or else add cells." },
    "command": { "type": "string", "description": "Runs in the recipe's folder, and prints JSON: a list of cells, or a table like this one." }
});
