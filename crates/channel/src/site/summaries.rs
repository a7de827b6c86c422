//! The two summaries of the recent nights: the Atom feed `feed.xml`, and `badge.svg` for a README.

use std::collections::BTreeSet;

use nightwheel_core::{Digest, Outcome, Timestamp};
use serde::Serialize;

use super::template::fill;
use super::views::{NightSummary, SiteView};
use crate::format::{History, Ledger, NightState};

const MAX_ENTRIES: usize = 30;

#[derive(Serialize)]
struct FeedView<'a> {
    generation: u64,
    /// A digest of the channel's URL or title, which tells its feed apart from other channels'.
    id: String,
    site: SiteView<'a>,
    /// When the channel last changed.
    updated: Timestamp,
    /// The nights, newest first.
    nights: Vec<FeedEntry<'a>>,
}

#[derive(Serialize)]
struct FeedEntry<'a> {
    night: NightSummary,
    failed_jobs: Vec<&'a String>,
    yank_reasons: &'a BTreeSet<String>,
}

pub(super) fn feed(
    ledger: &Ledger,
    history: &History,
    generation: u64,
) -> Result<String, minijinja::Error> {
    let site = &ledger.site;
    let nights = ledger.listed_nights().rev().take(MAX_ENTRIES);
    let view = FeedView {
        generation,
        id: Digest::of(site.public_url.as_ref().unwrap_or(&site.title)).short(),
        site: SiteView::of(ledger),
        updated: ledger.updated,
        nights: nights
            .map(|(date, entry)| {
                let cells = history.nights.get(&date).into_iter().flatten();
                FeedEntry {
                    night: NightSummary::of(date, entry),
                    failed_jobs: cells
                        .filter(|(_, cell)| cell.outcome() == Outcome::Failed)
                        .map(|(id, _)| id)
                        .collect(),
                    yank_reasons: &entry.yank_reasons,
                }
            })
            .collect(),
    };
    fill("feed.xml", &view)
}

const GREEN: &str = "#1a7f37";
const RED: &str = "#cf222e";
const GREY: &str = "#59636e";

/// The right half of the badge. The left half always says "nightly".
#[derive(Serialize)]
struct BadgeView {
    generation: u64,
    text: String,
    /// The colour of the background.
    colour: &'static str,
    /// The width in pixels.
    width: usize,
}

pub(super) fn badge(ledger: &Ledger, generation: u64) -> Result<String, minijinja::Error> {
    let badge = |text: String, colour| BadgeView {
        generation,
        // A character is about 6.5 pixels wide, and each side has a margin of 7.
        width: 14 + text.len() * 13 / 2,
        text,
        colour,
    };
    // A night that is still running is passed over, unless one of its jobs has failed already.
    let mut nights = ledger.nights.iter().rev();
    let newest =
        nights.find(|(_, entry)| entry.state != NightState::Unfinished || entry.failed > 0);
    let view = match newest {
        Some((date, entry)) if entry.state == NightState::Complete && entry.untested == 0 => {
            badge(format!("{date} passing"), GREEN)
        }
        Some((date, entry)) if entry.failed > 0 => {
            let text = format!(
                "{date}: {} of {} failed",
                entry.failed,
                entry.jobs + entry.uploads
            );
            badge(text, RED)
        }
        Some((date, entry)) => {
            let colour = if entry.state == NightState::Failed {
                RED
            } else {
                GREY
            };
            badge(format!("{date} {}", entry.label()), colour)
        }
        None => badge("no finished night".to_owned(), GREY),
    };
    fill("badge.svg", &view)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::NightEntry;
    use crate::site::fixtures::{Example, assert_has, date};
    use nightwheel_core::Timestamp;

    #[test]
    fn each_night_is_an_entry() {
        let Example { ledger, records } = Example::busy();
        let text = feed(&ledger, &records.history, 1).unwrap();
        assert_has(&text, "<title>2026-06-02: failed, partly yanked</title>");
        assert_has(
            &text,
            "<summary>3 files; 1 of 3 jobs failed: broken. Yanked: it &lt;crashes&gt;</summary>",
        );
        assert!(
            !feed(&Ledger::default(), &History::default(), 1)
                .unwrap()
                .contains("<entry>")
        );
    }

    #[test]
    fn the_badge_shows_the_newest_night_that_has_a_result() {
        let mut ledger = Example::busy().ledger;
        let mut badge_after = |state| {
            let entry = NightEntry::empty(state, Timestamp::default());
            ledger.nights.insert(date(3), entry);
            badge(&ledger, 1).unwrap()
        };
        assert_has(&badge_after(NightState::Complete), "2026-06-03 passing");
        assert_has(&badge_after(NightState::Missed), "2026-06-03 missed");
        assert_has(
            &badge_after(NightState::Unfinished),
            "2026-06-02: 1 of 3 failed",
        );
        assert_has(&badge(&Ledger::default(), 1).unwrap(), "no finished night");
    }
}
