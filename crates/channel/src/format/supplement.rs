//! The part of a night's record that says what the night must hold, and what it still lacks.
//!
//! It is stored in the same JSON object as the [`Manifest`].

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use nightwheel_core::{
    Digest, FileName, JobId, Key, Name, Platform, ProjectName, Revision, Timestamp, Variant,
};
use serde::{Deserialize, Serialize};

use super::file_record::{FileRecord, is_default};
use super::listed::Listed;
use super::manifest::{Manifest, SourceRecord};
use super::setback::{Setback, Tools};

/// Something that a night must hold to be complete.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Expectation {
    /// A recipe's job that is due, and that no run has planned yet.
    Job { id: JobId, recipe: Name },
    /// One combination of an `[[expect]]`. With no platform, any will do.
    Files {
        project: ProjectName,
        platform: Option<Platform>,
        variant: Option<Variant>,
    },
    /// A project that `--sibling` named. Any wheel of it will do.
    Sibling { project: ProjectName },
}

impl Expectation {
    /// Returns the project, unless this is a job, whose files are not known before it has run.
    pub fn project(&self) -> Option<&ProjectName> {
        match self {
            Self::Job { .. } => None,
            Self::Files { project, .. } | Self::Sibling { project } => Some(project),
        }
    }

    pub fn recipe(&self) -> Option<&Name> {
        match self {
            Self::Job { recipe, .. } => Some(recipe),
            Self::Files { .. } | Self::Sibling { .. } => None,
        }
    }

    /// Whether a night that has this file holds what is expected.
    pub fn is_met_by(&self, file: &FileRecord) -> bool {
        let listed = &file.listed;
        match self {
            Self::Job { id, .. } => file.job.as_ref() == Some(id),
            Self::Sibling { project } => {
                listed.name.is_wheel() && listed.name.project() == *project
            }
            Self::Files {
                project,
                platform,
                variant,
            } => {
                let has_variant = match (variant, &listed.variant) {
                    (Some(expected), Some(own)) => expected.same_as(own),
                    // A pure file serves every variant. A native one with none more likely lacks `--variant`.
                    (Some(_), None) => listed.platform == Platform::Any,
                    (None, own) => own.is_none(),
                };
                listed.name.project() == *project
                    && listed.name.file_kind().installation().is_some()
                    && has_variant
                    && platform.is_none_or(|platform| listed.runs_on(platform))
            }
        }
    }
}

/// Prints the id that `status` shows and `retire` takes.
impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job { id, .. } => id.fmt(f),
            Self::Sibling { project } => project.fmt(f),
            Self::Files {
                project,
                platform,
                variant,
            } => {
                project.fmt(f)?;
                platform.iter().try_for_each(|it| write!(f, "-{it}"))?;
                variant.iter().try_for_each(|it| write!(f, "-{it}"))
            }
        }
    }
}

/// What the runs of a night have said that it must hold and pass.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Demands {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub expected: BTreeSet<Expectation>,
    /// Whether a config named neither recipes nor `[[expect]]`, so that earlier nights decide.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub expects_usual: bool,
    /// The digest of each night test's settings, by the suite's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tests: BTreeMap<Name, Digest>,
}

impl Demands {
    /// Adds another run's demands. Machines with different configs may publish one night, so
    /// expectations add up, and a config with no tests leaves the night's tests as they are.
    pub fn add(&mut self, other: &Self) {
        self.expected.extend(other.expected.iter().cloned());
        self.expects_usual |= other.expects_usual;
        if !other.tests.is_empty() {
            self.tests.clone_from(&other.tests);
        }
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

/// Why a [`Gap`] keeps a night from being complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapKind {
    /// Something that is expected has not arrived.
    Missing,
    /// A wheel's requirements cannot be met by the night's other wheels.
    Unresolved,
    /// A night test has not run on the files that the night has now.
    Untested,
    TestFailed,
    /// A job's file was removed, and has not been built again.
    Removed,
}

/// One reason why a night is not complete, other than the outcome of a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    /// What is wrong, for people to read.
    pub message: String,
    /// The wheels that cannot be installed because of it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub wheels: BTreeSet<String>,
}

impl Gap {
    pub fn new(kind: GapKind, message: String) -> Self {
        Self {
            kind,
            message,
            wheels: BTreeSet::new(),
        }
    }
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

/// What a night's record holds beside its manifest. Every field is absent while it is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Supplement {
    #[serde(skip_serializing_if = "is_default")]
    pub demands: Demands,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<RequirementSet>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<RemovedFile>,
    /// What the night lacked when it last changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// The pins that `--commit` has replaced, by recipe. Files may have been built from them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_sources: BTreeMap<Name, Vec<SourceRecord>>,
    /// By the hash of the pinned commit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lineage: BTreeMap<String, Lineage>,
    /// What each job that was built on this night was built with.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<JobId, Tools>,
    /// For the jobs that had failed when a run last ended.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub setbacks: BTreeMap<JobId, Setback>,
    /// The debug files of each file's binaries, by the file's path. An entry stays when its file is pruned or removed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub symbols: BTreeMap<Key, BTreeSet<Key>>,
}

impl Supplement {
    /// Returns the targets of the night's `manifest` that succeeded, except those whose files are all yanked or removed.
    pub fn good_targets(&self, manifest: &Manifest) -> BTreeSet<String> {
        let mut good = manifest.good_targets();
        for job in self.removed.iter().filter_map(|file| file.job.as_ref()) {
            if manifest.files.iter().all(|it| it.job.as_ref() != Some(job)) {
                good.remove(job.as_str());
            }
        }
        good
    }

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
