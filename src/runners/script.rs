//! Turns a task into files and command lines.
//!
//! Each step is a file of its own, so no shell ever reads it as part of another command, and
//! values reach it only as environment variables.

use std::path::Path;

use super::{Environment, Task, Value};
use crate::project::{RunnerSettings, Shell};

const CONTAINER_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where things are on the machine that runs the task.
pub(super) struct Layout {
    /// The workspace.
    pub(super) root: String,
    /// The folder that holds each recipe's cache.
    pub(super) caches: String,
    /// Whether inputs are copied below `root`. Otherwise they are read where they are.
    pub(super) copies_inputs: bool,
    pub(super) windows: bool,
}

impl Layout {
    /// The layout of a runner that sees this machine's folders.
    pub(super) fn shared(task: &Task, environment: &Environment) -> Self {
        Self {
            root: task.workspace.root.to_string_lossy().into_owned(),
            caches: environment.caches.to_string_lossy().into_owned(),
            copies_inputs: false,
            windows: cfg!(windows),
        }
    }

    fn join(&self, folder: &str, rest: &str) -> String {
        let path = format!("{folder}/{rest}");
        if self.windows {
            path.replace('/', "\\")
        } else {
            path
        }
    }

    fn in_root(&self, rest: &str) -> String {
        self.join(&self.root, rest)
    }

    /// Spells the value of the variable `name` for that machine.
    fn spell(&self, name: &str, value: &Value) -> String {
        match value {
            Value::Text(text) => text.clone(),
            Value::Input(path) if self.copies_inputs => self.in_root(&input_path(name, path)),
            Value::Input(path) => path.to_string_lossy().into_owned(),
            Value::InSource(path) => self.in_root(&format!("src/{path}")),
            Value::Cache(recipe) => self.join(&self.caches, recipe),
        }
    }
}

/// A text file that the task needs.
#[derive(Clone)]
pub(super) struct ScriptFile {
    /// Relative to the workspace.
    pub(super) path: String,
    pub(super) text: String,
}

pub(super) struct Step {
    pub(super) file: ScriptFile,
    /// The program and arguments that run the file.
    pub(super) command: Vec<String>,
    /// The line that announces the step in the log.
    pub(super) heading: String,
}

/// A task, spelled out for one machine.
pub(super) struct Script {
    pub(super) steps: Vec<Step>,
    pub(super) env: Vec<(String, String)>,
    /// A folder to put at the front of `PATH`.
    pub(super) path_prefix: Option<String>,
    /// The steps' working folder.
    pub(super) source: String,
    /// The recipe's cache folder, which must be created first.
    pub(super) cache: Option<String>,
    /// The command that removes a container that was left running.
    pub(super) cleanup: Option<Vec<String>>,
}

/// Where the input in `variable` is copied to, relative to the workspace.
pub(super) fn input_path(variable: &str, path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("inputs/{variable}/{name}")
}

/// How one shell runs a step.
struct ShellFile {
    extension: &'static str,
    text: String,
    program: &'static [&'static str],
}

fn shell_file(shell: Shell, command: &str) -> ShellFile {
    match shell {
        Shell::Sh => ShellFile {
            extension: "sh",
            text: format!("{command}\n"),
            program: &["sh", "-e"],
        },
        Shell::Bash => ShellFile {
            extension: "sh",
            text: format!("{command}\n"),
            program: &["bash", "-e", "-o", "pipefail"],
        },
        Shell::Cmd => ShellFile {
            extension: "cmd",
            text: format!("@echo off\n{command}\nexit /b %ERRORLEVEL%\n").replace('\n', "\r\n"),
            program: &["cmd", "/D", "/C", "call"],
        },
        Shell::Pwsh => ShellFile {
            extension: "ps1",
            text: format!(
                "\u{feff}$ErrorActionPreference = 'Stop'\n\
                 $PSNativeCommandUseErrorActionPreference = $true\n\
                 {command}\n\
                 if ($LASTEXITCODE) {{ exit $LASTEXITCODE }}\n"
            ),
            program: &["pwsh", "-NoProfile", "-NonInteractive", "-File"],
        },
    }
}

pub(super) fn prepare(task: &Task, layout: &Layout, runner: &RunnerSettings) -> Script {
    let programs = if layout.windows { "Scripts" } else { "bin" };
    let venv = task.environment.as_ref();
    let mut script = Script {
        steps: Vec::new(),
        env: Vec::new(),
        path_prefix: venv.map(|venv| layout.in_root(&format!("src/{venv}/{programs}"))),
        source: layout.in_root("src"),
        cache: None,
        cleanup: None,
    };
    for (name, value) in &task.env {
        let text = layout.spell(name, value);
        if matches!(value, Value::Cache(_)) {
            script.cache = Some(text.clone());
        }
        script.env.push((name.clone(), text));
    }
    script.env.extend(task.steps.env.iter().cloned());

    let mut launcher = Vec::new();
    if let Some(image) = &task.steps.container {
        let container = StepContainer::new(task, runner);
        launcher = container.run_command(image, &mounts(task, layout), &script);
        script.cleanup = Some(container.remove_command());
    }

    let default_shell = if layout.windows {
        Shell::Cmd
    } else {
        Shell::Sh
    };
    for (index, line) in task.steps.run.iter().enumerate() {
        let file = shell_file(task.steps.shell.unwrap_or(default_shell), line);
        let path = format!("steps/{}-{}.{}", task.label, index + 1, file.extension);
        let mut command = launcher.clone();
        command.extend(file.program.iter().map(ToString::to_string));
        command.push(layout.in_root(&path));
        script.steps.push(Step {
            file: ScriptFile {
                path,
                text: file.text,
            },
            command,
            heading: format!("$ {}", line.trim()),
        });
    }
    script
}

/// Returns the workspace, and the inputs and caches outside it.
fn mounts(task: &Task, layout: &Layout) -> Vec<String> {
    let mut mounts = vec![layout.root.clone()];
    for (name, value) in &task.env {
        let path = layout.spell(name, value);
        if matches!(value, Value::Input(_) | Value::Cache(_))
            && !path.starts_with(&layout.root)
            && !mounts.contains(&path)
        {
            mounts.push(path);
        }
    }
    mounts
}

/// The container in which a task's steps run.
struct StepContainer {
    engine: String,
    name: String,
}

impl StepContainer {
    fn new(task: &Task, runner: &RunnerSettings) -> Self {
        let engine = match &runner.container_engine {
            Some(engine) => engine,
            None if which::which("podman").is_ok() => "podman",
            None => "docker",
        };
        Self {
            engine: engine.to_owned(),
            name: task_name(task),
        }
    }

    /// Returns the words that go before a step's command.
    fn run_command(&self, image: &str, mounts: &[String], script: &Script) -> Vec<String> {
        let mut words = vec![self.engine.clone()];
        words.extend(["run", "--rm", "--stop-timeout=0"].map(str::to_owned));
        words.extend(["--name", &self.name, "--workdir", &script.source].map(str::to_owned));
        words.extend(mounts.iter().map(|path| format!("--volume={path}:{path}")));
        // Given only a name, the engine takes the value from its own environment.
        words.extend(script.env.iter().map(|(name, _)| format!("--env={name}")));
        if let Some(prefix) = &script.path_prefix {
            words.push(format!("--env=PATH={prefix}:{CONTAINER_PATH}"));
        }
        words.extend(["--", image].map(str::to_owned));
        words
    }

    fn remove_command(&self) -> Vec<String> {
        let words = [&self.engine, "rm", "--force", &self.name];
        words.map(str::to_owned).to_vec()
    }
}

/// A name for a task's container or batch job that no other machine or work folder uses.
pub(super) fn task_name(task: &Task) -> String {
    format!("nightwheel-{}-{}", task.workspace.unique_name(), task.label)
}

/// Quotes a word for a POSIX shell.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(super) fn quote_all(words: &[String]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
    quoted.join(" ")
}

impl Script {
    pub(super) fn files(&self) -> impl Iterator<Item = &ScriptFile> {
        self.steps.iter().map(|step| &step.file)
    }

    pub(super) fn write_files(&self, root: &Path) -> std::io::Result<()> {
        fs_err::create_dir_all(root.join("steps"))?;
        self.files()
            .try_for_each(|file| fs_err::write(root.join(&file.path), &file.text))
    }

    /// Returns POSIX shell code that runs the steps in turn, each prefixed with `launcher`.
    /// It leaves the exit code in `$code`, and the index of the last step that ran in `$step`.
    pub(super) fn to_posix(&self, launcher: &str) -> String {
        let source = quote(&self.source);
        let mut lines = vec![format!("code=0 step=0; cd {source} || code=1")];
        if let Some(cache) = &self.cache {
            lines.push(format!("mkdir -p {}", quote(cache)));
        }
        for (name, value) in &self.env {
            lines.push(format!("export {name}={}", quote(value)));
        }
        if let Some(prefix) = &self.path_prefix {
            lines.push(format!("export PATH={}:\"$PATH\"", quote(prefix)));
        }
        for (index, step) in self.steps.iter().enumerate() {
            let announce = format!("printf '%s\\n' {}", quote(&step.heading));
            let run = format!("{launcher}{}", quote_all(&step.command));
            lines.push(format!(
                "if [ $code = 0 ]; then step={index}; {announce}; {run}; code=$?; fi"
            ));
        }
        lines.join("\n")
    }
}

/// The file that a script writes when its steps have ended: `CODE STEP [SHA256]`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct StatusFile<'a> {
    pub(super) code: i32,
    pub(super) step: usize,
    /// The digest of the packed outputs, from a runner that sends them back. Otherwise empty.
    pub(super) digest: &'a str,
}

impl<'a> StatusFile<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split_whitespace();
        Some(Self {
            code: words.next()?.parse().ok()?,
            step: words.next()?.parse().ok()?,
            digest: words.next().unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_inside_a_word_cannot_end_it() {
        assert_eq!(quote("it's $HOME"), r"'it'\''s $HOME'");
    }

    #[test]
    fn a_status_file_that_was_cut_short_is_no_status() {
        let status = StatusFile::parse("2 1 abc  -\n").unwrap();
        assert_eq!((status.code, status.step, status.digest), (2, 1, "abc"));
        assert_eq!(StatusFile::parse("0"), None);
    }
}
