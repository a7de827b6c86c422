//! The front page. Only its offers grow with the channel's matrix, and nothing grows with its age.

mod grid;

use grid::Grid;
use nightwheel_core::{Key, Night, Page, Span, TrackName};
use serde::Serialize;

use super::install::InstallView;
use super::plots::{RecentJump, recent_jumps};
use super::records::{Linker, PageRecords, recent_nights};
use super::template::fill;
use super::views::{FileLink, NightSummary, SiteView};
use crate::format::{Ledger, Manifest};

/// The number of files that are linked, for all recent nights together.
const MAX_FILES: usize = 40;
/// The number of nights that are linked.
const MAX_NIGHTS: usize = 400;
/// The number of jumps in size or build time that are listed.
const MAX_JUMPS: usize = 6;

#[derive(Serialize)]
struct FrontView<'a> {
    generation: u64,
    site: SiteView<'a>,
    /// When the channel last changed, formatted for people.
    updated: String,
    /// Each track, with the link to its front page.
    tracks: Vec<(&'a TrackName, Key)>,
    /// For a preview: how long it lasts, in words.
    lifetime: Option<String>,
    /// The newest night that has a page.
    newest: Option<NightSummary>,
    /// The jobs whose newest result is a failure, each with the night of that.
    failing: Vec<(&'a str, Night)>,
    /// The newest night that is complete.
    last_complete: Option<Night>,
    /// What the "Install" section offers.
    install: InstallView<'a>,
    /// Whether the channel has `complete/simple/`.
    has_complete_index: bool,
    /// The "Jobs by night" table.
    grid: Grid<'a>,
    /// Whether the channel has the page of plots.
    has_plots: bool,
    jumps: Vec<RecentJump<'a>>,
    /// The number of nights that have a page and are not linked.
    more_nights: usize,
    /// The files of the few newest nights, newest first.
    recent: Vec<NightFiles<'a>>,
    /// The nights that have a page, newest first.
    nights: Vec<NightSummary>,
}

#[derive(Serialize)]
struct NightFiles<'a> {
    date: Night,
    files: Vec<FileLink<'a>>,
    /// The number of files that did not fit.
    more: usize,
}

pub(super) fn render(
    ledger: &Ledger,
    records: &PageRecords,
    generation: u64,
) -> Result<String, minijinja::Error> {
    let recent = recent_nights(ledger).filter_map(|night| records.manifests.get(&night));
    let manifests: Vec<&Manifest> = recent.map(AsRef::as_ref).collect();
    let nights = || {
        let newest_first = ledger.listed_nights().rev();
        newest_first.map(|(date, entry)| NightSummary::of(date, entry))
    };
    let mut failing = records.history.failing(ledger);
    failing.retain(|_, night| ledger.is_listed(*night));
    let tracks = ledger.site.tracks.iter();
    let linker = records.linker(&Page::Front);
    let view = FrontView {
        tracks: tracks.map(|it| (it, Key::track(it).index_page())).collect(),
        lifetime: ledger.site.lifetime().map(Span::in_words),
        failing: failing.into_iter().collect(),
        more_nights: ledger.listed_nights().count().saturating_sub(MAX_NIGHTS),
        generation,
        site: SiteView::of(ledger),
        updated: ledger.updated.format("%Y-%m-%d %H:%M UTC").to_string(),
        newest: nights().next(),
        last_complete: ledger.last_complete(),
        install: InstallView::of(&records.offers[&None], ledger, &linker),
        has_complete_index: ledger.has_complete_index(),
        grid: Grid::of(ledger, &records.history),
        has_plots: ledger.is_assessed,
        jumps: recent_jumps(ledger, &records.history, MAX_JUMPS),
        recent: files_by_night(&manifests, &linker),
        nights: nights().take(MAX_NIGHTS).collect(),
    };
    fill("front.html", &view)
}

fn files_by_night<'a>(manifests: &[&'a Manifest], linker: &Linker) -> Vec<NightFiles<'a>> {
    let mut room = MAX_FILES;
    let mut nights = Vec::new();
    for manifest in manifests {
        let shown = manifest.listed().take(room);
        let files: Vec<_> = shown.map(|file| FileLink::of(file, linker)).collect();
        room -= files.len();
        nights.push(NightFiles {
            date: manifest.date,
            more: manifest.files.len() - files.len(),
            files,
        });
    }
    nights
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{NightEntry, NightState};
    use crate::site::fixtures::{Example, assert_has, date, file, job};
    use nightwheel_core::{Outcome, Timestamp};

    fn page(example: &Example) -> String {
        render(&example.ledger, &example.records, 1).unwrap()
    }

    #[test]
    fn an_empty_channel_has_no_sections() {
        let page = page(&Example::default());
        assert_has(&page, "No night has been published yet.");
        assert!(!page.contains("<section>") && !page.contains("<script>"));
    }

    #[test]
    fn a_busy_channel_has_every_section() {
        let page = page(&Example::busy());
        for expected in [
            "✕ 1 of 3 jobs failed",
            r#"Last complete night: <a href="nights/2026-06-01/index.html">"#,
            r#"pip install --extra-index-url </span>https://example.org/cpu/simple/ "demo==2+cpu""#,
            r#"data-variant="cpu" data-fits="linux-x86_64:any">"#,
            "stale since 06-01",
            r#"aria-label="failed on 2026-06-02""#,
            "https://example.org/complete/<span data-slot=\"index\">cpu/</span>simple/",
            ", yanked</small>",
        ] {
            assert_has(&page, expected);
        }
    }

    #[test]
    fn without_a_public_url_commands_have_a_placeholder() {
        let mut example = Example::busy();
        example.ledger.site.public_url = None;
        assert_has(&page(&example), "URL-OF-THIS-SITE</span>/cpu/simple/");
    }

    #[test]
    fn a_url_with_special_characters_is_one_word_in_a_command() {
        let mut example = Example::busy();
        example.ledger.site.public_url = Some("https://example.org/a (b)/$c".into());
        assert_has(
            &page(&example),
            r#"</span>"https://example.org/a%20(b)/%24c/cpu/simple/" "demo"#,
        );
    }

    #[test]
    fn a_complete_night_and_a_missed_one_render() {
        let mut example = Example::default();
        let mut manifest = Manifest::new(date(1));
        manifest.jobs.push(job("a", &[Outcome::Unchanged]));
        manifest.files.push(file("demo-1-py3-none-any.whl", 1));
        example.add(manifest);
        let missed = NightEntry::empty(NightState::Missed, Timestamp::default());
        example.ledger.nights.insert(date(2), missed);

        let page = page(&example);
        assert_has(&page, "✓ complete</span></p>");
        assert_has(&page, r#"<th scope="col">Jun<br>02</th>"#);
        assert_has(&page, "<td>·<td class=unchanged>=");
    }

    #[test]
    fn long_lists_say_how_much_they_leave_out() {
        let mut manifest = Manifest::new(date(1));
        for number in 0..105 {
            let name = format!("p{number}-1-py3-none-any.whl");
            manifest.files.push(file(&name, 1));
            manifest
                .jobs
                .push(job(&format!("j{number}"), &[Outcome::Failed]));
        }
        let mut example = Example::default();
        example.add(manifest);

        let page = page(&example);
        assert_has(&page, "and 65 more</a>");
        assert_has(&page, "45 more jobs are in");
        assert_has(&page, ">stale</span>");
    }
}
