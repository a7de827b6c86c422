//! Runs a table's commands on a runner, and puts a failure into words.

use std::path::Path;
use std::time::Duration;

use super::Failure;
use super::agenda::Pinned;
use super::night::NightRun;
use crate::model::describe;
use crate::project::{Recipe, Steps};
use crate::runners::{self, Log, Task, Value, Workspace};
use crate::support::process::Exit;

pub(super) type Env = Vec<(String, Value)>;

impl From<runners::Error> for Failure {
    fn from(error: runners::Error) -> Self {
        if matches!(error, runners::Error::Lost { .. }) {
            Self::Lost(describe(&error))
        } else {
            Self::of(error)
        }
    }
}

pub(super) fn text(name: &str, value: impl std::fmt::Display) -> (String, Value) {
    (name.to_owned(), Value::Text(format!("{value}")))
}

/// The variables that every step of a recipe gets.
pub(super) fn recipe_env(run: &NightRun, recipe: &Recipe, pinned: &Pinned) -> Env {
    vec![
        text("NIGHTLY_DATE", run.night),
        text("NIGHTLY_COMMIT", &pinned.source.revision),
        text(
            "NIGHTLY_PREVIOUS_COMMIT",
            pinned
                .previous
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
        ),
        text("SOURCE_DATE_EPOCH", pinned.source.time.timestamp()),
        ("RECIPE_DIR".into(), Value::Input(recipe.folder.clone())),
        ("CACHE_DIR".into(), Value::Cache(recipe.name.to_string())),
    ]
}

pub(super) fn task<'a>(
    run: &'a NightRun,
    workspace: &'a Workspace,
    label: &str,
    steps: &'a Steps,
    env: Env,
) -> Task<'a> {
    Task {
        workspace,
        label: label.to_owned(),
        steps,
        env,
        environment: None,
        outputs: std::collections::BTreeSet::new(),
        time: steps.timeout.duration(),
        cancel: &run.cancel,
    }
}

/// Gives the time spent in the runner's queue, and how the commands ended.
pub(super) fn execute(
    run: &NightRun,
    runner: usize,
    task: &Task,
    recipe: &Recipe,
    log: &Log,
) -> (Duration, Result<(), Failure>) {
    let ran = match run.runners[runner].run(task, log) {
        Ok(ran) => ran,
        Err(error) => return (Duration::ZERO, Err(error.into())),
    };
    let command = ran.step.and_then(|step| task.steps.run.get(step));
    let shown = command.map_or_else(
        || format!("the {}", task.label),
        |command| format!("`{}`", command.trim().lines().next().unwrap_or_default()),
    );
    let result = match ran.exit {
        Exit::Code(0) => Ok(()),
        Exit::Cancelled => Err(Failure::Cancelled),
        Exit::TimedOut => Err(Failure::hinted(
            format!("{shown} timed out after {}", task.steps.timeout),
            "raise its `timeout` if it only needs longer",
        )),
        exit => Err(
            match command
                .filter(|_| !run.runners[runner].is_windows())
                .and_then(|command| {
                    saved_on_windows(command, &task.workspace.source(), &recipe.folder)
                }) {
                Some(why) => Failure::hinted(
                    format!("{shown} {exit}, and {why}"),
                    "save it as plain UTF-8 with LF; `*.sh text eol=lf` in .gitattributes keeps it so",
                ),
                None => Failure::Error(format!("{shown} {exit}")),
            },
        ),
    };
    (ran.queued, result)
}

/// A shell says only "not found" of a script with CRLF or a byte order mark. A word that names no readable file is skipped.
fn saved_on_windows(command: &str, source: &Path, recipe: &Path) -> Option<String> {
    command
        .split(|c: char| c.is_whitespace() || ";&|".contains(c))
        .find_map(|word| {
            let word = word.replace(['"', '\'', '{', '}'], "");
            let path = word
                .strip_prefix("$RECIPE_DIR/")
                .map_or_else(|| source.join(&word), |rest| recipe.join(rest));
            let mut start = Vec::new();
            std::io::Read::read_to_end(
                &mut std::io::Read::take(
                    std::fs::File::open(Some(&path).filter(|path| path.is_file())?).ok()?,
                    4096,
                ),
                &mut start,
            )
            .ok()?;
            let text = String::from_utf8_lossy(&start);
            let run_directly = text.trim_start_matches('\u{feff}').starts_with("#!")
                && command
                    .trim_start()
                    .trim_start_matches(['"', '\''])
                    .replace(['{', '}'], "")
                    .starts_with(&word);
            let fault = if text.starts_with('\u{feff}') {
                "starts with a byte order mark"
            } else {
                "has CRLF line endings"
            };
            let is_script = run_directly
                || path
                    .extension()
                    .is_some_and(|end| end == "sh" || end == "bash");
            (is_script && (text.contains("\r\n") || text.starts_with('\u{feff}')))
                .then(|| format!("`{word}` {fault}"))
        })
}
