//! Time zones, which decide where one night ends and the next begins.

use std::fmt;
use std::str::FromStr;

use chrono::{NaiveDateTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use nightwheel_core::{Night, ParseError, Timestamp, string_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// The longest time that clocks may skip. The record is a whole day, in Samoa in 2011.
const MAX_GAP_MINUTES: i64 = 25 * 60;

/// An IANA time zone, such as `Asia/Shanghai`.
#[derive(Debug, Clone, Copy, Default, SerializeDisplay, DeserializeFromStr)]
pub struct Zone(pub Tz);

impl Zone {
    /// Returns the local date at `time`.
    pub fn night_at(self, time: Timestamp) -> Night {
        time.with_timezone(&self.tz()).date_naive().into()
    }

    /// Returns the first instant at which the local clocks show `local` or a later time.
    pub fn instant(self, local: NaiveDateTime) -> Timestamp {
        (0..=MAX_GAP_MINUTES)
            .filter_map(|minutes| local.checked_add_signed(TimeDelta::minutes(minutes)))
            .find_map(|local| self.tz().from_local_datetime(&local).earliest())
            .map_or(local.and_utc(), |time| time.to_utc())
    }

    /// Returns the local midnight at which the date of `night` ends.
    pub fn end_of(self, night: Night) -> Timestamp {
        self.instant(night.next().midnight_utc().naive_utc())
    }

    /// Returns the zone as `chrono` represents it.
    pub fn tz(self) -> Tz {
        self.0
    }
}

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut zones = chrono_tz::TZ_VARIANTS.iter();
        match zones.find(|zone| zone.name().eq_ignore_ascii_case(text.trim())) {
            Some(zone) => Ok(Self(*zone)),
            None => Err(ParseError::new(
                text,
                "a time zone",
                "write an IANA name, like `UTC` or `Asia/Shanghai`",
            )),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.tz().name())
    }
}

string_schema!(Zone);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_night_ends_at_local_midnight() {
        let zone: Zone = "asia/shanghai".parse().unwrap();
        let night: Night = "2026-12-20".parse().unwrap();
        let end = zone.end_of(night);
        assert_eq!(end.to_rfc3339(), "2026-12-20T16:00:00+00:00");
        assert_eq!(zone.night_at(end - TimeDelta::seconds(1)), night);
        assert_eq!(zone.night_at(end), night.next());
    }
}
