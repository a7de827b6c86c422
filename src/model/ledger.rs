//! `ledger.json`: the one mutable object that says which records are current.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Digest, Indexes, JobRecord, Listed, Manifest, Name, Night, Outcome, Page, Platform,
    ProjectName, Timestamp, Variant,
};

/// The format of a store that uses no optional feature. Every release opens it.
pub const FORMAT: u32 = 1;

/// The settings that pages depend on. They are in the ledger so that every machine renders the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub title: String,
    pub default_variant: Option<Variant>,
    /// With no `/` at its end.
    pub public_url: Option<String>,
    /// How many nights are kept.
    pub retention: Option<u32>,
}

impl Site {
    pub(crate) const DEFAULT_TITLE: &str = "Nightly builds";
}

/// The settings that one config states. What it is silent on stays as the channel has it.
#[derive(Debug, Clone, Default)]
pub(crate) struct SiteSettings {
    pub(crate) title: Option<String>,
    pub(crate) default_variant: Option<Variant>,
    pub(crate) public_url: Option<String>,
    /// Whether the config has a `[retention]` table. One without `nights` says to keep everything.
    pub(crate) states_retention: bool,
    pub(crate) retention: Option<u32>,
}

impl SiteSettings {
    pub(crate) fn applied_to(&self, stored: &Site) -> Site {
        Site {
            title: self.title.clone().unwrap_or_else(|| stored.title.clone()),
            default_variant: self
                .default_variant
                .clone()
                .or_else(|| stored.default_variant.clone()),
            public_url: self
                .public_url
                .clone()
                .or_else(|| stored.public_url.clone()),
            retention: if self.states_retention {
                self.retention
            } else {
                stored.retention
            },
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NightState {
    /// Every planned job succeeded.
    Complete,
    /// Every job reported, and some failed.
    Failed,
    /// Some jobs are pending or were cancelled.
    Unfinished,
    /// It was due, and never ran.
    Missed,
    /// Pruned, but for files that must stay.
    Trimmed,
    Pruned,
}

impl NightState {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let has = |outcome: Outcome| manifest.jobs.iter().any(|job| job.outcome == outcome);
        match (manifest.pruned, manifest.files.is_empty()) {
            (true, true) => Self::Pruned,
            (true, false) => Self::Trimmed,
            _ if has(Outcome::Pending) || has(Outcome::Cancelled) => Self::Unfinished,
            _ if has(Outcome::Failed) => Self::Failed,
            _ => Self::Complete,
        }
    }
}

impl fmt::Display for NightState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NightEntry {
    /// Absent for a missed night, and for a pruned one after its grace period.
    pub manifest: Option<Digest>,
    pub state: NightState,
    pub updated: Timestamp,
    pub jobs: usize,
    pub failed: usize,
    pub files: usize,
    /// How many of its jobs and uploads have had all their files yanked.
    #[serde(default)]
    pub yanked: usize,
    /// Pinned by `keep`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
}

impl NightEntry {
    pub fn empty(state: NightState, updated: Timestamp) -> Self {
        Self {
            manifest: None,
            state,
            updated,
            jobs: 0,
            failed: 0,
            files: 0,
            yanked: 0,
            kept: false,
        }
    }

    /// Whether the night has pages that people should be led to.
    pub fn is_listed(&self) -> bool {
        self.manifest.is_some() && self.state != NightState::Pruned
    }
}

/// Something that is expected every night: a job, or an uploaded project on one platform.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// Absent for uploads.
    pub recipe: Option<Name>,
    pub platform: Platform,
    pub variant: Option<Variant>,
    pub last_good: Option<Night>,
    /// How long its last build took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
}

impl Target {
    pub(crate) fn of_job(job: &JobRecord) -> Self {
        let recipe = Some(job.recipe.clone());
        Self {
            recipe,
            platform: job.platform,
            variant: job.variant.clone(),
            last_good: None,
            seconds: None,
        }
    }

    pub(crate) fn of_upload(file: &Listed) -> Self {
        Self {
            recipe: None,
            platform: file.platform,
            variant: file.variant.clone(),
            last_good: None,
            seconds: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrashEntry {
    pub record: Digest,
    /// When the last page stopped linking to it, which starts the grace period.
    pub unlisted: Option<Timestamp>,
    pub generation: u64,
    /// Objects that no commit ever listed. They get no grace period.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub orphans: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub format: u32,
    /// Goes up by one with each commit.
    pub generation: u64,
    /// Every page shows at least this generation.
    pub rendered: u64,
    /// The last generation that unlisted, yanked or unyanked something.
    pub withdrawn: u64,
    /// The last generation that gave up objects which were never listed.
    pub swept: u64,
    pub updated: Timestamp,
    pub site: Site,
    /// The minisign key that signs the records.
    pub public_key: Option<String>,
    pub nights: BTreeMap<Night, NightEntry>,
    /// Each project's file list.
    pub projects: BTreeMap<ProjectName, Digest>,
    pub indexes: Indexes,
    /// The archives under `latest/`, by their names there.
    pub latest: BTreeMap<String, Listed>,
    pub targets: BTreeMap<String, Target>,
    /// The record that sums up recent nights for the front page.
    #[serde(default)]
    pub history: Option<Digest>,
    pub trash: Vec<TrashEntry>,
    /// Pages still to be rendered, each with the generation that last affected it.
    pub pending: BTreeMap<Page, u64>,
}

impl Ledger {
    /// The nights that have pages, oldest first.
    pub fn listed_nights(&self) -> impl DoubleEndedIterator<Item = (Night, &NightEntry)> {
        self.nights
            .iter()
            .filter(|(_, entry)| entry.is_listed())
            .map(|(night, entry)| (*night, entry))
    }

    pub fn last_complete(&self) -> Option<Night> {
        let complete = |entry: &NightEntry| {
            entry.state == NightState::Complete && entry.files > 0 && entry.yanked == 0
        };
        self.listed_nights()
            .rev()
            .find(|(_, entry)| complete(entry))
            .map(|(night, _)| night)
    }

    /// Whether the night has lost files to retention, in whole or in part.
    pub fn is_pruned(&self, night: Night) -> bool {
        self.nights
            .get(&night)
            .is_some_and(|entry| matches!(entry.state, NightState::Pruned | NightState::Trimmed))
    }

    /// The spelling of `variant` that this channel already uses, if it has one.
    pub fn spelling(&self, variant: &Variant) -> Variant {
        let known = self.indexes.variants().into_iter().chain(
            self.targets
                .values()
                .filter_map(|target| target.variant.as_ref()),
        );
        known
            .into_iter()
            .find(|known| known.same_as(variant))
            .unwrap_or(variant)
            .clone()
    }

    /// Every page that belongs to no one night.
    pub fn pages(&self) -> BTreeSet<Page> {
        let latest = self.latest.iter().flat_map(|(name, file)| {
            [
                Page::Latest(name.clone()),
                Page::Pointer {
                    night: None,
                    slot: file.target(),
                },
            ]
        });
        self.indexes
            .pages(None)
            .into_iter()
            .chain(latest)
            .chain(Page::SUMMARIES)
            .collect()
    }
}
