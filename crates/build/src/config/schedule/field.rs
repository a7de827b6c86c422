//! Parses one field of a crontab line, such as `mon-fri` or `*/15`, into the numbers that it lists.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// One of the five fields of a crontab line.
#[derive(PartialEq)]
pub(super) struct Field {
    /// What error messages call the field.
    label: &'static str,
    min: u32,
    max: u32,
    /// The names of the values, starting with that of `min`.
    names: &'static [&'static str],
}

impl Field {
    pub(super) const MINUTE: Self = Self::numeric("minute", 0, 59);
    pub(super) const HOUR: Self = Self::numeric("hour", 0, 23);
    pub(super) const DAY: Self = Self::numeric("day of month", 1, 31);
    pub(super) const MONTH: Self = Self {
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
    pub(super) const WEEKDAY: Self = Self {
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
    pub(super) fn parse(&self, text: &str) -> Result<BTreeSet<u32>, String> {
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

#[cfg(test)]
mod tests {
    use super::*;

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
}
