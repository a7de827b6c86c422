//! One attempt at a job. [`Stages::run`] is the whole of it, from top to bottom.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::build_tree::BuildTree;
use super::bundler::Bundler;
use super::cache::BuildCache;
use super::error::{Cause, catch_panic};
use super::executor::Executor;
use super::recorder::Recorder;
use super::stages::{build, checkout, package, publish, test};
use super::values::Checkout;
use super::{JobError, JobReport, NightRun, ReadyJob};
use crate::channel::SharedNight;
use crate::channel::publisher::{Numbered, Origin, Packaged, Publisher};
use crate::model::{
    Digest, FileName, Night, Outcome, Stage, TestOutcome, TestRecord, describe, with_fix,
};
use crate::package::{Package, Stamp};
use crate::planner::{Job, Reason, Suite};
use crate::runners::{Log, RunnerId, Slot, Target, Workspace};

/// An attempt that has been recorded in the channel.
pub(super) struct Ended {
    pub(super) report: JobReport,
    pub(super) error: Option<JobError>,
}

/// Makes one attempt, and records it whether it succeeds or fails.
/// An error means that it could not even begin. The job has `waited` for `slot` so far.
pub(super) fn attempt(
    run: &NightRun,
    shared: &SharedNight,
    ready: ReadyJob,
    slot: Option<Slot>,
    waited: Duration,
) -> Result<Ended, JobError> {
    let job = ready.job();
    let start = Instant::now();
    let work = Digest::of(format!("{} {}", run.night(), ready.key));
    let tree = BuildTree::of(run, ready);
    let workspace =
        Workspace::open_keeping_build(&run.work_folder("jobs"), &job.id, work, |root| {
            tree.is_in(root)
        })?;
    let slot = slot_for_build(run, &ready.planned.runners, &workspace, slot)?;
    let mut recorder = Recorder::start(
        run,
        &job.id,
        Some(&ready.source.source.revision),
        ready.key.digest(),
    )?;

    let stages = Stages::new(run, shared, ready, &workspace, tree);
    let result = catch_panic(|| stages.run(&mut recorder, slot, waited + start.elapsed()));
    let (files, error) = match result {
        Ok(files) => {
            recorder.remove_local_log();
            (files, None)
        }
        Err(error) => {
            record_failure(run, shared, job, &mut recorder, &error);
            (Vec::new(), Some(error))
        }
    };
    run.runners.release(&workspace);
    workspace.close(recorder.attempt().outcome == Outcome::Failed);
    let report = JobReport::of_attempt(&job.id, recorder.attempt().clone(), files);
    Ok(Ended { report, error })
}

/// Returns `slot`, or waits for another. If an earlier run left the build running on a resumable
/// runner, it has to be followed there.
fn slot_for_build<'a>(
    run: &'a NightRun,
    candidates: &[RunnerId],
    workspace: &Workspace,
    slot: Option<Slot<'a>>,
) -> Result<Slot<'a>, JobError> {
    let can_resume = |id: &RunnerId| run.runners.fleet().capabilities(*id).resumable;
    let mut candidates = candidates.to_vec();
    if workspace.detached_script("build").exists() && candidates.iter().any(can_resume) {
        candidates.retain(can_resume);
    }
    match slot.filter(|slot| candidates.contains(&slot.id())) {
        Some(slot) => Ok(slot),
        None => run.wait_for_slot(&candidates),
    }
}

fn record_failure(
    run: &NightRun,
    shared: &SharedNight,
    job: &Job,
    recorder: &mut Recorder,
    error: &JobError,
) {
    recorder.fail(error);
    recorder.finish();
    if let Err(error) = shared.record_attempt(&job.record(), recorder.attempt()) {
        let why = describe(&error);
        run.events
            .error(format!("cannot record that {} failed: {why}", job.id));
    }
}

/// Where a job's packages came from.
enum Build {
    /// This attempt built them.
    Fresh {
        runner: RunnerId,
        checkout: Checkout,
    },
    /// The cache had them, with these test results.
    Cached { tests: Vec<TestRecord> },
}

impl Build {
    fn runner(&self) -> Option<RunnerId> {
        match self {
            Self::Fresh { runner, .. } => Some(*runner),
            Self::Cached { .. } => None,
        }
    }
}

struct Audited {
    packages: Vec<Package>,
    build: Build,
}

/// A job's files on this machine.
#[derive(Default)]
struct Files {
    packaged: Packaged,
    /// Empty if the job publishes nothing.
    numbered: Numbered,
    /// The files that its tests get.
    paths: Vec<PathBuf>,
}

/// Hands each stage what it needs. Nothing in here changes: results travel as values.
struct Stages<'a, 'night> {
    run: &'a NightRun<'a>,
    shared: &'a SharedNight<'night>,
    ready: ReadyJob<'a>,
    job: &'a Job,
    workspace: &'a Workspace,
    tree: BuildTree,
    stamp: Stamp,
    cache: BuildCache<'a>,
    publisher: Publisher<'a>,
}

impl<'a, 'night> Stages<'a, 'night> {
    fn new(
        run: &'a NightRun<'a>,
        shared: &'a SharedNight<'night>,
        ready: ReadyJob<'a>,
        workspace: &'a Workspace,
        tree: BuildTree,
    ) -> Self {
        let job = ready.job();
        let night = run.night();
        Self {
            run,
            shared,
            ready,
            job,
            workspace,
            tree,
            stamp: package::stamp(job, night, ready.source),
            cache: BuildCache::new(
                run.channel,
                &run.work_folder("built"),
                night,
                job,
                ready.key,
            ),
            publisher: Publisher {
                force: run.request.force,
                ..Publisher::new(
                    run.channel,
                    night,
                    run.outlook,
                    workspace.root.join("packaged"),
                )
            },
        }
    }

    /// Returns the names of the files that the job then has in the channel.
    fn run(
        &self,
        recorder: &mut Recorder,
        slot: Slot,
        waited: Duration,
    ) -> Result<Vec<FileName>, JobError> {
        if let Some(night) = self.unchanged_since()
            && (self.job.skips_unchanged(&self.run.config.file) || !self.job.has_outputs())
        {
            recorder
                .log()
                .line(&format!("nothing has changed since {night}"));
            recorder.note_unchanged(night);
            return self.publish(recorder, Files::default(), None);
        }

        let Audited { packages, build } = match self.reuse(recorder)? {
            Some(reused) => {
                drop(slot);
                reused
            }
            None => self.build(recorder, slot, waited)?,
        };
        let mut warnings = package::outranked(&packages, self.ready.source);
        let files = recorder.time(Stage::Package, || self.write(packages))?;
        warnings.extend(files.numbered.warnings.iter().cloned());
        warnings.dedup();
        for warning in warnings.iter().filter(|_| self.job.publishes()) {
            recorder.warn(&describe(warning));
        }
        self.cache.keep_locally(&files.packaged)?;
        BuildTree::unmark(self.workspace);

        self.test(recorder, &build, &files)?;

        if !self.job.publishes() {
            // Jobs that need this one find its files there.
            self.cache
                .stage(&files.packaged, &recorder.attempt().tests)?;
        }
        let names = self.publish(recorder, files, build.runner())?;
        if let Err(error) = self.cache.forget() {
            let id = &self.job.id;
            self.run.events.warn(format!(
                "a copy of the build of {id} is left, and may be used again even after a yank: {error}"
            ));
        }
        Ok(names)
    }

    fn unchanged_since(&self) -> Option<Night> {
        match self.ready.reason {
            Reason::Unchanged(night) => Some(night),
            _ => None,
        }
    }

    /// Takes the packages from the cache. If they are missing or unusable, the job is built.
    fn reuse(&self, recorder: &mut Recorder) -> Result<Option<Audited>, JobError> {
        if self.ready.reason == Reason::Forced || !self.job.has_outputs() {
            return Ok(None);
        }
        let Some(hit) = self.cache.find(self.unchanged_since())? else {
            return Ok(None);
        };
        let needs_build_tree =
            |suite: &Suite| suite.settings.needs_build && !test::has_passed(suite, hit.tests());
        if self.job.suites.iter().any(needs_build_tree) {
            return Ok(None);
        }
        let restamped = recorder.time(Stage::Package, || {
            let scratch = self.workspace.root.join("reused");
            let files = self.cache.fetch(&hit, &scratch, self.run.cancel)?;
            let packages = self.with_recipe_options(package::restamp(
                self.job,
                &files,
                &self.stamp,
                self.run.cancel,
            )?)?;
            for package in &packages {
                if let Some(member) = package.member_with_old_version()? {
                    return Err(JobError::HoldsOldVersion(member));
                }
            }
            Ok(packages)
        });
        let place = hit.place;
        let packages = match restamped {
            Ok(packages) => packages,
            Err(error) if error.cause() == Cause::Job => {
                let why = describe(&error);
                recorder.log().line(&format!(
                    "the files of {place} cannot be used, so the job is built: {why}"
                ));
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        recorder.log().line(&format!(
            "nothing to build: the files of {place} have the same inputs"
        ));
        if let Some(night) = self.unchanged_since() {
            recorder.note_unchanged(night);
        }
        let tests = hit.tests().to_vec();
        let build = Build::Cached { tests };
        Ok(Some(Audited { packages, build }))
    }

    /// Checks out, builds and audits. The slot is freed as soon as nothing more is needed of the build's machine.
    fn build(
        &self,
        recorder: &mut Recorder,
        slot: Slot,
        waited: Duration,
    ) -> Result<Audited, JobError> {
        let checkout = self.checkout(recorder);
        recorder.note_wait(waited);
        let checkout = checkout?;

        let executor = self.executor(&slot, recorder.log());
        let outputs = recorder.time(Stage::Build, || {
            self.run_build_steps(&checkout, &executor, &slot)?;
            build::outputs(self.job, &checkout, &executor)
        });
        recorder.note_runner(Stage::Build, slot.runner_name(), executor.queued.get());
        let (runner, log) = (slot.id(), recorder.log());
        let slot = self.job.reworks_files().then_some(slot);
        let note_refusal = |error: &JobError| {
            if matches!(
                error,
                JobError::NoWheel(_)
                    | JobError::NoFolder(_)
                    | JobError::UnreadableOutput(_)
                    | JobError::Package(_)
                    | JobError::Bundle(_)
            ) {
                self.tree.mark_refused(self.workspace);
            }
        };
        let outputs = outputs.inspect_err(note_refusal)?;

        let packages = recorder.time(Stage::Package, || {
            let scratch = self.workspace.root.join("made");
            let executor = slot.as_ref().map(|slot| self.executor(slot, log));
            let bundler = executor
                .as_ref()
                .map(|it| Bundler::new(self.job, &checkout, it));
            self.with_recipe_options(package::package(
                &outputs,
                &self.stamp,
                bundler.transpose()?,
                &scratch,
                self.run.cancel,
            )?)
        });
        let packages = packages.inspect_err(note_refusal)?;
        for warning in packages.iter().flat_map(|package| &package.warnings) {
            recorder.warn(warning);
        }
        let build = Build::Fresh { runner, checkout };
        Ok(Audited { packages, build })
    }

    fn run_build_steps(
        &self,
        checkout: &Checkout,
        executor: &Executor,
        slot: &Slot,
    ) -> Result<(), JobError> {
        if self.workspace.has_build {
            executor.log.line("the build of an earlier try is used, because its steps succeeded; `--force` builds again");
            return Ok(());
        }
        let result = build::run_steps(self.job, checkout, executor);
        let steps = self.job.settings.build.steps();
        if !steps.run.is_empty()
            && !result
                .as_ref()
                .is_err_and(|error| error.cause() != Cause::Job)
        {
            // Asking a cluster would mean waiting in its queue once more.
            let has_queue = self.run.runners.fleet().capabilities(slot.id()).resumable;
            let machine = (!has_queue).then(|| slot.runner_name());
            self.run.tools.note(
                &self.job.id,
                &steps,
                &checkout.variables,
                executor,
                machine.as_deref(),
            );
        }
        result?;
        Ok(self.tree.mark(self.workspace)?)
    }

    /// Applies what a [`Stamp`] does not say: the recipe's version files, and the run's fix.
    fn with_recipe_options(&self, mut packages: Vec<Package>) -> Result<Vec<Package>, JobError> {
        for package in &mut packages {
            package.set_version_files(&self.job.settings.version_file);
            package.set_fix(self.run.request.fix_for(self.job))?;
        }
        Ok(packages)
    }

    fn checkout(&self, recorder: &mut Recorder) -> Result<Checkout, JobError> {
        let version = self
            .stamp
            .base
            .as_ref()
            .map(|base| self.stamp.version_for(base));
        let run = self.run;
        let jobs = run.agenda.jobs.iter().map(|planned| &planned.job);
        let inputs = checkout::Inputs {
            source: self.ready.source,
            version: version.map(|version| with_fix(&version, run.request.fix_for(self.job))),
            needed: jobs
                .filter(|job| self.job.needs.contains(&job.id))
                .collect(),
            downloads: run.work_folder("fetch"),
            channel: run.channel,
        };
        recorder.time(Stage::Source, || {
            checkout::checkout(self.job, run.night(), &inputs, self.workspace, run.cancel)
        })
    }

    /// Writes the packages to files, under the names that they will be published with.
    fn write(&self, packages: Vec<Package>) -> Result<Files, JobError> {
        let snapshot = self.shared.snapshot()?;
        let packaged = self.publisher.write(&snapshot, packages)?;
        let mut numbered = Numbered::default();
        let mut paths = Vec::from_iter(packaged.files.iter().map(|file| file.path.clone()));
        if self.job.publishes() {
            numbered = self.publisher.number(&snapshot, &packaged)?;
            paths.clone_from(&numbered.paths);
        }
        Ok(Files {
            packaged,
            numbered,
            paths,
        })
    }

    /// Runs every suite that has not yet passed on this build. One suite's failure stops no other.
    fn test(&self, recorder: &mut Recorder, build: &Build, files: &Files) -> Result<(), JobError> {
        let artifacts = &files.packaged;
        // A cached build has no checkout until a suite needs one.
        let mut late_checkout = None;
        for suite in &self.job.suites {
            let result = match (build, self.runners_for(suite, build)) {
                (Build::Cached { tests }, _) if test::has_passed(suite, tests) => {
                    let note = "on this same build, earlier".to_owned();
                    test::record(suite, TestOutcome::Passed, Some(note))
                }
                (_, Err(why)) => test::record(suite, TestOutcome::NotTested, Some(why.to_string())),
                (_, Ok(runners)) => {
                    self.stage_before_remote_test(recorder, &runners, artifacts)?;
                    let checkout = match (build, &mut late_checkout) {
                        (Build::Fresh { checkout, .. }, _) => checkout,
                        (_, Some(checkout)) => checkout,
                        (_, late) => late.insert(self.checkout(recorder)?),
                    };
                    self.run_suite(recorder, suite, &runners, checkout, &files.paths)?
                }
            };
            recorder.note_test(result);
            self.cache
                .note_tests(artifacts, &recorder.attempt().tests)?;
        }
        let results = &recorder.attempt().tests;
        let verdict = test::verdict(self.job, results);
        if matches!(verdict, Err(JobError::TestsFailed(_))) {
            // The next run, on any machine, can then test them again without building.
            self.cache.stage(artifacts, results)?;
        }
        verdict
    }

    /// The runner that made the build is preferred, because it has the whole build tree.
    fn runners_for(
        &self,
        suite: &Suite,
        build: &Build,
    ) -> Result<Vec<RunnerId>, crate::runners::NoRunner> {
        let target = Target::of_suite(self.job.platform, &suite.settings);
        let runners = self
            .run
            .runners
            .fleet()
            .candidates(&suite.settings.steps(), target)?;
        Ok(match build.runner() {
            Some(builder) if runners.contains(&builder) => vec![builder],
            _ => runners,
        })
    }

    /// A test on another machine may wait long in a queue, so the build is first made safe in the store.
    fn stage_before_remote_test(
        &self,
        recorder: &Recorder,
        runners: &[RunnerId],
        files: &Packaged,
    ) -> Result<(), JobError> {
        let fleet = self.run.runners.fleet();
        if runners
            .iter()
            .all(|id| fleet.capabilities(*id).is_this_machine)
        {
            return Ok(());
        }
        self.cache.stage(files, &recorder.attempt().tests)
    }

    fn run_suite(
        &self,
        recorder: &mut Recorder,
        suite: &Suite,
        runners: &[RunnerId],
        checkout: &Checkout,
        files: &[PathBuf],
    ) -> Result<TestRecord, JobError> {
        let variables = test::prepare(suite, checkout, files, self.workspace)?;
        let asked = Instant::now();
        let slot = self.run.wait_for_slot(runners)?;
        let executor = self.executor(&slot, recorder.log());
        let result = recorder.time_suite(&suite.name, asked.elapsed(), || {
            let python = self.job.cell.text("python");
            test::run_suite(suite, python, &variables, &executor, self.run.secrets)
        });
        recorder.note_runner(Stage::Test, slot.runner_name(), executor.queued.get());
        let ran = result?;
        for warning in &ran.warnings {
            recorder.warn(warning);
        }
        Ok(ran.record)
    }

    /// Uploads the files and the log, and commits them with the outcome.
    fn publish(
        &self,
        recorder: &mut Recorder,
        files: Files,
        builder: Option<RunnerId>,
    ) -> Result<Vec<FileName>, JobError> {
        let Self {
            run,
            job,
            publisher,
            ..
        } = self;
        let builder = builder.map(|id| run.runners.fleet().name(id));
        let provenance = publish::provenance(
            job,
            run.night(),
            self.ready.source,
            recorder.attempt(),
            builder,
        );
        let Files {
            packaged, numbered, ..
        } = files;
        let sent = recorder.time(Stage::Upload, || {
            Ok(publisher.send(&*self.shared.snapshot()?, &packaged, &numbered, &provenance)?)
        })?;
        recorder.finish();

        let origin = Origin {
            provenance: &provenance,
            job: Some((&job.record(), recorder.attempt())),
        };
        let published = publisher.commit_sent(self.shared, sent, &packaged, numbered, &origin)?;
        let names = published.map(|files| files.names());
        if names.is_none() {
            let id = &job.id;
            run.events.note(format!(
                "another run finished {id} first, and its files stand"
            ));
        }
        Ok(names.unwrap_or_default())
    }

    fn executor<'s>(&'s self, slot: &'s Slot, log: Arc<Log>) -> Executor<'s> {
        Executor {
            runner: slot.runner(),
            workspace: self.workspace,
            recipe_folder: &self.job.recipe.folder,
            log,
            cancel: self.run.cancel,
            queued: Cell::default(),
        }
    }
}
