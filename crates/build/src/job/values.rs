//! The values that the stages get and pass on: the pinned source, the variables of steps, and what a build made.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use nightwheel_channel::format::{Lineage, SourceRecord, TestRecord};
use nightwheel_core::{
    DebugFile, Digest, FileName, JobId, Name, Night, Revision, Version, VersionScheme,
};

use crate::config::{ArchiveSettings, Cell, Portability, Recipe, WheelSettings};
use crate::plan::{Job, SourceDigests};
use crate::runners::{MSVC_TARGET, MSVC_TOOLSET, RunnerId, Value};
use crate::source::SourceTree;

/// The environment variables of a step, in the order in which they were set.
#[derive(Debug, Clone, Default)]
pub(super) struct Variables(pub(super) Vec<(String, Value)>);

impl Variables {
    pub(super) fn set(&mut self, name: &str, value: Value) {
        self.0.push((name.to_owned(), value));
    }

    pub(super) fn set_text(&mut self, name: &str, text: impl Display) {
        self.set(name, Value::Text(format!("{text}")));
    }

    /// Sets those that choose MSVC's environment, if the job asks for that.
    pub(super) fn set_msvc(&mut self, job: &Job) {
        if let Some(target) = job.msvc_target() {
            self.set_text(MSVC_TARGET, target);
            let toolset = job.settings.msvc.toolset();
            self.set_text(MSVC_TOOLSET, toolset.unwrap_or_default());
        }
    }

    /// Sets `MATRIX_<KEY>` for each key of the cell.
    pub(super) fn set_cell(&mut self, cell: &Cell) {
        for (name, text) in cell.variables() {
            self.set_text(&name, text);
        }
    }
}

/// The job's own copy of the source, with its downloads and needed files in place.
pub(super) struct Checkout {
    pub(super) folder: PathBuf,
    /// What every step of the job gets.
    pub(super) variables: Variables,
    /// The version that the job's files will get, if that is known before the build.
    pub(super) version: Option<Version>,
}

/// Where a job's packages came from.
pub(super) enum Build {
    /// This attempt built them.
    Fresh {
        runner: RunnerId,
        checkout: Checkout,
    },
    /// The cache had them, with these test results.
    Cached { tests: Vec<TestRecord> },
}

impl Build {
    pub(super) fn runner(&self) -> Option<RunnerId> {
        match self {
            Self::Fresh { runner, .. } => Some(*runner),
            Self::Cached { .. } => None,
        }
    }

    pub(super) fn checkout(&self) -> Option<&Checkout> {
        match self {
            Self::Fresh { checkout, .. } => Some(checkout),
            Self::Cached { .. } => None,
        }
    }

    pub(super) fn earlier_tests(&self) -> &[TestRecord] {
        match self {
            Self::Fresh { .. } => &[],
            Self::Cached { tests } => tests,
        }
    }
}

/// What a build left to be packaged.
pub(super) struct BuildOutputs<'a> {
    /// The folder that the recipe's paths start from.
    pub(super) source: PathBuf,
    pub(super) wheels: Vec<(WheelOutput<'a>, Portability)>,
    pub(super) archives: Vec<ArchiveOutput<'a>>,
    pub(super) sdists: Vec<PathBuf>,
}

pub(super) enum WheelOutput<'a> {
    /// A wheel that a build back end made.
    File(PathBuf),
    /// Folders that nightwheel makes into a wheel.
    Folders(&'a WheelSettings),
}

pub(super) struct ArchiveOutput<'a> {
    pub(super) name: &'a Name,
    pub(super) settings: &'a ArchiveSettings,
    pub(super) portability: Portability,
    pub(super) folder: PathBuf,
}

/// A packaged file from an earlier build, now on this machine.
pub(super) struct CachedFile {
    pub(super) path: PathBuf,
    pub(super) name: FileName,
    /// Its version before stamping.
    pub(super) original: Version,
    /// Whether its build number came from `--force`, and so belongs to one night only.
    pub(super) was_numbered: bool,
    pub(super) contents: Option<nightwheel_core::Digest>,
    pub(super) debug_files: Vec<DebugFile>,
}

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
    /// How the version of each job is put together.
    pub schemes: BTreeMap<JobId, VersionScheme>,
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

    pub fn scheme_of(&self, job: &Job) -> VersionScheme {
        self.schemes.get(&job.id).cloned().unwrap_or_default()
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
