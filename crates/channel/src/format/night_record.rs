//! A night's whole record: its manifest and its supplement, which are one JSON object in the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use nightwheel_core::{Digest, Name, Outcome, Revision};
use serde::Serialize;

use super::file_record::Intake;
use super::job::CheckRecord;
use super::ledger::NightState;
use super::manifest::{Manifest, SourceRecord};
use super::supplement::{GapKind, Lineage, Supplement};

/// The name under which a manifest's `checks` list the night tests.
const NIGHT_TESTS: &str = "publish.toml";

/// A night's record. It is cheap to clone.
#[derive(Debug, Clone, PartialEq)]
pub struct NightRecord {
    pub manifest: Arc<Manifest>,
    pub supplement: Arc<Supplement>,
}

#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    manifest: &'a Manifest,
    #[serde(flatten)]
    supplement: &'a Supplement,
}

impl NightRecord {
    pub fn new(manifest: Manifest, supplement: Supplement) -> Self {
        Self {
            manifest: Arc::new(manifest),
            supplement: Arc::new(supplement),
        }
    }

    /// Each part skips the other's keys, which needs less memory than `#[serde(flatten)]` would.
    pub fn from_json(bytes: &[u8]) -> serde_json::Result<Self> {
        Ok(Self::new(
            serde_json::from_slice(bytes)?,
            serde_json::from_slice(bytes)?,
        ))
    }

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Stored {
            manifest: &self.manifest,
            supplement: &self.supplement,
        })
    }

    /// Returns the recipe's pin, followed by the earlier ones that jobs have used, newest first.
    pub fn sources_of<'a>(
        &'a self,
        recipe: &Name,
    ) -> impl Iterator<Item = &'a SourceRecord> + use<'a> {
        let earlier = self
            .supplement
            .earlier_sources
            .get(recipe)
            .into_iter()
            .flatten();
        self.manifest
            .sources
            .get(recipe)
            .into_iter()
            .chain(earlier.rev())
    }

    /// Like [`Self::sources_of`], without a pin that has moved to where no job has followed yet.
    pub fn used_sources_of(&self, recipe: &Name) -> Vec<&SourceRecord> {
        let mut sources: Vec<_> = self.sources_of(recipe).collect();
        if sources.len() > 1 {
            sources.retain(|it| self.manifest.has_attempt_from(recipe, &it.commit));
        }
        sources
    }

    pub fn lineage_of(&self, source: &SourceRecord) -> Option<&Lineage> {
        self.supplement.lineage.get(&source.commit.to_string())
    }

    /// Returns a sentence for each thing that is unusual about the commits which the night was built from.
    pub fn source_notes(&self, recipe: &Name) -> Vec<String> {
        let used = self.used_sources_of(recipe);
        let mut notes = Vec::new();
        for source in &used {
            notes.extend(
                self.lineage_of(source)
                    .into_iter()
                    .flat_map(|it| it.notes(recipe, source)),
            );
        }
        let jobs = self
            .manifest
            .jobs
            .iter()
            .filter(|job| job.recipe == *recipe && job.outcome.is_success());
        let commits = jobs.filter_map(|job| job.result()?.commit.as_ref());
        let commits: BTreeSet<String> = commits.map(Revision::short).collect();
        if used.len() > 1 && commits.len() > 1 {
            let commits = Vec::from_iter(commits).join(" and ");
            notes.push(format!(
                "the files of `{recipe}` on {} were built from {commits}",
                self.manifest.date
            ));
        }
        notes
    }

    /// Returns the targets that succeeded, except those whose files are all yanked or removed.
    pub fn good_targets(&self) -> BTreeSet<String> {
        self.supplement.good_targets(&self.manifest)
    }

    /// Returns how the night went: by its jobs, and if those succeeded, by its gaps.
    pub fn state(&self) -> NightState {
        let has = |kind| self.supplement.has_gap(kind);
        match NightState::of(&self.manifest) {
            NightState::Complete if has(GapKind::TestFailed) || has(GapKind::Removed) => {
                NightState::Failed
            }
            NightState::Complete if has(GapKind::Missing) || has(GapKind::Untested) => {
                NightState::Unfinished
            }
            // On a night of uploads, the wheel that is required may still come.
            NightState::Complete if has(GapKind::Unresolved) => {
                if self.manifest.has_recipe_jobs() {
                    NightState::Failed
                } else {
                    NightState::Unfinished
                }
            }
            state => state,
        }
    }
}

impl CheckRecord {
    /// Returns what the record of a night test has in place of a recipe's name.
    pub fn night_test_recipe() -> Name {
        Name::from_static(NIGHT_TESTS)
    }

    /// Returns the id under which a night test's progress and log are shown.
    pub fn night_test_id(name: &Name) -> String {
        format!("night.{name}")
    }

    /// Returns the id that `logs` takes.
    pub fn id(&self) -> String {
        if self.is_night_test() {
            Self::night_test_id(&self.name)
        } else {
            format!("{}.{}", self.recipe, self.name)
        }
    }

    pub fn is_night_test(&self) -> bool {
        self.recipe.as_str() == NIGHT_TESTS
    }
}

impl Manifest {
    /// Returns the `inputs` of a night test with these settings. Any new file changes them, unless it is only imported.
    pub fn night_test_inputs(&self, definition: Digest) -> Digest {
        let tested = self
            .files
            .iter()
            .filter(|file| file.intake != Intake::Imported);
        let files: BTreeSet<String> = tested.map(|file| file.listed.sha256.to_string()).collect();
        Digest::of(format!("{definition} {}", Vec::from_iter(files).join(" ")))
    }

    /// Returns the result of a night test, if it ran with these settings on the night's present files.
    pub fn night_test(&self, name: &Name, definition: Digest) -> Option<&CheckRecord> {
        let inputs = Some(self.night_test_inputs(definition));
        self.checks.iter().find(|check| {
            check.is_night_test()
                && check.name == *name
                && check.attempt.inputs == inputs
                && check.attempt.outcome != Outcome::Cancelled
        })
    }
}
