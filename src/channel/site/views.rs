//! The parts of views that several pages share.

use serde::Serialize;

use crate::model::{
    FileName, Key, Listed, Night, NightEntry, NightState, Site, Timestamp, Variant,
};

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
}

impl<'a> SiteView<'a> {
    pub(super) fn of(site: &'a Site) -> Self {
        Self {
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
    pub(super) fn of(date: Night, entry: &NightEntry) -> Self {
        Self {
            date,
            state: entry.state,
            symbol: match entry.state {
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
            yanked: file.yanked.is_some(),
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
