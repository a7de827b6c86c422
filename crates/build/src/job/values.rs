//! The values that pass from one stage to the next.

use std::fmt::Display;
use std::path::PathBuf;

use nightwheel_channel::format::TestRecord;
use nightwheel_core::{DebugFile, FileName, Name, Version};

use crate::config::{ArchiveSettings, Cell, Portability, WheelSettings};
use crate::plan::Job;
use crate::runners::{MSVC_TARGET, MSVC_TOOLSET, RunnerId, Value};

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
