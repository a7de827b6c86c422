//! Results, which go to standard output.

use std::io::Write;

use serde::Serialize;

use crate::model::Events;

pub(super) struct Output {
    pub(super) json: bool,
    pub(super) quiet: bool,
    pub(super) verbose: bool,
    pub(super) events: Events,
    /// Set if a result could not be written.
    pub(super) failed: std::sync::atomic::AtomicBool,
}

/// Names and commit messages are other people's text, and must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' && c != '\t',
        "\u{fffd}",
    )
}

impl Output {
    /// A closed pipe is the reader's choice, and no error.
    pub(super) fn raw(&self, bytes: &[u8]) {
        self.events.flush();
        if let Err(error) = std::io::stdout()
            .write_all(bytes)
            .and_then(|()| std::io::stdout().flush())
            && error.kind() != std::io::ErrorKind::BrokenPipe
        {
            self.events
                .error(format!("cannot write the result: {error}"));
            self.failed
                .store(true, std::sync::atomic::Ordering::Relaxed);
        }
    }

    /// Prints `value` as JSON, or else its text, which `-q` drops if all is `ok`.
    pub(super) fn result(
        &self,
        value: &impl Serialize,
        ok: bool,
        text: impl FnOnce() -> Vec<String>,
    ) {
        if self.json {
            self.raw(crate::channel::site::json(value).as_bytes());
        } else if !(self.quiet && ok) {
            self.raw(
                text()
                    .iter()
                    .flat_map(|line| [printable(line), "\n".into()])
                    .collect::<String>()
                    .as_bytes(),
            );
        }
    }
}

/// Lines with their columns aligned.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<[String; N]> = [heading.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect::<Vec<_>>()
            .join("  ")
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect()
}

/// `1 job`, `2 jobs`
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub(super) fn commits(changes: &[crate::model::Change]) -> impl Iterator<Item = String> {
    changes.iter().map(|change| {
        format!(
            "  {} {} ({})",
            change.commit.short(),
            change.subject,
            change.author
        )
    })
}
