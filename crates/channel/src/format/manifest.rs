//! A night's manifest: the record of its sources, jobs and files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{
    Digest, FileName, IndexScope, JobId, Key, Name, Night, Outcome, Page, Platform, Timestamp,
    Variant,
};
use serde::{Deserialize, Serialize};

use super::expectation::{Expectations, Gap, WheelSet};
use super::file_record::is_default;
use super::listed::target_of;
use super::{
    Attempt, ChangesSinceSuccess, CheckRecord, FileRecord, Indexes, Intake, JobRecord, Lineage,
    Listed, SourceRecord, Tools,
};

/// The stored format that this release writes. It reads all earlier ones too.
pub const FORMAT: u32 = 3;

/// The record of one night.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
// `upgrade.rs` implements the two traits, around the functions that this derives.
#[serde(remote = "Self")]
pub struct Manifest {
    /// The generation that committed this record.
    pub generation: u64,
    /// The format that it was stored in. Formats 1 and 2 do not say.
    #[serde(default)]
    pub(crate) format: u32,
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
    /// The current files that retention has pruned, or that the store has lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deleted: Vec<RemovedFile>,
    /// The files of other nights that it has been given again under the same names, as those were at the time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeated: Vec<Listed>,
    /// The files of other nights that belong to this one too: those of its unchanged jobs, those that it repeats, and the wheels that it pins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub borrowed: Vec<Listed>,
    /// The nights that it looks to for those files, whether they have them or not.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub relies_on: BTreeSet<Night>,
    /// The wheels that `complete/simple/` leaves out, because others of their variant are lacking.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub held_back: BTreeSet<WheelSet>,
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
            format: FORMAT,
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
            deleted: Vec::new(),
            repeated: Vec::new(),
            borrowed: Vec::new(),
            relies_on: BTreeSet::new(),
            held_back: BTreeSet::new(),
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

    /// Looks up one of the night's own files by its name.
    pub(crate) fn file(&self, name: &FileName) -> Option<&FileRecord> {
        self.files.iter().find(|it| it.listed.name == *name)
    }

    /// Whether a run has planned the jobs of any recipe on this night.
    pub(crate) fn has_recipe_jobs(&self) -> bool {
        self.jobs.iter().any(|job| !job.is_outside())
    }

    /// Returns the job that published one of the night's files, if a job did.
    pub fn job_of_file(&self, name: &FileName) -> Option<&JobRecord> {
        self.job(self.file(name)?.job.as_ref()?)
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

    /// Returns the files that the night's own indexes list from: its own, and those that it borrows.
    pub(crate) fn own_and_borrowed(&self) -> impl Iterator<Item = &Listed> {
        self.listed().chain(&self.borrowed)
    }

    /// Notes that the night has been given this file of another night again.
    pub(crate) fn repeat(&mut self, file: &Listed) {
        if self.repeated.iter().all(|it| it.name != file.name) {
            self.repeated.push(file.clone());
        }
    }

    /// Returns the files that the night no longer has, whether they were removed, pruned or lost.
    pub(crate) fn gone_files(&self) -> impl Iterator<Item = &RemovedFile> {
        self.removed.iter().chain(&self.deleted)
    }

    /// Takes out the `chosen` files and returns them. It notes those that the night depends on in [`Self::deleted`].
    pub(crate) fn delete_files(
        &mut self,
        chosen: impl Fn(&FileRecord) -> bool,
        reason: &str,
        time: Timestamp,
    ) -> Vec<FileRecord> {
        let going = self.files.iter().filter(|file| chosen(file));
        let notes =
            Vec::from_iter(going.map(|file| RemovedFile::of(&file.listed, self, reason, time)));
        self.deleted
            .extend(notes.into_iter().filter(|it| !it.was_spare));
        self.files.extract_if(.., |file| chosen(file)).collect()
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
    pub(crate) fn attempts_mut(&mut self) -> impl Iterator<Item = &mut Attempt> {
        let checks = self.checks.iter_mut().map(|check| &mut check.attempt);
        self.jobs
            .iter_mut()
            .flat_map(|job| &mut job.attempts)
            .chain(checks)
    }

    /// Drops a log and what quotes it. The errors of the jobs that a failed check has stopped quote that check's last lines.
    pub(crate) fn forget_log(&mut self, log: &Key) {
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
        let mut pages = BTreeSet::from_iter(self.indexes.pages(IndexScope::Night(self.date)));
        for file in self.own_and_borrowed() {
            if file.is_offered() && file.name.file_kind().in_latest() {
                pages.insert(file.pointer(self.date));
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

/// A file that a night no longer has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedFile {
    pub name: FileName,
    /// The job that built it.
    pub job: Option<JobId>,
    #[serde(default = "any_platform")]
    pub platform: Platform,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
    /// Whether the night does as well without it, because it had been replaced, or was only imported beside the night's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_spare: bool,
    pub reason: String,
    pub time: Timestamp,
}

fn any_platform() -> Platform {
    Platform::Any
}

impl RemovedFile {
    /// Describes a file of `manifest` that is about to go.
    pub(crate) fn of(file: &Listed, manifest: &Manifest, reason: &str, time: Timestamp) -> Self {
        let record = manifest.file(&file.name);
        Self {
            name: file.name.clone(),
            job: record.and_then(|record| record.job.clone()),
            platform: file.platform,
            variant: file.variant.clone(),
            was_spare: record.is_none_or(|record| !manifest.depends_on(record)),
            reason: reason.to_owned(),
            time,
        }
    }

    /// Returns an entry that says where the file could be installed. Its size and its digest are not known any more.
    pub(crate) fn to_listed(&self, night: Night) -> Listed {
        Listed {
            name: self.name.clone(),
            date: night,
            kind: None,
            sha256: Digest::of([]),
            size: 0,
            adopted_at: None,
            platform: self.platform,
            variant: self.variant.clone(),
            uploaded: self.time,
            commit: None,
            unnumbered: None,
            contents: None,
            metadata: None,
            requires_python: None,
            yanked: None,
            yanked_by_source: false,
            replaced_by: None,
            shown_as_yanked: false,
            held_back_in: Vec::new(),
            pruned: true,
            removed: Some(self.reason.clone()),
        }
    }

    /// Like [`FileRecord::target`].
    pub(crate) fn target(&self) -> String {
        match &self.job {
            Some(job) => job.to_string(),
            None => target_of(&self.name, self.platform, self.variant.as_ref()),
        }
    }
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
    pub(crate) fn add_requirements(&mut self, metadata: Digest, requires: Vec<String>) {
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
    pub(crate) fn retain_requirements(&mut self, in_use: &HashSet<Digest>) {
        self.requirements.retain_mut(|set| {
            set.metadata.retain(|digest| in_use.contains(digest));
            !set.metadata.is_empty()
        });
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
