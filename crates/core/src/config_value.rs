//! Values as config files write them: sizes, lengths of time, and one value in place of a list.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{
    Digest, JobId, Name, Night, OsVersion, ParseError, Pattern, Platform, ProjectName, Variant,
};

/// A length of time: `90s`, `2h`, `1h 30m`, `7d`.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Default,
    SerializeDisplay,
    DeserializeFromStr,
)]
pub struct Span(Duration);

impl Span {
    /// Returns the span for a sentence: `7 days`, where a config has `7days`.
    pub fn in_words(self) -> String {
        self.to_string()
            .replace("day", " day")
            .replace("month", " month")
            .replace("year", " year")
    }

    /// The longest span, chosen so that adding a span to a time cannot overflow.
    const MAX: Duration = Duration::from_hours(100 * 366 * 24);

    /// Returns a span of that many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// Converts the span for use with the standard library.
    pub fn duration(self) -> Duration {
        self.0
    }

    /// Converts the span for adding to a timestamp.
    pub fn delta(self) -> chrono::TimeDelta {
        chrono::TimeDelta::from_std(self.0).unwrap_or_default()
    }

    /// Formats a measured time for people to read: `0.4s`, `3m 05s`, `2h 10m`.
    pub fn rounded(seconds: f64) -> String {
        let whole = Duration::try_from_secs_f64(seconds)
            .unwrap_or_default()
            .as_secs();
        match whole {
            0..60 => format!("{seconds:.1}s"),
            60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
            _ => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
        }
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // Lower case first: the parser would read `30M` as thirty months.
        match humantime::parse_duration(&text.trim().to_ascii_lowercase()) {
            Ok(duration) if duration <= Self::MAX => Ok(Self(duration)),
            _ => Err(ParseError::new(
                text,
                "a length of time",
                "write a number and a unit, like \"90s\", \"2h\" or \"7d\"",
            )),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A size: `100 MB`, `1.5 GiB`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub struct ByteSize(pub u64);

impl ByteSize {
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for ByteSize {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let size = text.trim().parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.as_u64())).map_err(|_| {
            ParseError::new(text, "a size", "write one like \"100 MB\" or \"1.5 GiB\"")
        })
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize::b(self.bytes()).display().iec().fmt(f)
    }
}

/// A config value that is one string or a list of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for Many<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'a, T> IntoIterator for &'a Many<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

// An untagged enum would be shorter, but its errors give neither the line nor the reason.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(text.into_deserializer())?])
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for Many<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Many{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let one = generator.subschema_for::<T>();
        schemars::json_schema!({ "anyOf": [one, { "type": "array", "items": one }] })
    }
}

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
    crate::AliasPath,
    crate::VersionFormat,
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
    crate::TrackName,
    Variant
);
