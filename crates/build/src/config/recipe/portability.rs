//! The keys `bundle` and `symbols` of `[[wheel]]` and `[[archive]]`.

use nightwheel_core::Many;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `true`, `false`, or a table that names folders to search.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "this must be `true`, `false`, or a table such as `{ search = [\"deps/lib\"] }`"
)]
#[schemars(inline)]
pub enum Switch {
    Plain(bool),
    WithFolders { search: Many<String> },
}

impl Default for Switch {
    fn default() -> Self {
        Self::Plain(false)
    }
}

impl Switch {
    /// Returns the folders to search, or `None` if it is off.
    pub fn folders(&self) -> Option<&[String]> {
        match self {
            Self::Plain(is_on) => is_on.then_some(&[]),
            Self::WithFolders { search } => Some(search),
        }
    }
}

/// What is done to a wheel or an archive between its build and its audit.
#[derive(Debug, Clone, Default)]
pub struct Portability {
    pub bundle: Switch,
    pub symbols: Switch,
}

impl Portability {
    pub const OFF: &Self = &Self {
        bundle: Switch::Plain(false),
        symbols: Switch::Plain(false),
    };

    pub fn is_on(&self) -> bool {
        self.bundle.folders().is_some() || self.symbols.folders().is_some()
    }
}

/// Defines a released table, which cannot get more fields, and the table that is really read, which also has these keys.
///
/// This is a macro because `#[serde(flatten)]` does not work with `deny_unknown_fields`.
macro_rules! table_with_portability {
    (
        $(#[$attribute:meta])*
        $released:ident, read as $table:ident, in schemas $schema_name:literal {
            $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
        }
    ) => {
        $(#[$attribute])*
        pub struct $released {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        $(#[$attribute])*
        #[schemars(rename = $schema_name)]
        struct $table {
            $($(#[$field_attribute])* $field: $type,)*
            /// Whether to copy in the libraries that the binaries need, other than the platform's
            /// and those in `require.external`. `{ search = ["deps/lib", "$CUDA_HOME/lib64"] }`
            /// also names folders to look in first. Default: `false`.
            #[serde(default)]
            bundle: Switch,
            /// Whether to take debug information out, and publish it for debuggers to fetch.
            /// `{ search = ["build"] }` also names folders with PDBs or dSYMs. Default: `false`.
            #[serde(default)]
            symbols: Switch,
        }

        impl $table {
            fn split(self) -> ($released, Portability) {
                let Self { $($field,)* bundle, symbols } = self;
                ($released { $($field,)* }, Portability { bundle, symbols })
            }
        }
    };
}
pub(super) use table_with_portability;
