//! A recipe's source, fixed for the length of one run.

use std::collections::BTreeMap;

use nightwheel_channel::format::{Lineage, SourceRecord};
use nightwheel_core::{Digest, JobId, Night, Revision, Version};

use super::values::Variables;
use crate::config::Recipe;
use crate::plan::{Job, SourceDigests};
use crate::runners::Value;
use crate::source::SourceTree;

/// A recipe's source, fixed for the length of one run.
pub struct PinnedSource {
    /// What each job copies its source from.
    pub source: SourceTree,
    /// What the night's manifest says about it.
    pub record: SourceRecord,
    /// What the night before was pinned to, even if the commits since then cannot be listed.
    pub previous: Option<Revision>,
    /// The digest of the recipe's folder, apart from recipe.toml.
    pub recipe_files: Digest,
    pub lineage: Lineage,
    /// The version of each job whose recipe finds it in the source.
    pub versions: BTreeMap<JobId, Version>,
    /// The version in the last tag before the commit.
    pub last_release: Option<Version>,
    /// Whether it replaces a pin that the night already has.
    pub replaces_existing: bool,
    /// Holds the snapshot of a folder source.
    pub scratch: tempfile::TempDir,
}

impl PinnedSource {
    pub fn digests(&self) -> SourceDigests {
        SourceDigests {
            revision: self.source.revision.clone(),
            recipe_files: self.recipe_files,
            versions: self.versions.clone(),
        }
    }

    /// Returns the version that the job's nightly version is based on, if that is known before the build.
    pub fn version_of<'a>(&'a self, job: &'a Job) -> Option<&'a Version> {
        self.versions.get(&job.id).or(job.settings.fixed_version())
    }

    /// Returns the variables that every step of the recipe gets.
    pub(super) fn variables(&self, recipe: &Recipe, night: Night) -> Variables {
        let previous = self.previous.as_ref().map(ToString::to_string);
        let mut variables = Variables::default();
        variables.set_text("NIGHTLY_DATE", night);
        variables.set_text("NIGHTLY_COMMIT", &self.source.revision);
        variables.set_text("NIGHTLY_PREVIOUS_COMMIT", previous.unwrap_or_default());
        variables.set_text("SOURCE_DATE_EPOCH", self.source.time.timestamp());
        variables.set("RECIPE_DIR", Value::Input(recipe.folder.clone()));
        variables.set("CACHE_DIR", Value::Cache(recipe.name.to_string()));
        variables
    }
}
