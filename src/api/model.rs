//! The names, dates and records that the front door takes and returns.

pub use nightwheel_channel::format::{Listed, NightState};
pub use nightwheel_core::{
    Bump, Cancel, Digest, Event, Events, FileName, JobId, Name, Night, Outcome, ParseError,
    Pattern, Platform, PlatformTag, ProjectName, Revision, Stage, Timestamp, Variant, Version,
};
