//! One attempt at a job. [`Stages::run`] is the whole of it, from top to bottom.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::cache::BuildCache;
use super::error::{Cause, catch_panic};
use super::executor::Executor;
use super::recorder::Recorder;
use super::stages::{build, checkout, package, publish, test};
use super::values::Checkout;
use super::{JobError, JobReport, NightRun, ReadyJob};
use crate::channel::publisher::{Numbered, Packaged, Publisher};
use crate::model::{
    Artifact, Digest, FileName, Night, Outcome, Stage, TestOutcome, TestRecord, describe,
};
use crate::package::{Package, Stamp};
use crate::planner::{Job, Reason, Suite};
use crate::runners::{RunnerId, Slot, Target, Workspace};

/// An attempt that has been recorded in the channel.
pub(super) struct Ended {
    pub(super) report: JobReport,
    pub(super) error: Option<JobError>,
}

/// Makes one attempt, and records it whether it succeeds or fails.
/// An error means that it could not even begin. The job has `waited` for `slot` so far.
pub(super) fn attempt(
    run: &NightRun,
    ready: ReadyJob,
    slot: Option<Slot>,
    waited: Duration,
) -> Result<Ended, JobError> {
    let job = ready.job();
    let start = Instant::now();
    let work = Digest::of(format!("{} {}", run.night(), ready.key));
    let workspace = Workspace::open(&run.work_folder("jobs"), &job.id, work)?;
    let slot = slot_for_build(run, &ready.planned.runners, &workspace, slot)?;
    let mut recorder = Recorder::start(run, &job.id, &ready.source.source.revision, ready.key)?;

    let stages = Stages::new(run, ready, &workspace);
    let result = catch_panic(|| stages.run(&mut recorder, slot, waited + start.elapsed()));
    let (files, error) = match result {
        Ok(files) => {
            recorder.remove_local_log();
            (files, None)
        }
        Err(error) => {
            record_failure(run, job, &mut recorder, &error);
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

fn record_failure(run: &NightRun, job: &Job, recorder: &mut Recorder, error: &JobError) {
    recorder.fail(error);
    recorder.finish();
    let attempts = [(job.record(), recorder.attempt().clone())];
    if let Err(error) = run.channel.record_attempts(run.night(), &attempts) {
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
struct Stages<'a> {
    run: &'a NightRun<'a>,
    ready: ReadyJob<'a>,
    job: &'a Job,
    workspace: &'a Workspace,
    stamp: Stamp,
    cache: BuildCache<'a>,
    publisher: Publisher<'a>,
}

impl<'a> Stages<'a> {
    fn new(run: &'a NightRun<'a>, ready: ReadyJob<'a>, workspace: &'a Workspace) -> Self {
        let job = ready.job();
        let night = run.night();
        Self {
            run,
            ready,
            job,
            workspace,
            stamp: package::stamp(job, night, &ready.source.source.revision),
            cache: BuildCache::new(
                run.channel,
                &run.work_folder("built"),
                night,
                job,
                ready.key,
            ),
            publisher: Publisher {
                channel: run.channel,
                night,
                force: run.request.force,
                folder: workspace.root.join("packaged"),
                // Other jobs are using the other cores.
                threads: 1,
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
        let files = recorder.time(Stage::Package, || self.write(packages))?;
        self.cache.keep_locally(&files.packaged.files)?;

        self.test(recorder, &build, &files)?;

        if !self.job.publishes() {
            // Jobs that need this one find its files there.
            self.cache
                .stage(&files.packaged.files, &recorder.attempt().tests)?;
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
            package::restamp(&files, &self.stamp, self.run.cancel)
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

    /// Checks out, builds and audits. The slot is freed as soon as the build's steps have ended.
    fn build(
        &self,
        recorder: &mut Recorder,
        slot: Slot,
        waited: Duration,
    ) -> Result<Audited, JobError> {
        let checkout = self.checkout(recorder);
        recorder.note_wait(waited);
        let checkout = checkout?;

        let executor = self.executor(&slot, recorder);
        let outputs = recorder.time(Stage::Build, || {
            build::build(self.job, &checkout, &executor)
        });
        recorder.note_runner(Stage::Build, slot.runner_name(), executor.queued.get());
        let runner = slot.id();
        drop(slot);
        let outputs = outputs?;

        let packages = recorder.time(Stage::Package, || {
            let scratch = self.workspace.root.join("made");
            package::package(&outputs, &self.stamp, &scratch, self.run.cancel)
        })?;
        for warning in packages.iter().flat_map(|package| &package.warnings) {
            recorder.warn(warning);
        }
        let build = Build::Fresh { runner, checkout };
        Ok(Audited { packages, build })
    }

    fn checkout(&self, recorder: &mut Recorder) -> Result<Checkout, JobError> {
        let run = self.run;
        let jobs = run.agenda.jobs.iter().map(|planned| &planned.job);
        let inputs = checkout::Inputs {
            source: self.ready.source,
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
        let snapshot = self.run.channel.snapshot()?;
        let packaged = self
            .publisher
            .write(&snapshot, packages, &self.run.upcoming_wheels)?;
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
        let artifacts = &files.packaged.files;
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
        files: &[Artifact],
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
        let executor = self.executor(&slot, recorder);
        let result = recorder.time_suite(&suite.name, asked.elapsed(), || {
            test::run_suite(self.job, suite, &variables, &executor, self.run.secrets)
        });
        recorder.note_runner(Stage::Test, slot.runner_name(), executor.queued.get());
        result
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
        recorder.time(Stage::Upload, || {
            Ok(publisher.send(&files.numbered, &provenance)?)
        })?;
        recorder.finish();

        let attempt = recorder.attempt();
        let Files {
            packaged, numbered, ..
        } = files;
        let names = publish::publish(job, attempt, &provenance, publisher, &packaged, numbered)?;
        if names.is_none() {
            let id = &job.id;
            run.events.note(format!(
                "another run finished {id} first, and its files stand"
            ));
        }
        Ok(names.unwrap_or_default())
    }

    fn executor<'s>(&'s self, slot: &'s Slot, recorder: &Recorder) -> Executor<'s> {
        Executor {
            runner: slot.runner(),
            workspace: self.workspace,
            recipe: &self.job.recipe,
            log: recorder.log(),
            cancel: self.run.cancel,
            queued: Cell::default(),
        }
    }
}
