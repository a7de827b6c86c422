//! A job: one cell of a recipe's matrix, with the settings that apply to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use nightwheel_channel::format::{DefinedBy, JobRecord};
use nightwheel_core::{Arch, JobId, Name, Night, Outcome, Platform, Variant};
use nightwheel_package::PathPattern;

use crate::config::{
    ArchiveSettings, Cell, FetchSettings, Portability, PublishFile, Recipe, RecipeSettings,
    TestSettings, WheelSettings,
};
use crate::runners::{Fleet, PlatformNeed, RunnerId};

/// One cell of a recipe's matrix, which is built, tested and published as a unit.
#[derive(Debug, Clone)]
pub struct Job {
    /// `RECIPE-PLATFORM[-VARIANT][-OTHER AXES]`
    pub id: JobId,
    /// The recipe that the job comes from.
    pub recipe: Arc<Recipe>,
    /// The platform that the job builds for.
    pub platform: Platform,
    /// The variant that the job builds, if the cell has one.
    pub variant: Option<Variant>,
    /// The job's value for each key of the matrix.
    pub cell: Cell,
    /// The recipe's settings, with this cell's overrides applied.
    pub settings: Arc<RecipeSettings>,
    /// The test suites that the job runs, in order.
    pub suites: Vec<Suite>,
    /// The jobs whose files this job builds from.
    pub needs: Vec<JobId>,
}

/// One run of a `[[test]]`, for one combination of the test's own matrix.
#[derive(Debug, Clone)]
pub struct Suite {
    /// The name of the test, followed by the values in `cell`. It is unique within the job.
    pub name: String,
    /// The suite's value for each axis of the test's matrix.
    pub cell: Cell,
    /// The `[[test]]` table that the suite comes from.
    pub settings: TestSettings,
}

impl Job {
    /// Returns the `[[wheel]]` tables that apply to this job.
    pub fn wheels(&self) -> impl Iterator<Item = &WheelSettings> {
        let wheels = self.settings.wheel.iter();
        wheels.filter(|wheel| wheel.when.matches(&self.cell))
    }

    /// Returns the `[[archive]]` tables that apply to this job, each with the archive's name.
    pub fn archives(&self) -> impl Iterator<Item = (&Name, &ArchiveSettings)> {
        let archives = self.settings.archive.iter();
        archives
            .filter(|archive| archive.when.matches(&self.cell))
            .map(|archive| (archive.name.as_ref().unwrap_or(&self.recipe.name), archive))
    }

    /// Returns the `files` of the `[[sdist]]` tables that apply to this job.
    pub(crate) fn sdist_patterns(&self) -> Vec<&PathPattern> {
        let tables = self
            .settings
            .sdist
            .iter()
            .filter(|sdist| sdist.when.matches(&self.cell));
        tables.flat_map(|sdist| &sdist.files).collect()
    }

    /// Returns `bundle` and `symbols` of each of the job's wheels, and then of each of its archives.
    pub(super) fn portability(&self) -> impl Iterator<Item = Portability> {
        let archives = self.archives().map(|(_, archive)| archive.portability());
        self.wheels()
            .map(WheelSettings::portability)
            .chain(archives)
    }

    /// Whether any of the job's files has `bundle` or `symbols`.
    pub(crate) fn reworks_files(&self) -> bool {
        self.portability().any(|it| it.is_on())
    }

    /// Returns the `[[fetch]]` tables that apply to this job.
    pub fn fetches(&self) -> impl Iterator<Item = &FetchSettings> {
        let fetches = self.settings.fetch.iter();
        fetches.filter(|fetch| fetch.when.matches(&self.cell))
    }

    /// Returns the labels that one machine would need to run the build, the suites and the checks.
    pub fn labels(&self) -> BTreeSet<&str> {
        let mut labels = Vec::from_iter(&self.settings.build.labels);
        for suite in &self.suites {
            labels.extend(&suite.settings.labels);
        }
        for check in &self.recipe.base.check {
            labels.extend(&check.labels);
        }
        labels.into_iter().map(String::as_str).collect()
    }

    /// Returns the name that MSVC has for the job's architecture, if its steps get MSVC's environment.
    pub(crate) fn msvc_target(&self) -> Option<&'static str> {
        match self.platform {
            _ if !self.settings.msvc.is_on() => None,
            Platform::Windows(Arch::X86_64) => Some("amd64"),
            Platform::Windows(Arch::Aarch64) => Some("arm64"),
            Platform::Windows(_) => Some("x86"),
            _ => None,
        }
    }

    /// Whether its build may run directly on this machine, and not only in a container or on another one.
    pub fn may_build_on_this_machine(&self, config: &PublishFile) -> bool {
        let steps = self.settings.build.steps();
        let fleet = Fleet::new(&config.runner, Platform::host(), &[]);
        let runners = fleet.runners_for(&steps, PlatformNeed::BuildFor(self.platform));
        let is_this_machine = |id: &RunnerId| fleet.capabilities(*id).is_this_machine;
        steps.container.is_none() && runners.is_ok_and(|it| it.iter().any(is_this_machine))
    }

    /// Whether the job makes any wheel, archive or source distribution.
    pub fn has_outputs(&self) -> bool {
        self.has_wheels() || self.archives().next().is_some() || !self.sdist_patterns().is_empty()
    }

    pub(super) fn has_wheels(&self) -> bool {
        self.wheels().next().is_some()
    }

    /// Whether the job makes files and its settings allow publishing them.
    pub fn publishes(&self) -> bool {
        self.has_outputs() && self.settings.publish != Some(false)
    }

    /// Whether the job does nothing, and its settings do not say that this is intended.
    pub(super) fn is_idle(&self) -> bool {
        self.settings.build.run.is_empty()
            && !self.has_outputs()
            && self.suites.is_empty()
            && self.needs.is_empty()
            && self.settings.publish != Some(false)
    }

    /// Whether the job should run on `night`. It always should, unless its recipe has a schedule.
    pub fn is_due(&self, night: Night) -> bool {
        let cron = self.recipe.base.schedule.cron.as_ref();
        cron.is_none_or(|cron| cron.fires_on(night))
    }

    /// Returns the record that a manifest has for this job before it runs.
    pub fn record(&self) -> JobRecord {
        JobRecord {
            id: self.id.clone(),
            recipe: DefinedBy::Recipe(self.recipe.name.clone()),
            platform: self.platform,
            variant: self.variant.clone(),
            outcome: Outcome::Pending,
            needs: self.needs.clone(),
            earlier_seconds: None,
            attempts: Vec::new(),
        }
    }
}
