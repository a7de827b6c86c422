//! What a channel stores about the projects that it lists from an upstream index.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{Digest, Page, ProjectName, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Features, Ledger};

/// What `ledger.json` holds beside the [`Ledger`], whose type is released and cannot get more fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LedgerAdditions {
    /// The features that the ledger requires.
    pub features: Features,
    pub dependencies: Option<Dependencies>,
}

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

impl LedgerAdditions {
    pub fn upstream_projects(&self) -> impl Iterator<Item = &ProjectName> {
        self.dependencies.iter().flat_map(|it| it.lists.keys())
    }

    pub fn upstream_list(&self, project: &ProjectName) -> Option<Digest> {
        self.dependencies.as_ref()?.lists.get(project).copied()
    }

    pub fn records(&self) -> impl Iterator<Item = Digest> {
        self.dependencies
            .iter()
            .flat_map(|it| it.lists.values().copied())
    }

    /// Whether an installer needs no other index.
    pub fn stands_alone(&self) -> bool {
        self.dependencies.as_ref().is_some_and(|it| it.is_whole)
    }

    /// Returns the pages that belong to no single night: those of `ledger`, and each upstream project's in each index.
    pub fn pages(&self, ledger: &Ledger) -> BTreeSet<Page> {
        let mut pages = ledger.pages();
        pages.extend(
            self.upstream_projects()
                .flat_map(|project| upstream_pages(ledger, project)),
        );
        pages
    }
}

/// Returns the pages that list one upstream project.
pub fn upstream_pages(ledger: &Ledger, project: &ProjectName) -> Vec<Page> {
    let variants = ledger.indexes.variants().into_iter().cloned().map(Some);
    let page = |variant| Page::Index {
        night: None,
        variant,
        project: Some(project.clone()),
    };
    variants.chain([None]).map(page).collect()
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
