//! The values that the rest of the crate passes around: names, versions, tags, dates and the
//! contents of a store.
//!
//! Each value is parsed once, where it enters the program, and is valid from then on. The types
//! that are written to a store are in the `format` folder.

mod artifact;
mod best_effort;
mod cancel;
mod clock;
mod debug_file;
mod digest;
mod event;
mod feature;
mod file_kind;
mod file_name;
mod fingerprints;
mod format;
mod layout;
mod many;
mod name;
mod night;
mod parse_error;
mod platform;
#[cfg(test)]
mod properties;
mod python_tag;
mod requirement;
pub(crate) mod retention;
mod revision;
#[cfg(test)]
pub(crate) mod samples;
mod schema;
mod site_settings;
mod spelling;
mod tag;
mod units;
mod version;

pub use artifact::Artifact;
pub(crate) use best_effort::BestEffort;
pub use cancel::Cancel;
pub use clock::{Clock, SystemClock, Timestamp};
pub(crate) use debug_file::{DebugFile, DebugFiles, LocalFile, debug_files_key};
pub use digest::{Digest, Hashing};
pub use event::{Event, Events, describe};
pub(crate) use event::{Explanation, first_line};
pub(crate) use feature::{Feature, Features};
pub(crate) use file_kind::{FileKind, Installation};
pub(crate) use file_name::archive_stem;
pub use file_name::{ArchiveFormat, ArchiveName, BuildTag, FileName, WheelName};
pub use fingerprints::Fingerprints;
pub use format::{
    Attempt, BuildEnvironment, Cell, Change, CheckRecord, Cuda, FORMAT, FileList, FileRecord,
    History, Indexes, Intake, JobRecord, Key, Ledger, Listed, Manifest, Needs, NightEntry,
    NightState, Outcome, Page, Pin, Pointer, Site, SourceRecord, Stage, StageTime, Target,
    TestOutcome, TestRecord, Trash, TrashEntry,
};
pub(crate) use format::{
    Demands, Dependencies, Expectation, Gap, GapKind, LedgerAdditions, Lineage, NightRecord,
    RecordHeader, RemovedFile, Setback, Supplement, Tools, UniqueId, UpstreamFile, UpstreamList,
    is_worth_summarising, upstream_pages,
};
pub(crate) use layout::Area;
pub use many::Many;
pub use name::{JobId, Name, Pattern, ProjectName, Variant};
pub use night::Night;
pub use parse_error::ParseError;
pub use platform::{Arch, Libc, MacArch, Os, Platform};
pub(crate) use python_tag::{AbiTag, PythonTag};
pub(crate) use requirement::Requirement;
pub use revision::Revision;
pub(crate) use schema::string_schema;
pub(crate) use site_settings::SiteSettings;
pub use tag::{OsVersion, PlatformTag};
pub use units::{ByteSize, Span};
pub use version::{Bump, Version, nightly_version, parse_version, variant_of};
pub(crate) use version::{
    VersionLine, base_version, bumped, date_in, is_final_release, is_release, with_fix,
    with_variant,
};
