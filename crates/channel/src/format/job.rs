//! What a night records about each job.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use nightwheel_core::{
    Digest, JobId, Key, Name, Night, Outcome, ParseError, Platform, Revision, Stage, Timestamp,
    Variant,
};
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::BuildEnvironment;

/// When and where one stage ran.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StageTime {
    /// Which stage it was.
    pub stage: Stage,
    /// The test suite, for a test stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// The name of the runner that ran it.
    pub runner: String,
    /// When it started to run.
    pub started: Timestamp,
    /// Seconds spent waiting for a slot or in a queue, before `started`.
    pub waited: f64,
    /// How long it ran.
    pub seconds: f64,
}

impl StageTime {
    /// Records that the stage ran on `runner`, and that its first `queued` was spent in that
    /// runner's queue.
    pub fn move_to(&mut self, runner: String, queued: Duration) {
        self.runner = runner;
        self.started += queued;
        self.waited += queued.as_secs_f64();
        self.seconds = (self.seconds - queued.as_secs_f64()).max(0.0);
    }
}

/// How a test suite ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TestOutcome {
    /// The suite ran and succeeded.
    Passed,
    /// The suite ran and failed.
    Failed,
    /// The suite did not run.
    #[serde(rename = "not tested")]
    #[strum(to_string = "not tested")]
    NotTested,
}

/// The result of one test suite in one attempt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestRecord {
    /// The suite's name.
    pub name: String,
    /// How it ended.
    pub outcome: TestOutcome,
    /// Why it failed or was not run, or that it needed a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Whether the files are published even if the suite fails.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
    /// The digest of the suite's settings. A pass counts only while they stay the same.
    pub definition: Digest,
}

/// One try at a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// How the attempt ended.
    pub outcome: Outcome,
    /// When it started.
    pub started: Timestamp,
    /// How long it took, including the waits between its stages.
    pub seconds: f64,
    /// The source that it built.
    pub commit: Option<Revision>,
    /// The key of its log.
    pub log: Option<Key>,
    /// Why it failed, for people to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The log's last lines, if the attempt failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tail: Vec<String>,
    /// The stages that it reached, in order.
    #[serde(default)]
    pub stages: Vec<StageTime>,
    /// The results of the job's test suites.
    #[serde(default)]
    pub tests: Vec<TestRecord>,
    /// The digest of everything that the build depends on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// The earlier night whose files were reused instead of building.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Night>,
    /// What its files were built with, on this night or on that earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<BuildEnvironment>,
}

impl Attempt {
    /// Returns how many seconds it ran, not counting waits. The result is at least 1.
    pub(crate) fn whole_seconds(&self) -> u64 {
        let waited: f64 = self.stages.iter().skip(1).map(|stage| stage.waited).sum();
        Duration::try_from_secs_f64(self.seconds - waited)
            .unwrap_or_default()
            .as_secs()
            .max(1)
    }

    /// Drops the log, and every text that may quote it.
    pub(super) fn forget_log(&mut self) {
        const REMOVED: &str = "its log was removed";
        self.log = None;
        self.tail.clear();
        let failed_tests = self
            .tests
            .iter_mut()
            .filter(|it| it.outcome == TestOutcome::Failed);
        for text in failed_tests
            .map(|test| &mut test.note)
            .chain([&mut self.error])
            .flatten()
        {
            REMOVED.clone_into(text);
        }
    }

    /// Returns an attempt with nothing recorded yet.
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
            environment: None,
        }
    }
}

/// What defines a job or a check. It is stored as the recipe's name, or as a text that stands in for one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub enum DefinedBy {
    Recipe(Name),
    /// The job runs elsewhere, and `upload` brings its files.
    Outside,
    /// The check is a night test of publish.toml.
    Config,
}

impl DefinedBy {
    const OUTSIDE: &str = "outside.job";
    const CONFIG: &str = "publish.toml";

    /// Returns the recipe's name, if it is a recipe.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Recipe(name) => Some(name),
            Self::Outside | Self::Config => None,
        }
    }

    pub fn is(&self, recipe: &Name) -> bool {
        self.name() == Some(recipe)
    }
}

impl FromStr for DefinedBy {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            Self::OUTSIDE => Ok(Self::Outside),
            Self::CONFIG => Ok(Self::Config),
            _ => text.parse().map(Self::Recipe),
        }
    }
}

impl fmt::Display for DefinedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Recipe(name) => name.as_str(),
            Self::Outside => Self::OUTSIDE,
            Self::Config => Self::CONFIG,
        })
    }
}

/// A job's entry in its night's manifest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    /// The job's name.
    pub id: JobId,
    /// The recipe that defines it.
    pub recipe: DefinedBy,
    /// The platform that it builds for.
    pub platform: Platform,
    /// The variant that it builds.
    pub variant: Option<Variant>,
    /// The outcome of its last successful attempt, or else of its last attempt.
    pub outcome: Outcome,
    /// Jobs whose files this one was built from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<JobId>,
    /// How many seconds its last build before this night took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_seconds: Option<u64>,
    /// Its attempts, oldest first.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
}

impl JobRecord {
    /// Returns the record of a job that runs elsewhere, and whose files `upload` brings.
    pub fn outside(id: JobId, platform: Platform, variant: Option<Variant>) -> Self {
        Self {
            id,
            recipe: DefinedBy::Outside,
            platform,
            variant,
            outcome: Outcome::Pending,
            needs: Vec::new(),
            earlier_seconds: None,
            attempts: Vec::new(),
        }
    }

    pub fn is_outside(&self) -> bool {
        self.recipe == DefinedBy::Outside
    }

    /// Returns the last successful attempt that had started by `time`.
    pub fn success_before(&self, time: Timestamp) -> Option<&Attempt> {
        let mut attempts = self.attempts.iter();
        attempts.rfind(|attempt| attempt.outcome.is_success() && attempt.started <= time)
    }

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

    /// Returns the attempt that decided the outcome.
    pub fn result(&self) -> Option<&Attempt> {
        self.attempts
            .iter()
            .rev()
            .find(|attempt| attempt.outcome == self.outcome)
    }

    /// Whether the job has succeeded, but with another source than `pin`.
    pub fn is_behind(&self, pin: &Revision) -> bool {
        let success = self.result().filter(|_| self.outcome.is_success());
        success.is_some_and(|attempt| attempt.commit.as_ref() != Some(pin))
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
    /// The recipe that defines the check.
    pub recipe: DefinedBy,
    /// The check's name.
    pub name: Name,
    /// Whether a failure stops the recipe's jobs.
    pub blocking: bool,
    /// How the check went.
    #[serde(flatten)]
    pub attempt: Attempt,
}

impl CheckRecord {
    /// Returns the id under which a night test's progress and log are shown.
    pub fn night_test_id(name: &Name) -> String {
        format!("night.{name}")
    }

    /// Returns the id that `logs` takes.
    pub fn id(&self) -> String {
        if self.is_night_test() {
            Self::night_test_id(&self.name)
        } else {
            format!("{}.{}", self.recipe, self.name)
        }
    }

    pub fn is_night_test(&self) -> bool {
        self.recipe == DefinedBy::Config
    }
}
