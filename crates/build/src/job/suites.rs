//! Runs a job's suites on its packaged files, each on a runner and in a folder that suit it.

use std::path::PathBuf;
use std::time::Instant;

use nightwheel_channel::Installing;
use nightwheel_channel::Packaged;
use nightwheel_channel::format::{TestOutcome, TestRecord};
use nightwheel_core::{Platform, Stage};

use super::cache::BuildCache;
use super::recorder::Recorder;
use super::stages::test;
use super::steps::executor::Executor;
use super::steps::harness::{self, Harness};
use super::values::{Build, Checkout};
use super::{JobError, NightRun};
use crate::plan::{Job, Suite, has_passed};
use crate::runners::{NoRunner, PlatformNeed, RunnerId, Workspace};

/// Puts a copy of the job's source into a workspace.
type CheckOut<'a> = dyn Fn(&mut Recorder, &Workspace) -> Result<Checkout, JobError> + 'a;

/// The suites of one attempt, and what they test.
pub(super) struct Suites<'a> {
    pub(super) run: &'a NightRun<'a>,
    pub(super) job: &'a Job,
    pub(super) cache: &'a BuildCache<'a>,
    pub(super) build: &'a Build,
    pub(super) packaged: &'a Packaged,
    /// The packaged files, under the names that they will be published with.
    pub(super) paths: &'a [PathBuf],
    pub(super) check_out: &'a CheckOut<'a>,
}

impl Suites<'_> {
    /// Runs every suite that has not yet passed on this build. One suite's failure stops no other.
    ///
    /// A suite that installs the files runs last, in a new copy of the source, while the build's `workspace` is out of reach.
    pub(super) fn run(
        &self,
        recorder: &mut Recorder,
        workspace: &Workspace,
    ) -> Result<(), JobError> {
        let (as_user, with_build): (Vec<_>, Vec<_>) = self.job.suites.iter().partition(|suite| {
            suite.settings.install && !suite.settings.needs_build && self.job.has_outputs()
        });
        self.run_in(recorder, &with_build, workspace, self.build.checkout())?;
        if !as_user.is_empty() {
            self.run.runners.release(workspace);
            let _hidden = workspace.hide()?;
            let own = workspace.open_beside("suite")?;
            let result = self.run_in(recorder, &as_user, &own, None);
            self.run.runners.release(&own);
            own.close(test::verdict(self.job, &recorder.attempt().tests).is_err());
            recorder.put_tests_in_order_of(&self.job.suites);
            result?;
        }

        let verdict = test::verdict(self.job, &recorder.attempt().tests);
        if matches!(verdict, Err(JobError::TestsFailed(_))) {
            // The next run can then test them again without building.
            self.cache.stage(self.packaged, recorder.attempt())?;
        }
        verdict
    }

    /// If `workspace` has no `checkout` yet, it gets one when a suite needs that.
    fn run_in(
        &self,
        recorder: &mut Recorder,
        suites: &[&Suite],
        workspace: &Workspace,
        checkout: Option<&Checkout>,
    ) -> Result<(), JobError> {
        let mut late_checkout = None;
        for suite in suites {
            let result = match self.runners_for(suite) {
                _ if has_passed(suite, self.build.earlier_tests()) => {
                    let note = "on this same build, earlier".to_owned();
                    test::record(suite, TestOutcome::Passed, Some(note))
                }
                Err(why) => test::record(suite, TestOutcome::NotTested, Some(why.to_string())),
                Ok(runners) => {
                    self.stage_before_remote_test(recorder, &runners)?;
                    let checkout = match (checkout, &mut late_checkout) {
                        (Some(checkout), _) => checkout,
                        (_, Some(checkout)) => checkout,
                        (_, late) => late.insert((self.check_out)(recorder, workspace)?),
                    };
                    self.run_suite(recorder, suite, &runners, workspace, checkout)?
                }
            };
            recorder.note_test(result);
            self.cache.note_tests(self.packaged, recorder.attempt())?;
        }
        Ok(())
    }

    /// The runner that made the build is preferred, because it has the whole build tree.
    fn runners_for(&self, suite: &Suite) -> Result<Vec<RunnerId>, NoRunner> {
        let target = PlatformNeed::of_suite(self.job.platform, &suite.settings);
        let fleet = self.run.runners.fleet();
        let runners = fleet.runners_for(&suite.settings.steps(), target)?;
        Ok(match self.build.runner() {
            Some(builder) if runners.contains(&builder) => vec![builder],
            _ => runners,
        })
    }

    /// A test on another machine may wait long in a queue, so the build is first made safe.
    fn stage_before_remote_test(
        &self,
        recorder: &Recorder,
        runners: &[RunnerId],
    ) -> Result<(), JobError> {
        let fleet = self.run.runners.fleet();
        let is_here = |id: &RunnerId| fleet.capabilities(*id).is_this_machine;
        if runners.iter().all(is_here) {
            return Ok(());
        }
        self.cache.stage(self.packaged, recorder.attempt())
    }

    fn run_suite(
        &self,
        recorder: &mut Recorder,
        suite: &Suite,
        runners: &[RunnerId],
        workspace: &Workspace,
        checkout: &Checkout,
    ) -> Result<TestRecord, JobError> {
        let Self { run, job, .. } = self;
        let variables = test::prepare(suite, checkout, self.paths, workspace)?;
        let asked = Instant::now();
        let slot = run.wait_for_slot(runners)?;
        let waited = asked.elapsed();
        let harness = self.harness(suite, slot.id(), workspace)?;
        let executor = Executor::new(
            run.cancel,
            &slot,
            workspace,
            &job.recipe.folder,
            recorder.log(),
        );
        let result = recorder.time_suite(&suite.name, waited, || {
            test::run_suite(suite, harness.as_ref(), &variables, &executor, run.secrets)
        });
        recorder.note_runner(Stage::Test, slot.runner_name(), executor.queued.get());
        let ran = result?;
        for warning in &ran.warnings {
            recorder.warn(warning);
        }
        Ok(ran.record)
    }

    /// Returns `None` unless the suite installs wheels. Those that they require of the channel are downloaded.
    fn harness(
        &self,
        suite: &Suite,
        runner: RunnerId,
        workspace: &Workspace,
    ) -> Result<Option<Harness>, JobError> {
        let Self { run, job, .. } = self;
        let files = self.packaged.files.iter();
        let wheels = Vec::from_iter(files.filter(|file| file.name.is_wheel()));
        if !suite.settings.install || wheels.is_empty() {
            return Ok(None);
        }
        let machine = run.runners.fleet().platform_of(runner);
        let outside_libraries = wheels.iter().flat_map(|wheel| &wheel.needs.external);
        let external_patterns = job.settings.require.external.iter().flatten();
        let mut settings = harness::Settings {
            is_emulated: !suite.settings.cross && machine.is_some_and(|it| !it.runs(job.platform)),
            outside_libraries: outside_libraries.cloned().collect(),
            external_patterns: external_patterns.cloned().collect(),
            ..harness::Settings::default()
        };
        let installing = Installing {
            wheels,
            night: run.night,
            platform: Some(job.platform)
                .filter(|it| *it != Platform::Any)
                .or(machine),
            variant: job.variant.as_ref(),
        };
        if !installing.requirements().is_empty() {
            let snapshot = run.channel.snapshot()?;
            let required = snapshot.required_wheels(&installing, run.upcoming)?;
            let folder = Harness::siblings_folder(workspace);
            fs_err::create_dir_all(&folder)?;
            for wheel in required.published {
                let (store, path) = (&run.channel.store, folder.join(wheel.name.to_string()));
                store.download(&wheel.key(), wheel.sha256, &path, run.cancel)?;
            }
            settings.awaited = required.awaited;
        }
        let python = job.cell.text("python");
        Ok(Some(Harness::write(workspace, suite, python, &settings)?))
    }
}
