//! Runs the `[[test]]` tables of publish.toml, once the rest of the night is there.

use crate::plan::PublishRequest;
use nightwheel_channel::answers::installable_files;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::Path;
use std::time::Instant;

use nightwheel_channel::format::{
    Attempt, CheckRecord, DefinedBy, FileRecord, Gap, GapKind, Manifest, NightState, TestOutcome,
    TestRecord,
};
use nightwheel_channel::{self as channel, Snapshot};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Event, JobId, Name, Platform, ProjectName, Stage, Variant, describe};

use crate::job::error::{Cause, JobError, catch_panic};
use crate::job::night_run::{RunContext, claim};
use crate::job::recorder::Recorder;
use crate::job::stages::test;
use crate::job::steps::executor::Executor;
use crate::job::steps::harness::{self, Harness};
use crate::job::values::Variables;
use crate::plan::{Suite, night_suites, suite_digest};
use crate::runners::{NoRunner, PlatformNeed, RunnerId, Value, Workspace, remove_tree};
use crate::source;

/// One suite, and the files that it is run on.
struct NightTest<'a> {
    run: &'a RunContext<'a>,
    request: Option<&'a PublishRequest>,
    cache: &'a source::SourceContext,
    manifest: &'a Manifest,
    name: &'a Name,
    suite: &'a Suite,
}

/// Runs each suite that has not passed on the night's present files. Returns whether there was any.
///
/// The `request` of a `publish` may choose some of them. An upload has none.
pub fn run_night_tests(
    run: &RunContext,
    request: Option<&PublishRequest>,
    cache: &source::SourceContext,
) -> Result<bool, channel::Error> {
    let record = run.channel.snapshot()?.manifest_or_empty(run.night)?;
    let lets_tests_run = |gap: &Gap| {
        matches!(
            gap.kind,
            GapKind::Untested | GapKind::TestFailed | GapKind::Yanked
        )
    };
    if record.state_by_jobs() != NightState::Complete
        || record.jobs.is_empty() && record.files.is_empty()
        || !record.gaps.iter().all(lets_tests_run)
    {
        return Ok(false);
    }
    // The config has been checked before the run began.
    let suites = night_suites(&run.config.file).unwrap_or_default();
    let mut tests = Vec::from_iter(suites.iter().map(|(name, suite)| NightTest {
        run,
        request,
        cache,
        manifest: &record,
        name,
        suite,
    }));
    tests.retain(|test| test.is_for_this_run() && !test.is_settled(&record));
    let Ok(_) = in_parallel(&tests, run.runners.total_slots(), |test| {
        if let Err(error) = catch_panic(|| test.attempt())
            && error.cause() != Cause::Cancelled
        {
            let why = run.secrets.mask(&describe(&error));
            run.events.error(format!(
                "the night test `{}` could not run: {why}",
                test.name
            ));
        }
        Ok::<_, Infallible>(())
    });
    Ok(!tests.is_empty())
}

impl NightTest<'_> {
    /// A result from another machine stands if this run only closes the night, or has no runner for the suite.
    fn is_for_this_run(&self) -> bool {
        let has_result = self
            .manifest
            .night_test(self.name, suite_digest(self.suite))
            .is_some();
        let is_closing = self.request.is_some_and(|request| request.close);
        let can_do_better = !is_closing && self.runners().is_ok();
        let id = CheckRecord::night_test_id(self.name);
        self.request.is_none_or(|request| request.includes(&id)) && (!has_result || can_do_better)
    }

    fn platform(&self) -> Platform {
        // `night_suites` has checked it.
        let named = self
            .suite
            .cell
            .text("platform")
            .and_then(|text| text.parse().ok());
        named.unwrap_or(self.run.runners.fleet().host)
    }

    fn runners(&self) -> Result<Vec<RunnerId>, NoRunner> {
        let settings = &self.suite.settings;
        let target = PlatformNeed::of_suite(self.platform(), settings);
        self.run
            .runners
            .fleet()
            .runners_for(&settings.steps(), target)
    }

    /// A suite that may fail has done its job once it has run.
    fn is_settled(&self, manifest: &Manifest) -> bool {
        let record = manifest.night_test(self.name, suite_digest(self.suite));
        let result = record.and_then(|record| record.attempt.tests.first());
        result.is_some_and(|result| match result.outcome {
            TestOutcome::Passed => true,
            TestOutcome::Failed => self.suite.settings.allow_failure,
            TestOutcome::NotTested => false,
        })
    }

    /// Runs the suite and records its result.
    fn attempt(&self) -> Result<(), JobError> {
        let Self { run, suite, .. } = self;
        let id: JobId = CheckRecord::night_test_id(self.name).parse()?;
        let is_done = |manifest: &Manifest| self.is_settled(manifest);
        let Some(_lease) = claim(run, None, &id, Some(&is_done), || {})? else {
            return Ok(());
        };
        let inputs = self.manifest.night_test_inputs(suite_digest(suite));
        let workspace = Workspace::open(&run.config.work.workspaces(), &id, inputs)?;
        let mut recorder = Recorder::start(run, &id, None, inputs)?;
        let result = self.run_suite(&mut recorder, &workspace);
        run.runners.release(&workspace);
        workspace.close(false);

        let mut blocking = !suite.settings.allow_failure;
        match result {
            Ok(result) => {
                recorder.note_test(result.clone());
                blocking &= result.outcome != TestOutcome::NotTested;
                if result.outcome != TestOutcome::Passed {
                    recorder.fail(&JobError::NightTest(result));
                }
            }
            Err(error) => recorder.fail(&error),
        }
        recorder.finish();
        recorder.remove_local_log();
        let attempt = recorder.attempt().clone();
        self.report(id, &attempt, blocking);
        let record = CheckRecord {
            recipe: DefinedBy::Config,
            name: self.name.clone(),
            blocking,
            attempt,
        };
        Ok(run.channel.record_check(run.night, &record)?)
    }

    fn report(&self, id: JobId, attempt: &Attempt, blocking: bool) {
        let events = self.run.events;
        events.send(Event::Finished {
            job: id,
            outcome: attempt.outcome,
            seconds: attempt.seconds,
        });
        if let Some(error) = &attempt.error {
            let tail = attempt.tail.iter().map(|line| format!("  {line}"));
            let lines: Vec<String> = std::iter::once(error.clone()).chain(tail).collect();
            if blocking {
                events.error(lines.join("\n"));
            } else {
                events.warn(lines.join("\n"));
            }
        }
    }

    fn run_suite(
        &self,
        recorder: &mut Recorder,
        workspace: &Workspace,
    ) -> Result<TestRecord, JobError> {
        let Self { run, suite, .. } = self;
        let runners = match self.runners() {
            Ok(runners) => runners,
            Err(why) => {
                return Ok(test::record(
                    suite,
                    TestOutcome::NotTested,
                    Some(why.to_string()),
                ));
            }
        };
        let (variables, files) = self.prepare(self.platform(), workspace)?;
        let asked = Instant::now();
        let slot = run.wait_for_slot(&runners)?;
        let harness = self.harness(&files, slot.id(), workspace)?;
        let executor = Executor::new(
            run.cancel,
            &slot,
            workspace,
            run.config.folder(),
            recorder.log(),
        );
        let ran = recorder.time_suite(&suite.name, asked.elapsed(), || {
            test::run_suite(suite, harness.as_ref(), &variables, &executor, run.secrets)
        })?;
        recorder.note_runner(Stage::Test, slot.runner_name(), executor.queued.get());
        for warning in &ran.warnings {
            recorder.warn(warning);
        }
        Ok(ran.record)
    }

    /// Returns `None` unless the suite installs the night's wheels, which are among `files`.
    fn harness(
        &self,
        files: &[FileRecord],
        runner: RunnerId,
        workspace: &Workspace,
    ) -> Result<Option<Harness>, JobError> {
        if !self.suite.settings.install {
            return Ok(None);
        }
        let machine = self.run.runners.fleet().platform_of(runner);
        let mut settings = harness::Settings {
            is_emulated: machine.is_some_and(|it| !it.runs(self.platform())),
            ..harness::Settings::default()
        };
        // A record does not say which libraries were declared, but a Linux file that needs any other has a bare tag.
        for file in files
            .iter()
            .filter(|it| !it.listed.name.has_bare_linux_tag())
        {
            for library in &file.needs.external {
                settings.outside_libraries.insert(library.clone());
                settings.external_patterns.extend(library.parse());
            }
        }
        Ok(Some(Harness::write(
            workspace, self.suite, None, &settings,
        )?))
    }

    /// Copies the config's folder and the night's files. Returns the variables that the suite gets, and those files.
    fn prepare(
        &self,
        platform: Platform,
        workspace: &Workspace,
    ) -> Result<(Variables, Vec<FileRecord>), JobError> {
        let Self {
            run,
            suite,
            manifest,
            ..
        } = self;
        let variant: Option<Variant> = match suite.cell.text("variant") {
            None => manifest.default_variant.clone(),
            Some("") => None,
            Some(variant) => Some(variant.parse()?),
        };
        let machine = (!suite.settings.cross).then_some(platform);
        let files = files_for(
            &run.channel.snapshot()?,
            manifest,
            machine,
            variant.as_ref(),
        )?;
        let index = workspace.root.join("index");
        if !workspace.resumed {
            source::copy_project(run.config.folder(), &workspace.source(), self.cache)?;
            write_index(run, &files, &index)?;
        }

        let listed = files.iter().map(|file| &file.listed);
        let wheels = listed.filter(|file| file.name.is_wheel());
        let projects: BTreeSet<String> =
            wheels.map(|file| file.name.project().to_string()).collect();
        let mut variables = Variables::default();
        variables.set_text("NIGHTLY_DATE", run.night);
        variables.set_text("NIGHTLY_PROJECTS", Vec::from_iter(projects).join(" "));
        variables.set("NIGHTLY_INDEX", Value::Input(index.clone()));
        variables.set("ARTIFACTS_DIR", Value::Input(index));
        variables.set_text("PLATFORM", platform);
        variables.set_text("VARIANT", variant.as_ref().map_or("", Variant::as_str));
        variables.set_cell(&suite.cell);
        Ok((variables, files))
    }
}

/// Returns the files of the night that a machine of this platform gets from the index of `variant`.
/// With no platform, it returns those of every platform.
fn files_for(
    snapshot: &Snapshot,
    manifest: &Manifest,
    platform: Option<Platform>,
    variant: Option<&Variant>,
) -> Result<Vec<FileRecord>, JobError> {
    let mut files = installable_files(snapshot, manifest)?;
    files.retain(|FileRecord { listed, .. }| {
        listed.is_in_index_of(variant) && platform.is_none_or(|it| listed.runs_on(it))
    });
    Ok(files)
}

/// Downloads the files into `folder`, and gives each project a page there, as PEP 503 describes.
pub(crate) fn write_index(
    run: &RunContext,
    files: &[FileRecord],
    folder: &Path,
) -> Result<(), JobError> {
    remove_tree(folder)?;
    fs_err::create_dir_all(folder)?;
    let mut links: BTreeMap<ProjectName, Vec<String>> = BTreeMap::new();
    for FileRecord { listed: file, .. } in files {
        let name = file.name.to_string();
        let store = &run.channel.store;
        store.download(&file.key(), file.sha256, &folder.join(&name), run.cancel)?;
        if file.name.file_kind().in_index() {
            // A file's name has no character that HTML would need escaped.
            let link = format!("<a href=\"../{name}#sha256={}\">{name}</a>", file.sha256);
            links.entry(file.name.project()).or_default().push(link);
        }
    }
    for (project, links) in links {
        let own_folder = folder.join(project.as_str());
        fs_err::create_dir_all(&own_folder)?;
        let page = format!("<!DOCTYPE html>\n{}\n", links.join("\n"));
        fs_err::write(own_folder.join("index.html"), page)?;
    }
    Ok(())
}
