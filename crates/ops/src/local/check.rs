//! Tries a project's config, recipes, sources, runners and store, without building anything.

use std::path::PathBuf;

use chrono::{DateTime, FixedOffset};
use nightwheel_build::config::schedule::Zone;
use nightwheel_build::plan::{Obstacle, Plan};
use nightwheel_build::runners::{self, Environment, Fleet, NoRunner, PlatformNeed};
use nightwheel_build::source;
use nightwheel_channel::format::Ledger;
use nightwheel_core::{Explanation, JobId, Platform};
use nightwheel_store::{self as store, ProbeReport};

use super::next_versions::{NextVersion, next_versions};
use crate::night::notify::send as notify;
use crate::{Context, Error, daemon, dependencies, load_plan};

const NEXT_RUNS_SHOWN: usize = 5;

/// What `check` found.
pub struct Checkup {
    pub config: PathBuf,
    pub recipes: usize,
    pub jobs: usize,
    pub runners: Vec<RunnerAnswer>,
    pub untested: Vec<UntestedSuite>,
    pub zone: Zone,
    /// Empty if there is no schedule.
    pub next_runs: Vec<DateTime<FixedOffset>>,
    /// For each project whose highest file was imported.
    pub next_versions: Vec<NextVersion>,
    pub store: String,
    pub probe: ProbeReport,
    pub warnings: Vec<Explanation>,
    /// Whatever would make a night fail.
    pub errors: Vec<Explanation>,
}

pub struct RunnerAnswer {
    pub name: String,
    pub description: String,
}

/// A suite that no runner can run.
pub struct UntestedSuite {
    pub job: JobId,
    pub suite: String,
    pub why: NoRunner,
}

pub fn check(context: &Context) -> Result<Checkup, Error> {
    let config = &context.config;
    let plan = if config.has_nightly_builds() || config.is_preview() {
        load_plan(config, context.today(), &context.cancel)?
    } else {
        Plan::default()
    };
    let snapshot = context.channel.snapshot()?;
    let needs_other_index = snapshot.dependencies().is_none() && config.file.dependencies.is_none();
    let public_url = config.file.store.public_url.as_ref();
    let probe = store::probe(&config.store, public_url.map(|url| &url.0))?;
    let mut checkup = Checkup {
        config: config.path.clone(),
        recipes: plan.recipes.len(),
        jobs: plan.jobs.len(),
        runners: Vec::new(),
        untested: Vec::new(),
        zone: config.file.schedule.timezone,
        next_runs: next_runs(context),
        next_versions: next_versions(context, &plan, &snapshot)?,
        store: context.channel.store.to_string(),
        probe,
        warnings: plan.warnings().iter().map(Explanation::bare).collect(),
        errors: Vec::new(),
    };
    checkup.check_recipes(context, &plan);
    checkup.check_settings(context, &plan, &snapshot.ledger);
    checkup.warnings.extend(
        checkup
            .next_versions
            .iter()
            .filter_map(NextVersion::warning),
    );
    checkup.check_runners(context, &plan);
    checkup.check_store(context);
    if let Some(url) = &checkup.probe.open_url {
        checkup
            .warnings
            .extend(store::obstacles_to_installing(url, needs_other_index));
    }
    if let Err(error) = crate::night::publish::check_work_folder(&context.config) {
        checkup.errors.push(Explanation::of(&error));
    }
    checkup
        .warnings
        .extend(dependencies::exposed_names(context)?);
    Ok(checkup)
}

fn next_runs(context: &Context) -> Vec<DateTime<FixedOffset>> {
    // The recipes have been read already, so this fails only if there is no schedule.
    let (Ok(timetable), true) = (
        daemon::timetable(&context.config),
        context.config.has_nightly_builds(),
    ) else {
        return Vec::new();
    };
    let first = timetable.next(context.channel.clock.now());
    std::iter::successors(first, |time| timetable.next(*time))
        .take(NEXT_RUNS_SHOWN)
        .map(|time| time.with_timezone(&timetable.zone.0).fixed_offset())
        .collect()
}

impl Checkup {
    fn check_recipes(&mut self, context: &Context, plan: &Plan) {
        for recipe in &plan.recipes {
            let name = &recipe.name;
            if recipe.is_blank() {
                let error = Explanation::of(&Obstacle::EmptyRecipe);
                self.errors
                    .push(error.prefixed(format!("`{name}` will fail")));
            }
            // The machine that checks a config need not be one that may read its sources.
            if let Err(error) = source::branch_head(recipe, &context.source_context()) {
                let warning = Explanation::of(&error);
                self.warnings
                    .push(warning.prefixed(format!("`{name}` cannot be built here")));
            }
        }
    }

    fn check_settings(&mut self, context: &Context, plan: &Plan, ledger: &Ledger) {
        if let Err(error) = context.check_settings(ledger, plan.variants()) {
            self.errors.push(Explanation::of(&error));
        }
        for target in &context.config.notifications() {
            if let Err(why) = notify::address(target) {
                let warning = Explanation::bare(why);
                self.warnings
                    .push(warning.prefixed("a notification will not be sent"));
            }
        }
        if let Some(warning) = context.unknown_default_variant(ledger, plan.variants()) {
            self.warnings.push(Explanation::of(&warning));
        }
        let default = context.channel.wanted_site(&ledger.site).default_variant;
        if default.is_none()
            && let Some(example) = plan.variants().next()
        {
            self.warnings.push(Explanation::new(
                "`simple/` lists only wheels that have no variant",
                format!(
                    "set `default_variant` at the top of publish.toml to one of the jobs' \
                     variants, such as \"{example}\""
                ),
            ));
        }
    }

    fn check_runners(&mut self, context: &Context, plan: &Plan) {
        let fleet = Fleet::new(&context.config.file.runner, Platform::host(), &[]);
        let environment = Environment::of(&context.config);
        for settings in &fleet.runners {
            match runners::connect(settings, &environment).check(&context.cancel) {
                Ok(description) => self.runners.push(RunnerAnswer {
                    name: settings.name(),
                    description,
                }),
                Err(error) => self.errors.push(Explanation::of(&error)),
            }
        }
        for job in &plan.jobs {
            let steps = job.settings.build.steps();
            if let Err(why) = fleet.runners_for(&steps, PlatformNeed::BuildFor(job.platform)) {
                let error = Explanation::of(&why);
                self.errors
                    .push(error.prefixed(format!("`{}` will fail", job.id)));
            }
            for suite in &job.suites {
                let target = PlatformNeed::of_suite(job.platform, &suite.settings);
                if let Err(why) = fleet.runners_for(&suite.settings.steps(), target) {
                    self.untested.push(UntestedSuite {
                        job: job.id.clone(),
                        suite: suite.name.clone(),
                        why,
                    });
                }
            }
        }
    }

    fn check_store(&mut self, context: &Context) {
        let settings = &context.config.file.store;
        if context.config.store.folder().is_none()
            && settings.conditional_writes
            && !self.probe.conditional_writes
        {
            self.errors.push(Explanation::new(
                "the store has no conditional writes, so only one publisher may run at a time",
                "accept that with `conditional_writes = false` under `[store]`",
            ));
        }
        // This would mostly repeat an earlier error in other words.
        if self.errors.is_empty()
            && let Err(error) = context.channel.open_for_writing()
        {
            self.errors.push(Explanation::of(&error));
        }
    }
}
