//! What a night's manifest records about each of its files.

use std::path::PathBuf;

use nightwheel_core::{Artifact, Digest, JobId, Key, Needs, Pin, Version, is_worth_summarising};
use serde::{Deserialize, Serialize};

use super::Listed;

/// How a file came into the channel. Under retention, no file displaces one that is earlier in this order.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Intake {
    /// A job or an upload published it here.
    #[default]
    Published,
    /// It was copied from another channel, with its night's record.
    Mirrored,
    /// It was imported on its own, from an index or a folder.
    Imported,
}

impl Intake {
    pub const ALL: [Self; 3] = [Self::Published, Self::Mirrored, Self::Imported];
}

/// Whether a stored field can be left out.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A file's entry in its night's manifest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRecord {
    /// The fields that the project's file list has too.
    #[serde(flatten)]
    pub listed: Listed,
    /// The file's key in the store.
    pub path: Key,
    /// The job that built it. Absent if it was uploaded.
    pub job: Option<JobId>,
    /// The digest of its in-toto statement.
    pub provenance: Digest,
    /// The version that the build gave it, before the night's date was stamped in.
    pub original: Version,
    /// What it needs of the machine that runs it.
    #[serde(default)]
    pub needs: Needs,
    /// A wheel's exact requirements.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    /// How it came into the channel.
    #[serde(default, skip_serializing_if = "is_default")]
    pub intake: Intake,
}

impl FileRecord {
    /// Describes the copy of this file that is at `path`. Its `METADATA` is not read.
    pub fn copy_at(&self, path: PathBuf) -> Artifact {
        let listed = self.listed.clone();
        Artifact {
            path,
            name: listed.name,
            original: self.original.clone(),
            sha256: listed.sha256,
            size: listed.size,
            unnumbered: listed.unnumbered,
            contents: listed.contents,
            platform: listed.platform,
            variant: listed.variant,
            commit: listed.commit,
            metadata: None,
            requires_python: listed.requires_python,
            pins: self.pins.clone(),
            needs: self.needs.clone(),
        }
    }

    /// Returns the file's key in the ledger's `targets`: its job's id, if a job built it.
    pub fn target(&self) -> String {
        self.job
            .as_ref()
            .map_or_else(|| self.listed.target(), JobId::to_string)
    }

    /// Returns the keys of the file and its companions. The checksum is last, because garbage
    /// collection needs it to recognise the others.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = vec![self.path.clone()];
        if self.listed.metadata.is_some() {
            keys.push(self.path.metadata());
        }
        keys.extend([self.path.provenance(), self.path.checksum()]);
        keys
    }

    /// Like [`Self::keys`], with that of a summary, which the store need not have.
    pub(crate) fn possible_keys(&self) -> impl Iterator<Item = Key> {
        let summary = is_worth_summarising(self.listed.size).then(|| self.path.summary());
        summary.into_iter().chain(self.keys())
    }
}

impl AsRef<Listed> for FileRecord {
    fn as_ref(&self) -> &Listed {
        &self.listed
    }
}
