//! `status.json`. The doc comments on its fields are its JSON Schema and part of docs/config.md.

use nightwheel_core::{Name, Night, Platform, Timestamp, TrackName, Variant};
use schemars::JsonSchema;
use serde::Serialize;

use super::records::recent_nights;
use crate::format::{Ledger, NightState, is_default};

const MAX_NIGHTS: usize = 30;

/// The state of a channel, for monitoring. Later releases may add keys.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Status {
    /// A number that increases with each change to the channel.
    pub generation: u64,
    /// The time of the last change to the channel, in RFC 3339 format.
    #[schemars(with = "String")]
    pub updated: Timestamp,
    /// The title of the channel, which is the heading of its front page.
    pub title: String,
    /// The newest night that has files. It is null if no night has any.
    pub latest: Option<Night>,
    /// The newest night that holds all that is expected, installs and passed its tests, and has files of its own. It is null if there is none.
    pub last_complete: Option<Night>,
    /// What the channel expects every night: each job, and each uploaded project for each of its
    /// platforms and variants.
    pub targets: Vec<TargetStatus>,
    /// The 30 newest nights that are not pruned, newest first.
    pub nights: Vec<NightStatus>,
    /// The channel's tracks, without the previews. It is left out if there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracks: Vec<TrackLink>,
}

/// One track of a channel.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TrackLink {
    /// The name of the track. Its own `status.json` is in the folder `tracks/NAME/`.
    pub name: TrackName,
}

/// The state of one job, or of one uploaded project for one platform and variant.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TargetStatus {
    /// The id of the job. For an upload it is `PROJECT-PLATFORM[-VARIANT]`.
    pub id: String,
    /// The recipe that the job comes from. It is null for an upload.
    pub recipe: Option<Name>,
    /// The platform that the files are for, such as `linux-x86_64`.
    pub platform: Platform,
    /// The variant of the files, such as `cu126`. It is null if they have none.
    pub variant: Option<Variant>,
    /// The newest night on which the target succeeded and has lost none of its files. It is
    /// null if there is no such night.
    pub last_good: Option<Night>,
}

/// The state of one night.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct NightStatus {
    /// The date of the night, such as `2026-12-20`.
    pub date: Night,
    /// How the night went, or what retention has left of it.
    pub state: NightState,
    /// The number of jobs that were planned.
    pub jobs: usize,
    /// The number of jobs that failed.
    pub failed: usize,
    /// The number of files that the night has.
    pub files: usize,
    /// The number of its test suites that were not tested. It is left out if there are none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untested: usize,
}

impl Status {
    /// Returns the state of the channel that `ledger` describes.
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
            .take(MAX_NIGHTS)
            .map(|(date, entry)| NightStatus {
                date: *date,
                state: entry.state,
                jobs: entry.jobs,
                failed: entry.failed,
                files: entry.files,
                untested: entry.untested,
            });
        let tracks = ledger.site.tracks.iter().cloned();
        Self {
            generation,
            updated: ledger.updated,
            title: ledger.site.title.clone(),
            latest: recent_nights(ledger).next(),
            last_complete: ledger.last_complete(),
            targets: targets.collect(),
            nights: nights.collect(),
            tracks: tracks.map(|name| TrackLink { name }).collect(),
        }
    }
}
