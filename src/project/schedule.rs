//! Turns a crontab line and a time zone into instants.
//!
//! The `cron` crate's dialect differs from crontab(5): it wants seconds, numbers Sunday 1, joins the two
//! day fields with AND, and skips or doubles a time when clocks change. So each field is spelled out as a
//! list, the day fields become two schedules, and the crate sees only local times with no zone.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use chrono::{NaiveDate, NaiveDateTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::model::{Night, ParseError, Timestamp, string_schema};

struct Field {
    name: &'static str,
    low: u32,
    high: u32,
    names: &'static [&'static str],
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "sunday",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
];
const FIELDS: [Field; 5] = [
    Field {
        name: "minute",
        low: 0,
        high: 59,
        names: &[],
    },
    Field {
        name: "hour",
        low: 0,
        high: 23,
        names: &[],
    },
    Field {
        name: "day of month",
        low: 1,
        high: 31,
        names: &[],
    },
    Field {
        name: "month",
        low: 1,
        high: 12,
        names: &MONTHS,
    },
    Field {
        name: "weekday",
        low: 0,
        high: 7,
        names: &WEEKDAYS,
    },
];
/// Days of the month and of the week fall together in the same way every 28 years, within a century.
const CYCLE_DAYS: usize = 28 * 366;

impl Field {
    fn value(&self, text: &str) -> Result<u32, String> {
        let named = (self.low..)
            .zip(self.names)
            .find(|(_, name)| text.len() >= 3 && name.starts_with(text))
            .map(|(value, _)| value);
        let value = named
            .or_else(|| text.parse().ok())
            .filter(|value| (self.low..=self.high).contains(value));
        value.ok_or_else(|| {
            format!(
                "the {} `{text}` is not from {} to {}",
                self.name, self.low, self.high
            )
        })
    }

    fn values(&self, text: &str) -> Result<BTreeSet<u32>, String> {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            let (range, step) = item
                .split_once('/')
                .map_or((item, None), |(range, step)| (range, Some(step)));
            let (first, mut last) = match range.split_once('-') {
                _ if range == "*" => (self.low, self.high),
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None if step.is_some() => (self.value(range)?, self.high),
                None => (self.value(range)?, self.value(range)?),
            };
            // `fri-sun`
            if self.high == 7 && last == 0 && first > 0 {
                last = 7;
            }
            if first > last {
                return Err(format!(
                    "the {} range `{range}` runs backwards; write it as two",
                    self.name
                ));
            }
            let step = step.map_or(Some(1), |step| step.parse().ok().filter(|step| *step > 0));
            values.extend((first..=last).step_by(
                step.ok_or_else(|| format!("the step in `{item}` is not a positive number"))?,
            ));
        }
        Ok(values)
    }
}

/// A crontab(5) line's five fields: `30 2 * * mon-fri`.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct Crontab {
    text: String,
    /// It fires when any of these does.
    schedules: Vec<cron::Schedule>,
    /// Hour and minute.
    first_time: (u32, u32),
}

impl Crontab {
    fn translate(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let line = match lower.as_str() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            other if other.starts_with('@') => {
                return Err(
                    "use `@hourly`, `@daily`, `@midnight`, `@weekly`, `@monthly` or `@yearly`"
                        .into(),
                );
            }
            other => other,
        };
        let fields: Vec<_> = line.split_whitespace().collect();
        if fields.len() != FIELDS.len() {
            return Err(format!(
                "it has {} fields, and needs five: minute, hour, day of month, month and weekday",
                fields.len()
            ));
        }
        let mut sets = FIELDS
            .iter()
            .zip(&fields)
            .map(|(field, text)| field.values(text))
            .collect::<Result<Vec<_>, _>>()?;
        sets[4] = sets[4].iter().map(|day| day % 7 + 1).collect();
        let list = |at: usize| {
            sets[at]
                .iter()
                .map(u32::to_string)
                .collect::<Vec<_>>()
                .join(",")
        };
        // As in cron itself, a day field that starts with `*` counts as unrestricted, even `*/2`.
        let days = if fields[2].starts_with('*') || fields[4].starts_with('*') {
            vec![(list(2), list(4))]
        } else {
            vec![(list(2), "*".into()), ("*".into(), list(4))]
        };
        let schedules = days.iter().map(|(day, weekday)| {
            format!("0 {} {} {day} {} {weekday}", list(0), list(1), list(3)).parse()
        });
        let first = |at: usize| sets[at].first().copied().unwrap_or(0);
        let crontab = Self {
            text: text.trim().to_owned(),
            schedules: schedules
                .collect::<Result<_, cron::error::Error>>()
                .map_err(|error| error.to_string())?,
            first_time: (first(1), first(0)),
        };
        let start = NaiveDate::from_ymd_opt(2024, 1, 1).unwrap_or_default();
        if !start
            .iter_days()
            .take(CYCLE_DAYS)
            .any(|date| crontab.fires_on(date.into()))
        {
            return Err("it never fires, because none of its months has such a day".into());
        }
        Ok(crontab)
    }

    fn on(&self, night: Night) -> Option<(&cron::Schedule, Timestamp)> {
        let first = night
            .date()
            .and_hms_opt(self.first_time.0, self.first_time.1, 0)?
            .and_utc();
        Some((
            self.schedules
                .iter()
                .find(|schedule| schedule.includes(first))?,
            first,
        ))
    }

    pub fn fires_on(&self, night: Night) -> bool {
        self.on(night).is_some()
    }

    /// A night's firings, in order. A time that the clocks skip fires when they have changed; one that they repeat fires once.
    pub fn firings(&self, night: Night, zone: Zone) -> Vec<Timestamp> {
        let Some((schedule, first)) = self.on(night) else {
            return Vec::new();
        };
        let later = schedule
            .after(&first)
            .take_while(|time| time.date_naive() == night.date());
        let mut firings: Vec<_> = std::iter::once(first)
            .chain(later)
            .map(|time| zone.instant(time.naive_utc()))
            .collect();
        firings.dedup();
        firings
    }

    pub fn first_firing(&self, night: Night, zone: Zone) -> Option<Timestamp> {
        self.on(night)
            .map(|(_, first)| zone.instant(first.naive_utc()))
    }

    /// The firings after `time`.
    pub fn after(&self, time: Timestamp, zone: Zone) -> impl Iterator<Item = Timestamp> {
        let nights = std::iter::successors(Some(zone.night_at(time).previous()), |night| {
            Some(night.next())
        });
        nights
            .take(8 * CYCLE_DAYS)
            .flat_map(move |night| self.firings(night, zone))
            .filter(move |firing| *firing > time)
    }
}

impl FromStr for Crontab {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::translate(text).map_err(|why| ParseError::new(text, "a schedule", why))
    }
}

impl fmt::Display for Crontab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// An IANA time zone: `Asia/Shanghai`.
#[derive(Debug, Clone, Copy, Default, SerializeDisplay, DeserializeFromStr)]
pub struct Zone(pub Tz);

impl Zone {
    pub fn night_at(self, time: Timestamp) -> Night {
        time.with_timezone(&self.0).date_naive().into()
    }

    /// The first instant at which the clocks show `local` or later.
    pub fn instant(self, local: NaiveDateTime) -> Timestamp {
        // The longest gap on record is a whole day.
        let mut minutes = (0..=25 * 60)
            .filter_map(|minutes| local.checked_add_signed(TimeDelta::minutes(minutes)));
        minutes
            .find_map(|local| self.0.from_local_datetime(&local).earliest())
            .map_or(local.and_utc(), |time| time.to_utc())
    }

    pub fn end_of(self, night: Night) -> Timestamp {
        self.instant(night.next().midnight_utc().naive_utc())
    }
}

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let zone = chrono_tz::TZ_VARIANTS
            .iter()
            .find(|zone| zone.name().eq_ignore_ascii_case(text.trim()));
        zone.copied().map(Self).ok_or_else(|| {
            ParseError::new(
                text,
                "a time zone",
                "write an IANA name, like `UTC` or `Asia/Shanghai`",
            )
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

string_schema!(Crontab, Zone);
