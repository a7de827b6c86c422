//! Progress messages, sent by the code that does the work to the code that prints.

use std::fmt;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::{BestEffort, JobId, Outcome, Stage};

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

/// Puts an error into words: what happened, and then what to do.
pub fn describe(error: &dyn miette::Diagnostic) -> String {
    Explanation::of(error).to_text()
}

/// An error or a warning in words. It is for showing and storing, and never for deciding.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("{what}")]
pub struct Explanation {
    pub what: String,
    /// What to do about it.
    #[help]
    pub hint: Option<String>,
}

impl Explanation {
    const HINT_SEPARATOR: &str = "\n\nhint: ";

    pub fn new(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            hint: Some(hint.into()),
        }
    }

    /// An explanation with no hint.
    pub fn bare(what: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            hint: None,
        }
    }

    /// Puts `context` and a colon before what happened.
    pub fn prefixed(mut self, context: impl fmt::Display) -> Self {
        self.what = format!("{context}: {}", self.what);
        self
    }

    pub fn of(error: &dyn miette::Diagnostic) -> Self {
        Self {
            what: error.to_string(),
            hint: error.help().map(|hint| hint.to_string()),
        }
    }

    /// Reads the `error` field of a record, which stores both parts in one string.
    pub fn from_record(text: &str) -> Self {
        match text.split_once(Self::HINT_SEPARATOR) {
            Some((what, hint)) => Self::new(what, hint),
            None => Self::bare(text),
        }
    }

    /// Returns both parts as one text, as messages show them and records store them.
    pub fn to_text(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}{}{hint}", self.what, Self::HINT_SEPARATOR),
            None => self.what.clone(),
        }
    }
}

/// Returns the first line of a message, for a table or a one-line note.
pub fn first_line(message: &impl fmt::Display) -> String {
    let text = message.to_string();
    text.lines().next().unwrap_or_default().to_owned()
}
