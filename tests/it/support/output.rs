//! Assertions about a finished command.
//!
//! Results go to standard output. Errors, warnings, notes and progress go to standard error.

use serde_json::Value;

/// A finished command's exit code, standard output and standard error.
#[derive(Debug)]
pub(crate) struct Output {
    /// The exit code, or -1 if a signal ended the command.
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Output {
    /// Expects this exit code, and no panic.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert!(
            self.code == code && !self.err.contains("panicked"),
            "expected exit code {code}\n{self}"
        );
        self
    }

    /// Expects `text` on standard output.
    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(
            self.out.contains(text),
            "expected `{text}` on standard output\n{self}"
        );
        self
    }

    /// Expects something on standard output, but not `text`.
    #[track_caller]
    pub(crate) fn omits(self, text: &str) -> Self {
        assert!(
            !self.out.is_empty() && !self.out.contains(text),
            "expected standard output without `{text}`\n{self}"
        );
        self
    }

    /// Expects `text` on standard error.
    #[track_caller]
    pub(crate) fn warns(self, text: &str) -> Self {
        assert!(
            self.err.contains(text),
            "expected `{text}` on standard error\n{self}"
        );
        self
    }

    /// Parses standard output.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        match serde_json::from_str(&self.out) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON on standard output: {error}\n{self}"),
        }
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { code, out, err } = self;
        write!(f, "exit code {code}\n--- stdout\n{out}--- stderr\n{err}")
    }
}

/// Hides what varies between runs from this thread's snapshots, until the result is dropped.
#[must_use]
pub(crate) fn filter_snapshots() -> impl Sized {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"\S*/\.tmp\w{6}", "[ROOT]");
    settings.add_filter(r"127\.0\.0\.1:\d+", "[ADDRESS]");
    settings.add_filter(r"\b[0-9a-f]{12,64}\b", "[HASH]");
    settings.add_filter(r"\d+ -> \d+ bytes", "[OLD] -> [NEW] bytes");
    settings.bind_to_scope()
}
