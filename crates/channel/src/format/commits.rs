//! Reads from a manifest which commits its night was built from.

use std::collections::BTreeSet;

use nightwheel_core::text::quote_if_needed;
use nightwheel_core::{Name, Outcome, Revision};
use serde::Serialize;

use super::{Attempt, JobRecord, Lineage, Listed, Manifest, Site, SourceRecord};

/// The commands that run a failed job again.
#[derive(Serialize)]
pub struct RetryCommands {
    /// Moves the night to the newest commits of the job's branches, and builds those. Absent if it follows no branch.
    pub with_fix: Option<String>,
    /// Builds the night's commit again, or a folder as it stands.
    pub as_pinned: String,
}

impl Manifest {
    /// Returns `job`, and the jobs that it needs directly or not.
    pub fn with_needs<'a>(&'a self, job: &'a JobRecord) -> Vec<&'a JobRecord> {
        let mut jobs = vec![job];
        let mut next = 0;
        while let Some(needs) = jobs.get(next).map(|job| &job.needs) {
            for needed in needs.iter().filter_map(|id| self.job(id)) {
                if jobs.iter().all(|known| known.id != needed.id) {
                    jobs.push(needed);
                }
            }
            next += 1;
        }
        jobs
    }

    /// Returns `None` unless the job has failed, and `publish` runs it.
    pub fn retry_commands(&self, job: &JobRecord, site: &Site) -> Option<RetryCommands> {
        if job.outcome != Outcome::Failed || job.is_outside() {
            return None;
        }
        let as_pinned = format!(
            "nightwheel publish{} --date {} --job {}",
            site.track_option(),
            self.date,
            job.id
        );
        // A job that has succeeded is not built again, so its recipe stays where it is.
        let to_build = self
            .with_needs(job)
            .into_iter()
            .filter(|it| !it.outcome.is_success());
        let recipes = BTreeSet::from_iter(to_build.filter_map(|it| it.recipe.name()));
        let options = Vec::from_iter(recipes.into_iter().filter_map(|recipe| {
            // A preview was not built from its recipe's branch.
            let source = self.sources.get(recipe).filter(|_| !site.is_preview())?;
            let branch = source.branch.as_ref()?;
            Some(format!(
                "--commit {}",
                quote_if_needed(&format!("{recipe}={branch}"))
            ))
        }));
        Some(RetryCommands {
            with_fix: (!options.is_empty()).then(|| format!("{as_pinned} {}", options.join(" "))),
            as_pinned,
        })
    }

    fn attempts_of<'a>(&'a self, recipe: &Name) -> impl Iterator<Item = &'a Attempt> {
        let jobs = self.jobs.iter().filter(move |job| job.recipe.is(recipe));
        jobs.flat_map(|job| &job.attempts)
    }

    /// Whether a job of the recipe has tried to build `commit`.
    pub(crate) fn has_attempt_from(&self, recipe: &Name, commit: &Revision) -> bool {
        self.attempts_of(recipe)
            .any(|attempt| attempt.commit.as_ref() == Some(commit))
    }

    /// Returns the commit that the recipe's files were last built from. The pin may have moved on since.
    /// If nothing was built, it returns the last commit that was tried.
    pub fn built_commit(&self, recipe: &Name) -> Option<Revision> {
        self.last_commit_by(recipe, |attempt| {
            (attempt.outcome.is_success(), attempt.started)
        })
    }

    /// Returns the commit of the newest of `files` that the recipe built, or else [`Self::built_commit`].
    pub fn commit_of<'a>(
        &self,
        files: impl Iterator<Item = &'a Listed>,
        recipe: &Name,
    ) -> Option<Revision> {
        let is_built_by_recipe = |file: &&Listed| {
            let job = self.job_of_file(&file.name);
            job.is_some_and(|job| job.recipe.is(recipe))
        };
        let newest = files
            .filter(is_built_by_recipe)
            .max_by_key(|file| file.uploaded);
        newest
            .and_then(|file| file.commit.clone())
            .or_else(|| self.built_commit(recipe))
    }

    /// Returns the commit of the recipe's last attempt, or its pin if it has none.
    pub fn tried_commit(&self, recipe: &Name) -> Option<Revision> {
        self.last_commit_by(recipe, |attempt| attempt.started)
    }

    fn last_commit_by<K: Ord>(
        &self,
        recipe: &Name,
        order: impl Fn(&&Attempt) -> K,
    ) -> Option<Revision> {
        let pin = &self.sources.get(recipe)?.commit;
        let attempts = self.attempts_of(recipe).filter(|it| it.commit.is_some());
        let last = attempts.max_by_key(order).and_then(|it| it.commit.as_ref());
        Some(last.unwrap_or(pin).clone())
    }

    /// Returns the recipe's pin, followed by the earlier ones that jobs have used, newest first.
    pub fn sources_of<'a>(
        &'a self,
        recipe: &Name,
    ) -> impl Iterator<Item = &'a SourceRecord> + use<'a> {
        let earlier = self.earlier_sources.get(recipe).into_iter().flatten();
        self.sources.get(recipe).into_iter().chain(earlier.rev())
    }

    /// Like [`Self::sources_of`], without a pin that has moved to where no job has followed yet.
    pub(crate) fn used_sources_of(&self, recipe: &Name) -> Vec<&SourceRecord> {
        let mut sources: Vec<_> = self.sources_of(recipe).collect();
        if sources.len() > 1 {
            sources.retain(|it| self.has_attempt_from(recipe, &it.commit));
        }
        sources
    }

    pub fn lineage_of(&self, source: &SourceRecord) -> Option<&Lineage> {
        self.lineage.get(&source.commit.to_string())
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
            .jobs
            .iter()
            .filter(|job| job.recipe.is(recipe) && job.outcome.is_success());
        let commits = jobs.filter_map(|job| job.result()?.commit.as_ref());
        let commits: BTreeSet<String> = commits.map(Revision::short).collect();
        if used.len() > 1 && commits.len() > 1 {
            let commits = Vec::from_iter(commits).join(" and ");
            notes.push(format!(
                "the files of `{recipe}` on {} were built from {commits}",
                self.date
            ));
        }
        notes
    }
}
