//! What can be wrong with a config or a recipe.

use std::path::PathBuf;

/// The name of a project's config file.
pub const FILE_NAME: &str = "publish.toml";

/// Why a config or a recipe cannot be used.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("there is no `{FILE_NAME}` in `{}` or a folder above it", from.display())]
    #[diagnostic(help("run `nightwheel init` to make one, or name one with `--config`"))]
    NotFound { from: PathBuf },
    #[error("cannot read `{}`: {cause}", path.display())]
    #[diagnostic(help(
        "check its path and permissions; a config or recipe must be a TOML file in UTF-8"
    ))]
    Unreadable { path: PathBuf, cause: String },
    #[error("{message}\n{excerpt}")]
    Invalid {
        message: String,
        /// The file, the line, and a mark below the fault.
        excerpt: String,
        #[help]
        hint: Option<String>,
    },
}

/// A mistake that shows only when several keys are read together.
pub(super) struct Problem {
    /// The path of keys that leads to the mistake. A number picks one table of an array.
    pub(super) keys: Vec<String>,
    pub(super) message: String,
    pub(super) hint: String,
}

impl Problem {
    pub(super) fn new(keys: &str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            keys: keys.split('.').map(str::to_owned).collect(),
            message: message.into(),
            hint: hint.into(),
        }
    }

    /// Returns a problem unless the condition `holds`.
    pub(super) fn unless(holds: bool, keys: &str, message: &str, hint: &str) -> Result<(), Self> {
        if holds {
            Ok(())
        } else {
            Err(Self::new(keys, message, hint))
        }
    }
}

/// Returns the name that `word` is most likely a typo of, if any is close enough.
pub fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_ascii_lowercase();
    let scored = names.into_iter().map(|name| {
        (
            strsim::normalized_damerau_levenshtein(&word, name)
                .max(strsim::jaro_winkler(&word, name) - 0.3),
            name,
        )
    });
    scored
        .filter(|(score, _)| *score >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
