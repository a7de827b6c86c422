//! Sizes and lengths of time, as config files write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::ParseError;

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
