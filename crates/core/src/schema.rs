//! JSON schemas for the types that a config writes as strings.

use crate::{
    ByteSize, Digest, JobId, Name, Night, OsVersion, Pattern, Platform, ProjectName, Span, Variant,
};

/// Gives each of the named types the schema of a string.
#[macro_export]
macro_rules! string_schema {
    ($($name:ty),*) => {$(
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    )*};
}

string_schema!(
    ByteSize,
    Digest,
    JobId,
    Name,
    Night,
    OsVersion,
    Pattern,
    Platform,
    ProjectName,
    Span,
    Variant
);
