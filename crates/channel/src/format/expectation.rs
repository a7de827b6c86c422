//! What a night must hold to be complete, and what it still lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use nightwheel_core::{Digest, JobId, Name, Platform, ProjectName, Variant};
use serde::{Deserialize, Serialize};

use super::file_record::FileRecord;
use super::listed::Listed;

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
    pub(crate) fn is_met_by(&self, file: &FileRecord) -> bool {
        match self {
            Self::Job { id, .. } => file.job.as_ref() == Some(id),
            _ => self.is_met_by_upload(&file.listed),
        }
    }

    /// Like [`Self::is_met_by`], for a file of no job.
    pub(crate) fn is_met_by_upload(&self, listed: &Listed) -> bool {
        match self {
            Self::Job { .. } => false,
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
pub struct Expectations {
    /// What the configs and `--sibling` have asked for.
    #[serde(rename = "expected", skip_serializing_if = "BTreeSet::is_empty")]
    pub stated: BTreeSet<Expectation>,
    /// Whether a config named neither recipes nor `[[expect]]`, so that earlier nights decide.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub expects_usual: bool,
    /// The targets that the night lacks and that earlier nights held. A mirror takes them from its source.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub usual: BTreeSet<String>,
    /// The targets that the night has lost, and that `retire` has let it do without.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub retired: BTreeSet<String>,
    /// The projects of a mirror's source that the night's wheels pin. No other index has their nightlies.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub pinned_projects: BTreeSet<ProjectName>,
    /// The digest of each night test's settings, by the suite's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tests: BTreeMap<Name, Digest>,
}

impl Expectations {
    /// Adds another run's expectations. Machines with different configs may publish one night, so
    /// expectations add up, and a config with no tests leaves the night's tests as they are.
    pub fn add(&mut self, other: &Self) {
        self.stated.extend(other.stated.iter().cloned());
        self.expects_usual |= other.expects_usual;
        if !other.tests.is_empty() {
            self.tests.clone_from(&other.tests);
        }
    }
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
    /// A file was removed or lost, and has not been published again.
    Removed,
    /// A file is yanked, and nothing has taken its place.
    Yanked,
}

/// Some of a night's wheels. A field that is `None` does not narrow them.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct WheelSet {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    /// The variant whose index lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
}

impl WheelSet {
    pub(crate) fn has_project(&self, project: &ProjectName) -> bool {
        self.project.as_ref().is_none_or(|own| own == project)
    }

    /// Whether it has the wheels of `project` in the index of `variant`.
    pub(crate) fn has(&self, project: &ProjectName, variant: Option<&Variant>) -> bool {
        let is_of_index = |own: &Variant| variant.is_some_and(|variant| variant.same_as(own));
        self.has_project(project) && self.variant.as_ref().is_none_or(is_of_index)
    }
}

/// One reason why a night is not complete, other than the outcome of a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    /// What is wrong, for people to read.
    pub message: String,
    /// The id of the job or upload that is missing, or that has lost a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The wheels that cannot be installed because of it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub wheels: BTreeSet<String>,
}

impl Gap {
    pub fn new(kind: GapKind, message: String) -> Self {
        Self {
            kind,
            message,
            target: None,
            wheels: BTreeSet::new(),
        }
    }

    pub(crate) fn of_target(kind: GapKind, target: String, message: String) -> Self {
        Self {
            target: Some(target),
            ..Self::new(kind, message)
        }
    }
}
