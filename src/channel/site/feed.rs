//! The Atom feed and the badge.

use serde_json::json;

use super::fill;
use crate::model::{Digest, Ledger, NightState};

pub(super) fn atom(ledger: &Ledger, generation: u64) -> Result<String, minijinja::Error> {
    let nights: Vec<_> = ledger
        .listed_nights()
        .rev()
        .take(30)
        .map(|(date, entry)| json!({ "date": date, "entry": entry }))
        .collect();
    let id = Digest::of(
        ledger
            .site
            .public_url
            .as_ref()
            .unwrap_or(&ledger.site.title),
    )
    .short();
    fill(
        "feed.xml",
        &json!({ "generation": generation, "id": id, "site": ledger.site, "updated": ledger.updated, "nights": nights }),
    )
}

pub(super) fn badge(ledger: &Ledger, generation: u64) -> Result<String, minijinja::Error> {
    // A night that is still running says nothing yet.
    let finished = ledger
        .nights
        .iter()
        .rev()
        .find(|(_, entry)| entry.state != NightState::Unfinished || entry.failed > 0);
    let (text, colour) = match finished {
        Some((date, entry)) if entry.state == NightState::Complete => {
            (format!("{date} passing"), "#1a7f37")
        }
        Some((date, entry)) if entry.failed > 0 => (
            format!("{date}: {} of {} failed", entry.failed, entry.jobs),
            "#cf222e",
        ),
        Some((date, entry)) => (format!("{date} {}", entry.state), "#59636e"),
        None => ("no finished night".into(), "#59636e"),
    };
    fill(
        "badge.svg",
        &json!({ "generation": generation, "width": 14 + text.len() * 13 / 2, "text": text, "colour": colour }),
    )
}
