//! The records other than manifests, the lists of upstream projects among them, and the pointer to an archive.

use std::collections::BTreeMap;

use nightwheel_core::{Digest, Key, Night, Outcome, ProjectName, Revision, Timestamp, Version};
use serde::{Deserialize, Serialize};

use super::{Ledger, Listed};

/// The fields by which a record of any kind can be identified without the ledger.
#[derive(Debug, Clone, Deserialize)]
pub struct RecordHeader {
    pub generation: u64,
    /// Set in a night's manifest.
    pub date: Option<Night>,
    /// Set in a project's file list.
    pub project: Option<ProjectName>,
}

/// Every file name that a project has used.
///
/// A long list is stored as a large `base` and a few changes, so that a commit need not write all
/// of it again. It is read as a stream, which relies on `base` and `files` being the last two
/// fields.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileList {
    /// The generation that committed this record.
    pub generation: u64,
    /// The project whose files these are.
    pub project: ProjectName,
    /// The digest of the list that this one extends. That list has no base of its own.
    pub base: Option<Digest>,
    /// The entries to add to the base, or to replace those of the same name.
    pub files: Vec<Listed>,
}

/// What has happened to some or all of the files that a target had on a night.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    Yanked,
    Removed,
}

/// How one target did on one night: its outcome, its time in seconds, and what it has lost since.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Cell(pub Outcome, pub u64, pub Option<Loss>);

impl Cell {
    pub fn outcome(self) -> Outcome {
        self.0
    }

    /// Returns how long the job ran, or 0 if no job ran.
    pub fn seconds(self) -> u64 {
        self.1
    }

    pub fn loss(self) -> Option<Loss> {
        self.2
    }
}

pub(super) type Sizes = BTreeMap<String, BTreeMap<String, BTreeMap<Night, u64>>>;

/// A summary of the recent nights, so that the front page needs one record and not one per night.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
// `upgrade.rs` reads it.
pub struct History {
    /// The generation that committed this record.
    pub generation: u64,
    /// For each night, how each target did.
    pub nights: BTreeMap<Night, BTreeMap<String, Cell>>,
    /// For each target, and each of the files that it publishes night after night, that file's sizes in bytes.
    pub sizes: Sizes,
}

impl History {
    /// Returns each of the ledger's targets whose newest result is a failure, with the night of that.
    pub fn failing<'a>(&self, ledger: &'a Ledger) -> BTreeMap<&'a str, Night> {
        let failing = ledger.targets.keys().filter_map(|id| {
            let (night, outcome) = self.results(id).next_back()?;
            (outcome == Outcome::Failed).then_some((id.as_str(), night))
        });
        failing.collect()
    }

    /// Returns the nights on which a target succeeded or failed, oldest first.
    pub fn results<'a>(
        &'a self,
        id: &'a str,
    ) -> impl DoubleEndedIterator<Item = (Night, Outcome)> + 'a {
        let outcomes = self
            .nights
            .iter()
            .filter_map(move |(night, cells)| Some((*night, cells.get(id)?.outcome())));
        outcomes.filter(|(_, outcome)| outcome.is_success() || *outcome == Outcome::Failed)
    }

    /// How many nights the history covers.
    pub(crate) const NIGHTS: usize = 60;
}

/// The objects that one commit marked for deletion.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trash {
    /// The generation that committed this record.
    pub generation: u64,
    /// The nights that have no files left, whose pages are deleted too.
    pub nights: Vec<Night>,
    /// The objects to delete.
    pub keys: Vec<Key>,
}

/// `latest/NAME-PLATFORM.json`: an archive's location and digest, which one request reads together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    /// The generation that last changed the pointer.
    pub generation: u64,
    /// The archive's URL, relative to the pointer.
    pub url: String,
    /// The archive's digest.
    pub sha256: Digest,
    /// The archive's size in bytes.
    pub size: u64,
    /// The night that published it.
    pub date: Night,
    /// The source that it was built from.
    pub commit: Option<Revision>,
    /// The archive's version.
    pub version: Version,
}

/// The record of one upstream project's files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamList {
    /// The generation that committed this record.
    pub generation: u64,
    pub upstream: ProjectName,
    pub files: Vec<UpstreamFile>,
    /// The requirements of those files that have been read, by the file's name, so that each is read only once.
    pub requirements: BTreeMap<String, Vec<String>>,
}

/// A link to a file of the upstream index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamFile {
    pub name: String,
    pub url: String,
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires_python: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
    /// The digest of the `.metadata` file beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploaded: Option<Timestamp>,
}
