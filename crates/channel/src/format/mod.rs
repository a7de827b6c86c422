//! The stored format: the types that are written to a store, and the keys that they go under.
//!
//! The [`Ledger`] is the only object that decides what a channel holds. It names immutable records
//! by their digests: a [`Manifest`] for each night, a [`FileList`] for each project, the
//! [`History`] and the [`Trash`]. Every [`Page`] is rendered from the ledger and those records.
//!
//! Each record states the generation that committed it, so a record that has been superseded can
//! never become current again.
//!
//! The serde attributes here define bytes that released programs read and write. Before changing
//! one, read "Changing the format" in docs/store.md.

mod build_environment;
mod dependencies;
mod feature;
mod file_record;
mod indexes;
mod job;
mod ledger;
mod listed;
mod manifest;
mod night_record;
mod record;
mod retention;
#[cfg(test)]
pub mod samples;
mod setback;
mod site_settings;
mod supplement;

pub use build_environment::BuildEnvironment;
pub use dependencies::{Dependencies, LedgerAdditions, UpstreamFile, UpstreamList, upstream_pages};
pub use feature::{Feature, Features};
pub use file_record::{FileRecord, Intake};
pub use indexes::Indexes;
pub use job::{Attempt, CheckRecord, JobRecord, StageTime, TestOutcome, TestRecord};
pub use ledger::{FORMAT, Ledger, NightEntry, NightState, Site, Target, TrashEntry};
pub use listed::Listed;
pub use listed::UniqueId;
pub use manifest::{Change, Manifest, SourceRecord};
pub use night_record::NightRecord;
pub use record::RecordHeader;
pub use record::{Cell, FileList, History, Pointer, Trash};
pub use retention::Retention;
pub use setback::{Setback, Tools};
pub use site_settings::SiteSettings;
pub use supplement::{Demands, Expectation, Gap, GapKind, Lineage, RemovedFile, Supplement};
