//! Progress, sent by the code that works to the code that prints.

use std::sync::mpsc::{Receiver, Sender, channel};

use super::{BestEffort, JobId, Outcome, Stage};

#[derive(Debug, Clone)]
pub enum Event {
    /// Shown unless `-q` is given.
    Note(String),
    /// Shown with `-v`.
    Detail(String),
    Warning(String),
    /// A failure that does not end the run. Always shown.
    Error(String),
    Stage {
        job: JobId,
        stage: Stage,
    },
    /// Dropped by the listener once all earlier events are shown.
    Flush(Sender<()>),
    /// A line of a job's log.
    Output {
        job: JobId,
        line: String,
    },
    Finished {
        job: JobId,
        outcome: Outcome,
        seconds: f64,
    },
}

/// The sending end of the event channel. The default drops what it is given.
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
}

/// An error as people read it: what happened, then what to do.
pub fn describe(error: &dyn miette::Diagnostic) -> String {
    match error.help() {
        Some(hint) => format!("{error}\n\nhint: {hint}"),
        None => error.to_string(),
    }
}
