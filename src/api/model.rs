//! The names, dates and records that the front door takes and returns.

pub use nightwheel_channel::format::{Listed, NightState, TestOutcome, TestRecord};
pub use nightwheel_channel::site::{NightStatus, TargetStatus, TrackLink};
pub use nightwheel_core::{
    Arch, ArchiveFormat, ArchiveName, BuildTag, Cancel, Cuda, Digest, Event, Events, FileName,
    JobId, Key, Libc, MacArch, Name, NameParts, Needs, Night, Os, OsVersion, Outcome, ParseError,
    Pattern, Platform, PlatformTag, ProjectName, Revision, SdistName, Span, Stage, Timestamp,
    TrackName, Variant, Version, WheelName,
};
pub use nightwheel_package::audit::{Code, Cpu, Finding, Severity};
pub use nightwheel_package::binary::CpuLevel;
