//! What a config says about its channel: how long nights are kept, and the changes to the stored settings.

use std::num::NonZeroU32;

use nightwheel_core::{Span, Variant};
use serde::{Deserialize, Serialize};

use super::{Alias, RetentionTerms, Site, Track};

/// `[retention]`
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How many of the newest nights to keep. Absent: keep everything.
    pub nights: Option<NonZeroU32>,
    /// Before those nights, keep one night of each week for this many weeks.
    pub weekly: u32,
    /// Before those nights, keep one night of each month for this many months.
    pub monthly: u32,
    /// The time between unlisting a file and deleting it.
    pub grace: Span,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            nights: None,
            weekly: 0,
            monthly: 0,
            grace: Span::seconds(7 * 24 * 3600),
        }
    }
}

/// The settings that one config states. Those that it leaves out stay as the channel has them.
#[derive(Debug, Clone, Default)]
pub struct SiteSettings {
    pub title: Option<String>,
    pub default_variant: Option<Variant>,
    pub public_url: Option<String>,
    /// A table without `nights` keeps everything.
    pub retention: Option<Retention>,
    pub aliases: Option<Vec<Alias>>,
    pub track: Option<Track>,
}

impl SiteSettings {
    /// Returns the `stored` settings with these in their place.
    pub fn applied_to(&self, stored: &Site) -> Site {
        let (retention, retention_terms) = match &self.retention {
            Some(policy) => (
                policy.nights.map(Into::into),
                policy.nights.and(Some(policy.terms())),
            ),
            None => (stored.retention, stored.retention_terms),
        };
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
            retention,
            retention_terms,
            aliases: self.aliases.as_ref().unwrap_or(&stored.aliases).clone(),
            track: self.track.clone().or_else(|| stored.track.clone()),
            tracks: stored.tracks.clone(),
        }
    }
}

impl Retention {
    fn terms(&self) -> RetentionTerms {
        RetentionTerms {
            weekly: self.weekly,
            monthly: self.monthly,
            grace: self.grace,
        }
    }
}
