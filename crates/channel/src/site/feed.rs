//! `feed.xml`: an Atom feed with one entry for each recent night.

use nightwheel_core::{Digest, Timestamp};
use serde::Serialize;

use super::template::fill;
use super::views::{NightSummary, SiteView};
use crate::format::{History, Ledger};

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
    nights: Vec<NightSummary>,
}

pub(super) fn render(
    ledger: &Ledger,
    history: &History,
    generation: u64,
) -> Result<String, minijinja::Error> {
    let site = &ledger.site;
    let nights = ledger.listed_nights().rev().take(MAX_ENTRIES);
    let view = FeedView {
        generation,
        id: Digest::of(site.public_url.as_ref().unwrap_or(&site.title)).short(),
        site: SiteView::of(site, false),
        updated: ledger.updated,
        nights: nights
            .map(|(date, entry)| NightSummary::among(date, entry, ledger, history))
            .collect(),
    };
    fill("feed.xml", &view)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::fixtures::{Example, assert_has};

    #[test]
    fn each_night_is_an_entry() {
        let feed = render(&Example::busy().ledger, &History::default(), 1).unwrap();
        assert_has(&feed, "<title>2026-06-02: failed</title>");
        assert_has(&feed, "<summary>3 files; 1 of 3 jobs failed.</summary>");
        assert!(
            !render(&Ledger::default(), &History::default(), 1)
                .unwrap()
                .contains("<entry>")
        );
    }
}
