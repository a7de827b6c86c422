//! What a night's manifest records about each of its files.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Key, Listed};
use crate::model::{Digest, FileName, JobId, OsVersion, ProjectName, Version};

/// The GPU code in a file, and the CUDA libraries that the file links.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cuda {
    /// The architectures that it has machine code for.
    pub sass: Vec<String>,
    /// The architectures that it has PTX for, which the driver can compile for later GPUs.
    pub ptx: Vec<String>,
    /// The major versions of the CUDA libraries that it links.
    #[serde(default)]
    pub runtime: BTreeSet<u16>,
    /// The major versions of cuDNN that it links.
    #[serde(default)]
    pub cudnn: BTreeSet<u16>,
}

impl Cuda {
    /// Whether the file does not use CUDA at all.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a file needs of the machine that runs it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// The minimum version of glibc.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glibc: Option<OsVersion>,
    /// The minimum version of macOS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macos: Option<OsVersion>,
    /// The CPU features that it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    /// Its GPU code and CUDA libraries.
    #[serde(skip_serializing_if = "Cuda::is_empty")]
    pub cuda: Cuda,
    /// Libraries that neither the package nor the platform provides.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub external: BTreeSet<String>,
}

/// An exact requirement of a wheel: `Requires-Dist: project==version`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    /// The project that is required.
    pub project: ProjectName,
    /// The version after `==`.
    pub version: Version,
}

impl Pin {
    /// Whether a file satisfies the requirement. As PEP 440 says, a required version with no local
    /// part matches every local part.
    pub fn matches(&self, name: &FileName) -> bool {
        let version = name.version();
        let same = *version == self.version
            || (!self.version.is_local() && version.clone().without_local() == self.version);
        same && name.file_kind().in_index() && name.project() == self.project
    }
}

/// Whether a file of this size gets a summary. A smaller one is as quick to download.
pub(crate) fn is_worth_summarising(size: u64) -> bool {
    size >= 2 << 20
}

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
    pub(crate) const ALL: [Self; 3] = [Self::Published, Self::Mirrored, Self::Imported];
}

/// Whether a stored field can be left out.
pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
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
    /// Whether this file is still offered, and has the same job, project and kind as `other`.
    pub(super) fn can_stand_in_for(&self, other: &Self) -> bool {
        let name = &self.listed.name;
        self.listed.is_offered()
            && self.target() == other.target()
            && name.project() == other.listed.name.project()
            && name.file_kind() == other.listed.name.file_kind()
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
