//! Writes a step as a batch file that ends at its first failing line, as `sh -e` does.
//!
//! `cmd` has no such mode. It goes on after a failure, and it never comes back from a batch file that is
//! started without `call`.

/// `if errorlevel 1` means "1 or more", and a crash gives a negative code. Unlike `%ERRORLEVEL%`, this
/// form is also right inside parentheses.
const STOP_ON_FAILURE: [&str; 2] = [
    "if errorlevel 1 goto nightwheel_end",
    "if not errorlevel 0 goto nightwheel_end",
];

/// A built-in command that succeeds leaves the error level of the command before it.
const FORGET_FAILURE: &str = "cmd /D /C exit 0";

/// `launch.cmd` fails a step that ends while it is marked as unfinished. Unlike `del`, `echo` keeps the error level.
const MARK_UNFINISHED: &str = r#">"%NIGHTLY_STEP_STATE%" echo unfinished"#;
const MARK_FINISHED: &str = r#">"%NIGHTLY_STEP_STATE%" echo finished"#;

/// Returns the text of the batch file that runs `step`.
pub(super) fn file_for(step: &str) -> String {
    let lines = parse(step);
    let last_statement = lines
        .iter()
        .rposition(|line| line.starts_command && line.depth == 0);
    let last_statement = last_statement.unwrap_or_default();

    let mut file = vec!["@echo off".to_owned()];
    if !step.is_ascii() {
        // The file is UTF-8, and `cmd` reads it in the console's code page.
        file.push("chcp 65001 >nul".into());
    }
    let mut is_marked = false;
    // The depth of the statement that reads the error level, for as long as that statement lasts.
    let mut handler_depth = None;
    for (index, line) in lines.iter().enumerate() {
        if line.starts_command {
            let must_come_back = index < last_statement && !line.may_leave();
            if must_come_back || is_marked {
                file.push(
                    if must_come_back {
                        MARK_UNFINISHED
                    } else {
                        MARK_FINISHED
                    }
                    .into(),
                );
            }
            is_marked = must_come_back;
        }
        file.push(line.rewritten());

        if line.reads_error_level() {
            handler_depth.get_or_insert(line.depth);
        }
        let next = lines[index + 1..].iter().find(|next| next.starts_command);
        let Some(next) = next.filter(|next| line.ends_command && !next.reads_error_level()) else {
            continue;
        };
        match handler_depth {
            None => file.extend(STOP_ON_FAILURE.map(str::to_owned)),
            Some(depth) if next.depth <= depth => {
                handler_depth = None;
                file.push(FORGET_FAILURE.into());
            }
            Some(_) => {}
        }
    }
    file.extend([":nightwheel_end", "exit /b %ERRORLEVEL%", ""].map(str::to_owned));
    file.join("\r\n")
}

struct Line<'a> {
    text: &'a str,
    /// How many blocks in parentheses are open before it.
    depth: usize,
    starts_command: bool,
    ends_command: bool,
}

impl Line<'_> {
    fn reads_error_level(&self) -> bool {
        let text = self.text.trim_start_matches('@').to_lowercase();
        let is_built_in = ["if ", "set ", "echo ", "exit "]
            .iter()
            .any(|word| text.starts_with(word));
        self.starts_command && is_built_in && text.contains("errorlevel")
    }

    fn may_leave(&self) -> bool {
        let text = without_quoted(self.text).to_lowercase();
        text.split([' ', '\t', '(', '&', '|', '@', ':'])
            .any(|word| word == "exit" || word == "goto")
    }

    /// Returns the line with `call` before a batch file. After `A ||`, only what follows decides whether it failed.
    fn rewritten(&self) -> String {
        let mut text = self.text.to_owned();
        let is_unquoted = |index: &usize| text[..*index].matches('"').count().is_multiple_of(2);
        let last_or = text
            .rmatch_indices("||")
            .map(|(index, _)| index)
            .find(is_unquoted);
        if let Some(index) = last_or.filter(|_| self.starts_command && !self.may_leave()) {
            text.insert_str(index + 2, &format!(" {FORGET_FAILURE} &&"));
        }
        if self.starts_command && starts_batch_file(&text) {
            return format!("call {}", text.trim_start_matches('@'));
        }
        text
    }
}

fn without_quoted(line: &str) -> String {
    line.split('"').step_by(2).collect()
}

fn parse(step: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut depth: usize = 0;
    let mut is_continued = false;
    // Between the parentheses of `for %%x in (`, each line is an item and not a command.
    let mut is_in_list = false;
    for text in step.trim().lines() {
        let words = text.trim().to_lowercase();
        let is_comment =
            !is_continued && (words.starts_with(':') || words.split(' ').next() == Some("rem"));
        let is_inert = is_comment || words.is_empty();
        let starts_command = !is_inert && !is_continued && !is_in_list;
        let depth_before = depth;
        if !is_inert {
            depth = open_blocks(&words, depth);
            is_in_list = (is_in_list && !words.contains(')')) || opens_list(&words);
        }
        is_continued = !is_comment && text.ends_with('^');
        lines.push(Line {
            text: if starts_command {
                text.trim_start()
            } else {
                text
            },
            depth: depth_before,
            starts_command,
            ends_command: !is_inert && !is_continued && !is_in_list && !words.ends_with('('),
        });
    }
    lines
}

/// Returns how many blocks are open after a line. Parentheses between quotes do not count.
fn open_blocks(line: &str, before: usize) -> usize {
    let unescaped = without_quoted(line).replace("^(", "").replace("^)", "");
    (before + unescaped.matches('(').count()).saturating_sub(unescaped.matches(')').count())
}

fn opens_list(line: &str) -> bool {
    line.starts_with("for ")
        && line
            .split_once(" in (")
            .is_some_and(|(_, items)| !items.contains(')'))
}

fn starts_batch_file(line: &str) -> bool {
    let line = line.trim_start_matches('@').to_lowercase();
    let program = match line.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => line.split_whitespace().next(),
    };
    let extension = program.and_then(|program| program.rsplit_once('.'));
    matches!(extension, Some((_, "bat" | "cmd")))
}

use std::sync::LazyLock;

use regex::Regex;

const THROUGH_WRITER: &str = r#"cmd /D /C call "%NIGHTLY_STEP_WRITER%" "#;
const REFUSAL: &str = "echo nightwheel: a pipeline of this step cannot be checked in cmd. Give it a plain line of its own, \
                       or set `shell` to \"bash\", or to \"cmd\" to leave it unchecked.\nexit /b 2";

/// Matches what separates commands, and whatever may hold such a character without separating any.
static TOKENS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""[^"]*"?|\^.|[<>]&|&&?|\|\|?"#).expect("the pattern is valid"));
/// Matches a command that would change its meaning as the arguments of `call`.
static CANNOT_BE_CALLED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)^(if|for|else)\b|\^|%%|^[^"(]*("[^"]*"[^"(]*)*[()]"#)
        .expect("the pattern is valid")
});

/// Returns `step` with its pipelines checked, or else a step that says why they cannot be, and fails.
///
/// `cmd` keeps only the exit code of a pipeline's last command. Each of the others is therefore started
/// through `writer.cmd`, which leaves a file that `launch.cmd` looks for when the step has ended.
pub(super) fn with_checked_pipelines(step: &str) -> String {
    let mut lines = Vec::new();
    let mut is_continued = false;
    for line in step.lines() {
        match checked_line(line) {
            Some(checked) if !is_continued || checked == line => lines.push(checked),
            _ => return REFUSAL.to_owned(),
        }
        is_continued = line.ends_with('^');
    }
    lines.join("\n")
}

fn checked_line(line: &str) -> Option<String> {
    let starts_with = |text: &str, word: &str| text.to_lowercase().starts_with(word);
    let from_first_word = |text| str::trim_start_matches(text, [' ', '\t', '@']);
    if ["rem ", ":"]
        .iter()
        .any(|word| starts_with(from_first_word(line), word))
    {
        return Some(line.to_owned());
    }
    let mut checked = String::new();
    let mut start = 0;
    let separators = TOKENS.find_iter(line);
    for separator in separators.filter(|token| token.as_str().starts_with(['&', '|'])) {
        let command = from_first_word(&line[start..separator.start()]);
        // `echo` cannot fail, and `call` would change the spaces that it prints.
        if separator.as_str() == "|" && !starts_with(command, "echo") {
            if CANNOT_BE_CALLED.is_match(command) {
                return None;
            }
            checked.extend([THROUGH_WRITER, command, "|"]);
        } else {
            checked.push_str(&line[start..separator.end()]);
        }
        start = separator.end();
    }
    Some(checked + &line[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the lines between the prologue and the epilogue, with `?` for a check, and `[` and `]` for the marks.
    fn body(step: &str) -> String {
        let file = file_for(step)
            .replace(&STOP_ON_FAILURE.join("\r\n"), "?")
            .replace(MARK_UNFINISHED, "[")
            .replace(MARK_FINISHED, "]");
        let lines: Vec<_> = file.lines().collect();
        lines[1..lines.len() - 2].join(" | ")
    }

    #[test]
    fn a_check_follows_each_whole_command() {
        assert_eq!(body("a"), "a");
        assert_eq!(
            body("a ^\n b\nrem errorlevel\nd"),
            "[ | a ^ |  b | ? | rem errorlevel | ] | d"
        );
        assert_eq!(
            body("a\nif exist b (\nc\n) else (\nd\n)"),
            "[ | a | ? | ] | if exist b ( | c | ? | ) else ( | d | ? | )"
        );
        assert_eq!(
            body("for %%x in (\na.bat\n) do b\nc"),
            "[ | for %%x in ( | a.bat | ) do b | ? | ] | c"
        );
    }

    #[test]
    fn only_the_failure_that_a_step_handles_itself_is_passed_over() {
        assert_eq!(
            body("a\nb\nif ErrorLevel 8 (\nexit /b 1\n)\nc"),
            "[ | a | ? | [ | b | [ | if ErrorLevel 8 ( | ] | exit /b 1 | [ | ) | cmd /D /C exit 0 | ] | c"
        );
        assert_eq!(
            body("a || b\nc \"||\""),
            "[ | a || cmd /D /C exit 0 && b | ? | ] | c \"||\""
        );
        assert_eq!(
            body("conda activate x\nb || exit /b"),
            "[ | conda activate x | ? | ] | b || exit /b"
        );
    }

    #[test]
    fn a_batch_file_is_called() {
        assert_eq!(
            body(r#"  "C:\a b\Setup.BAT" x64"#),
            r#"call "C:\a b\Setup.BAT" x64"#
        );
        assert_eq!(body("type a.bat"), "type a.bat");
    }

    #[test]
    fn each_writer_of_a_pipeline_is_started_through_the_helper() {
        assert_eq!(
            with_checked_pipelines("cd x && a \"(|\" 2>&1 | b | c").replace(THROUGH_WRITER, "W:"),
            "cd x &&W:a \"(|\" 2>&1 |W:b | c"
        );
    }

    #[test]
    fn a_line_with_nothing_to_check_stays_as_it_is() {
        for line in [
            "a || b",
            "rem a | b",
            "echo y| a",
            "for /f %%i in ('a ^| b') do c",
        ] {
            assert_eq!(with_checked_pipelines(line), line);
        }
    }

    #[test]
    fn a_pipeline_that_cannot_be_checked_is_refused() {
        for step in [
            "if exist x a | b",
            "(a & b) | c",
            "a ^\n x | b",
            "a %%i | b",
        ] {
            assert_eq!(with_checked_pipelines(step), REFUSAL, "{step}");
        }
    }
}
