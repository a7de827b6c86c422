//! Tables, plurals and other small pieces of text.

use nightwheel_channel::format::Change;
use nightwheel_core::Night;
use nightwheel_ops::Commits;

/// Returns the lines of a table, with its columns aligned.
pub(in crate::cli) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let mut all = vec![heading.map(str::to_owned)];
    all.extend(rows);
    let mut widths = [0; N];
    for row in &all {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    };
    all.iter().map(line).collect()
}

/// `1 job`, `2 jobs`
pub(in crate::cli) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(in crate::cli) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Returns an indented line for each commit, followed by the notes on them.
pub(in crate::cli) fn commits(history: &Commits) -> Vec<String> {
    let line = |Change {
                    commit,
                    author,
                    subject,
                }: &Change| format!("  {} {subject} ({author})", commit.short());
    let mut lines: Vec<String> = history.changes.iter().map(line).collect();
    if history.count > lines.len() {
        lines.push(format!("  and {} more", history.count - lines.len()));
    }
    lines.extend(history.notes.iter().map(|note| format!("note: {note}")));
    lines
}

/// Returns the lines that say why a night is not complete.
pub(in crate::cli) fn gaps(night: Night, messages: &[String]) -> Vec<String> {
    let heading = (!messages.is_empty()).then(|| format!("{night} is not complete:"));
    let reasons = messages.iter().map(|message| format!("  {message}"));
    heading.into_iter().chain(reasons).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_as_wide_as_their_characters_and_lines_have_no_trailing_space() {
        let rows = [["größe", "1"], ["a", ""]].map(|row| row.map(str::to_owned));
        assert_eq!(
            table(["key", "value"], rows),
            ["key    value", "größe  1", "a"]
        );
    }
}
