//! What a channel stores about the projects that it lists from an upstream index.

use std::collections::BTreeMap;

use nightwheel_core::{Digest, ProjectName, Timestamp};
use serde::{Deserialize, Serialize};

/// The projects that the channel's wheels need, directly or not, and that are not its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependencies {
    /// The upstream index, without credentials.
    pub index: String,
    /// The digest of each project's [`UpstreamList`].
    pub lists: BTreeMap<ProjectName, Digest>,
    /// Whether every requirement has been followed. It is false after an outage that met a new one.
    pub is_whole: bool,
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
