//! The project's nouns. Each is parsed once, at the edge, and is valid afterwards.

mod best_effort;
mod cancel;
mod clock;
mod digest;
mod event;
mod feature;
mod file_kind;
mod file_name;
mod fingerprints;
mod job;
mod key;
mod layout;
mod ledger;
mod many;
mod name;
mod night;
mod page;
mod platform;
#[cfg(test)]
mod properties;
mod python_tag;
mod record;
pub(crate) mod retention;
mod tag;
mod units;
mod version;

pub(crate) use best_effort::BestEffort;
pub use cancel::Cancel;
pub use clock::{Clock, SystemClock, Timestamp};
pub use digest::{Digest, Hashing, Revision};
pub use event::{Event, Events, describe};
pub(crate) use feature::{Feature, Features};
pub(crate) use file_kind::FileKind;
pub use file_name::{ArchiveFormat, ArchiveName, BuildTag, FileName, WheelName};
pub use fingerprints::Fingerprints;
pub use job::{
    Attempt, CheckRecord, JobRecord, Outcome, Stage, StageTime, TestOutcome, TestRecord,
};
pub use key::Key;
pub(crate) use layout::Area;
pub(crate) use ledger::SiteSettings;
pub use ledger::{FORMAT, Ledger, NightEntry, NightState, Site, Target, TrashEntry};
pub use many::Many;
pub use name::{JobId, Name, Pattern, ProjectName, Variant};
pub use night::Night;
pub use page::{Indexes, Page};
pub use platform::{Arch, Libc, MacArch, Os, Platform};
pub(crate) use python_tag::{AbiTag, PythonTag};
pub use record::{
    Artifact, Cell, Change, Cuda, FileList, FileRecord, History, Listed, Manifest, Needs, Pin,
    Pointer, SourceRecord, Trash,
};
pub use tag::{OsVersion, PlatformTag};
pub use units::{ByteSize, Span};
pub use version::{Bump, Version, nightly_version, parse_version, variant_of};

/// Text that does not spell the value it stands for.
#[derive(Debug, Clone, thiserror::Error, miette::Diagnostic)]
#[error("`{}` is not {what}: {fix}", text.escape_debug())]
pub struct ParseError {
    text: String,
    what: &'static str,
    fix: String,
}

impl ParseError {
    pub fn new(text: &str, what: &'static str, fix: impl Into<String>) -> Self {
        Self {
            text: text.chars().take(300).collect(),
            what,
            fix: fix.into(),
        }
    }
}

/// Describes types that a config file writes as strings.
macro_rules! string_schema {
    ($($name:ty),*) => {$(
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    )*};
}
pub(crate) use string_schema;

string_schema!(
    ByteSize,
    Digest,
    JobId,
    Name,
    Night,
    OsVersion,
    Pattern,
    Platform,
    ProjectName,
    Span,
    Variant
);
