//! The `[retention]` table of a config: how long a channel keeps its nights.

use std::num::NonZeroU32;

use nightwheel_core::Span;
use serde::{Deserialize, Serialize};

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
