//! A TOML file that keeps the position of each value, so that an error can point at its line.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Error, Problem, nearest};

/// The size of the largest file that is read, in bytes.
const MAX_SIZE: u64 = 1 << 20;
/// The number of characters that an error shows on each side of the mistake.
const MAX_CONTEXT: usize = 100;

/// A parsed TOML table in which every key and value has its position in the file.
pub(super) type Table<'a> = Spanned<DeTable<'a>>;

/// The text of publish.toml or of a recipe.
#[derive(Debug, Clone)]
pub(super) struct Document {
    /// The absolute path of the file.
    pub(super) path: PathBuf,
    text: String,
}

impl Document {
    pub(super) fn new(path: PathBuf, text: &str) -> Self {
        Self {
            path,
            // Commands in multi-line strings must not end in a carriage return.
            text: text.replace("\r\n", "\n"),
        }
    }

    /// Reads a file in UTF-8, or in UTF-16 with a byte order mark, as PowerShell's `>` writes it.
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause: String| Error::Unreadable {
            path: path.to_owned(),
            cause,
        };
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(error.to_string()))?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(unreadable("it is longer than the limit of 1 MiB".into()));
        }
        // `text::decode` would replace invalid bytes silently, and here they are an error.
        let (text, _encoding, had_errors) = encoding_rs::UTF_8.decode(&bytes);
        if had_errors || text.contains('\0') {
            let valid_part = text.split(['\u{fffd}', '\0']).next().unwrap_or_default();
            let line = valid_part.matches('\n').count() + 1;
            return Err(unreadable(format!("line {line} is not UTF-8")));
        }
        let path = std::path::absolute(path).map_err(|error| unreadable(error.to_string()))?;
        Ok(Self::new(path, &text))
    }

    /// Returns the folder that holds the file. Relative paths in the file start there.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Parses the TOML syntax, without checking any key.
    pub(super) fn parse(&self) -> Result<Table<'_>, Error> {
        DeTable::parse(&self.text).map_err(|error| self.toml_error(&error))
    }

    /// Deserializes a table that was parsed from this file.
    pub(super) fn decode<T: DeserializeOwned>(&self, table: Table) -> Result<T, Error> {
        T::deserialize(toml::Deserializer::from(table)).map_err(|error| self.toml_error(&error))
    }

    /// Deserializes one value that was parsed from this file.
    pub(super) fn decode_value<T: DeserializeOwned>(
        &self,
        value: Spanned<DeValue>,
    ) -> Result<T, Error> {
        T::deserialize(toml::de::ValueDeserializer::from(value))
            .map_err(|error| self.toml_error(&error))
    }

    /// Returns an error that points at the problem's key, or at its deepest parent in `table`.
    pub(super) fn problem(&self, table: &Table, problem: &Problem) -> Error {
        self.error(
            span_of(table, &problem.keys),
            problem.message.clone(),
            Some(problem.hint.clone()),
        )
    }

    /// Returns an error that points at a range of bytes in the file.
    pub(super) fn error(&self, span: Range<usize>, message: String, hint: Option<String>) -> Error {
        Error::Invalid {
            message,
            excerpt: self.excerpt(span),
            hint,
        }
    }

    fn toml_error(&self, error: &toml::de::Error) -> Error {
        let Explanation { message, hint } = explain(error.message());
        self.error(error.span().unwrap_or_default(), message, hint)
    }

    /// Returns the file's name and the line on which `span` starts, with carets below the span.
    fn excerpt(&self, span: Range<usize>) -> String {
        let start = self.text.floor_char_boundary(span.start);
        let (before, after) = self.text.split_at(start);
        let line_before = before.rsplit('\n').next().unwrap_or_default();
        let line_after = after.lines().next().unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let offset = line_before.chars().count();

        let shown: String = format!("{line_before}{line_after}")
            .replace('\t', " ")
            .chars()
            .skip(offset.saturating_sub(MAX_CONTEXT))
            .take(2 * MAX_CONTEXT)
            .collect();
        let marked = line_after.get(..span.len()).unwrap_or(line_after);
        let indent = " ".repeat(offset.min(MAX_CONTEXT));
        let carets = "^".repeat(marked.chars().count().clamp(1, MAX_CONTEXT));

        // If the working folder is unknown, the path is shown in full.
        let here = std::env::current_dir().unwrap_or_default();
        let path = self.path.strip_prefix(here).unwrap_or(&self.path).display();
        let column = offset + 1;
        format!("  --> {path}:{line}:{column}\n{line:>4} | {shown}\n     | {indent}{carets}")
    }
}

/// Follows `keys` into `table`, passing over those that are absent, and returns where it ends up.
fn span_of(table: &Table, keys: &[String]) -> Range<usize> {
    let top = keys
        .first()
        .and_then(|key| table.get_ref().get(key.as_str()));
    let Some(mut value) = top else {
        return 0..0;
    };
    for key in &keys[1..] {
        let child = match key.parse::<usize>() {
            Ok(index) => value.get_ref().get(index),
            Err(_) => value.get_ref().get(key.as_str()),
        };
        value = child.unwrap_or(value);
    }
    value.span()
}

/// An error of the `toml` crate in the words of the manual.
struct Explanation {
    message: String,
    hint: Option<String>,
}

/// Rewords a message of the `toml` crate, and adds a hint for the common mistakes.
///
/// This reads the message's text because that crate's errors have no typed form. Only wording
/// depends on it: a message that is not recognized is shown unchanged.
fn explain(message: &str) -> Explanation {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match quoted.split_first() {
        Some((word, allowed)) if message.starts_with("unknown field") => {
            explain_unknown("key", word, allowed)
        }
        Some((word, allowed)) if message.starts_with("unknown ") => {
            explain_unknown("value", word, allowed)
        }
        Some((key, _)) if message.starts_with("missing field") => Explanation {
            message: format!("the key `{key}` is missing"),
            hint: Some("add it to this table".to_owned()),
        },
        _ => Explanation {
            message: message.to_owned(),
            hint: syntax_hint(message).map(str::to_owned),
        },
    }
}

fn explain_unknown(noun: &str, word: &str, allowed: &[&str]) -> Explanation {
    let hint = match nearest(word, allowed.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the {noun}s here are `{}`", allowed.join("`, `")),
    };
    Explanation {
        message: format!("unknown {noun} `{word}`"),
        hint: Some(hint),
    }
}

fn syntax_hint(message: &str) -> Option<&'static str> {
    if message.starts_with("invalid type") && message.contains("expected a string") {
        Some("put the value in quotes")
    } else if message.starts_with("invalid type: map, expected a sequence") {
        Some("there can be several of this table, so write its name in double brackets: `[[…]]`")
    } else if message.contains("escape") || message.contains("unicode") {
        Some("put a path with backslashes in 'single quotes'")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::RecipeSettings;

    fn error_in(text: &str) -> Error {
        let document = Document::new("recipe.toml".into(), text);
        let table = document.parse();
        table
            .and_then(|table| document.decode::<RecipeSettings>(table))
            .unwrap_err()
    }

    #[test]
    fn an_error_marks_its_line_and_column() {
        let expected = r"unknown key `rnu`
  --> recipe.toml:2:3
   2 |   rnu = 'make'
     |   ^^^";
        assert_eq!(error_in("[build]\r\n\t rnu = 'make'").to_string(), expected);
    }

    /// This fails if a new release of the `toml` crate words its messages differently.
    #[test]
    fn the_common_mistakes_get_hints() {
        for (text, expected) in [
            ("verison = '1'", "did you mean `version`?"),
            ("bump = 'zzz'", "the values here are `none`, `patch`"),
            ("[[archive]]", "add it to this table"),
            ("version = 1.2", "put the value in quotes"),
            ("[wheel]", "double brackets"),
            (r#"source.path = "C:\src""#, "'single quotes'"),
        ] {
            let Error::Invalid { hint, .. } = error_in(text) else {
                panic!("`{text}` caused another kind of error");
            };
            assert!(hint.unwrap().contains(expected), "{text}");
        }
    }
}
