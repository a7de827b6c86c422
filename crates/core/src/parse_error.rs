//! The error of every parser in the model.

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
