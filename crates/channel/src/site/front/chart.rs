//! The "Size and build time" table of the front page: small line charts of recent nights.

use nightwheel_core::{Night, Outcome};
use serde::Serialize;

use crate::format::{Cell, History, Ledger};

pub(crate) const MAX_ROWS: usize = 24;
/// The number of jumps that one chart marks.
const MAX_JUMPS: usize = 4;

// The size of the plotted area and of the margin around it, in pixels. With the margins they add up
// to the size of the `<svg>` in front.html.
const WIDTH: u64 = 236;
const HEIGHT: u64 = 30;
const MARGIN: u64 = 6;

/// How large a change between two samples must be to count as a jump.
#[derive(Clone, Copy)]
struct Threshold {
    /// The change must be more than this percentage of the earlier value.
    percent: u64,
    /// The change must also be at least this large, in the unit of the values.
    absolute: u64,
}

const SIZE_THRESHOLD: Threshold = Threshold {
    percent: 10,
    absolute: 1024,
};
const TIME_THRESHOLD: Threshold = Threshold {
    percent: 30,
    absolute: 30,
};

/// The charts of one target. At least one of them is present.
#[derive(Serialize)]
pub(crate) struct ChartRow<'a> {
    id: &'a str,
    /// The total size of the target's files, in bytes.
    size: Option<Chart>,
    /// The time that the target's build took, in seconds.
    time: Option<Chart>,
}

#[derive(Serialize)]
struct Chart {
    /// The `points` attribute of an SVG polyline.
    points: String,
    /// The newest value.
    last: u64,
    /// The newest jumps, newest first.
    jumps: Vec<Jump>,
}

/// A large change from one sample to the next, which the chart marks with a circle.
#[derive(Serialize)]
struct Jump {
    x: u64,
    y: u64,
    date: Night,
    /// The change for people to read: `+12%`.
    change: String,
}

/// The value of one night.
struct Sample {
    /// The night's index among all the nights of the history.
    index: usize,
    date: Night,
    value: u64,
}

/// Returns a row for each target that has enough samples for a chart.
pub(crate) fn chart_rows<'a>(ledger: &'a Ledger, history: &History) -> Vec<ChartRow<'a>> {
    let night_count = history.nights.len();
    let rows = ledger.targets.keys().map(|id| ChartRow {
        id,
        size: chart(
            &samples(history, id, Cell::bytes),
            night_count,
            SIZE_THRESHOLD,
        ),
        time: chart(
            &samples(history, id, build_seconds),
            night_count,
            TIME_THRESHOLD,
        ),
    });
    rows.filter(|row| row.size.is_some() || row.time.is_some())
        .collect()
}

/// Returns zero unless the job succeeded, since other times say nothing about the build's speed.
fn build_seconds(cell: Cell) -> u64 {
    match cell.outcome() {
        Outcome::Ok => cell.seconds(),
        _ => 0,
    }
}

/// Returns the target's values, oldest first. A night whose value is zero has no sample.
fn samples(history: &History, id: &str, value_of: fn(Cell) -> u64) -> Vec<Sample> {
    let mut samples = Vec::new();
    for (index, (date, cells)) in history.nights.iter().enumerate() {
        let value = cells.get(id).copied().map_or(0, value_of);
        if value > 0 {
            samples.push(Sample {
                index,
                date: *date,
                value,
            });
        }
    }
    samples
}

/// Plots samples over `night_count` nights. Returns `None` if there are too few for a line.
fn chart(samples: &[Sample], night_count: usize, threshold: Threshold) -> Option<Chart> {
    let [_, .., last] = samples else {
        return None;
    };
    let values = samples.iter().map(|sample| sample.value);
    let high = values.clone().max()?;
    // The scale covers at least the size of a jump, so that small changes look small.
    let low = values.min()?.min(high - high * threshold.percent / 100);
    let last_index = (night_count as u64 - 1).max(1);
    let x = |sample: &Sample| MARGIN + sample.index as u64 * WIDTH / last_index;
    let y = |sample: &Sample| MARGIN + HEIGHT - (sample.value - low) * HEIGHT / (high - low).max(1);

    let mut jumps = Vec::new();
    for (before, after) in samples.iter().zip(&samples[1..]).rev() {
        if jumps.len() < MAX_JUMPS && threshold.is_jump(before.value, after.value) {
            jumps.push(Jump {
                x: x(after),
                y: y(after),
                date: after.date,
                change: percent_change(before.value, after.value),
            });
        }
    }
    let points: Vec<String> = samples
        .iter()
        .map(|sample| format!("{},{}", x(sample), y(sample)))
        .collect();
    Some(Chart {
        points: points.join(" "),
        last: last.value,
        jumps,
    })
}

impl Threshold {
    fn is_jump(self, before: u64, after: u64) -> bool {
        let change = after.abs_diff(before);
        change >= self.absolute && change * 100 > before * self.percent
    }
}

/// Returns the change from `before` to `after` for people to read, rounded towards zero: `+12%`.
pub(crate) fn percent_change(before: u64, after: u64) -> String {
    let sign = if after < before { "−" } else { "+" };
    let percent = after.abs_diff(before).saturating_mul(100) / before.max(1);
    format!("{sign}{percent}%")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::fixtures::date;

    fn time_chart(seconds: &[u64]) -> Option<Chart> {
        let samples = seconds.iter().enumerate().map(|(index, value)| Sample {
            index,
            date: date(u32::try_from(index).unwrap() + 1),
            value: *value,
        });
        chart(&Vec::from_iter(samples), seconds.len(), TIME_THRESHOLD)
    }

    fn jumps(seconds: &[u64]) -> Vec<String> {
        let jumps = time_chart(seconds).unwrap().jumps;
        jumps.into_iter().map(|jump| jump.change).collect()
    }

    #[test]
    fn a_line_needs_two_samples() {
        assert!(time_chart(&[]).is_none());
        assert!(time_chart(&[100]).is_none());
    }

    #[test]
    fn the_line_spans_the_area_inside_the_margins() {
        let chart = time_chart(&[100, 200, 300]).unwrap();
        assert_eq!(chart.points, "6,36 124,21 242,6");
        assert_eq!(chart.last, 300);
    }

    #[test]
    fn a_small_change_looks_small() {
        // The scale runs from 70 to 100, so one second is one pixel.
        assert_eq!(time_chart(&[99, 100]).unwrap().points, "6,7 242,6");
    }

    #[test]
    fn a_jump_is_large_both_in_percent_and_in_absolute_terms() {
        assert_eq!(jumps(&[100, 131]), ["+31%"]);
        assert_eq!(jumps(&[100, 130]).len(), 0);
        assert_eq!(jumps(&[10, 39]).len(), 0);
    }

    #[test]
    fn only_the_newest_jumps_are_marked() {
        assert_eq!(
            jumps(&[100, 900, 100, 200, 600, 300]),
            ["−50%", "+200%", "+100%", "−88%"]
        );
    }
}
