//! What all errors have in common: how they are put into words or ignored, and the error of every parser.

use std::fmt;
/// Text that is not valid for the type that it was parsed as.
#[derive(Debug, Clone, thiserror::Error, miette::Diagnostic)]
#[error("`{}` is not {what}: {fix}", text.escape_debug())]
pub struct ParseError {
    text: String,
    what: &'static str,
    fix: String,
}

impl ParseError {
    /// Returns an error that reads "`text` is not `what`: `fix`". Long text is cut short.
    pub fn new(text: &str, what: &'static str, fix: impl Into<String>) -> Self {
        Self {
            text: text.chars().take(300).collect(),
            what,
            fix: fix.into(),
        }
    }
}

/// Lets a `Result` be dropped on purpose.
pub trait BestEffort {
    /// Ignores an error. `reason` says why that is safe.
    fn best_effort(self, reason: &'static str);
}

impl<T, E: std::fmt::Display> BestEffort for Result<T, E> {
    fn best_effort(self, reason: &'static str) {
        if let Err(error) = self {
            tracing::debug!(%error, reason, "ignored an error");
        }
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
