//! What a night records about the commits that it was built from.

use nightwheel_core::{Name, Revision};
use serde::{Deserialize, Serialize};

/// A commit in the source's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// The commit's hash.
    pub commit: Revision,
    /// The name of its author.
    pub author: String,
    /// The first line of its message.
    pub subject: String,
}

/// The source that a night pins for a recipe.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceRecord {
    /// The pinned commit.
    pub commit: Revision,
    /// The repository, without credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The branch that the recipe follows, or `HEAD` for the repository's default. Absent for a folder, a tag or a commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The commit that the night before pinned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Revision>,
    /// The newest of the commits since `previous`, newest first.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// How many older commits `changes` leaves out.
    #[serde(default)]
    pub more: usize,
}

/// How a pinned commit relates to the history before it, where that is not a plain continuation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// How many commits of the previous night's history this one lacks.
    pub dropped: usize,
    /// The last commit that the two histories share, if some were dropped.
    pub fork: Option<Revision>,
    /// Whether the commit is not on the recipe's branch.
    pub off_branch: bool,
}

impl Lineage {
    /// Returns a sentence for each thing that is unusual about the pin `source`.
    pub fn notes(&self, recipe: &Name, source: &SourceRecord) -> Vec<String> {
        let commit = source.commit.short();
        let mut notes = Vec::new();
        if self.off_branch {
            notes.push(format!("{commit} is not on the branch of `{recipe}`"));
        }
        if let Some(previous) = source.previous.as_ref().filter(|_| self.dropped > 0) {
            notes.push(format!(
                "the history of `{recipe}` was rewritten or left: {commit} lacks {} of the commits in {}, \
                 which the night before was built from",
                self.dropped,
                previous.short()
            ));
        }
        notes
    }
}
