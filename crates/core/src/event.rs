//! Progress messages, and the stages and outcomes of a job that they report.

use crate::describe;
use std::sync::mpsc::{Receiver, Sender, channel};

use serde::{Deserialize, Serialize};

use crate::{BestEffort, JobId};

/// Something that happened during a run.
#[derive(Debug, Clone)]
pub enum Event {
    /// Shown unless `-q` is given.
    Note(String),
    /// Shown with `-v`.
    Detail(String),
    /// Something that may be a mistake. Shown unless `-q` is given.
    Warning(String),
    /// A failure that does not end the run. Always shown.
    Error(String),
    /// A job has begun a stage.
    Stage { job: JobId, stage: Stage },
    /// Dropped by the listener once all earlier events are shown.
    Flush(Sender<()>),
    /// A line of a job's log.
    Output { job: JobId, line: String },
    /// A job has ended.
    Finished {
        job: JobId,
        outcome: Outcome,
        seconds: f64,
    },
}

/// The sending end of a stream of events. The default one discards them.
#[derive(Debug, Clone, Default)]
pub struct Events(Option<Sender<Event>>);

impl Events {
    pub fn channel() -> (Self, Receiver<Event>) {
        let (sender, receiver) = channel();
        (Self(Some(sender)), receiver)
    }

    pub fn send(&self, event: Event) {
        if let Some(sender) = &self.0 {
            sender
                .send(event)
                .best_effort("work goes on when nobody listens");
        }
    }

    /// Waits until what was sent so far has been shown.
    pub fn flush(&self) {
        let (done, until_done) = channel();
        self.send(Event::Flush(done));
        // The listener never sends; it drops the sender, which ends this loop.
        for () in until_done {}
    }

    pub fn note(&self, text: impl Into<String>) {
        self.send(Event::Note(text.into()));
    }

    pub fn detail(&self, text: impl Into<String>) {
        self.send(Event::Detail(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.send(Event::Warning(text.into()));
    }

    pub fn error(&self, text: impl Into<String>) {
        self.send(Event::Error(text.into()));
    }

    /// Sends a typed warning, with its hint.
    pub fn warn_about(&self, warning: &dyn miette::Diagnostic) {
        self.warn(describe(warning));
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
    /// Whether the job needs no further attempt.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Ok | Self::Unchanged)
    }
}

/// A part of an attempt that is timed on its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// Checking out the source.
    Source,
    /// Running a recipe's `[[check]]`.
    Check,
    /// Running the build's steps.
    Build,
    /// Auditing and packaging the build's outputs.
    Package,
    /// Running a test suite.
    Test,
    /// Uploading and committing the files.
    Upload,
}
