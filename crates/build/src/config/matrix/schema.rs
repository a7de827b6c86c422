//! The JSON Schemas of the matrix's tables. They are written out because any key can be an axis.
//!
//! The descriptions here are the text of docs/config.md.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::axis::Axes;
use super::table::Matrix;
use super::when::When;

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
