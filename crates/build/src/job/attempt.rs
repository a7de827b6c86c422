//! One attempt at a job. [`Stages::run`] is the whole of it, from top to bottom.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nightwheel_channel::SharedNight;
use nightwheel_channel::format::BuildEnvironment;
use nightwheel_channel::publisher::{Numbered, Origin, Packaged, Publisher, check_not_removed};
use nightwheel_core::{Digest, FileName, Night, Outcome, Stage, describe, first_line, with_fix};
use nightwheel_package::stamp::{Package, Stamp};

use super::build_machine::BuildMachine;
use super::build_tree::BuildTree;
use super::bundler::Bundler;
use super::cache::{BuildCache, Place};
use super::error::{Cause, catch_panic};
use super::executor::Executor;
use super::probe::Probe;
use super::recorder::Recorder;
use super::stages::{build, checkout, package, publish, test};
use super::suites::Suites;
use super::values::{Build, Checkout};
use super::{JobError, JobReport, NightRun, ReadyJob, job_libraries};
use crate::plan::{Job, Reason, Suite};
use crate::runners::{Log, RunnerId, Slot, Workspace};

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
    let jobs = run.config.work.workspaces();
    let mut workspace =
        Workspace::open_keeping_build(&jobs, job.id.as_str(), work, |root| tree.is_in(root))?;
    let slot = slot_for_build(run, &ready.planned.runners, &workspace, slot)?;
    if workspace.has_build {
        let probe = Probe {
            run,
            ready,
            workspace: &workspace,
            slot: &slot,
        };
        let change = probe.change_since(BuildTree::environment(&workspace).as_ref());
        if !matches!(change, Ok(None)) {
            workspace.discard_build()?;
        }
    }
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
    if error.repeats_removed_contents() {
        recorder.finish_without_log();
    } else {
        recorder.finish();
    }
    if let Err(error) = shared.record_attempt(&job.record(), recorder.attempt()) {
        let why = describe(&error);
        run.events
            .error(format!("cannot record that {} failed: {why}", job.id));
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
            cache: BuildCache::new(run.channel, run.staging, night, job, ready.key),
            publisher: Publisher {
                force: run.request.force,
                ..Publisher::new(
                    run.channel,
                    night,
                    run.upcoming,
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
        let reused = match self.unchanged_since() {
            Some(night)
                if self.job.skips_unchanged(&self.run.config.file) || !self.job.has_outputs() =>
            {
                if self.stands_unchanged(night, recorder, &slot)? {
                    return self.publish(recorder, Files::default(), None);
                }
                None
            }
            _ => self.reuse(recorder, &slot)?,
        };
        let Audited { packages, build } = match reused {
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
        self.cache
            .keep_locally(&files.packaged, recorder.attempt())?;
        BuildTree::unmark(self.workspace);

        let suites = Suites {
            run: self.run,
            job: self.job,
            cache: &self.cache,
            build: &build,
            packaged: &files.packaged,
            paths: &files.paths,
            check_out: &|recorder, workspace| self.checkout(recorder, workspace),
        };
        suites.run(recorder, self.workspace)?;

        if !self.job.publishes() {
            // Jobs that need this one find its files there.
            self.cache.stage(&files.packaged, recorder.attempt())?;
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

    fn probe<'s>(&'s self, slot: &'s Slot) -> Probe<'s> {
        Probe {
            run: self.run,
            ready: self.ready,
            workspace: self.workspace,
            slot,
        }
    }

    /// Whether the build of `place`, which had the `earlier` environment, would still come out the same.
    fn is_current(
        &self,
        place: Place,
        earlier: Option<&BuildEnvironment>,
        recorder: &Recorder,
        slot: &Slot,
    ) -> Result<bool, JobError> {
        let change = match self.probe(slot).change_since(earlier) {
            Ok(change) => change,
            // Nothing could be built there either, and the earlier build is of the same source.
            Err(JobError::Runner(error)) if earlier.is_some() => {
                let why = first_line(&error);
                recorder.warn(&format!(
                    "its tools could not be compared with those of {place}: {why}"
                ));
                None
            }
            Err(error) if error.cause() == Cause::Job => Some(first_line(&error)),
            Err(error) => return Err(error),
        };
        if let Some(why) = &change {
            log_unusable(recorder, place, why);
        }
        Ok(change.is_none())
    }

    /// Whether the job's success on `night` stands for this night too, with nothing to publish.
    fn stands_unchanged(
        &self,
        night: Night,
        recorder: &mut Recorder,
        slot: &Slot,
    ) -> Result<bool, JobError> {
        let manifest = self.shared.snapshot()?.manifest(night)?;
        let record = manifest.as_ref().and_then(|it| it.job(&self.job.id));
        let earlier = record.and_then(|it| it.result()?.environment.clone());
        if !self.is_current(Place::Published(night), earlier.as_ref(), recorder, slot)? {
            return Ok(false);
        }
        let line = format!("nothing has changed since {night}");
        recorder.log().line(&line);
        recorder.note_unchanged(night);
        recorder.note_environment(earlier);
        Ok(true)
    }

    /// Takes the packages from the cache. If they are missing or unusable, the job is built.
    fn reuse(&self, recorder: &mut Recorder, slot: &Slot) -> Result<Option<Audited>, JobError> {
        if self.ready.reason == Reason::Forced || !self.job.has_outputs() {
            return Ok(None);
        }
        let Some(hit) = self.cache.find(self.unchanged_since())? else {
            return Ok(None);
        };
        let needs_build_tree =
            |suite: &Suite| suite.settings.needs_build && !test::has_passed(suite, hit.tests());
        if self.job.suites.iter().any(needs_build_tree)
            || !self.is_current(hit.place, hit.environment(), recorder, slot)?
        {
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
                // A published file is no hit once it has been removed.
                if !matches!(hit.place, Place::Published(_)) {
                    check_not_removed(
                        &*self.shared.snapshot()?,
                        &package.name,
                        package.contents()?,
                    )?;
                }
            }
            Ok(packages)
        });
        let place = hit.place;
        let packages = match restamped {
            Ok(packages) => packages,
            Err(error) if error.cause() == Cause::Job => {
                log_unusable(recorder, place, &describe(&error));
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
        recorder.note_environment(hit.environment().cloned());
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
        let checkout = self.checkout(recorder, self.workspace);
        recorder.note_wait(waited);
        let checkout = checkout?;

        let executor = self.executor(&slot, recorder.log());
        let built = recorder.time(Stage::Build, || {
            let environment = self.run_build_steps(&checkout, &executor, &slot)?;
            Ok((build::outputs(self.job, &checkout, &executor)?, environment))
        });
        recorder.note_runner(Stage::Build, slot.runner_name(), executor.queued.get());
        let (runner, log) = (slot.id(), recorder.log());
        let slot = self.job.reworks_files().then_some(slot);
        let note_refusal = |error: &JobError| {
            if error.refuses_outputs() {
                self.tree.mark_refused(self.workspace);
            }
        };
        let (outputs, mut environment) = built.inspect_err(note_refusal)?;

        let packages = recorder.time(Stage::Package, || {
            let scratch = self.workspace.root.join("made");
            let executor = slot.as_ref().map(|slot| self.executor(slot, log.clone()));
            let bundler = executor
                .as_ref()
                .map(|it| Bundler::new(self.job, &checkout, it));
            let mut bundler = bundler.transpose()?;
            let cancel = self.run.cancel;
            let packages =
                package::package(&outputs, &self.stamp, bundler.as_mut(), &scratch, cancel)?;
            if let (Some(bundler), Some(environment)) = (&bundler, &mut environment) {
                environment.libraries = bundler.libraries_of_machine()?;
            }
            drop(slot);
            self.check_libraries(&packages, &checkout, runner, log)?;
            self.with_recipe_options(packages)
        });
        let packages = packages.inspect_err(note_refusal)?;
        for warning in packages.iter().flat_map(|package| &package.warnings) {
            recorder.warn(warning);
        }
        recorder.note_environment(environment);
        let build = Build::Fresh { runner, checkout };
        Ok(Audited { packages, build })
    }

    /// Returns the build's environment, apart from its libraries. With none, the build is not going to be reused.
    fn run_build_steps(
        &self,
        checkout: &Checkout,
        executor: &Executor,
        slot: &Slot,
    ) -> Result<Option<BuildEnvironment>, JobError> {
        if self.workspace.has_build {
            executor.log.line("the build of an earlier try is used, because its steps succeeded; `--force` builds again");
            return Ok(BuildTree::environment(self.workspace));
        }
        let probe = self.probe(slot);
        let note_tools = |asks_machine: bool| {
            if !self.job.settings.build.run.is_empty() {
                let machine = asks_machine.then(|| probe.machine().ok()).flatten();
                let versions = machine.map(|it| it.versions.clone()).unwrap_or_default();
                let tools = &self.run.tools;
                tools.note(&self.job.id, versions, &executor.log, self.workspace);
            }
        };
        if let Err(error) = build::run_steps(self.job, checkout, executor) {
            if error.cause() == Cause::Job {
                // Asking a cluster would mean waiting in its queue once more.
                note_tools(!self.run.runners.fleet().capabilities(slot.id()).resumable);
            }
            return Err(error);
        }
        // A machine that does not answer must not cost the build that it has just made.
        let environment = probe.environment().unwrap_or_default();
        note_tools(environment.is_some());
        self.tree.mark(self.workspace, environment.as_ref())?;
        Ok(environment)
    }

    /// Fails if a package that is to be published needs a library from the job's folders on `runner`.
    fn check_libraries(
        &self,
        packages: &[Package],
        checkout: &Checkout,
        runner: RunnerId,
        log: Arc<Log>,
    ) -> Result<(), JobError> {
        let unsupplied = job_libraries::unsupplied(packages);
        if unsupplied.is_empty() || !self.job.publishes() {
            return Ok(());
        }
        let slot = self.run.wait_for_slot(&[runner])?;
        let executor = self.executor(&slot, log);
        let steps = self.job.settings.build.steps();
        let machine = BuildMachine::new(&self.job.id, &steps, &checkout.variables, &executor);
        job_libraries::check(&unsupplied, &machine)
    }

    /// Applies what a [`Stamp`] does not say: the recipe's version files, and the run's fix.
    fn with_recipe_options(&self, mut packages: Vec<Package>) -> Result<Vec<Package>, JobError> {
        for package in &mut packages {
            package.set_version_files(&self.job.settings.version_file);
            package.set_fix(self.run.request.fix_for(self.job))?;
        }
        Ok(packages)
    }

    fn checkout(
        &self,
        recorder: &mut Recorder,
        workspace: &Workspace,
    ) -> Result<Checkout, JobError> {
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
            downloads: run.config.work.downloads(),
            channel: run.channel,
            staging: run.staging,
        };
        recorder.time(Stage::Source, || {
            checkout::checkout(self.job, run.night(), &inputs, workspace, run.cancel)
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
            run.secrets,
        );
        let Files {
            packaged, numbered, ..
        } = files;
        let sent = recorder.time(Stage::Upload, || {
            Ok(publisher.send(
                &*self.shared.snapshot()?,
                &packaged,
                &numbered,
                &job.id,
                &provenance,
            )?)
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
        Executor::new(self.run, slot, self.workspace, &self.job.recipe.folder, log)
    }
}

fn log_unusable(recorder: &Recorder, place: Place, why: &str) {
    recorder.log().line(&format!(
        "the files of {place} cannot be used, so the job is built: {why}"
    ));
}
