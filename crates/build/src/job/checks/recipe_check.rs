//! Runs the recipes' `[[check]]` tables, once per night and commit, before any build.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use nightwheel_channel::format::{Attempt, CheckRecord, DefinedBy, Manifest};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Event, JobId, Name, Outcome, Revision, Stage};

use crate::config::{CheckSettings, Recipe};
use crate::job::error::{Cause, CheckFailure, catch_panic};
use crate::job::night_run::claim;
use crate::job::recorder::Recorder;
use crate::job::run_job::MAX_RETRIES_AFTER_LOSS;
use crate::job::steps::executor::{Commands, Executor};
use crate::job::{JobError, NightRun, PinnedSource};
use crate::plan::{CacheKey, Obstacle, numbered};
use crate::runners::{PlatformNeed, Slot, Workspace};

struct Check<'a> {
    recipe: &'a Recipe,
    source: &'a PinnedSource,
    settings: &'a CheckSettings,
    name: String,
}

/// Runs the checks of every recipe that has a job to run. With `--only`, the others are looked up instead.
/// Returns the recipes whose jobs a failed check blocks.
pub fn run_checks(run: &NightRun) -> BTreeMap<Name, CheckFailure> {
    let running = run.agenda.jobs.iter().filter(|planned| planned.will_run());
    let with_work: BTreeSet<&Name> = running.map(|planned| &planned.job.recipe.name).collect();
    let recipes = run.agenda.jobs.iter().map(|planned| &planned.job.recipe);
    let recipes: BTreeMap<&Name, &Recipe> =
        recipes.map(|recipe| (&recipe.name, &**recipe)).collect();
    let mut checks = Vec::new();
    for (name, source) in run.sources {
        let Some(recipe) = recipes.get(name) else {
            continue;
        };
        let tables = &recipe.base.check;
        checks.extend(tables.iter().enumerate().map(|(index, settings)| Check {
            recipe,
            source,
            settings,
            name: numbered(settings.name.as_ref(), "check", index, tables.len()),
        }));
    }
    checks.retain(|check| {
        with_work.contains(&check.recipe.name) || run.request.only == Some(check.id())
    });
    let Ok(failures) = in_parallel(&checks, run.runners.total_slots(), |check| {
        Ok::<_, Infallible>(check.blocking_failure(run))
    });
    let failures = failures.into_iter().flatten();
    failures
        .map(|failure| (failure.recipe.clone(), failure))
        .collect()
}

impl Check<'_> {
    fn id(&self) -> String {
        format!("{}.{}", self.recipe.name, self.name)
    }

    /// Fails unless another run has passed this blocking check. If it failed there, `tail` gets the end of its log.
    ///
    /// Its key is not compared, because a folder has another digest on Windows, where no file is executable.
    fn look_up(&self, run: &NightRun, tail: &mut Vec<String>) -> Result<(), JobError> {
        if !self.settings.blocking {
            return Ok(());
        }
        let manifest = run.channel.snapshot()?.manifest(run.night)?;
        let revision = &self.source.source.revision;
        let is_of_this_source = |attempt: &&Attempt| {
            matches!(revision, Revision::Folder(_)) || attempt.commit.as_ref() == Some(revision)
        };
        let records = manifest.iter().flat_map(|manifest| &manifest.checks);
        let mut attempts = records
            .filter(|record| record.id() == self.id())
            .map(|record| &record.attempt);
        match attempts.rfind(is_of_this_source) {
            Some(attempt) if attempt.outcome.is_success() => Ok(()),
            Some(attempt) => {
                tail.clone_from(&attempt.tail);
                Err(JobError::CheckFailedElsewhere(self.id()))
            }
            None => Err(JobError::CheckNotRun(self.id())),
        }
    }

    /// Runs the check, and returns its failure if that blocks the recipe. Any other is a warning.
    fn blocking_failure(&self, run: &NightRun) -> Option<CheckFailure> {
        let _span =
            tracing::info_span!("check", recipe = %self.recipe.name, name = self.name).entered();
        let mut losses = 0;
        let failure = loop {
            let mut tail = Vec::new();
            let error = catch_panic(|| self.attempt(run, &mut tail)).err()?;
            match error.cause() {
                // The scheduler sees the cancellation for itself.
                Cause::Cancelled => return None,
                Cause::RunnerLost if losses < MAX_RETRIES_AFTER_LOSS => losses += 1,
                Cause::RunnerLost | Cause::Job => {
                    break CheckFailure {
                        recipe: self.recipe.name.clone(),
                        check: self.name.clone(),
                        source: Arc::new(error),
                        tail,
                    };
                }
            }
        };
        if self.settings.blocking {
            return Some(failure);
        }
        run.events.warn_about(&failure);
        None
    }

    /// Makes one attempt and records it. If it fails, `tail` gets the last lines of its log.
    fn attempt(&self, run: &NightRun, tail: &mut Vec<String>) -> Result<(), JobError> {
        if !run.request.includes(&self.id()) {
            return self.look_up(run, tail);
        }
        let id: JobId = self.id().parse()?;
        let key = CacheKey::of_check(&self.settings.steps(), &self.source.digests());
        let is_done = |manifest: &Manifest| {
            let mut records = manifest.checks.iter();
            records.any(|record| self.is_settled_by(record, key))
        };
        let Some(_lease) = claim(run, None, &id, Some(&is_done), || {})? else {
            return Ok(());
        };

        let slot = self.wait_for_slot(run)?;
        run.events.send(Event::Stage {
            job: id.clone(),
            stage: Stage::Check,
        });
        let workspace = Workspace::open(&run.config.work.workspaces(), &id, key.digest())?;
        let mut recorder =
            Recorder::start(run, &id, Some(&self.source.source.revision), key.digest())?;
        let result = self.run_steps(
            run,
            &Executor::new(
                run.cancel,
                &slot,
                &workspace,
                &self.recipe.folder,
                recorder.log(),
            ),
        );
        slot.runner().release(&workspace);
        workspace.close(false);

        if let Err(error) = &result {
            recorder.fail(error);
        }
        recorder.finish();
        let attempt = recorder.attempt().clone();
        tail.clone_from(&attempt.tail);
        run.events.send(Event::Finished {
            job: id,
            outcome: attempt.outcome,
            seconds: attempt.seconds,
        });
        let record = CheckRecord {
            recipe: DefinedBy::Recipe(self.recipe.name.clone()),
            name: self.name.parse()?,
            blocking: self.settings.blocking,
            attempt,
        };
        run.channel.record_check(run.night, &record)?;
        result
    }

    /// A check that does not block has done its job once it has run, whether it passed or not.
    fn is_settled_by(&self, record: &CheckRecord, key: CacheKey) -> bool {
        let outcome = record.attempt.outcome;
        record.recipe.is(&self.recipe.name)
            && record.name.as_str() == self.name
            && record.attempt.inputs == Some(key.digest())
            && (outcome.is_success() || (outcome == Outcome::Failed && !self.settings.blocking))
    }

    /// A check names no platform. Its steps were most likely written for this machine's.
    fn wait_for_slot<'r>(&self, run: &'r NightRun) -> Result<Slot<'r>, JobError> {
        let fleet = run.runners.fleet();
        let steps = self.settings.steps();
        let runners = fleet
            .runners_for(&steps, PlatformNeed::RunOn(fleet.host))
            .or_else(|_| fleet.runners_for(&steps, PlatformNeed::Anywhere))
            .map_err(Obstacle::NoRunner)?;
        run.wait_for_slot(&runners)
    }

    fn run_steps(&self, run: &NightRun, executor: &Executor) -> Result<(), JobError> {
        let Self { recipe, source, .. } = self;
        if !executor.workspace.resumed {
            let folder = executor.workspace.source();
            source
                .source
                .copy_to(&folder, &recipe.base.source, recipe, run.cancel)?;
        }
        let variables = source.variables(recipe, run.night);
        executor.run(&Commands::new("check", self.settings.steps(), variables))
    }
}
