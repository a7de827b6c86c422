//! The stored format: the types that are written to a store.
//!
//! The [`Ledger`] is the only object that decides what a channel holds. It names immutable records
//! by their digests: a [`Manifest`] for each night, a [`FileList`] for each project, the
//! [`History`] and the [`Trash`]. Every page is rendered from the ledger and those records.
//!
//! Each record states the generation that committed it, so a record that has been superseded can
//! never become current again.
//!
//! The serde attributes here define bytes that users have stored. Before changing one, read
//! "Changing the format" in ARCHITECTURE.md.

mod alias;
mod commits;
mod diagnosis;
mod expectation;
mod file_record;
mod indexes;
mod job;
mod ledger;
mod listed;
mod manifest;
mod record;
mod settings;
mod source;
mod track;
mod upgrade;

pub use alias::{Alias, AliasForm, AliasRole, ForeignObjects};
pub use commits::RetryCommands;
pub use diagnosis::BuildEnvironment;
pub use diagnosis::{ChangesSinceSuccess, Tools};
pub use expectation::{Expectation, Expectations, Gap, GapKind, WheelSet};
pub(crate) use file_record::is_default;
pub use file_record::{FileRecord, Intake};
pub use indexes::Indexes;
pub use job::{Attempt, CheckRecord, DefinedBy, JobRecord, StageTime, TestOutcome, TestRecord};
pub use ledger::{
    Dependencies, Ledger, NightEntry, NightState, RetentionTerms, Site, Target, TrashEntry,
};
pub use listed::{Listed, UniqueId, VersionKind};
pub use manifest::{FORMAT, Manifest, RemovedFile};
pub use record::{Cell, FileList, History, Loss, Pointer, RecordHeader, Trash};
pub use record::{UpstreamFile, UpstreamList};
pub use settings::Retention;
pub use settings::SiteSettings;
pub use source::{Change, Lineage, SourceRecord};
pub use track::{PreviewEntry, Previews, Track};
