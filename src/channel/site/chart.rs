//! Small plots of a value over the nights.

use serde::Serialize;

use crate::model::Night;

const WIDTH: u64 = 236;
const HEIGHT: u64 = 30;
const MARGIN: u64 = 6;

#[derive(Serialize)]
pub(super) struct Chart {
    points: String,
    last: u64,
    jumps: Vec<Jump>,
}

#[derive(Serialize)]
struct Jump {
    x: u64,
    y: u64,
    date: Night,
    /// `+12%`
    change: String,
}

/// The change from `before` to `after`: `+12%`.
pub(super) fn change(before: u64, after: u64) -> String {
    format!(
        "{}{}%",
        if after < before { "−" } else { "+" },
        after.abs_diff(before).saturating_mul(100) / before.max(1)
    )
}

/// `values` are oldest first, each with its place among `places` nights. A step of more than `percent`, and of at least `least`, is a jump.
pub(super) fn chart(
    values: &[(usize, Night, u64)],
    places: usize,
    percent: u64,
    least: u64,
) -> Option<Chart> {
    let all = || values.iter().map(|(.., value)| *value);
    let high = all().max().filter(|_| values.len() > 1)?;
    // The scale spans at least what would be a jump, so that noise looks like noise.
    let low = all().min()?.min(high - high * percent / 100);
    let point = |&(place, _, value): &(usize, Night, u64)| {
        (
            MARGIN + place as u64 * WIDTH / (places as u64 - 1).max(1),
            MARGIN + HEIGHT - (value - low) * HEIGHT / (high - low).max(1),
        )
    };
    let is_jump = |pair: &&[(usize, Night, u64)]| {
        let step = pair[1].2.abs_diff(pair[0].2);
        step >= least && step * 100 > pair[0].2 * percent
    };
    let jumps = values.windows(2).rev().filter(is_jump).take(4).map(|pair| {
        let (x, y) = point(&pair[1]);
        Jump {
            x,
            y,
            date: pair[1].1,
            change: change(pair[0].2, pair[1].2),
        }
    });
    let points: Vec<_> = values
        .iter()
        .map(point)
        .map(|(x, y)| format!("{x},{y}"))
        .collect();
    Some(Chart {
        points: points.join(" "),
        last: all().next_back()?,
        jumps: jumps.collect(),
    })
}
