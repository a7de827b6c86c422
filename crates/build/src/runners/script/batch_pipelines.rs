//! Makes a failure inside a pipeline fail the step, in the default shell of Windows.
//!
//! `cmd` keeps only the exit code of a pipeline's last command. Each of the others is therefore started
//! through `writer.cmd`, which leaves a file that `launch.cmd` looks for when the step has ended.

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
pub(super) fn checked(step: &str) -> String {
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

    #[test]
    fn each_writer_of_a_pipeline_is_started_through_the_helper() {
        assert_eq!(
            checked("cd x && a \"(|\" 2>&1 | b | c").replace(THROUGH_WRITER, "W:"),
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
            assert_eq!(checked(line), line);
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
            assert_eq!(checked(step), REFUSAL, "{step}");
        }
    }
}
