//! How one job ended, for whoever started the run.

use nightwheel_channel::format::{Attempt, JobRecord, Manifest, TestRecord};
use nightwheel_core::{FileName, JobId, Key, Outcome, Timestamp};
use serde::Serialize;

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
