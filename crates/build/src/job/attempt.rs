//! One attempt at a job. [`Stages::run`] is the list of its steps.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use nightwheel_channel::SharedNight;
use nightwheel_channel::{Numbered, Origin, Packaged, Publisher};
use nightwheel_core::{Digest, FileName, Outcome, Stage, describe};
use nightwheel_package::stamp::Package;

use super::builder::{Audited, Builder};
use super::cache::BuildCache;
use super::error::catch_panic;
use super::recorder::Recorder;
use super::reuse::build_tree::BuildTree;
use super::reuse::{Start, Survey};
use super::stages::{package, provenance};
use super::suites::Suites;
use super::{JobError, JobReport, NightRun, ReadyJob};
use crate::plan::Job;
use crate::runners::{RunnerId, Slot, Workspace};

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
    let began = Instant::now();
    let work = Digest::of(format!("{} {}", run.night, ready.key));
    let tree = BuildTree::of(run, ready);
    let jobs = run.config.work.workspaces();
    let mut workspace =
        Workspace::open_keeping_build(&jobs, job.id.as_str(), work, |root| tree.is_in(root))?;
    let slot = slot_for_build(run, &ready.planned.runners, &workspace, slot)?;
    let mut recorder = Recorder::start(
        run,
        &job.id,
        Some(&ready.source.source.revision),
        ready.key.digest(),
    )?;

    let waited = waited + began.elapsed();
    let result = catch_panic(|| {
        let cache = BuildCache::new(run.channel, run.staging, run.night, job, ready.key);
        let survey = Survey {
            run,
            shared,
            ready,
            cache: &cache,
            tree: &tree,
            slot: &slot,
        };
        let start = survey.choose_start(&mut workspace, &recorder)?;
        Stages::new(run, shared, ready, &workspace, &tree, &cache).run(
            start,
            &mut recorder,
            slot,
            waited,
        )
    });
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
    builder: Builder<'a>,
    cache: &'a BuildCache<'a>,
    publisher: Publisher<'a>,
}

impl<'a, 'night> Stages<'a, 'night> {
    fn new(
        run: &'a NightRun<'a>,
        shared: &'a SharedNight<'night>,
        ready: ReadyJob<'a>,
        workspace: &'a Workspace,
        tree: &'a BuildTree,
        cache: &'a BuildCache<'a>,
    ) -> Self {
        let job = ready.job();
        let night = run.night;
        Self {
            run,
            shared,
            ready,
            job,
            workspace,
            builder: Builder::new(run, ready, workspace, tree),
            cache,
            publisher: Publisher {
                // A preview may return to a commit whose files it has yanked.
                force: run.request.force || run.config.is_preview(),
                is_of_job: true,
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
        start: Start,
        recorder: &mut Recorder,
        slot: Slot,
        waited: Duration,
    ) -> Result<Vec<FileName>, JobError> {
        let restamped = match start {
            Start::Keep { night, environment } => {
                recorder
                    .log()
                    .line(&format!("nothing has changed since {night}"));
                recorder.note_unchanged(night);
                recorder.note_environment(environment);
                return self.publish(recorder, Files::default(), None);
            }
            Start::Restamp(hit) => self
                .builder
                .restamp(self.cache, &hit, self.shared, recorder)?,
            Start::Build => None,
        };
        let Audited { packages, build } = match restamped {
            Some(restamped) => {
                drop(slot);
                restamped
            }
            None => self.builder.build(recorder, slot, waited)?,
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
            cache: self.cache,
            build: &build,
            packaged: &files.packaged,
            paths: &files.paths,
            check_out: &|recorder, workspace| self.builder.checkout(recorder, workspace),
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
        let provenance = provenance::provenance(
            job,
            run.night,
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
}
