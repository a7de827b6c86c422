//! What is stored about tracks: in a track's own ledger, and in the main channel's list of previews.

use std::collections::BTreeMap;

use nightwheel_core::{Span, Timestamp, TrackName};
use serde::{Deserialize, Serialize};

/// What a track's ledger says about the track.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Track {
    pub name: TrackName,
    /// How long after its last write it is deleted. Only a preview has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<Span>,
}

/// The contents of `tracks/previews.json`. With it, one request finds the previews that may have expired.
pub type Previews = BTreeMap<TrackName, PreviewEntry>;

/// One preview in [`Previews`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreviewEntry {
    /// As in the preview's own ledger, which it may not have yet.
    pub lifetime: Span,
    /// The earliest time at which it is deleted. Its own ledger may show a later write.
    pub expires: Timestamp,
    /// Whether its deletion has begun, so that nothing may be written to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_being_deleted: bool,
}

impl PreviewEntry {
    /// Returns the entry of a preview that was last written at `time`.
    pub fn written_at(time: Timestamp, lifetime: Span) -> Self {
        Self {
            lifetime,
            expires: time + lifetime.delta(),
            is_being_deleted: false,
        }
    }
}
