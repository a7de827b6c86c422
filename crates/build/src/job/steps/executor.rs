//! Runs a stage's steps on one runner, and turns a failed step into an error.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_core::process::Exit;
use nightwheel_core::text::BYTE_ORDER_MARK;
use nightwheel_core::{Cancel, first_line};

use crate::config::Steps;
use crate::job::JobError;
use crate::job::values::Variables;
use crate::runners::{Log, Runner, Slot, Task, TaskOutput, TaskResult, Workspace};

/// A list of steps, and what they see and make.
pub(crate) struct Commands {
    /// A name that is unique within the job: `build`, `test-smoke-0`.
    pub(crate) label: String,
    pub(crate) steps: Steps,
    pub(crate) variables: Variables,
    /// A Python virtual environment inside the source, to put on `PATH`.
    pub(crate) venv: Option<String>,
    pub(crate) outputs: BTreeSet<TaskOutput>,
    /// Whether to print the id of the container's image after the steps.
    pub(crate) prints_image: bool,
}

impl Commands {
    pub(crate) fn new(label: impl Into<String>, steps: Steps, variables: Variables) -> Self {
        Self {
            label: label.into(),
            steps,
            variables,
            venv: None,
            outputs: BTreeSet::new(),
            prints_image: false,
        }
    }
}

/// Runs commands in one workspace, on one runner, into one log.
pub(crate) struct Executor<'a> {
    pub(crate) runner: &'a dyn Runner,
    pub(crate) workspace: &'a Workspace,
    pub(crate) recipe_folder: &'a Path,
    pub(crate) log: Arc<Log>,
    pub(crate) cancel: &'a Cancel,
    /// The total time that its commands have waited in the runner's queue.
    pub(crate) queued: Cell<Duration>,
}

impl<'a> Executor<'a> {
    pub(crate) fn new(
        cancel: &'a Cancel,
        slot: &'a Slot,
        workspace: &'a Workspace,
        recipe_folder: &'a Path,
        log: Arc<Log>,
    ) -> Self {
        Self {
            runner: slot.runner(),
            workspace,
            recipe_folder,
            log,
            cancel,
            queued: Cell::default(),
        }
    }

    /// Runs the commands, and fails unless all of them succeed.
    pub(crate) fn run(&self, commands: &Commands) -> Result<(), JobError> {
        let result = self.execute(commands)?;
        let command = result.step.and_then(|step| commands.steps.run.get(step));
        let step = match command {
            Some(command) => format!("`{}`", first_line(&command.trim())),
            None => format!("the {}", commands.label),
        };
        match result.exit {
            Exit::Code(0) => Ok(()),
            Exit::Cancelled => Err(JobError::Cancelled),
            Exit::TimedOut => Err(JobError::StepTimedOut {
                step,
                timeout: commands.steps.timeout,
            }),
            exit => Err(
                match command.and_then(|command| self.windows_script(command)) {
                    Some(WindowsScript { name, defect }) => JobError::ScriptSavedOnWindows {
                        step,
                        exit,
                        script: name,
                        defect,
                    },
                    None => JobError::StepFailed {
                        step,
                        index: result.step,
                        exit,
                    },
                },
            ),
        }
    }

    /// Runs commands that ask a question, and returns whether they succeeded.
    pub(crate) fn succeeds(&self, commands: &Commands) -> Result<bool, JobError> {
        let succeeded = self.execute(commands)?.exit.is_success();
        if !succeeded && self.cancel.is_cancelled() {
            return Err(JobError::Cancelled);
        }
        Ok(succeeded)
    }

    fn execute(&self, commands: &Commands) -> Result<TaskResult, JobError> {
        let task = Task {
            workspace: self.workspace,
            label: commands.label.clone(),
            steps: &commands.steps,
            env: commands.variables.0.clone(),
            environment: commands.venv.clone(),
            outputs: commands.outputs.clone(),
            prints_image: commands.prints_image,
            time: commands.steps.timeout.duration(),
            cancel: self.cancel,
        };
        let result = self.runner.run(&task, &self.log)?;
        self.queued.update(|queued| queued + result.queued);
        Ok(result)
    }

    fn windows_script(&self, command: &str) -> Option<WindowsScript> {
        if self.runner.is_windows() {
            return None;
        }
        find_windows_script(command, &self.workspace.source(), self.recipe_folder)
    }
}

/// A shell script that a Windows editor has saved. A POSIX shell says only "not found" about one.
#[derive(Debug, PartialEq, Eq)]
struct WindowsScript {
    name: String,
    defect: &'static str,
}

/// Looks for such a script among the words of a command that failed.
fn find_windows_script(command: &str, source: &Path, recipe: &Path) -> Option<WindowsScript> {
    let unquoted = command.replace(['"', '\'', '{', '}'], "");
    let words = unquoted.split(|c: char| c.is_whitespace() || ";&|".contains(c));
    for (position, word) in words.filter(|word| !word.is_empty()).enumerate() {
        let path = match word.strip_prefix("$RECIPE_DIR/") {
            Some(rest) => recipe.join(rest),
            None => source.join(word),
        };
        // Most words name no readable file.
        let Some(start) = read_start(&path) else {
            continue;
        };
        let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start);
        let is_script = (position == 0 && text.starts_with(b"#!"))
            || path
                .extension()
                .is_some_and(|end| end == "sh" || end == "bash");
        let defect = match text {
            _ if !is_script => continue,
            _ if start.starts_with(BYTE_ORDER_MARK) => "starts with a byte order mark",
            text if memchr::memmem::find(text, b"\r\n").is_some() => "has CRLF line endings",
            _ => continue,
        };
        let name = word.to_owned();
        return Some(WindowsScript { name, defect });
    }
    None
}

fn read_start(path: &Path) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    let mut start = Vec::new();
    let file = std::fs::File::open(path).ok()?;
    file.take(4096).read_to_end(&mut start).ok()?;
    Some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_is_blamed_for_its_line_endings() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("configure"), "#!/bin/sh\r\n").unwrap();
        std::fs::write(folder.path().join("build.sh"), "\u{feff}make\n").unwrap();
        let defect = |command| {
            find_windows_script(command, folder.path(), folder.path()).map(|script| script.defect)
        };

        assert_eq!(defect("./configure && make"), Some("has CRLF line endings"));
        assert_eq!(
            defect(r#"sh "${RECIPE_DIR}/build.sh""#),
            Some("starts with a byte order mark")
        );
        assert_eq!(defect("cat configure"), None);
    }
}
