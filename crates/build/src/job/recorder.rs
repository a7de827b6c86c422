//! Keeps the record of one attempt (its log, the time of each stage and its outcome), and reports how a job ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nightwheel_channel::format::{
    Attempt, BuildEnvironment, JobRecord, Manifest, StageTime, TestOutcome, TestRecord,
};
use nightwheel_core::{
    BestEffort, Digest, Event, FileName, JobId, Key, Night, Outcome, Revision, Stage, Timestamp,
    describe,
};
use serde::Serialize;

use super::{JobError, RunContext};
use crate::plan::Suite;
use crate::runners::Log;

/// Keeps the record of one attempt at a job or a check.
pub(super) struct Recorder<'a> {
    run: &'a RunContext<'a>,
    id: JobId,
    log: Arc<Log>,
    attempt: Attempt,
}

impl<'a> Recorder<'a> {
    /// Opens the log. The attempt counts as a success until [`Self::fail`] is called.
    pub(super) fn start(
        run: &'a RunContext<'a>,
        id: &JobId,
        revision: Option<&Revision>,
        inputs: Digest,
    ) -> std::io::Result<Self> {
        let path = run.config.work.log(run.night, id);
        // A CI system has the project's name and the commit in variables of its own.
        let commit = revision.map(ToString::to_string).unwrap_or_default();
        let mut public = Vec::from_iter(run.recipes.iter().map(|name| name.as_str()));
        public.extend([id.as_str(), &commit, "nightwheel"]);
        let log = Log::create(&path, id, &run.secrets.except(&public), run.events.clone())?;
        let source = revision
            .map(|revision| format!(", from {revision}"))
            .unwrap_or_default();
        log.note(&format!(
            "{id}, night of {}{source}; started {} on {} by nightwheel {}",
            run.night,
            run.channel.clock.now().format("%Y-%m-%d %H:%M:%S UTC"),
            gethostname::gethostname().to_string_lossy(),
            env!("CARGO_PKG_VERSION"),
        ));
        Ok(Self {
            run,
            id: id.clone(),
            log: Arc::new(log),
            attempt: Attempt {
                commit: revision.cloned(),
                inputs: Some(inputs),
                ..Attempt::new(Outcome::Ok, run.channel.clock.now())
            },
        })
    }

    pub(super) fn log(&self) -> Arc<Log> {
        self.log.clone()
    }

    pub(super) fn attempt(&self) -> &Attempt {
        &self.attempt
    }

    /// Announces a stage, runs it and records its time. The same stage twice in a row counts as one.
    pub(super) fn time<T>(
        &mut self,
        stage: Stage,
        work: impl FnOnce() -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        // Files that have passed their tests are worth the short time that is left to upload them.
        if self.run.cancel.is_cancelled() && stage != Stage::Upload {
            return Err(JobError::Cancelled);
        }
        if self
            .attempt
            .stages
            .last()
            .is_none_or(|last| last.stage != stage)
        {
            self.begin(stage, None, Duration::ZERO);
        }
        self.add_time(work)
    }

    /// Does the same for one test suite, which has `waited` for a slot.
    pub(super) fn time_suite<T>(
        &mut self,
        suite: &str,
        waited: Duration,
        work: impl FnOnce() -> T,
    ) -> T {
        self.begin(Stage::Test, Some(suite.to_owned()), waited);
        self.add_time(work)
    }

    fn begin(&mut self, stage: Stage, suite: Option<String>, waited: Duration) {
        let job = self.id.clone();
        self.run.events.send(Event::Stage { job, stage });
        self.attempt.stages.push(StageTime {
            stage,
            suite,
            runner: "local".into(),
            started: self.run.channel.clock.now(),
            waited: waited.as_secs_f64(),
            seconds: 0.0,
        });
    }

    fn add_time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        if let Some(current) = self.attempt.stages.last_mut() {
            current.seconds += start.elapsed().as_secs_f64();
        }
        result
    }

    /// Notes that the `stage` which just ended ran on `runner`, and spent its first part in that runner's queue.
    pub(super) fn note_runner(&mut self, stage: Stage, runner: String, queued: Duration) {
        if let Some(last) = self.attempt.stages.last_mut()
            && last.stage == stage
        {
            last.move_to(runner, queued);
        }
    }

    /// Notes how long the job waited for a slot before its first stage.
    pub(super) fn note_wait(&mut self, waited: Duration) {
        if let Some(first) = self.attempt.stages.first_mut() {
            first.waited = waited.as_secs_f64();
        }
    }

    /// Notes that the job's inputs are those of an earlier night.
    pub(super) fn note_unchanged(&mut self, since: Night) {
        self.attempt.outcome = Outcome::Unchanged;
        self.attempt.reused = Some(since);
    }

    pub(super) fn note_environment(&mut self, environment: Option<BuildEnvironment>) {
        self.attempt.environment = environment;
    }

    pub(super) fn put_tests_in_order_of(&mut self, suites: &[Suite]) {
        let position = |test: &TestRecord| suites.iter().position(|it| it.name == test.name);
        self.attempt.tests.sort_by_key(position);
    }

    pub(super) fn note_test(&mut self, test: TestRecord) {
        let TestRecord { name, outcome, .. } = &test;
        // What matters of a failed suite is its last step, and not what ran before or after it.
        if *outcome == TestOutcome::Failed && !test.allow_failure && self.attempt.tail.is_empty() {
            let mut tail = self.log.tail();
            let last_step = tail.iter().rposition(|line| line.starts_with("$ "));
            self.attempt.tail = tail.split_off(last_step.unwrap_or_default());
        }
        self.log.line(&match &test.note {
            Some(note) => format!("suite `{name}`: {outcome} ({note})"),
            None => format!("suite `{name}`: {outcome}"),
        });
        self.attempt.tests.push(test);
    }

    /// Writes a warning to the log, and shows it.
    pub(super) fn warn(&self, warning: &str) {
        self.log.line(&format!("warning: {warning}"));
        self.run.events.warn(format!("{}: {warning}", self.id));
    }

    pub(super) fn fail(&mut self, error: &JobError) {
        write_failure(self.run, &mut self.attempt, error);
    }

    /// Stops the clock and uploads the log. A log that cannot be uploaded does not fail the job.
    pub(super) fn finish(&mut self) {
        self.stop_clock();
        let Self {
            run,
            id,
            log,
            attempt,
        } = self;
        let tail = log.tail();
        if let Some(error) = &attempt.error {
            if attempt.tail.is_empty() {
                attempt.tail = tail;
            }
            log.line(&format!("error: {error}"));
            // This also writes out what the masker holds back.
            log.tail();
        }
        match run.channel.upload_log(run.night, id, log.path()) {
            Ok(key) => attempt.log = Some(key),
            Err(error) => {
                let path = log.path().display();
                run.events
                    .warn(format!("the log of {id} is only in `{path}`: {error}"));
            }
        }
    }

    /// Stops the clock, and leaves the log on this machine. A build of removed contents may have printed them.
    pub(super) fn finish_without_log(&mut self) {
        self.stop_clock();
        // This writes out what the masker holds back.
        self.log.tail();
        let (id, path) = (&self.id, self.log.path().display());
        self.run.events.warn(format!(
            "the log of {id} may show what was removed, so it is only in `{path}`"
        ));
    }

    fn stop_clock(&mut self) {
        let elapsed = self.run.channel.clock.now() - self.attempt.started;
        self.attempt.seconds = elapsed.as_seconds_f64().max(0.0);
    }

    /// Removes the log from the work folder, if the store has it.
    pub(super) fn remove_local_log(&self) {
        if self.attempt.log.is_some() {
            std::fs::remove_file(self.log.path()).best_effort("old logs are cleaned up");
        }
    }
}

/// Puts an error into words for an attempt's record, with secrets masked.
/// Whatever breaks after the run was told to stop is put down to that.
pub(super) fn write_failure(run: &RunContext, attempt: &mut Attempt, error: &JobError) {
    let error = if run.cancel.deadline_passed() {
        &JobError::Deadline
    } else if run.cancel.is_cancelled() {
        &JobError::Cancelled
    } else {
        error
    };
    attempt.outcome = match error {
        JobError::Cancelled => Outcome::Cancelled,
        _ => Outcome::Failed,
    };
    attempt.error = Some(run.secrets.mask(&describe(error)));
}

/// How one job ended.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct JobReport {
    /// The job's id.
    pub id: JobId,
    /// How it ended.
    pub outcome: Outcome,
    /// Whether this run decided the outcome. If not, an earlier or concurrent run did.
    pub ran: bool,
    /// Whether it succeeded only after it had failed.
    pub retried: bool,
    /// How long the deciding attempt took.
    pub seconds: f64,
    /// The result of each test suite.
    pub tests: Vec<TestRecord>,
    /// The files that it has in the channel.
    pub files: Vec<FileName>,
    /// Why it failed, in words for people.
    pub error: Option<String>,
    /// The last lines of its log, if it failed.
    pub tail: Vec<String>,
    /// Where its log is, relative to the channel's root.
    pub log: Option<Key>,
}

impl JobReport {
    /// Reports an attempt that this run made.
    pub(super) fn of_attempt(id: &JobId, attempt: Attempt, files: Vec<FileName>) -> Self {
        Self {
            id: id.clone(),
            outcome: attempt.outcome,
            ran: true,
            retried: false,
            seconds: attempt.seconds,
            tests: attempt.tests,
            files,
            error: attempt.error,
            tail: attempt.tail,
            log: attempt.log,
        }
    }

    /// Reports a job that this run left alone, as the night's manifest has it.
    #[doc(hidden)]
    pub fn from_manifest(id: &JobId, manifest: Option<&Manifest>) -> Self {
        let record = manifest.and_then(|manifest| manifest.job(id));
        let attempt = match record.and_then(JobRecord::result) {
            Some(attempt) => attempt.clone(),
            None => Attempt::new(Outcome::Pending, Timestamp::default()),
        };
        let files = manifest
            .iter()
            .flat_map(|manifest| &manifest.files)
            .filter(|file| file.job.as_ref() == Some(id))
            .map(|file| file.listed.name.clone());
        Self {
            ran: false,
            retried: record.is_some_and(JobRecord::retried),
            ..Self::of_attempt(id, attempt, files.collect())
        }
    }
}
