//! What a night records to explain a failure: the tools of each build, and what has changed for each failed job.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::Night;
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
pub struct Setback {
    /// The first night on which it failed after `last_good`.
    pub since: Night,
    pub last_good: Option<Night>,
    /// The newest of the commits since `last_good`, newest first.
    pub commits: Vec<Change>,
    pub commit_count: usize,
    /// Whether there may be more commits, which the channel has no record of.
    pub lacks_commits: bool,
    /// The tools whose versions differ, or `None` if one of the two nights has no record of them.
    pub tools: Option<Vec<String>>,
}
