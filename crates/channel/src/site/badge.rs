//! `badge.svg`: how the newest night went, for a README.

use serde::Serialize;

use super::template::fill;
use super::views::NightSummary;
use crate::format::{History, Ledger, NightState};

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

pub(super) fn render(
    ledger: &Ledger,
    history: &History,
    generation: u64,
) -> Result<String, minijinja::Error> {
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
    let newest = newest.map(|(date, entry)| {
        (
            date,
            entry,
            NightSummary::among(*date, entry, ledger, history),
        )
    });
    let view = match newest {
        Some((date, entry, summary))
            if entry.state == NightState::Complete && !summary.is_yanked =>
        {
            badge(format!("{date} passing"), GREEN)
        }
        Some((date, entry, _)) if entry.failed > 0 => {
            let text = format!("{date}: {} of {} failed", entry.failed, entry.jobs);
            badge(text, RED)
        }
        Some((date, _, summary)) => badge(format!("{date} {}", summary.label), GREY),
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
    fn the_badge_shows_the_newest_night_that_has_a_result() {
        let mut ledger = Example::busy().ledger;
        let mut badge_after = |state| {
            let entry = NightEntry::empty(state, Timestamp::default());
            ledger.nights.insert(date(3), entry);
            render(&ledger, &History::default(), 1).unwrap()
        };
        assert_has(&badge_after(NightState::Complete), "2026-06-03 passing");
        assert_has(&badge_after(NightState::Missed), "2026-06-03 missed");
        assert_has(
            &badge_after(NightState::Unfinished),
            "2026-06-02: 1 of 3 failed",
        );
        assert_has(
            &render(&Ledger::default(), &History::default(), 1).unwrap(),
            "no finished night",
        );
    }
}
