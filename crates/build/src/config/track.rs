//! The keys of `[[track]]`. Their comments are the text of the config reference.

use nightwheel_channel::format::{Retention, Track};
use nightwheel_core::{Span, TrackName, Variant};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Problem;
use super::expect::ExpectSettings;
use super::schedule::Crontab;

/// `[[track]]`
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrackSettings {
    /// The track's name, such as `"4.1"`. Its channel is in the folder `tracks/NAME/` of the store. This key is required.
    pub name: TrackName,
    /// The branch to build, in place of the one that each recipe follows. A track with neither `branch` nor `recipes` only takes uploads.
    pub branch: Option<String>,
    /// The folder that holds the track's own recipes. Default: the main channel's recipes.
    pub recipes: Option<String>,
    /// The variant that the track's `simple/` lists. Default: the main channel's.
    pub default_variant: Option<Variant>,
    /// Which of the track's old nights are pruned. Default: the main channel's `[retention]`.
    pub retention: Option<Retention>,
    /// The uploads that a night of the track must hold. Default: the main channel's `[[expect]]`.
    pub expect: Option<Vec<ExpectSettings>>,
    /// When the track is built. Each key that is left out is the main channel's, and so is the time zone.
    #[serde(default)]
    pub schedule: TrackSchedule,
}

/// `[track.schedule]`
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrackSchedule {
    /// When the daemon starts a night of the track. `publish` builds the track only on the days of this schedule, unless `--track` names it.
    pub cron: Option<Crontab>,
    /// How many missed nights the daemon builds after downtime.
    pub catch_up: Option<usize>,
    /// How long a night of the track may run.
    pub deadline: Option<Span>,
}

impl TrackSettings {
    /// Whether `publish` has anything to build for it.
    pub fn is_built(&self) -> bool {
        self.branch.is_some() || self.recipes.is_some()
    }

    /// Returns what the track's ledger says about it.
    pub fn stored(&self) -> Track {
        Track {
            name: self.name.clone(),
            lifetime: None,
        }
    }

    /// Checks this table, which stands at `keys` in the file and after the tracks in `earlier`.
    pub(super) fn check(&self, keys: &str, earlier: &[Self]) -> Result<(), Problem> {
        for (index, expect) in self.expect.iter().flatten().enumerate() {
            expect.check(&format!("{keys}.expect.{index}"))?;
        }
        Problem::unless(
            !self.name.is_main(),
            &format!("{keys}.name"),
            "`main` is the name of the main channel",
            "give the track another name",
        )?;
        Problem::unless(
            earlier.iter().all(|other| other.name != self.name),
            &format!("{keys}.name"),
            &format!("two tracks are named `{}`", self.name),
            "give each a name of its own; letter case does not count",
        )?;
        Problem::unless(
            self.branch.as_ref().is_none_or(|it| !it.trim().is_empty()),
            &format!("{keys}.branch"),
            "the branch has no name",
            r#"write one like "release/4.1""#,
        )
    }
}
