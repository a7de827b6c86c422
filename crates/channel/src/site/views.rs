//! The parts of views that several pages share.

use nightwheel_core::{FileName, Key, Night, Outcome, Timestamp, Variant};
use serde::Serialize;

use crate::format::{History, Ledger, Listed, NightEntry, NightState, Site};

/// The channel's settings.
#[derive(Serialize)]
pub(super) struct SiteView<'a> {
    title: &'a str,
    /// The variant that the picker selects at first.
    default_variant: Option<&'a Variant>,
    /// The URL that install commands show. Without it, a script fills in the page's own address.
    public_url: Option<&'a str>,
    /// The number of nights that are kept, or `None` if all are.
    retention: Option<u32>,
    /// Whether the channel lists its dependencies, so that the commands name no other index.
    stands_alone: bool,
}

impl<'a> SiteView<'a> {
    pub(super) fn of(site: &'a Site, stands_alone: bool) -> Self {
        Self {
            stands_alone,
            title: &site.title,
            default_variant: site.default_variant.as_ref(),
            public_url: site.public_url.as_deref(),
            retention: site.retention,
        }
    }
}

/// What the ledger says about a night.
#[derive(Serialize)]
pub(super) struct NightSummary {
    date: Night,
    state: NightState,
    /// The state in words, which also say if files were yanked.
    pub(super) label: String,
    /// The CSS class for the state.
    class: String,
    /// Whether all the files of some job or upload are yanked.
    pub(super) is_yanked: bool,
    /// A symbol for the state, so that it is not shown by colour alone.
    symbol: &'static str,
    /// When the night last changed.
    updated: Timestamp,
    /// The number of planned jobs.
    jobs: usize,
    /// The number of failed jobs.
    failed: usize,
    /// The number of files.
    files: usize,
    /// Whether `keep` has exempted the night from retention.
    kept: bool,
}

impl NightSummary {
    /// Takes the number of the night's jobs and uploads from the history.
    pub(super) fn among(
        date: Night,
        entry: &NightEntry,
        ledger: &Ledger,
        history: &History,
    ) -> Self {
        let Some(cells) = history.nights.get(&date) else {
            return Self::of(date, entry, entry.jobs);
        };
        // An unchanged job with no files of its own stands on an earlier night's, and those may be yanked.
        let on_yanked_files = cells.iter().filter(|(id, cell)| {
            let is_withdrawn = ledger
                .targets
                .get(*id)
                .is_some_and(|target| target.last_good < Some(date));
            cell.outcome() == Outcome::Unchanged && cell.bytes() == 0 && is_withdrawn
        });
        let on_yanked_files = on_yanked_files.count();
        let entry = NightEntry {
            yanked: entry.yanked + on_yanked_files,
            ..entry.clone()
        };
        let with_files = cells.values().filter(|cell| cell.bytes() > 0).count();
        Self::of(date, &entry, with_files + on_yanked_files)
    }

    /// `with_files` is the number of the night's jobs and uploads that have files.
    pub(super) fn of(date: Night, entry: &NightEntry, with_files: usize) -> Self {
        let is_yanked = entry.yanked > 0;
        let yanked = if entry.yanked < with_files {
            "partly yanked"
        } else {
            "yanked"
        };
        let only_yanked = is_yanked && entry.state == NightState::Complete;
        Self {
            label: match (only_yanked, is_yanked) {
                (true, _) => yanked.to_owned(),
                (_, true) => format!("{}, {yanked}", entry.state),
                _ => entry.state.to_string(),
            },
            class: if only_yanked {
                "stale".into()
            } else {
                entry.state.to_string()
            },
            is_yanked,
            date,
            state: entry.state,
            symbol: match entry.state {
                NightState::Complete if is_yanked => "⊘",
                NightState::Complete => "✓",
                NightState::Failed => "✕",
                NightState::Unfinished => "…",
                NightState::Missed => "–",
                NightState::Trimmed | NightState::Pruned => "∅",
            },
            updated: entry.updated,
            jobs: entry.jobs,
            failed: entry.failed,
            files: entry.files,
            kept: entry.kept,
        }
    }
}

/// A link to a published file.
#[derive(Serialize)]
pub(super) struct FileLink<'a> {
    name: &'a FileName,
    /// The URL relative to the page, with the file's digest as its fragment.
    href: String,
    /// The size in bytes.
    size: u64,
    yanked: bool,
}

impl<'a> FileLink<'a> {
    /// `page` is the key of the page that shows the link.
    pub(super) fn of(file: &'a Listed, page: &Key) -> Self {
        Self {
            name: &file.name,
            href: format!("{}#sha256={}", file.key().link_from(page), file.sha256),
            size: file.size,
            yanked: file.yank_reason().is_some(),
        }
    }
}

/// Returns what comes before `simple/` in the path of a variant's index: `cu126/`, or nothing.
pub(super) fn index_prefix(variant: Option<&Variant>) -> String {
    match variant {
        Some(variant) => format!("{variant}/"),
        None => String::new(),
    }
}
