//! Splits a night into parts, for a CI system that gives each part a machine of its own.

use std::collections::HashMap;
use std::time::Duration;

use nightwheel_channel::format::CheckRecord;
use nightwheel_core::{Arch, JobId, Name, Os, Platform, Span};

use super::job::{Job, Suite};
use super::recipe_jobs::{night_suites, numbered};
use crate::config::{Cell, CheckSettings, PublishFile, Recipe, Steps, is_python_version};

/// What a part takes beyond its steps: fetching, packaging and uploading.
const OVERHEAD: Duration = Duration::from_mins(30);

/// A check, a job with its suites, or a test of the whole night.
#[derive(Debug, Clone)]
pub struct Part {
    /// The value for `publish --only`.
    pub id: String,
    /// `None` for a test of the night.
    pub recipe: Option<Name>,
    pub is_job: bool,
    /// The platform of the machine that it needs.
    pub platform: Platform,
    pub labels: Vec<String>,
    /// The versions of Python that its matrices name. A job's own is the last.
    pub pythons: Vec<String>,
    /// The longest that it may take, with every retry.
    pub time_limit: Duration,
    /// The longest `timeout` that the config itself gives to any of its steps.
    pub stated_timeout: Duration,
    /// It may start once all the parts of lower stages have ended. The first stage is 1.
    pub stage: usize,
}

/// Returns the parts that it takes to run `jobs` and to test the night. A job must come after those that it needs.
pub fn parts(config: &PublishFile, jobs: &[&Job]) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut stages: HashMap<&JobId, usize> = HashMap::new();
    for own_jobs in jobs.chunk_by(|a, b| a.recipe.name == b.recipe.name) {
        let recipe = &own_jobs[0].recipe;
        parts.extend(checks(recipe, own_jobs));
        let after_checks = usize::from(recipe.base.check.iter().any(|check| check.blocking));
        for job in own_jobs {
            let needs = job.needs.iter().filter_map(|id| stages.get(id).copied());
            let stage = needs.fold(after_checks, usize::max) + 1;
            stages.insert(&job.id, stage);
            parts.push(job_part(job, stage));
        }
    }
    let last_stage = stages.values().max().map_or(1, |stage| stage + 1);
    // The config has been checked before any plan is made.
    for (name, suite) in night_suites(config).unwrap_or_default() {
        parts.push(night_test(&name, &suite, last_stage));
    }
    if let Some(deadline) = config.schedule.deadline {
        for part in &mut parts {
            part.time_limit = part
                .time_limit
                .min(deadline.duration().saturating_add(OVERHEAD));
        }
    }
    parts
}

/// A check names no platform. It was written for Linux, unless its recipe builds only for one other system.
fn checks(recipe: &Recipe, jobs: &[&Job]) -> Vec<Part> {
    let first = jobs[0].platform;
    let is_one_other_system =
        first.os() != Some(Os::Linux) && jobs.iter().all(|job| job.platform.os() == first.os());
    let tables = recipe.base.check.iter().enumerate();
    let part = |(index, check): (usize, &CheckSettings)| Part {
        id: format!(
            "{}.{}",
            recipe.name,
            numbered(check.name.as_ref(), "check", index, recipe.base.check.len())
        ),
        recipe: Some(recipe.name.clone()),
        is_job: false,
        platform: if is_one_other_system {
            first
        } else {
            Platform::Any
        },
        labels: check.labels.to_vec(),
        pythons: Vec::new(),
        time_limit: with_retries(&check.steps(), 0).saturating_add(OVERHEAD),
        stated_timeout: check.timeout.map_or(Duration::ZERO, Span::duration),
        stage: 1,
    };
    tables.map(part).collect()
}

fn job_part(job: &Job, stage: usize) -> Part {
    let build = &job.settings.build;
    let suites = || job.suites.iter().map(|suite| &suite.settings);
    let suite_times = suites().map(|suite| with_retries(&suite.steps(), suite.retries));
    let attempt = suite_times.fold(with_retries(&build.steps(), 0), Duration::saturating_add);
    let mut labels = build.labels.to_vec();
    labels.extend(suites().flat_map(|suite| suite.labels.to_vec()));
    labels.sort();
    labels.dedup();
    let timeouts = suites()
        .map(|suite| suite.timeout)
        .chain([build.timeout])
        .flatten();
    Part {
        id: job.id.to_string(),
        recipe: Some(job.recipe.name.clone()),
        is_job: true,
        platform: job.platform,
        labels,
        pythons: pythons(job.suites.iter().map(|it| &it.cell).chain([&job.cell])),
        time_limit: attempt
            .saturating_mul(build.retries.saturating_add(1))
            .saturating_add(OVERHEAD),
        stated_timeout: timeouts.map(Span::duration).max().unwrap_or_default(),
        stage,
    }
}

fn night_test(name: &Name, suite: &Suite, stage: usize) -> Part {
    let settings = &suite.settings;
    let platform = suite.cell.text("platform").filter(|_| !settings.cross);
    Part {
        id: CheckRecord::night_test_id(name),
        recipe: None,
        is_job: false,
        platform: platform
            .and_then(|text| text.parse().ok())
            .unwrap_or(Platform::Any),
        labels: settings.labels.to_vec(),
        pythons: pythons([&suite.cell].into_iter()),
        time_limit: with_retries(&settings.steps(), settings.retries).saturating_add(OVERHEAD),
        stated_timeout: settings.timeout.map_or(Duration::ZERO, Span::duration),
        stage,
    }
}

/// Returns the versions of Python that the cells name, each where it is named last.
fn pythons<'a>(cells: impl Iterator<Item = &'a Cell>) -> Vec<String> {
    let mut versions: Vec<String> = Vec::new();
    for version in cells
        .filter_map(|cell| cell.text("python"))
        .filter(|it| is_python_version(it))
    {
        versions.retain(|it| it != version);
        versions.push(version.to_owned());
    }
    versions
}

fn with_retries(steps: &Steps, retries: u32) -> Duration {
    steps
        .timeout
        .duration()
        .saturating_mul(retries.saturating_add(1))
}

impl Part {
    /// Whether a machine of the platform `host` is one that this part is meant for.
    pub fn fits(&self, host: Platform) -> bool {
        is_machine_for(self.platform, host)
    }
}

/// Whether CI would give the work for `platform` to a machine of the platform `host`.
///
/// Windows and macOS emulate their other architectures. CI has Linux machines of only two, so the
/// others are cross-compiled.
pub(super) fn is_machine_for(platform: Platform, host: Platform) -> bool {
    match (platform, host) {
        (Platform::Any, _) => true,
        (Platform::Linux(arch @ (Arch::X86_64 | Arch::Aarch64), _), Platform::Linux(own, _)) => {
            arch == own
        }
        _ => platform.os() == host.os(),
    }
}
