//! Schedules: the instants at which a crontab(5) line fires in a given time zone.
//!
//! The `cron` crate does the matching, but its dialect differs from crontab(5). It expects a field
//! for seconds, numbers Sunday 1, requires both day fields to match, and skips or repeats a time
//! when the clocks change. So each field is passed to it as a plain list of numbers, the two day
//! fields become two schedules, and it only sees local times, labelled as UTC.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use chrono::{NaiveDate, NaiveDateTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use nightwheel_core::{Night, ParseError, Timestamp, string_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// Within a century, dates fall on the same weekdays every 28 years.
const CALENDAR_CYCLE_DAYS: usize = 28 * 366;

/// The five time fields of a crontab(5) line, such as `30 2 * * mon-fri`.
#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub struct Crontab {
    text: String,
    /// The line fires when any of these does. They differ only in their days.
    schedules: Vec<cron::Schedule>,
    /// With `first_minute`, the earliest time of day at which the line fires.
    first_hour: u32,
    first_minute: u32,
}

/// The schedule that fires on one date.
struct ActiveDay<'a> {
    schedule: &'a cron::Schedule,
    /// The local time of the first firing, labelled as UTC.
    first: Timestamp,
}

impl Crontab {
    /// Parses a line. An error says what is wrong with it.
    fn parse(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let fields: Vec<_> = expand_nickname(&lower)?.split_whitespace().collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            return Err(format!(
                "it has {} fields, and needs five: minute, hour, day of month, month and weekday",
                fields.len()
            ));
        };
        let minutes = Field::MINUTE.parse(minute)?;
        let hours = Field::HOUR.parse(hour)?;
        let days = comma_list(&Field::DAY.parse(day)?);
        let months = comma_list(&Field::MONTH.parse(month)?);
        let weekdays = Field::WEEKDAY.parse(weekday)?;
        let weekdays = comma_list(&weekdays.iter().map(|day| day % 7 + 1).collect());

        let time = format!("0 {} {}", comma_list(&minutes), comma_list(&hours));
        let schedule = |days: &str, weekdays: &str| {
            let parsed = format!("{time} {days} {months} {weekdays}").parse::<cron::Schedule>();
            parsed.map_err(|error| error.to_string())
        };
        // If both day fields are restricted, a day that matches either one fires. As in cron
        // itself, a field that starts with `*` counts as unrestricted, even `*/2`.
        let schedules = if day.starts_with('*') || weekday.starts_with('*') {
            vec![schedule(&days, &weekdays)?]
        } else {
            vec![schedule(&days, "*")?, schedule("*", &weekdays)?]
        };
        let crontab = Self {
            text: text.trim().to_owned(),
            schedules,
            first_hour: hours.first().copied().unwrap_or(0),
            first_minute: minutes.first().copied().unwrap_or(0),
        };
        if !crontab.ever_fires() {
            return Err("it never fires, because none of its months has such a day".into());
        }
        Ok(crontab)
    }

    fn ever_fires(&self) -> bool {
        let start = NaiveDate::from_ymd_opt(2024, 1, 1).unwrap_or_default();
        let mut dates = start.iter_days().take(CALENDAR_CYCLE_DAYS);
        dates.any(|date| self.fires_on(date.into()))
    }

    fn active_day(&self, night: Night) -> Option<ActiveDay<'_>> {
        let first = night
            .date()
            .and_hms_opt(self.first_hour, self.first_minute, 0)?
            .and_utc();
        let mut schedules = self.schedules.iter();
        let schedule = schedules.find(|schedule| schedule.includes(first))?;
        Some(ActiveDay { schedule, first })
    }

    /// Whether the line fires at least once on the date of `night`.
    pub fn fires_on(&self, night: Night) -> bool {
        self.active_day(night).is_some()
    }

    /// Returns the instants at which the line fires on the date of `night`, in order.
    ///
    /// A time that the clocks skip fires as soon as they have changed. A time that they repeat
    /// fires only the first time.
    pub fn firings(&self, night: Night, zone: Zone) -> Vec<Timestamp> {
        let Some(ActiveDay { schedule, first }) = self.active_day(night) else {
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

    /// Returns the first instant at which the line fires on the date of `night`, if it does.
    pub fn first_firing(&self, night: Night, zone: Zone) -> Option<Timestamp> {
        let day = self.active_day(night)?;
        Some(zone.instant(day.first.naive_utc()))
    }

    /// Returns the instants after `time` at which the line fires, in order, for about 200 years.
    pub fn after(&self, time: Timestamp, zone: Zone) -> impl Iterator<Item = Timestamp> {
        // A change of the clocks can move a firing of the previous date past midnight.
        let first_night = zone.night_at(time).previous();
        std::iter::successors(Some(first_night), |night| Some(night.next()))
            .take(8 * CALENDAR_CYCLE_DAYS)
            .flat_map(move |night| self.firings(night, zone))
            .filter(move |firing| *firing > time)
    }
}

/// Returns the five fields that a nickname such as `@daily` stands for, or else the line itself.
fn expand_nickname(line: &str) -> Result<&str, String> {
    match line {
        "@hourly" => Ok("0 * * * *"),
        "@daily" | "@midnight" => Ok("0 0 * * *"),
        "@weekly" => Ok("0 0 * * 0"),
        "@monthly" => Ok("0 0 1 * *"),
        "@yearly" | "@annually" => Ok("0 0 1 1 *"),
        _ if line.starts_with('@') => {
            Err("use `@hourly`, `@daily`, `@midnight`, `@weekly`, `@monthly` or `@yearly`".into())
        }
        _ => Ok(line),
    }
}

fn comma_list(values: &BTreeSet<u32>) -> String {
    let values: Vec<_> = values.iter().map(u32::to_string).collect();
    values.join(",")
}

impl FromStr for Crontab {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text).map_err(|reason| ParseError::new(text, "a schedule", reason))
    }
}

impl fmt::Display for Crontab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

string_schema!(Crontab);

/// One of the five fields of a crontab line.
#[derive(PartialEq)]
struct Field {
    /// What error messages call the field.
    label: &'static str,
    min: u32,
    max: u32,
    /// The names of the values, starting with that of `min`.
    names: &'static [&'static str],
}

impl Field {
    const MINUTE: Self = Self::numeric("minute", 0, 59);
    const HOUR: Self = Self::numeric("hour", 0, 23);
    const DAY: Self = Self::numeric("day of month", 1, 31);
    const MONTH: Self = Self {
        names: &[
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
        ],
        ..Self::numeric("month", 1, 12)
    };
    /// Both 0 and 7 are Sunday.
    const WEEKDAY: Self = Self {
        names: &[
            "sunday",
            "monday",
            "tuesday",
            "wednesday",
            "thursday",
            "friday",
            "saturday",
        ],
        ..Self::numeric("weekday", 0, 7)
    };

    const fn numeric(label: &'static str, min: u32, max: u32) -> Self {
        Self {
            label,
            min,
            max,
            names: &[],
        }
    }

    /// Parses the lower-case text of the field. An error says what is wrong with it.
    fn parse(&self, text: &str) -> Result<BTreeSet<u32>, String> {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            let Some((range, step)) = item.split_once('/') else {
                values.extend(self.range(item, false)?);
                continue;
            };
            let range = self.range(range, true)?;
            match step.parse() {
                Ok(step) if step > 0 => values.extend(range.step_by(step)),
                _ => return Err(format!("the step in `{item}` is not a positive number")),
            }
        }
        Ok(values)
    }

    /// Parses `*`, `FIRST-LAST` or one value. Before a step, one value starts an open-ended range.
    fn range(&self, text: &str, has_step: bool) -> Result<RangeInclusive<u32>, String> {
        if text == "*" {
            return Ok(self.min..=self.max);
        }
        let Some((first, last)) = text.split_once('-') else {
            let value = self.value(text)?;
            return Ok(value..=if has_step { self.max } else { value });
        };
        let first = self.value(first)?;
        let mut last = self.value(last)?;
        // In `fri-sun`, Sunday is the end of the week.
        if *self == Self::WEEKDAY && last == 0 && first > 0 {
            last = 7;
        }
        if first > last {
            return Err(format!(
                "the {} range `{text}` runs backwards; write it as two",
                self.label
            ));
        }
        Ok(first..=last)
    }

    /// Parses a number, or a name that may be shortened to three letters.
    fn value(&self, text: &str) -> Result<u32, String> {
        for (value, name) in (self.min..).zip(self.names) {
            if text.len() >= 3 && name.starts_with(text) {
                return Ok(value);
            }
        }
        match text.parse() {
            Ok(value) if (self.min..=self.max).contains(&value) => Ok(value),
            _ => Err(format!(
                "the {} `{text}` is not from {} to {}",
                self.label, self.min, self.max
            )),
        }
    }
}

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
    pub(crate) fn tz(self) -> Tz {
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
    use chrono::Datelike;

    /// Returns the days of June 2026 on which the line fires. That month starts on a Monday.
    fn days_in_june(line: &str) -> Vec<u32> {
        let crontab: Crontab = line.parse().unwrap();
        let first: Night = "2026-06-01".parse().unwrap();
        first
            .through("2026-06-30".parse().unwrap())
            .filter(|night| crontab.fires_on(*night))
            .map(|night| night.date().day())
            .collect()
    }

    fn firings_in_berlin(line: &str, date: &str) -> Vec<String> {
        let crontab: Crontab = line.parse().unwrap();
        let firings = crontab.firings(date.parse().unwrap(), "Europe/Berlin".parse().unwrap());
        firings.iter().map(Timestamp::to_rfc3339).collect()
    }

    #[test]
    fn either_of_two_restricted_day_fields_is_enough() {
        // The example in crontab(5): the 1st and the 15th, and every Friday.
        assert_eq!(days_in_june("30 4 1,15 * 5"), [1, 5, 12, 15, 19, 26]);
    }

    #[test]
    fn a_day_field_that_starts_with_a_star_must_match_too() {
        assert_eq!(days_in_june("0 0 */2 * fri"), [5, 19]);
    }

    #[test]
    fn sunday_has_several_spellings() {
        for line in ["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN", "@weekly"] {
            assert_eq!(days_in_june(line), [7, 14, 21, 28], "{line}");
        }
    }

    #[test]
    fn skipped_and_repeated_times_fire_once() {
        assert_eq!(
            firings_in_berlin("0,30 2 * * *", "2026-03-29"),
            ["2026-03-29T01:00:00+00:00"]
        );
        assert_eq!(
            firings_in_berlin("30 2 * * *", "2026-10-25"),
            ["2026-10-25T00:30:00+00:00"]
        );
    }

    #[test]
    fn a_line_that_cannot_fire_is_refused() {
        assert!("0 0 29 2 *".parse::<Crontab>().is_ok());
        for line in ["0 0 30 2 *", "0 0 0 * * *", "@reboot", ""] {
            assert!(line.parse::<Crontab>().is_err(), "{line}");
        }
    }

    fn values(field: &Field, text: &str) -> Vec<u32> {
        field.parse(text).unwrap().into_iter().collect()
    }

    #[test]
    fn lists_ranges_and_steps_mean_what_crontab_5_says() {
        assert_eq!(values(&Field::HOUR, "0-2,8-9"), [0, 1, 2, 8, 9]);
        assert_eq!(values(&Field::DAY, "1-9/2"), [1, 3, 5, 7, 9]);
        assert_eq!(values(&Field::MINUTE, "*/20"), [0, 20, 40]);
        assert_eq!(values(&Field::MINUTE, "45/5"), [45, 50, 55]);
    }

    #[test]
    fn months_and_weekdays_have_names() {
        assert_eq!(values(&Field::MONTH, "jan,sept,december"), [1, 9, 12]);
        assert_eq!(values(&Field::WEEKDAY, "sun-tue"), [0, 1, 2]);
        assert_eq!(values(&Field::WEEKDAY, "fri-sun"), [5, 6, 7]);
    }

    #[test]
    fn a_bad_field_is_explained() {
        for (text, expected) in [
            ("24", "the hour `24` is not from 0 to 23"),
            (
                "22-2",
                "the hour range `22-2` runs backwards; write it as two",
            ),
            ("*/0", "the step in `*/0` is not a positive number"),
        ] {
            assert_eq!(Field::HOUR.parse(text).unwrap_err(), expected);
        }
    }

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
