//! The date that identifies a night.

use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveTime};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::{ParseError, Timestamp};

/// A night's date: `2026-12-20`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Night(NaiveDate);

impl Night {
    /// The most nights that one run may be asked for.
    const MAX_RANGE: usize = 366;

    /// Reads a date from the command line. It may be `today` or `yesterday`, but not in the future.
    pub fn resolve(text: &str, today: Self) -> Result<Self, ParseError> {
        let night = match text.trim().to_ascii_lowercase().as_str() {
            "today" => today,
            "yesterday" => today.previous(),
            _ => text.trim().parse()?,
        };
        if night > today {
            let why = format!("it is in the future; today is {today} in the schedule's time zone");
            return Err(ParseError::new(text, "a valid night", why));
        }
        Ok(night)
    }

    /// Reads `DATE` or `FIRST..LAST`, and returns the nights oldest first.
    pub fn resolve_range(text: &str, today: Self) -> Result<Vec<Self>, ParseError> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let first = Self::resolve(first, today)?;
        let last = Self::resolve(last, today)?;
        let nights: Vec<_> = first.through(last).take(Self::MAX_RANGE + 1).collect();
        let fix = match nights.len() {
            0 => format!("put the earlier date first: `{last}..{first}`"),
            1..=Self::MAX_RANGE => return Ok(nights),
            _ => format!("one run takes at most {} nights", Self::MAX_RANGE),
        };
        Err(ParseError::new(text, "a range of nights", fix))
    }

    /// Returns the calendar date.
    pub fn date(self) -> NaiveDate {
        self.0
    }

    /// Returns the night before.
    pub fn previous(self) -> Self {
        Self(self.0.pred_opt().unwrap_or(self.0))
    }

    /// Returns the night after.
    pub fn next(self) -> Self {
        Self(self.0.succ_opt().unwrap_or(self.0))
    }

    /// Returns the nights from this one to `last`, both included.
    pub fn through(self, last: Self) -> impl Iterator<Item = Self> {
        self.0
            .iter_days()
            .map(Self)
            .take_while(move |night| *night <= last)
    }

    /// Returns the date as a nightly version has it: `20261220`.
    pub fn number(self) -> u64 {
        u64::from(self.0.year().unsigned_abs()) * 10_000
            + u64::from(self.0.month() * 100 + self.0.day())
    }

    /// Returns the start of the date in UTC.
    pub fn midnight_utc(self) -> Timestamp {
        self.0.and_time(NaiveTime::MIN).and_utc()
    }
}

impl From<NaiveDate> for Night {
    fn from(date: NaiveDate) -> Self {
        Self(date)
    }
}

impl FromStr for Night {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let invalid = |fix: &str| ParseError::new(text, "a date", fix);
        let forms = "write `2026-12-20`, `20261220`, `2026/12/20`, `today` or `yesterday`";
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let parts: Vec<&str> = if text.len() == 8 && digits(text) {
            vec![&text[..4], &text[4..6], &text[6..]]
        } else {
            text.split(['-', '/', '.']).collect()
        };
        let [year, month, day] = parts[..] else {
            return Err(invalid(forms));
        };
        if !parts.iter().all(|part| digits(part)) {
            return Err(invalid(forms));
        }
        // Zip files cannot hold a date before 1980.
        let Some(year) = year
            .parse()
            .ok()
            .filter(|year| (1980..=9999).contains(year))
        else {
            return Err(invalid(
                "start with the year, as in `2026-12-20`, \
                 since day and month could be read either way",
            ));
        };
        let date = month.parse().ok().zip(day.parse().ok());
        date.and_then(|(month, day)| NaiveDate::from_ymd_opt(year, month, day))
            .map(Self)
            .ok_or_else(|| invalid("the calendar has no such day; the order is year, month, day"))
    }
}

impl fmt::Display for Night {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
