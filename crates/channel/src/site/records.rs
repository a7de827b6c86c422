//! Which records each page is rendered from.

use std::collections::BTreeMap;
use std::sync::Arc;

use nightwheel_core::{Night, Page, ProjectName};

use crate::format::{History, Ledger, LedgerAdditions, Listed, Manifest, NightRecord, Supplement};

/// The number of nights whose files the front page shows. It is fixed so that the cost of a commit
/// does not grow with the channel.
const RECENT_NIGHTS: usize = 3;

/// The records that some pages are rendered from. [`needs`] says which ones to load.
#[derive(Debug, Clone, Default)]
pub struct Records {
    /// The manifests, by night.
    pub manifests: BTreeMap<Night, Arc<Manifest>>,
    /// The files of all nights, by project.
    pub lists: BTreeMap<ProjectName, Arc<Vec<Listed>>>,
    /// The summary of recent nights, for the front page.
    pub history: Arc<History>,
}

/// The [`Records`], and the supplements of their manifests.
#[derive(Default)]
pub(crate) struct Sources {
    pub records: Records,
    supplements: BTreeMap<Night, Arc<Supplement>>,
    /// The files that the front page offers. Without them, it offers those of the recent nights.
    pub usable: Option<Vec<Listed>>,
    pub(super) additions: LedgerAdditions,
}

impl Sources {
    pub(crate) fn with(additions: LedgerAdditions) -> Self {
        Self {
            additions,
            ..Self::default()
        }
    }

    pub(crate) fn add_night(&mut self, record: NightRecord) {
        let night = record.manifest.date;
        self.records.manifests.insert(night, record.manifest);
        self.supplements.insert(night, record.supplement);
    }

    pub(super) fn night(&self, night: Night) -> Option<NightRecord> {
        Some(NightRecord {
            manifest: self.records.manifests.get(&night)?.clone(),
            supplement: self.supplements.get(&night).cloned().unwrap_or_default(),
        })
    }
}

impl From<Records> for Sources {
    fn from(records: Records) -> Self {
        Self {
            records,
            ..Self::default()
        }
    }
}

/// A record that a page is rendered from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The manifest of a night.
    Manifest(Night),
    /// The file list of a project.
    List(ProjectName),
    /// The summary of recent nights.
    History,
}

/// Returns the records that must be loaded to render `page`.
pub fn needs(page: &Page, ledger: &Ledger) -> Vec<Need> {
    if let Some(night) = page.night() {
        vec![Need::Manifest(night)]
    } else if let Some(project) = page.whole_project() {
        vec![Need::List(project.clone())]
    } else if *page == Page::Front {
        let manifests = recent_nights(ledger).map(Need::Manifest);
        manifests.chain([Need::History]).collect()
    } else if matches!(page, Page::Feed | Page::Badge) {
        vec![Need::History]
    } else {
        Vec::new()
    }
}

/// Returns the few newest nights that have files, newest first.
pub(super) fn recent_nights(ledger: &Ledger) -> impl Iterator<Item = Night> {
    ledger
        .listed_nights()
        .rev()
        .filter(|(_, entry)| entry.files > 0)
        .map(|(night, _)| night)
        .take(RECENT_NIGHTS)
}
