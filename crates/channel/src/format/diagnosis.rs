//! What a night records about how its jobs were built, and about what has changed for those that failed.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{Digest, Night};
use serde::{Deserialize, Serialize};

use super::Change;

/// The versions of the programs and Python packages that a job was built with, by their names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tools(pub BTreeMap<String, String>);

impl Tools {
    /// Returns a phrase such as `cython 3.0.11 -> 3.1.0` for each tool that differs from `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.0.keys().chain(earlier.0.keys()).collect();
        let describe = |name: &String| match (earlier.0.get(name), self.0.get(name)) {
            (Some(old), Some(new)) if old != new => Some(format!("{name} {old} -> {new}")),
            (None, Some(new)) => Some(format!("{name} {new} (new)")),
            // A build that failed early has not come to some of its tools.
            _ => None,
        };
        names.into_iter().filter_map(describe).collect()
    }
}

/// What has changed for a failed job since it last succeeded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangesSinceSuccess {
    /// The first night on which it failed after `last_good`.
    pub since: Night,
    pub last_good: Option<Night>,
    /// The first of the commits since `last_good`, newest first.
    pub commits: Vec<Change>,
    pub commit_count: usize,
    /// Whether there may be more commits, which the channel has no record of.
    pub lacks_commits: bool,
    /// The tools whose versions differ, or `None` if one of the two nights has no record of them.
    pub tools: Option<Vec<String>>,
}

/// The state of a build's machine, and of the builds that it needed. A build is reused only while this stays the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildEnvironment {
    /// The id of the container's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The digest of the tools' versions, of the programs' checksums, and of the variables that compilers read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Digest>,
    /// The digest of each bundled library from outside the job's folders, by the path at which it was found.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: BTreeMap<String, Digest>,
    /// The digest of the environments of the jobs in `needs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Digest>,
}

impl BuildEnvironment {
    /// Says in a phrase how this differs from the `earlier` one, if it does.
    pub fn change_since(&self, earlier: &Self) -> Option<String> {
        let mut libraries = earlier.libraries.iter();
        if self.image != earlier.image {
            Some("its container's image has changed".to_owned())
        } else if self.tools != earlier.tools {
            Some("its machine's tools have changed".to_owned())
        } else if self.needs != earlier.needs {
            Some("a job that it needs was built with other tools or libraries".to_owned())
        } else {
            let (path, _) = libraries.find(|(path, old)| self.libraries.get(*path) != Some(old))?;
            Some(format!("`{path}`, which it bundles, has changed"))
        }
    }
}
