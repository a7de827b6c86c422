//! `nights/plots.html`: the size of each file and the build time of each job, over the recent nights.

use std::cmp::Reverse;

use nightwheel_core::{ByteSize, Night, Outcome, Span};
use serde::Serialize;

use super::template::fill;
use super::views::SiteView;
use crate::format::{History, Ledger};

// The size of the plotted area, in the units of the `<svg>` in plots.html.
const WIDTH: u64 = 300;
const HEIGHT: u64 = 60;

/// What is plotted, and how large a change between two samples must be to count as a jump.
struct Quantity {
    /// The change must be more than this percentage of the earlier value.
    percent: u64,
    /// The change must also be at least this large, in the unit of the values.
    absolute: u64,
    describe: fn(u64) -> String,
}

const SIZE: Quantity = Quantity {
    percent: 10,
    absolute: 1024,
    describe: |bytes| ByteSize(bytes).to_string(),
};
const TIME: Quantity = Quantity {
    percent: 30,
    absolute: 30,
    describe: |seconds| Span::rounded(std::time::Duration::from_secs(seconds).as_secs_f64()),
};

#[derive(Serialize)]
struct PlotsView<'a> {
    generation: u64,
    site: SiteView<'a>,
    targets: Vec<TargetPlots<'a>>,
}

#[derive(Serialize)]
struct TargetPlots<'a> {
    id: &'a str,
    plots: Vec<Plot<'a>>,
}

#[derive(Serialize)]
struct Plot<'a> {
    title: &'a str,
    /// The `points` attribute of an SVG polyline.
    points: String,
    /// The newest value, and those at the two ends of the scale, for people to read.
    last: String,
    high: String,
    low: String,
    first_date: Night,
    last_date: Night,
    /// Oldest first.
    jumps: Vec<Jump>,
}

/// A large change from one sample to the next, which the plot marks with a circle.
#[derive(Serialize)]
struct Jump {
    x: u64,
    y: u64,
    date: Night,
    /// The change for people to read: `+12%`.
    change: String,
}

/// A jump as the front page lists it.
#[derive(Serialize)]
pub(super) struct RecentJump<'a> {
    id: &'a str,
    title: &'a str,
    date: Night,
    change: String,
}

pub(super) fn render(
    ledger: &Ledger,
    history: &History,
    generation: u64,
) -> Result<String, minijinja::Error> {
    let plots_of = |id| TargetPlots {
        id,
        plots: series_of(history, id)
            .filter_map(|series| series.plot())
            .collect(),
    };
    let targets = ledger.targets.keys().map(String::as_str).map(plots_of);
    let view = PlotsView {
        generation,
        site: SiteView::of(ledger),
        targets: targets.filter(|target| !target.plots.is_empty()).collect(),
    };
    fill("plots.html", &view)
}

/// Returns the newest `count` jumps of all plots, newest first.
pub(super) fn recent_jumps<'a>(
    ledger: &'a Ledger,
    history: &'a History,
    count: usize,
) -> Vec<RecentJump<'a>> {
    let mut jumps = Vec::new();
    for id in ledger.targets.keys() {
        for series in series_of(history, id) {
            jumps.extend(series.jumps().map(|(before, (date, after))| RecentJump {
                id,
                title: series.title,
                date,
                change: percent_change(before, after),
            }));
        }
    }
    jumps.sort_by_key(|jump| Reverse(jump.date));
    jumps.truncate(count);
    jumps
}

/// The values of one file or one job, oldest first.
struct Series<'a> {
    title: &'a str,
    quantity: &'static Quantity,
    samples: Vec<(Night, u64)>,
}

/// Returns the sizes of each of a target's files, and then its build times.
fn series_of<'a>(history: &'a History, id: &str) -> impl Iterator<Item = Series<'a>> + use<'a> {
    let sizes = history
        .sizes
        .get(id)
        .into_iter()
        .flatten()
        .map(|(title, sizes)| Series {
            title,
            quantity: &SIZE,
            samples: sizes.iter().map(|(night, size)| (*night, *size)).collect(),
        });
    // The time of a job that failed or was unchanged says nothing about the build's speed.
    let times = history.nights.iter().filter_map(|(night, cells)| {
        let cell = cells
            .get(id)
            .filter(|it| it.outcome() == Outcome::Ok && it.seconds() > 0)?;
        Some((*night, cell.seconds()))
    });
    sizes.chain([Series {
        title: "build time",
        quantity: &TIME,
        samples: times.collect(),
    }])
}

impl<'a> Series<'a> {
    /// Returns the value before each jump, and the sample after it.
    fn jumps(&self) -> impl Iterator<Item = (u64, (Night, u64))> {
        let pairs = self.samples.windows(2).map(|pair| (pair[0].1, pair[1]));
        pairs.filter(|(before, (_, after))| {
            let change = after.abs_diff(*before);
            change >= self.quantity.absolute && change * 100 > before * self.quantity.percent
        })
    }

    /// Returns `None` if there are too few samples for a line.
    fn plot(&self) -> Option<Plot<'a>> {
        let [(first_date, _), .., (last_date, last)] = self.samples[..] else {
            return None;
        };
        let values = self.samples.iter().map(|(_, value)| *value);
        let high = values.clone().max()?;
        // The scale covers at least the size of a jump, so that small changes look small.
        let low = values
            .min()?
            .min(high - (high * self.quantity.percent).div_ceil(100));
        let days = |night: Night| (night.date() - first_date.date()).num_days().unsigned_abs();
        let x = |night| days(night) * WIDTH / days(last_date);
        let y = |value: u64| HEIGHT - (value - low) * HEIGHT / (high - low).max(1);

        let points = self
            .samples
            .iter()
            .map(|(night, value)| format!("{},{}", x(*night), y(*value)));
        let jumps = self.jumps().map(|(before, (date, after))| Jump {
            x: x(date),
            y: y(after),
            date,
            change: percent_change(before, after),
        });
        let describe = self.quantity.describe;
        Some(Plot {
            title: self.title,
            points: Vec::from_iter(points).join(" "),
            last: describe(last),
            high: describe(high),
            low: describe(low),
            first_date,
            last_date,
            jumps: jumps.collect(),
        })
    }
}

/// Returns the change from `before` to `after` for people to read, rounded towards zero: `+12%`.
pub(super) fn percent_change(before: u64, after: u64) -> String {
    let sign = if after < before { "−" } else { "+" };
    let percent = after.abs_diff(before).saturating_mul(100) / before.max(1);
    format!("{sign}{percent}%")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::fixtures::date;

    fn plot_of(samples: impl IntoIterator<Item = (u32, u64)>) -> Option<Plot<'static>> {
        let samples = samples
            .into_iter()
            .map(|(day, seconds)| (date(day), seconds));
        let series = Series {
            title: "",
            quantity: &TIME,
            samples: samples.collect(),
        };
        series.plot()
    }

    fn jumps(seconds: &[u64]) -> Vec<String> {
        let jumps = plot_of((1..).zip(seconds.iter().copied())).unwrap().jumps;
        jumps.into_iter().map(|jump| jump.change).collect()
    }

    #[test]
    fn a_line_needs_two_samples() {
        assert!(plot_of([]).is_none());
        assert!(plot_of([(1, 100)]).is_none());
    }

    #[test]
    fn the_line_spans_the_area_and_goes_by_the_calendar() {
        let plot = plot_of([(1, 100), (2, 200), (4, 300)]).unwrap();
        assert_eq!(plot.points, "0,60 100,30 300,0");
        assert_eq!([plot.low, plot.high], ["1m 40s", "5m 00s"]);
    }

    #[test]
    fn a_small_change_looks_small() {
        // The scale runs from 70 to 100, so one second is two units.
        assert_eq!(plot_of([(1, 99), (2, 100)]).unwrap().points, "0,2 300,0");
    }

    #[test]
    fn a_jump_is_large_both_in_percent_and_in_absolute_terms() {
        assert_eq!(jumps(&[100, 131]), ["+31%"]);
        assert_eq!(jumps(&[100, 130]).len(), 0);
        assert_eq!(jumps(&[10, 39]).len(), 0);
    }

    #[test]
    fn every_jump_is_marked() {
        assert_eq!(
            jumps(&[100, 900, 100, 200, 600, 300]),
            ["+800%", "−88%", "+100%", "+200%", "−50%"]
        );
    }
}
