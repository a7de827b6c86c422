//! A night's manifest: the record of its sources, jobs and files.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{FileName, JobId, Key, Name, Night, Page, Revision, Variant};
use serde::{Deserialize, Serialize};

use super::{Attempt, CheckRecord, FileRecord, Indexes, JobRecord, Listed};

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

/// The record of one night.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The generation that committed this record.
    pub generation: u64,
    /// The night that it describes.
    pub date: Night,
    /// The variant that this night's `simple/` lists.
    pub default_variant: Option<Variant>,
    /// The pinned source of each recipe.
    pub sources: BTreeMap<Name, SourceRecord>,
    /// The results of the recipes' checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckRecord>,
    /// The jobs that were planned, and how they went.
    pub jobs: Vec<JobRecord>,
    /// The published files that have not been pruned, in the order of publication.
    pub files: Vec<FileRecord>,
    /// The projects and variants of this night's own pip indexes.
    pub indexes: Indexes,
    /// Whether pruning has removed some or all of its files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
}

impl Manifest {
    /// Returns the manifest of a night on which nothing has happened yet.
    pub fn new(date: Night) -> Self {
        Self {
            generation: 0,
            date,
            default_variant: None,
            sources: BTreeMap::new(),
            checks: Vec::new(),
            jobs: Vec::new(),
            files: Vec::new(),
            indexes: Indexes::default(),
            pruned: false,
        }
    }

    /// Looks up a job by its id.
    pub fn job(&self, id: &JobId) -> Option<&JobRecord> {
        self.jobs.iter().find(|job| job.id == *id)
    }

    /// Whether a run has planned the jobs of any recipe on this night.
    pub fn has_recipe_jobs(&self) -> bool {
        self.jobs.iter().any(|job| !job.is_outside())
    }

    fn attempts_of<'a>(&'a self, recipe: &Name) -> impl Iterator<Item = &'a Attempt> {
        let jobs = self.jobs.iter().filter(move |job| job.recipe == *recipe);
        jobs.flat_map(|job| &job.attempts)
    }

    /// Whether a job of the recipe has tried to build `commit`.
    pub fn has_attempt_from(&self, recipe: &Name, commit: &Revision) -> bool {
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

    /// Returns the job that published one of the night's files, if a job did.
    pub fn job_of_file(&self, name: &FileName) -> Option<&JobRecord> {
        let record = self.files.iter().find(|it| it.listed.name == *name)?;
        self.job(record.job.as_ref()?)
    }

    /// Returns the commit of the newest of `files` that the recipe built, or else [`Self::built_commit`].
    pub fn commit_of<'a>(
        &self,
        files: impl Iterator<Item = &'a Listed>,
        recipe: &Name,
    ) -> Option<Revision> {
        let is_built_by_recipe = |file: &&Listed| {
            let job = self.job_of_file(&file.name);
            job.is_some_and(|job| job.recipe == *recipe)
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

    /// Whether an operator yanked the file, which says that its build was bad.
    ///
    /// A forced rebuild also yanks the wheels that it no longer makes. Such a wheel is told by two
    /// facts: its job still offers another one of its project, and it is from an earlier build.
    pub fn is_yanked_by_operator(&self, file: &FileRecord) -> bool {
        let job = file.job.as_ref().and_then(|id| self.job(id));
        let inputs_changed = job.is_some_and(|job| job.inputs_changed_since(file.listed.uploaded));
        let supersedes = |other: &FileRecord| {
            let is_later = other.listed.uploaded > file.listed.uploaded;
            other.can_stand_in_for(file) && (is_later || inputs_changed)
        };
        file.listed.yanked.is_some() && !self.files.iter().any(supersedes)
    }

    /// Adds an attempt to a job. The first success wins: a later failure is recorded, but does not
    /// change the job's outcome.
    pub fn record_attempt(&mut self, job: &JobRecord, attempt: &Attempt) {
        if self.job(&job.id).is_none() {
            self.jobs.push(job.clone());
        }
        for known in &mut self.jobs {
            if known.id == job.id {
                known.add_attempt(attempt);
            }
        }
    }

    /// Returns the files as their projects' lists have them.
    pub fn listed(&self) -> impl Iterator<Item = &Listed> {
        self.files.iter().map(|file| &file.listed)
    }

    /// Returns the targets that succeeded, except those whose files are all yanked.
    pub fn good_targets(&self) -> BTreeSet<String> {
        let mut good: BTreeSet<_> = self
            .jobs
            .iter()
            .filter(|job| job.outcome.is_success())
            .map(|job| job.id.to_string())
            .collect();
        for file in self.files.iter().filter(|file| !file.listed.is_offered()) {
            good.remove(&file.target());
        }
        good.extend(
            self.files
                .iter()
                .filter(|file| file.listed.is_offered())
                .map(FileRecord::target),
        );
        good
    }

    /// Returns the keys of the logs of all attempts and checks.
    pub fn logs(&self) -> BTreeSet<&Key> {
        let checks = self.checks.iter().map(|check| &check.attempt);
        self.jobs
            .iter()
            .flat_map(|job| &job.attempts)
            .chain(checks)
            .filter_map(|attempt| attempt.log.as_ref())
            .collect()
    }

    /// Returns the attempts of all jobs and checks.
    pub fn attempts_mut(&mut self) -> impl Iterator<Item = &mut Attempt> {
        let checks = self.checks.iter_mut().map(|check| &mut check.attempt);
        self.jobs
            .iter_mut()
            .flat_map(|job| &mut job.attempts)
            .chain(checks)
    }

    /// Drops a log and what quotes it. The errors of the jobs that a failed check has stopped quote that check's last lines.
    pub fn forget_log(&mut self, log: &Key) {
        let is_its = |attempt: &Attempt| attempt.log.as_ref() == Some(log);
        let tail = self
            .attempts_mut()
            .find(|it| is_its(it))
            .map(|it| it.tail.clone());
        let tail = tail.unwrap_or_default();
        let quotes_it = |error: &String| {
            !tail.is_empty() && tail.iter().all(|line| error.contains(line.trim()))
        };
        for attempt in self.attempts_mut() {
            if is_its(attempt)
                || (attempt.log.is_none() && attempt.error.as_ref().is_some_and(quotes_it))
            {
                attempt.forget_log();
            }
        }
    }

    /// Returns the pages in the night's folder.
    pub fn pages(&self) -> BTreeSet<Page> {
        let night = Some(self.date);
        let mut pages = BTreeSet::from_iter(self.indexes.pages(night));
        for file in self.listed() {
            if file.is_offered() && file.name.file_kind().in_latest() {
                pages.insert(file.pointer(night));
            }
        }
        pages.extend([
            Page::Manifest(self.date),
            Page::Sums(self.date),
            Page::Night(self.date),
        ]);
        pages
    }
}

#[cfg(test)]
mod tests {
    use crate::format::samples::manifest;

    const FIRST: &str = "demo-1.0-py3-none-manylinux_2_17_x86_64.whl";
    const REBUILT: &str = "demo-1.0-1-py3-none-manylinux_2_28_x86_64.whl";

    /// Yanks the files at these indexes, and asks who yanked the first of them.
    /// A file with a build number is from a later commit.
    fn is_by_operator(names: &[&str], yanked: &[usize], reason: &str) -> bool {
        let mut manifest = manifest("2026-12-20", names);
        for file in &mut manifest.files {
            if file.listed.name.build().is_some() {
                file.listed.uploaded += chrono::TimeDelta::hours(1);
            }
        }
        for index in yanked {
            manifest.files[*index].listed.yanked = Some(reason.into());
        }
        manifest.is_yanked_by_operator(&manifest.files[yanked[0]])
    }

    #[test]
    fn a_yanked_file_with_a_successor_is_only_superseded() {
        assert!(!is_by_operator(&[FIRST, REBUILT], &[0], "any reason"));
    }

    #[test]
    fn a_yank_with_no_offered_successor_is_an_operators_whatever_its_reason() {
        assert!(is_by_operator(
            &[FIRST],
            &[0],
            &format!("replaced by {REBUILT}")
        ));
        assert!(is_by_operator(&[FIRST, REBUILT], &[1], ""));
        assert!(is_by_operator(&[FIRST, REBUILT], &[0, 1], ""));
    }

    #[test]
    fn a_successor_may_be_for_another_python() {
        let rebuilt = "demo-1.0-1-cp312-abi3-manylinux_2_17_x86_64.whl";
        assert!(!is_by_operator(&[FIRST, rebuilt], &[0], ""));
    }

    #[test]
    fn another_project_an_archive_or_a_wheel_of_the_same_build_is_no_successor() {
        let others = [
            "other-1.0-1-py3-none-manylinux_2_17_x86_64.whl",
            "demo-1.0-1-manylinux_2_17_x86_64.tar.gz",
            "demo-1.0-py3-none-manylinux_2_28_x86_64.whl",
        ];
        for other in others {
            assert!(is_by_operator(&[FIRST, other], &[0], ""), "{other}");
        }
    }
}
