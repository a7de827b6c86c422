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
mod file_record;
mod indexes;
mod job;
mod key;
mod ledger;
mod listed;
mod manifest;
mod night_record;
mod page;
mod record;
mod setback;
mod supplement;

pub use build_environment::BuildEnvironment;
pub(crate) use dependencies::{
    Dependencies, LedgerAdditions, UpstreamFile, UpstreamList, upstream_pages,
};
pub(crate) use file_record::is_worth_summarising;
pub use file_record::{Cuda, FileRecord, Intake, Needs, Pin};
pub use indexes::Indexes;
pub use job::{
    Attempt, CheckRecord, JobRecord, Outcome, Stage, StageTime, TestOutcome, TestRecord,
};
pub use key::Key;
pub use ledger::{FORMAT, Ledger, NightEntry, NightState, Site, Target, TrashEntry};
pub use listed::Listed;
pub(crate) use listed::UniqueId;
pub use manifest::{Change, Manifest, SourceRecord};
pub(crate) use night_record::NightRecord;
pub use page::Page;
pub(crate) use record::RecordHeader;
pub use record::{Cell, FileList, History, Pointer, Trash};
pub(crate) use setback::{Setback, Tools};
pub(crate) use supplement::{Demands, Expectation, Gap, GapKind, Lineage, RemovedFile, Supplement};
