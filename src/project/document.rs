//! A TOML file that keeps the place of each value, so that an error can point at it, even after overrides are merged.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Error, Problem, nearest};

const LONGEST: u64 = 1 << 20;

pub(super) type Table<'a> = Spanned<DeTable<'a>>;

#[derive(Debug, Clone)]
pub(super) struct Document {
    pub(super) path: PathBuf,
    text: String,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause: String| Error::Unreadable {
            path: path.to_owned(),
            cause,
        };
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(LONGEST + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(error.to_string()))?;
        if bytes.len() as u64 > LONGEST {
            return Err(unreadable("it is longer than the limit of 1 MiB".into()));
        }
        // Windows editors add a byte order mark, and PowerShell's `>` writes UTF-16.
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        if damaged || text.contains('\0') {
            let line = text
                .split(['\u{fffd}', '\0'])
                .next()
                .unwrap_or_default()
                .matches('\n')
                .count()
                + 1;
            return Err(unreadable(format!("line {line} is not UTF-8")));
        }
        let path = std::path::absolute(path).map_err(|error| unreadable(error.to_string()))?;
        Ok(Self {
            path,
            text: text.replace("\r\n", "\n"),
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(super) fn parse(&self) -> Result<Table<'_>, Error> {
        DeTable::parse(&self.text).map_err(|error| self.explain(&error))
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, table: Table) -> Result<T, Error> {
        T::deserialize(toml::Deserializer::from(table)).map_err(|error| self.explain(&error))
    }

    pub(super) fn decode_value<T: DeserializeOwned>(
        &self,
        value: Spanned<DeValue>,
    ) -> Result<T, Error> {
        T::deserialize(toml::de::ValueDeserializer::from(value))
            .map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &toml::de::Error) -> Error {
        let (message, span) = (error.message(), error.span().unwrap_or_default());
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let (message, hint) = match quoted.split_first() {
            Some((word, known)) if message.starts_with("unknown ") => {
                let what = if message.starts_with("unknown field") { "key" } else { "value" };
                let all = || format!("the {what}s here are `{}`", known.join("`, `"));
                let hint = nearest(word, known.iter().copied())
                    .map_or_else(all, |nearest| format!("did you mean `{nearest}`?"));
                (format!("unknown {what} `{word}`"), Some(hint))
            }
            Some((key, _)) if message.starts_with("missing field") => {
                (format!("the key `{key}` is missing"), Some("add it to this table".into()))
            }
            _ if message.starts_with("invalid type") && message.ends_with("a string") => {
                (message.to_owned(), Some("put the value in quotes".into()))
            }
            _ if message.starts_with("invalid type: map, expected a sequence") => (
                message.to_owned(),
                Some("there can be several of this table, so write its name in double brackets: `[[…]]`".into()),
            ),
            _ if message.contains("escape") || message.contains("unicode") => {
                (message.to_owned(), Some("put a path with backslashes in 'single quotes'".into()))
            }
            _ => (message.to_owned(), None),
        };
        self.error(span, message, hint)
    }

    pub(super) fn error(&self, span: Range<usize>, message: String, hint: Option<String>) -> Error {
        let (before, after) = self
            .text
            .split_at(self.text.floor_char_boundary(span.start));
        let start = before.rsplit('\n').next().unwrap_or_default();
        let rest = after.lines().next().unwrap_or_default();
        let (line, column) = (before.matches('\n').count() + 1, start.chars().count());
        // With no working folder, the path is shown in full.
        let here = std::env::current_dir().unwrap_or_default();
        let path = self.path.strip_prefix(here).unwrap_or(&self.path).display();
        let shown: String = start
            .chars()
            .chain(rest.chars())
            .skip(column.saturating_sub(100))
            .take(200)
            .collect();
        let width = rest
            .get(..span.len())
            .unwrap_or(rest)
            .chars()
            .count()
            .clamp(1, 100);
        let mark = format!("{}{}", " ".repeat(column.min(100)), "^".repeat(width));
        let excerpt = format!(
            "  --> {path}:{line}:{}\n{line:>4} | {}\n     | {mark}",
            column + 1,
            shown.replace('\t', " ")
        );
        Error::Invalid {
            message,
            excerpt,
            hint,
        }
    }

    /// Points at the deepest of the problem's keys that the table has.
    pub(super) fn problem(&self, table: &Table, problem: &Problem) -> Error {
        let mut found = problem
            .keys
            .first()
            .and_then(|key| table.get_ref().get(key.as_str()));
        for key in problem.keys.iter().skip(1) {
            let next = found.and_then(|value| {
                key.parse::<usize>().map_or_else(
                    |_| value.get_ref().get(key.as_str()),
                    |at| value.get_ref().get(at),
                )
            });
            found = next.or(found);
        }
        self.error(
            found.map_or(0..0, Spanned::span),
            problem.message.clone(),
            Some(problem.hint.clone()),
        )
    }
}

/// Tables merge, and anything else replaces.
pub(super) fn merge<'a>(base: &mut DeTable<'a>, changes: DeTable<'a>) {
    for (key, value) in changes {
        let span = value.span();
        match (
            base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut),
            value.into_inner(),
        ) {
            (Some(DeValue::Table(known)), DeValue::Table(changes)) => merge(known, changes),
            (_, value) => drop(base.insert(key, Spanned::new(span, value))),
        }
    }
}
