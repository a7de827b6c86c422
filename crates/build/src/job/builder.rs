//! Makes a job's audited packages: by building them, or by restamping the files of a cached build.

use std::sync::Arc;
use std::time::Duration;

use nightwheel_channel::SharedNight;
use nightwheel_channel::check_not_removed;
use nightwheel_channel::format::BuildEnvironment;
use nightwheel_core::{Stage, describe, with_fix};
use nightwheel_package::stamp::{Package, Stamp};

use super::bundler::Bundler;
use super::cache::{BuildCache, CacheHit};
use super::error::Cause;
use super::recorder::Recorder;
use super::reuse::build_tree::BuildTree;
use super::reuse::log_unusable;
use super::reuse::probe::Probe;
use super::stages::{build, checkout, package};
use super::steps::build_machine::{self, BuildMachine};
use super::steps::executor::Executor;
use super::values::{Build, Checkout};
use super::{JobError, NightRun, ReadyJob};
use crate::plan::{Job, Place};
use crate::runners::{Log, RunnerId, Slot, Workspace};

/// A job's packages, and where they came from.
pub(super) struct Audited {
    pub(super) packages: Vec<Package>,
    pub(super) build: Build,
}

/// Runs the stages up to packaging, in one workspace.
pub(super) struct Builder<'a> {
    run: &'a NightRun<'a>,
    ready: ReadyJob<'a>,
    job: &'a Job,
    workspace: &'a Workspace,
    tree: &'a BuildTree,
    stamp: Stamp,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        run: &'a NightRun<'a>,
        ready: ReadyJob<'a>,
        workspace: &'a Workspace,
        tree: &'a BuildTree,
    ) -> Self {
        let job = ready.job();
        Self {
            run,
            ready,
            job,
            workspace,
            tree,
            stamp: package::stamp(job, run.night, ready.source, run.request.fix_for(job)),
        }
    }

    /// Takes the packages from the cache. Returns `None` if they turn out to be unusable, so that the job has to build.
    pub(super) fn restamp(
        &self,
        cache: &BuildCache,
        hit: &CacheHit,
        shared: &SharedNight,
        recorder: &mut Recorder,
    ) -> Result<Option<Audited>, JobError> {
        let restamped = recorder.time(Stage::Package, || {
            let scratch = self.workspace.root.join("reused");
            let files = cache.fetch(hit, &scratch, self.run.cancel)?;
            let packages = package::restamp(self.job, &files, &self.stamp, self.run.cancel)?;
            for package in &packages {
                if let Some(old) = package.members_with_old_version()?.into_iter().next() {
                    return Err(JobError::HoldsOldVersion(old.member));
                }
                // A published file is no hit once it has been removed.
                if !matches!(hit.place, Place::Published(_)) {
                    check_not_removed(&*shared.snapshot()?, &package.name, package.contents()?)?;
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
        if let Some(night) = self.ready.unchanged_since() {
            recorder.note_unchanged(night);
        }
        recorder.note_environment(hit.environment().cloned());
        let tests = hit.tests().to_vec();
        let build = Build::Cached { tests };
        Ok(Some(Audited { packages, build }))
    }

    /// Checks out, builds and audits. The slot is freed as soon as nothing more is needed of the build's machine.
    pub(super) fn build(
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
            Ok(packages)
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
        let unsupplied = build_machine::unsupplied_libraries(packages);
        if unsupplied.is_empty() || !self.job.publishes() {
            return Ok(());
        }
        let slot = self.run.wait_for_slot(&[runner])?;
        let executor = self.executor(&slot, log);
        let steps = self.job.settings.build.steps();
        let machine = BuildMachine::new(&self.job.id, &steps, &checkout.variables, &executor);
        build_machine::check_not_in_job_folders(&unsupplied, &machine)
    }

    pub(super) fn checkout(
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
            checkout::checkout(self.job, run.night, &inputs, workspace, run.cancel)
        })
    }

    fn probe<'s>(&'s self, slot: &'s Slot) -> Probe<'s> {
        Probe {
            run: self.run,
            ready: self.ready,
            workspace: self.workspace,
            slot,
        }
    }

    fn executor<'s>(&'s self, slot: &'s Slot, log: Arc<Log>) -> Executor<'s> {
        Executor::new(
            self.run.cancel,
            slot,
            self.workspace,
            &self.job.recipe.folder,
            log,
        )
    }
}
