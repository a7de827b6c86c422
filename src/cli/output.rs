//! Writes results to standard output.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use nightwheel_core::Events;
use serde::Serialize;

/// Standard output, in the form that the global options ask for.
pub(super) struct Output {
    pub(super) json: bool,
    pub(super) verbose: bool,
    quiet: bool,
    events: Events,
    /// Whether a result could not be written.
    failed: AtomicBool,
}

/// Replaces control characters. Names and commit messages are other people's text, and must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' && c != '\t',
        "\u{fffd}",
    )
}

impl Output {
    pub(super) fn new(json: bool, quiet: bool, verbose: bool, events: Events) -> Self {
        Self {
            json,
            verbose,
            quiet,
            events,
            failed: AtomicBool::new(false),
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Writes bytes as they are. A closed pipe is the reader's choice, and no error.
    pub(super) fn raw(&self, bytes: &[u8]) {
        self.events.flush();
        let mut stdout = io::stdout();
        if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            self.events
                .error(format!("cannot write the result: {error}"));
            self.failed.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn write_json(&self, value: &impl Serialize) {
        self.raw(nightwheel_channel::site::json(value).as_bytes());
    }

    /// Prints what the user asked to see: `value` with `--json`, and else the `lines`.
    pub(super) fn answer(&self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>) {
        if self.json {
            return self.write_json(value);
        }
        let text: String = lines().iter().map(|line| printable(line) + "\n").collect();
        self.raw(text.as_bytes());
    }

    /// Prints lines unless JSON is asked for. `-q` drops them if they are `dispensable`.
    pub(super) fn text(&self, dispensable: bool, lines: impl Iterator<Item = String>) {
        if !(self.json || (self.quiet && dispensable)) {
            self.answer(&(), || lines.collect());
        }
    }

    /// Prints how some work went, in the same way. `-q` drops the lines if all is `ok`.
    pub(super) fn outcome(
        &self,
        value: &impl Serialize,
        ok: bool,
        lines: impl FnOnce() -> Vec<String>,
    ) {
        if self.json || !(self.quiet && ok) {
            self.answer(value, lines);
        }
    }
}
