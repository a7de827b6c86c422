//! A night's manifest: the record of its sources, jobs and files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{
    Digest, FileName, JobId, Key, Name, Night, Outcome, Page, Timestamp, Variant,
};
use serde::{Deserialize, Serialize};

use super::expectation::{Expectations, Gap, GapKind};
use super::file_record::is_default;
use super::{
    Attempt, ChangesSinceSuccess, CheckRecord, FileRecord, Indexes, Intake, JobRecord, Lineage,
    Listed, NightState, SourceRecord, Tools,
};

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
    /// What it must hold and pass to be complete.
    #[serde(rename = "demands", default, skip_serializing_if = "is_default")]
    pub expectations: Expectations,
    /// What its wheels require.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<RequirementSet>,
    /// The files that `remove` took down.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<RemovedFile>,
    /// What the night lacked when it last changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// The pins that `--commit` has replaced, by recipe. Files may have been built from them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_sources: BTreeMap<Name, Vec<SourceRecord>>,
    /// By the hash of the pinned commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lineage: BTreeMap<String, Lineage>,
    /// What each job that was built on this night was built with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<JobId, Tools>,
    /// For the jobs that had failed when a run last ended.
    #[serde(
        rename = "setbacks",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub changes_since_success: BTreeMap<JobId, ChangesSinceSuccess>,
    /// The debug files of each file's binaries, by the file's path. An entry stays when its file is pruned or removed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub symbols: BTreeMap<Key, BTreeSet<Key>>,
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
            expectations: Expectations::default(),
            requirements: Vec::new(),
            removed: Vec::new(),
            gaps: Vec::new(),
            earlier_sources: BTreeMap::new(),
            lineage: BTreeMap::new(),
            tools: BTreeMap::new(),
            changes_since_success: BTreeMap::new(),
            symbols: BTreeMap::new(),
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

    /// Returns the job that published one of the night's files, if a job did.
    pub fn job_of_file(&self, name: &FileName) -> Option<&JobRecord> {
        let record = self.files.iter().find(|it| it.listed.name == *name)?;
        self.job(record.job.as_ref()?)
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

    /// Returns the targets that succeeded, except those whose files are all yanked or removed.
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
        for job in self.removed.iter().filter_map(|file| file.job.as_ref()) {
            if self.files.iter().all(|it| it.job.as_ref() != Some(job)) {
                good.remove(job.as_str());
            }
        }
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

/// The `Requires-Dist` fields that some of a night's wheels share.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequirementSet {
    /// The digests of those wheels' `METADATA`.
    pub metadata: BTreeSet<Digest>,
    pub requires: Vec<String>,
}

/// A file that `remove` took down.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedFile {
    pub name: FileName,
    /// The job that built it.
    pub job: Option<JobId>,
    pub reason: String,
    pub time: Timestamp,
}

impl Manifest {
    /// Returns a wheel's requirements, or `None` if they are not recorded.
    pub fn requirements_of(&self, wheel: &Listed) -> Option<&[String]> {
        let digest = wheel.metadata?;
        let mut sets = self.requirements.iter();
        let set = sets.find(|set| set.metadata.contains(&digest))?;
        Some(&set.requires)
    }

    /// Records the requirements of the wheels whose `METADATA` has this digest.
    pub fn add_requirements(&mut self, metadata: Digest, requires: Vec<String>) {
        let mut sets = self.requirements.iter_mut();
        match sets.find(|set| set.requires == requires) {
            Some(set) => {
                set.metadata.insert(metadata);
            }
            None => self.requirements.push(RequirementSet {
                metadata: [metadata].into(),
                requires,
            }),
        }
    }

    /// Forgets the requirements of all wheels but those whose `METADATA` has one of these digests.
    pub fn retain_requirements(&mut self, in_use: &HashSet<Digest>) {
        self.requirements.retain_mut(|set| {
            set.metadata.retain(|digest| in_use.contains(digest));
            !set.metadata.is_empty()
        });
    }

    /// Whether this is a wheel whose requirements the night cannot meet.
    pub fn is_unresolved(&self, file: &FileName) -> bool {
        !self.gaps.is_empty() && {
            let name = file.to_string();
            self.gaps.iter().any(|gap| gap.wheels.contains(&name))
        }
    }

    pub fn has_gap(&self, kind: GapKind) -> bool {
        self.gaps.iter().any(|gap| gap.kind == kind)
    }

    /// Whether a page may offer the pin of `file`: no wheel that the pin installs is unresolved.
    pub fn may_offer(&self, file: &Listed) -> bool {
        let Some(wheel) = file.name.wheel() else {
            return true;
        };
        let stem = format!("{}-", wheel.stem());
        let mut unresolved = self.gaps.iter().flat_map(|gap| &gap.wheels);
        !unresolved.any(|name| name.starts_with(&stem))
    }
}

impl Manifest {
    /// Returns how the night went: by its jobs, and if those succeeded, by its gaps.
    pub fn state(&self) -> NightState {
        let has = |kind| self.has_gap(kind);
        match NightState::of(self) {
            NightState::Complete if has(GapKind::TestFailed) || has(GapKind::Removed) => {
                NightState::Failed
            }
            NightState::Complete if has(GapKind::Missing) || has(GapKind::Untested) => {
                NightState::Unfinished
            }
            // On a night of uploads, the wheel that is required may still come.
            NightState::Complete if has(GapKind::Unresolved) => {
                if self.has_recipe_jobs() {
                    NightState::Failed
                } else {
                    NightState::Unfinished
                }
            }
            state => state,
        }
    }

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
