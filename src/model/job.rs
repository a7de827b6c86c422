//! What a night records about each job.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Digest, JobId, Key, Name, Platform, Revision, Timestamp, Variant};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Planned, and not yet reported.
    Pending,
    /// Built, proved, tested where that was possible, and published.
    Ok,
    /// Its inputs were those of an earlier night, so nothing was built.
    Unchanged,
    Failed,
    /// Stopped by a signal.
    Cancelled,
}

impl Outcome {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Ok | Self::Unchanged)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Ok => "ok",
            Self::Unchanged => "unchanged",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Source,
    Check,
    Build,
    Package,
    Test,
    Upload,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StageTime {
    pub stage: Stage,
    /// The test suite, for a test stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    pub runner: String,
    pub started: Timestamp,
    /// Seconds spent waiting for a slot or in a queue, before `started`.
    pub waited: f64,
    pub seconds: f64,
}

impl StageTime {
    /// Notes that the stage ran on `runner`, and spent its first part in that runner's queue.
    pub fn move_to(&mut self, runner: String, queued: std::time::Duration) {
        self.runner = runner;
        self.started += queued;
        self.waited += queued.as_secs_f64();
        self.seconds = (self.seconds - queued.as_secs_f64()).max(0.0);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestOutcome {
    Passed,
    Failed,
    #[serde(rename = "not tested")]
    NotTested,
}

impl fmt::Display for TestOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::NotTested => "not tested",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestRecord {
    pub name: String,
    pub outcome: TestOutcome,
    /// Why it failed or was not run, or that it needed a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
    /// The digest of the suite's settings. A pass holds only while they stay the same.
    pub definition: Digest,
}

/// One try at a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub outcome: Outcome,
    pub started: Timestamp,
    pub seconds: f64,
    pub commit: Option<Revision>,
    pub log: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The log's last lines, if the attempt failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tail: Vec<String>,
    #[serde(default)]
    pub stages: Vec<StageTime>,
    #[serde(default)]
    pub tests: Vec<TestRecord>,
    /// The digest of everything that the build depends on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// The earlier night whose output stood in for a build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<super::Night>,
}

impl Attempt {
    /// How long it ran, without waiting, and at least one.
    pub fn whole_seconds(&self) -> u64 {
        let waited: f64 = self.stages.iter().skip(1).map(|stage| stage.waited).sum();
        std::time::Duration::try_from_secs_f64(self.seconds - waited)
            .unwrap_or_default()
            .as_secs()
            .max(1)
    }

    pub fn new(outcome: Outcome, started: Timestamp) -> Self {
        Self {
            outcome,
            started,
            seconds: 0.0,
            commit: None,
            log: None,
            error: None,
            tail: Vec::new(),
            stages: Vec::new(),
            tests: Vec::new(),
            inputs: None,
            reused: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    pub recipe: Name,
    pub platform: Platform,
    pub variant: Option<Variant>,
    pub outcome: Outcome,
    /// Jobs whose files this one was built from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<JobId>,
    /// How many seconds its last build before this night took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_seconds: Option<u64>,
    /// Oldest first.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
}

impl JobRecord {
    const MAX_ATTEMPTS: usize = 20;

    /// Records an attempt unless it is there already. A full list loses its oldest failure.
    pub(super) fn add_attempt(&mut self, attempt: &Attempt) {
        if self.attempts.contains(attempt) {
            return;
        }
        if attempt.outcome.is_success() || !self.outcome.is_success() {
            self.outcome = attempt.outcome;
        }
        self.attempts.push(attempt.clone());
        if self.attempts.len() > Self::MAX_ATTEMPTS {
            let is_failure = |attempt: &Attempt| !attempt.outcome.is_success();
            let oldest_failure = self.attempts.iter().position(is_failure);
            self.attempts.remove(oldest_failure.unwrap_or(0));
        }
    }

    /// The attempt that decided the outcome.
    pub fn result(&self) -> Option<&Attempt> {
        self.attempts
            .iter()
            .rev()
            .find(|attempt| attempt.outcome == self.outcome)
    }

    /// Whether the job succeeded only after it had failed.
    pub fn retried(&self) -> bool {
        let mut before = self
            .attempts
            .iter()
            .take_while(|attempt| !attempt.outcome.is_success());
        self.outcome.is_success() && before.any(|attempt| attempt.outcome == Outcome::Failed)
    }
}

/// A recipe's `[[check]]`, which runs once per night and commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckRecord {
    pub recipe: Name,
    pub name: Name,
    pub blocking: bool,
    #[serde(flatten)]
    pub attempt: Attempt,
}
