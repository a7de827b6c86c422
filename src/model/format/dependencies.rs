//! What a channel stores about the projects that it lists from an upstream index.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Ledger, Page};
use crate::model::{Digest, Features, ProjectName, Timestamp};

/// What `ledger.json` holds beside the [`Ledger`], whose type is released and cannot get more fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct LedgerAdditions {
    /// The features that the ledger requires.
    pub(crate) features: Features,
    pub(crate) dependencies: Option<Dependencies>,
}

/// The projects that the channel's wheels need, directly or not, and that are not its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Dependencies {
    /// The upstream index, without credentials.
    pub(crate) index: String,
    /// The digest of each project's [`UpstreamList`].
    pub(crate) lists: BTreeMap<ProjectName, Digest>,
    /// Whether every requirement has been followed. It is false after an outage that met a new one.
    pub(crate) is_whole: bool,
}

impl LedgerAdditions {
    pub(crate) fn upstream_projects(&self) -> impl Iterator<Item = &ProjectName> {
        self.dependencies.iter().flat_map(|it| it.lists.keys())
    }

    pub(crate) fn upstream_list(&self, project: &ProjectName) -> Option<Digest> {
        self.dependencies.as_ref()?.lists.get(project).copied()
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Digest> {
        self.dependencies
            .iter()
            .flat_map(|it| it.lists.values().copied())
    }

    /// Whether an installer needs no other index.
    pub(crate) fn stands_alone(&self) -> bool {
        self.dependencies.as_ref().is_some_and(|it| it.is_whole)
    }

    /// Returns the pages that belong to no single night: those of `ledger`, and each upstream project's in each index.
    pub(crate) fn pages(&self, ledger: &Ledger) -> BTreeSet<Page> {
        let mut pages = ledger.pages();
        pages.extend(
            self.upstream_projects()
                .flat_map(|project| upstream_pages(ledger, project)),
        );
        pages
    }
}

/// Returns the pages that list one upstream project.
pub(crate) fn upstream_pages(ledger: &Ledger, project: &ProjectName) -> Vec<Page> {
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
pub(crate) struct UpstreamList {
    /// The generation that committed this record.
    pub(crate) generation: u64,
    pub(crate) upstream: ProjectName,
    pub(crate) files: Vec<UpstreamFile>,
    /// The requirements of those files that have been read, by the file's name, so that each is read only once.
    pub(crate) requirements: BTreeMap<String, Vec<String>>,
}

/// A link to a file of the upstream index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UpstreamFile {
    pub(crate) name: String,
    pub(crate) url: String,
    pub(crate) sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) requires_python: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) yanked: Option<String>,
    /// The digest of the `.metadata` file beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) metadata: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) uploaded: Option<Timestamp>,
}
