//! What `recover` found wrong, and what it could not establish.

use nightwheel_core::{FileName, Key, Night, ProjectName};
use serde::Serialize;

/// Something that was wrong with the channel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Fault {
    /// `ledger.json` does not exist.
    LedgerMissing,
    /// `ledger.json` does not parse, or has a bad signature.
    LedgerDamaged,
    /// `ledger.json` has `generation`, but the store has `reached` a later one.
    LedgerOld { generation: u64, reached: u64 },
    /// Someone committed on top of an old ledger, so it lacks files that were published.
    FilesForgotten,
    /// The ledger names a record that is missing, damaged or unsigned.
    RecordLost { path: Key },
    /// A published file is gone. It is unlisted, and its name is reserved for the same bytes.
    FileLost { name: FileName, date: Night },
    /// A file's checksum, metadata or provenance is gone. It is written again.
    CompanionLost { path: Key },
    /// A log is gone. The link to it is removed.
    LogLost { path: Key },
    /// A page differs from what the ledger says.
    PageWrong { path: Key },
}

/// Something that the surviving objects do not settle.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Doubt {
    /// No ledger survives from after this generation, so later changes to the settings and to the
    /// kept and missed nights are lost.
    LedgerFields { after_generation: u64 },
    /// The night may have been kept, and the next prune would remove it, so it is now kept.
    KeptToBeSafe { date: Night },
    /// The file is listed, but the commit that listed it may not have finished.
    Unconfirmed { name: FileName },
    /// The file's job, needs and exact requirements were only in a lost manifest.
    FileDetails { name: FileName },
    /// Another record gives the name to the object at `path`, which is left unlisted.
    OtherBytes { name: FileName, path: Key },
    /// The project's newest list is lost, so the names of its pruned files may be incomplete.
    ReservedNames { project: ProjectName },
}

/// The report of a recovery.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Recovery {
    /// Empty if the channel needed nothing.
    pub faults: Vec<Fault>,
    pub doubts: Vec<Doubt>,
    /// The files that the ledger had lost, and that are listed again.
    pub restored: Vec<FileName>,
    /// How many nights the recovered channel has, not counting wholly pruned ones.
    pub nights: usize,
    /// How many files it has.
    pub files: usize,
    /// How many of those are yanked.
    pub yanked: usize,
    /// How many names are reserved for files that are gone.
    pub reserved: usize,
}
