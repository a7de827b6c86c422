//! `status.json`. The comments on its fields are its schema.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Ledger, Name, Night, NightState, Platform, Timestamp, Variant};

const NIGHTS: usize = 30;

/// A channel's state, for monitors. Later releases may add keys.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Status {
    /// Goes up with each change to the channel.
    pub generation: u64,
    /// When the channel last changed, in RFC 3339.
    #[schemars(with = "String")]
    pub updated: Timestamp,
    pub title: String,
    /// The highest date that has files.
    pub latest: Option<Night>,
    /// The highest date on which every job succeeded and none was yanked. Lock files should use its index.
    pub last_complete: Option<Night>,
    /// Each job, and each uploaded project per platform.
    pub targets: Vec<TargetStatus>,
    /// The 30 newest nights, newest first.
    pub nights: Vec<NightStatus>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TargetStatus {
    /// The job's id.
    pub id: String,
    /// Null for uploads.
    pub recipe: Option<Name>,
    pub platform: Platform,
    pub variant: Option<Variant>,
    /// The highest date on which it succeeded and was not yanked.
    pub last_good: Option<Night>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct NightStatus {
    pub date: Night,
    pub state: NightState,
    /// How many jobs were planned.
    pub jobs: usize,
    /// How many of them failed.
    pub failed: usize,
    /// How many files it has.
    pub files: usize,
}

impl Status {
    pub fn of(ledger: &Ledger, generation: u64) -> Self {
        let targets = ledger.targets.iter().map(|(id, target)| TargetStatus {
            id: id.clone(),
            recipe: target.recipe.clone(),
            platform: target.platform,
            variant: target.variant.clone(),
            last_good: target.last_good,
        });
        let nights = ledger
            .nights
            .iter()
            .rev()
            .filter(|(_, entry)| entry.state != NightState::Pruned)
            .take(NIGHTS);
        Self {
            generation,
            updated: ledger.updated,
            title: ledger.site.title.clone(),
            latest: super::recent(ledger).next(),
            last_complete: ledger.last_complete(),
            targets: targets.collect(),
            nights: nights
                .map(|(date, entry)| NightStatus {
                    date: *date,
                    state: entry.state,
                    jobs: entry.jobs,
                    failed: entry.failed,
                    files: entry.files,
                })
                .collect(),
        }
    }
}
