//! Turns a task into files and command lines. Each command is a file of its own, so no shell ever
//! reads it as part of another command, and values travel only as variables.

use std::path::Path;

use super::{Task, Value};
use crate::project::{RunnerSettings, Shell};

/// Where things are on the machine that runs the task.
pub(super) struct Layout {
    pub(super) root: String,
    pub(super) caches: String,
    /// Whether inputs are copied below `root`, or read where they are.
    pub(super) copies_inputs: bool,
    pub(super) windows: bool,
}

pub(super) struct Prepared {
    /// Each step's file, by its path from the root.
    pub(super) files: Vec<(String, String)>,
    /// Each step's program and arguments.
    pub(super) commands: Vec<Vec<String>>,
    /// The first line of each, for the log.
    pub(super) headings: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) path_prefix: Option<String>,
    pub(super) source: String,
    pub(super) cache: Option<String>,
    /// The command that removes a container left running.
    pub(super) cleanup: Option<Vec<String>>,
}

pub(super) fn input_place(variable: &str, path: &Path) -> String {
    format!(
        "inputs/{variable}/{}",
        path.file_name().unwrap_or_default().to_string_lossy()
    )
}

/// The file's extension, its text, and the command that runs it.
fn step(shell: Shell, command: &str) -> (&'static str, String, &'static [&'static str]) {
    match shell {
        Shell::Sh => ("sh", format!("{command}\n"), &["sh", "-e"]),
        Shell::Bash => (
            "sh",
            format!("{command}\n"),
            &["bash", "-e", "-o", "pipefail"],
        ),
        Shell::Cmd => (
            "cmd",
            format!("@echo off\n{command}\nexit /b %ERRORLEVEL%\n").replace('\n', "\r\n"),
            &["cmd", "/D", "/C", "call"],
        ),
        Shell::Pwsh => (
            "ps1",
            format!(
                "\u{feff}$ErrorActionPreference = 'Stop'\n$PSNativeCommandUseErrorActionPreference = $true\n{command}\nif ($LASTEXITCODE) {{ exit $LASTEXITCODE }}\n"
            ),
            &["pwsh", "-NoProfile", "-NonInteractive", "-File"],
        ),
    }
}

pub(super) fn prepare(task: &Task, layout: &Layout, runner: &RunnerSettings) -> Prepared {
    let native = |path: String| {
        if layout.windows {
            path.replace('/', "\\")
        } else {
            path
        }
    };
    let in_root = |rest: &str| native(format!("{}/{rest}", layout.root));
    let (mut cache, mut mounts) = (None, vec![layout.root.clone()]);
    let mut env = Vec::new();
    for (name, value) in &task.env {
        let text = match value {
            Value::Text(text) => text.clone(),
            Value::Input(path) if layout.copies_inputs => in_root(&input_place(name, path)),
            Value::Input(path) => path.to_string_lossy().into_owned(),
            Value::InSource(path) => in_root(&format!("src/{path}")),
            Value::Cache(recipe) => cache
                .insert(native(format!("{}/{recipe}", layout.caches)))
                .clone(),
        };
        if matches!(value, Value::Input(_) | Value::Cache(_))
            && !text.starts_with(&layout.root)
            && !mounts.contains(&text)
        {
            mounts.push(text.clone());
        }
        env.push((name.clone(), text));
    }
    env.extend(task.steps.env.iter().cloned());
    let path_prefix = task.environment.as_ref().map(|folder| {
        in_root(&format!(
            "src/{folder}/{}",
            if layout.windows { "Scripts" } else { "bin" }
        ))
    });

    let (mut wrapper, mut cleanup) = (Vec::new(), None);
    if let Some(image) = &task.steps.container {
        let engine = runner.container_engine.clone().unwrap_or_else(|| {
            if which::which("podman").is_ok() {
                "podman"
            } else {
                "docker"
            }
            .into()
        });
        let name = format!("nightwheel-{}-{}", task.workspace.unique_name(), task.label);
        wrapper = [
            &engine,
            "run",
            "--rm",
            "--stop-timeout=0",
            "--name",
            &name,
            "--workdir",
            &in_root("src"),
        ]
        .map(str::to_owned)
        .to_vec();
        wrapper.extend(mounts.iter().map(|path| format!("--volume={path}:{path}")));
        // With no value after it, the engine takes the variable from its own environment.
        wrapper.extend(env.iter().map(|(name, _)| format!("--env={name}")));
        if let Some(prefix) = &path_prefix {
            wrapper.push(format!(
                "--env=PATH={prefix}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
            ));
        }
        wrapper.extend(["--".to_owned(), image.clone()]);
        cleanup = Some(
            [&engine, "rm", "--force", &name]
                .map(str::to_owned)
                .to_vec(),
        );
    }

    let shell = task.steps.shell.unwrap_or(if layout.windows {
        Shell::Cmd
    } else {
        Shell::Sh
    });
    let (mut files, mut commands, mut headings) = (Vec::new(), Vec::new(), Vec::new());
    for (at, command) in task.steps.run.iter().enumerate() {
        let (extension, text, program) = step(shell, command);
        let file = format!("steps/{}-{}.{extension}", task.label, at + 1);
        commands.push(
            wrapper
                .iter()
                .cloned()
                .chain(program.iter().map(|word| (*word).to_owned()))
                .chain([in_root(&file)])
                .collect(),
        );
        files.push((file, text));
        headings.push(format!("$ {}", command.trim()));
    }
    Prepared {
        files,
        commands,
        headings,
        env,
        path_prefix,
        source: in_root("src"),
        cache,
        cleanup,
    }
}

pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(super) fn quote_all(words: &[String]) -> String {
    words
        .iter()
        .map(|word| quote(word))
        .collect::<Vec<_>>()
        .join(" ")
}

impl Prepared {
    pub(super) fn write_files(&self, root: &Path) -> std::io::Result<()> {
        fs_err::create_dir_all(root.join("steps"))?;
        self.files
            .iter()
            .try_for_each(|(path, text)| fs_err::write(root.join(path), text))
    }

    /// POSIX shell that runs the steps in turn, each after `launcher`, and leaves `$code` and `$step` set.
    pub(super) fn posix(&self, launcher: &str) -> String {
        let mut lines = vec![format!(
            "code=0 step=0; cd {} || code=1",
            quote(&self.source)
        )];
        lines.extend(
            self.cache
                .iter()
                .map(|cache| format!("mkdir -p {}", quote(cache))),
        );
        lines.extend(
            self.env
                .iter()
                .map(|(name, value)| format!("export {name}={}", quote(value))),
        );
        lines.extend(
            self.path_prefix
                .iter()
                .map(|prefix| format!("export PATH={}:\"$PATH\"", quote(prefix))),
        );
        for (at, (command, heading)) in self.commands.iter().zip(&self.headings).enumerate() {
            lines.push(format!(
                "if [ $code = 0 ]; then step={at}; printf '%s\\n' {}; {launcher}{}; code=$?; fi",
                quote(heading),
                quote_all(command)
            ));
        }
        lines.join("\n")
    }
}

/// Reads the `CODE STEP` at the start of a status file, and gives the rest.
pub(super) fn parse_status(text: &str) -> Option<(i32, usize, &str)> {
    let mut words = text.split_whitespace();
    Some((
        words.next()?.parse().ok()?,
        words.next()?.parse().ok()?,
        words.next().unwrap_or_default(),
    ))
}
