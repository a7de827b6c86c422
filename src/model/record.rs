//! The immutable records that the ledger points to. Each carries the generation that committed it,
//! so one that the ledger has left behind can never become current again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    ArchiveFormat, Attempt, BuildTag, CheckRecord, Digest, FileName, Indexes, JobId, JobRecord,
    Key, Name, Night, OsVersion, Page, Platform, ProjectName, Revision, Timestamp, Variant,
    Version,
};

/// A file as its project's list has it: all that an index page needs.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Listed {
    pub name: FileName,
    pub date: Night,
    pub sha256: Digest,
    pub size: u64,
    pub platform: Platform,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
    pub uploaded: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Revision>,
    /// The digest that the file had before it got a build number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unnumbered: Option<Digest>,
    /// The digest of a wheel's `METADATA`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires_python: Option<String>,
    /// The reason, which may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
    /// The file is gone, and its name stays reserved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
}

impl Listed {
    pub fn key(&self) -> Key {
        Key::file(self.date, self.sha256, &self.name)
    }

    /// Tells a project's files apart faster than their names do. Names that differ only in their build number can share a digest.
    pub fn identity(&self) -> (Digest, Timestamp, Option<u64>) {
        (
            self.sha256,
            self.uploaded,
            self.name.build().map(|build| build.number),
        )
    }

    /// Whether installers and `latest/` may choose it.
    pub fn is_offered(&self) -> bool {
        self.yanked.is_none() && !self.pruned
    }

    /// Yanks the file because a forced build takes its place.
    pub fn replace_by(&mut self, other: &FileName) {
        self.yanked = Some(format!("replaced by {other}"));
    }

    /// Whether an operator yanked it, which says that its build was bad.
    pub fn is_condemned(&self) -> bool {
        let is_replacement = |name: &str| name.parse::<FileName>().is_ok();
        self.yanked.as_ref().is_some_and(|reason| {
            !reason
                .strip_prefix("replaced by ")
                .is_some_and(is_replacement)
        })
    }

    /// Newer files rank higher. The date comes first, so a backfill never wins.
    pub fn rank(&self) -> (Night, &Version, Option<&BuildTag>, Timestamp, Digest) {
        (
            self.date,
            self.name.version(),
            self.name.build(),
            self.uploaded,
            self.sha256,
        )
    }

    /// `NAME-PLATFORM[-VARIANT]`
    pub fn target(&self) -> String {
        let variant = self
            .variant
            .as_ref()
            .map(|variant| format!("-{variant}"))
            .unwrap_or_default();
        match &self.name {
            FileName::Wheel(wheel) => format!("{}-{}{variant}", wheel.project, self.platform),
            FileName::Archive(archive) => format!("{}-{}{variant}", archive.name, self.platform),
        }
    }

    /// An archive's name under `latest/`.
    pub fn stable_name(&self) -> Option<String> {
        self.format()
            .map(|format| format!("{}{}", self.target(), format.extension()))
    }

    fn format(&self) -> Option<ArchiveFormat> {
        match &self.name {
            FileName::Archive(archive) => Some(archive.format),
            FileName::Wheel(_) => None,
        }
    }

    /// The archive that the pointer `slot` names: the newest, and among formats the most common.
    pub fn pointed_at<'a>(files: impl Iterator<Item = &'a Self>, slot: &str) -> Option<&'a Self> {
        files
            .filter(|file| file.is_offered() && file.format().is_some() && file.target() == slot)
            .max_by_key(|file| {
                (
                    file.date,
                    file.name.version(),
                    file.name.build(),
                    file.format(),
                    file.uploaded,
                )
            })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cuda {
    pub sass: Vec<String>,
    pub ptx: Vec<String>,
    /// The major versions of the CUDA libraries that are linked.
    #[serde(default)]
    pub runtime: BTreeSet<u16>,
    #[serde(default)]
    pub cudnn: BTreeSet<u16>,
}

impl Cuda {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a file needs of the machine that runs it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glibc: Option<OsVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macos: Option<OsVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    #[serde(skip_serializing_if = "Cuda::is_empty")]
    pub cuda: Cuda,
    /// Libraries from outside the package and the platform.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub external: BTreeSet<String>,
}

/// A wheel's `Requires-Dist: project==version`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub project: ProjectName,
    pub version: Version,
}

impl Pin {
    /// PEP 440: a pin with no local part matches every local part.
    pub fn matches(&self, name: &FileName) -> bool {
        let version = name.version();
        let same = *version == self.version
            || (!self.version.is_local() && version.clone().without_local() == self.version);
        same && name.is_wheel() && name.project() == self.project
    }
}

/// A file as its night's manifest has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRecord {
    #[serde(flatten)]
    pub listed: Listed,
    /// Where it is, from the store's root.
    pub path: Key,
    /// Absent if it was uploaded.
    pub job: Option<JobId>,
    /// The digest of its in-toto statement.
    pub provenance: Digest,
    /// Its version before stamping.
    pub original: Version,
    #[serde(default)]
    pub needs: Needs,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
}

impl FileRecord {
    /// Whether this file is still offered, and was published later to take the place of `earlier`.
    fn supersedes(&self, earlier: &Self) -> bool {
        let new = &self.listed;
        let old = &earlier.listed;
        new.is_offered()
            && (new.uploaded, new.name.build()) > (old.uploaded, old.name.build())
            && self.target() == earlier.target()
            && new.name.project() == old.name.project()
            && new.name.flavor() == old.name.flavor()
    }

    /// Its key among the ledger's targets.
    pub fn target(&self) -> String {
        self.job
            .as_ref()
            .map_or_else(|| self.listed.target(), JobId::to_string)
    }

    /// The file and its companions, with the checksum last: it shows that nightwheel wrote the rest.
    pub fn keys(&self) -> Vec<Key> {
        let metadata = self.listed.metadata.map(|_| self.path.metadata());
        [
            Some(self.path.clone()),
            metadata,
            Some(self.path.provenance()),
            Some(self.path.checksum()),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// A packaged file on this machine, ready to be published.
#[derive(Debug, Clone)]
pub struct Artifact {
    pub path: PathBuf,
    pub name: FileName,
    /// Its version before stamping.
    pub original: Version,
    pub sha256: Digest,
    pub size: u64,
    pub unnumbered: Option<Digest>,
    pub platform: Platform,
    pub variant: Option<Variant>,
    pub commit: Option<Revision>,
    /// A wheel's `METADATA`.
    pub metadata: Option<Vec<u8>>,
    pub requires_python: Option<String>,
    pub pins: Vec<Pin>,
    pub needs: Needs,
}

/// A commit in the source's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub commit: Revision,
    pub author: String,
    pub subject: String,
}

/// The source that a night pins for a recipe.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceRecord {
    pub commit: Revision,
    /// The repository, without credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The pin of the night before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Revision>,
    /// The newest of the commits since `previous`, newest first.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// How many older ones `changes` leaves out.
    #[serde(default)]
    pub more: usize,
}

/// A night's record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub generation: u64,
    pub date: Night,
    /// What this night's `simple/` lists.
    pub default_variant: Option<Variant>,
    pub sources: BTreeMap<Name, SourceRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckRecord>,
    pub jobs: Vec<JobRecord>,
    pub files: Vec<FileRecord>,
    pub indexes: Indexes,
    /// Retention has taken some or all of its files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
}

impl Manifest {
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

    pub fn job(&self, id: &JobId) -> Option<&JobRecord> {
        self.jobs.iter().find(|job| job.id == *id)
    }

    /// Whether an operator yanked the file, which says that its build was bad.
    ///
    /// A forced rebuild also yanks files, but it leaves a later file of the same job, project and
    /// flavor in their place.
    pub(crate) fn is_yanked_by_operator(&self, file: &FileRecord) -> bool {
        file.listed.yanked.is_some() && !self.files.iter().any(|other| other.supersedes(file))
    }

    /// Adds an attempt to a job. The first success wins: a later failure is recorded, but does not
    /// change the job's outcome.
    pub(crate) fn record_attempt(&mut self, job: &JobRecord, attempt: &Attempt) {
        if self.job(&job.id).is_none() {
            self.jobs.push(job.clone());
        }
        for known in &mut self.jobs {
            if known.id == job.id {
                known.add_attempt(attempt);
            }
        }
    }

    pub fn listed(&self) -> impl Iterator<Item = &Listed> {
        self.files.iter().map(|file| &file.listed)
    }

    /// The targets that succeeded, less those whose files are all yanked.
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

    pub fn logs(&self) -> BTreeSet<&Key> {
        let checks = self.checks.iter().map(|check| &check.attempt);
        self.jobs
            .iter()
            .flat_map(|job| &job.attempts)
            .chain(checks)
            .filter_map(|attempt| attempt.log.as_ref())
            .collect()
    }

    pub fn pages(&self) -> BTreeSet<Page> {
        let night = Some(self.date);
        let archives = self
            .listed()
            .filter(|file| file.is_offered() && !file.name.is_wheel());
        let pointers = archives.map(|file| Page::Pointer {
            night,
            slot: file.target(),
        });
        let own = [
            Page::Manifest(self.date),
            Page::Sums(self.date),
            Page::Night(self.date),
        ];
        self.indexes
            .pages(night)
            .into_iter()
            .chain(pointers)
            .chain(own)
            .collect()
    }
}

/// Every name that a project has used. A long list is a large `base` and a few changes,
/// so that a commit does not write all of it again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileList {
    pub generation: u64,
    pub project: ProjectName,
    /// A list with no base of its own. `files` adds to it, and replaces entries of the same name.
    pub base: Option<Digest>,
    pub files: Vec<Listed>,
}

/// How one target did on one night: its outcome, its seconds and the bytes of its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell(pub super::Outcome, pub u64, pub u64);

/// The recent nights in brief, so that the front page needs one record and not one per night.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub generation: u64,
    pub nights: BTreeMap<Night, BTreeMap<String, Cell>>,
}

impl History {
    pub const NIGHTS: usize = 60;
}

/// What one prune unlisted, to be deleted when the grace period has passed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trash {
    pub generation: u64,
    /// Nights whose emptied pages go too.
    pub nights: Vec<Night>,
    pub keys: Vec<Key>,
}

/// `latest/NAME-PLATFORM.json`: an archive's place and digest, in one object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    pub generation: u64,
    /// Relative to the pointer.
    pub url: String,
    pub sha256: Digest,
    pub size: u64,
    pub date: Night,
    pub commit: Option<Revision>,
    pub version: Version,
}
