//! The parts of views that several pages share.

use nightwheel_core::text::is_plain_word;
use nightwheel_core::{FileName, Night, Timestamp, Variant};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;

use super::records::Linker;
use crate::format::{Ledger, Listed, NightEntry, NightState};

/// The characters that are special even between double quotes, to a shell or to CMake.
const SPECIAL_IN_QUOTES: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'$')
    .add(b'`')
    .add(b'\\')
    .add(b'!')
    .add(b';');

/// The channel's settings.
#[derive(Serialize)]
pub(super) struct SiteView<'a> {
    title: &'a str,
    /// The variant that the picker selects at first.
    default_variant: Option<&'a Variant>,
    /// The URL that commands show. Without it, a script fills in the page's own address.
    public_url: Option<String>,
    /// Whether a command must put that URL in double quotes.
    quotes_url: bool,
    /// Whether the channel lists its dependencies, so that the commands name no other index.
    stands_alone: bool,
}

impl<'a> SiteView<'a> {
    pub(super) fn of(ledger: &'a Ledger) -> Self {
        let site = &ledger.site;
        let public_url = site
            .public_url
            .as_ref()
            .map(|url| utf8_percent_encode(url, SPECIAL_IN_QUOTES).to_string());
        Self {
            title: &site.title,
            default_variant: site.default_variant.as_ref(),
            quotes_url: public_url.as_ref().is_some_and(|url| !is_plain_word(url)),
            public_url,
            stands_alone: ledger.stands_alone(),
        }
    }
}

/// What the ledger says about a night.
#[derive(Serialize)]
pub(super) struct NightSummary {
    date: Night,
    state: NightState,
    /// See [`NightEntry::label`].
    label: String,
    /// A symbol for the state, so that it is not shown by colour alone.
    symbol: &'static str,
    /// When the night last changed.
    updated: Timestamp,
    /// The number of planned jobs and of uploads.
    jobs: usize,
    /// The number of failed jobs.
    failed: usize,
    /// The number of files.
    files: usize,
}

impl NightSummary {
    pub(super) fn of(date: Night, entry: &NightEntry) -> Self {
        Self {
            date,
            state: entry.state,
            label: entry.label(),
            symbol: match entry.state {
                NightState::Complete => "✓",
                NightState::Failed => "✕",
                NightState::Yanked => "⊘",
                NightState::Unfinished => "…",
                NightState::Missed => "–",
                NightState::Trimmed | NightState::Pruned => "∅",
            },
            updated: entry.updated,
            jobs: entry.jobs + entry.uploads,
            failed: entry.failed,
            files: entry.files,
        }
    }
}

/// A link to a published file.
#[derive(Serialize)]
pub(super) struct FileLink<'a> {
    name: &'a FileName,
    /// The link from the page, with the file's digest as its fragment.
    href: String,
    /// The size in bytes.
    size: u64,
    /// Why installers do not choose it, in a word.
    withdrawn: Option<&'static str>,
}

impl<'a> FileLink<'a> {
    pub(super) fn of(file: &'a Listed, linker: &Linker) -> Self {
        Self {
            name: &file.name,
            href: format!("{}#sha256={}", linker.to(&file.key()), file.sha256),
            size: file.size,
            withdrawn: match file {
                Listed {
                    replaced_by: Some(_),
                    ..
                } => Some("replaced"),
                Listed {
                    yanked: Some(_), ..
                } => Some("yanked"),
                _ => {
                    (!file.is_installable() || !file.held_back_in.is_empty()).then_some("held back")
                }
            },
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
