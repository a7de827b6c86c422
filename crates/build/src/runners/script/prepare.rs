//! Spells a task out for one machine, with each step written so that it ends at its first failing command.

use std::path::Path;

use super::container::TaskContainer;
use super::layout::{Layout, ScriptFile};
use super::posix::{self, quote, quote_all};
use super::{batch, windows};
use crate::config::{RunnerSettings, Shell, VariableName};
use crate::runners::isolation::Isolation;
use crate::runners::{Task, Value};

const POSIX_LAUNCHER: &str = "steps/launch.sh";

pub(crate) struct Step {
    /// The program and arguments that run the step's file.
    pub command: Vec<String>,
    /// The line that announces the step in the log.
    pub heading: String,
}

/// A task, spelled out for one machine.
pub(crate) struct Script {
    pub steps: Vec<Step>,
    /// The steps' own files, and those that help to run them.
    pub files: Vec<ScriptFile>,
    /// The inherited variables that the steps must not have. `env` comes after this.
    pub unset: Vec<String>,
    pub env: Vec<(String, String)>,
    /// A folder to put at the front of `PATH`.
    pub path_prefix: Option<String>,
    /// The steps' working folder.
    pub source: String,
    /// The folders that must be created first: the recipe's cache, and a preview's home folder.
    pub folders: Vec<String>,
    /// The command that removes a container that was left running.
    pub cleanup: Option<Vec<String>>,
}

pub(crate) fn prepare(task: &Task, layout: &Layout, runner: &RunnerSettings) -> Script {
    let programs = if layout.windows { "Scripts" } else { "bin" };
    let venv = task.environment.as_ref();
    let cache = task
        .env
        .iter()
        .find(|(_, value)| matches!(value, Value::Cache(_)))
        .map(|(name, value)| layout.spell(name, value));
    let mut script = Script {
        steps: Vec::new(),
        files: Vec::new(),
        unset: Vec::new(),
        env: variables(task, layout, runner),
        path_prefix: venv.map(|venv| layout.in_root(&format!("src/{venv}/{programs}"))),
        source: layout.in_root("src"),
        folders: Vec::from_iter(cache.clone()),
        cleanup: None,
    };
    let mut before_command = Vec::new();
    let mut last_step = None;
    if let Some(image) = &task.steps.container {
        // In a container the prefix goes before the image's `PATH`, and not before the machine's.
        let path_prefix = script.path_prefix.take();
        let container = TaskContainer {
            image,
            task,
            layout,
            runner,
            env: &script.env,
            path_prefix: path_prefix.as_deref(),
            cache: cache.as_deref(),
        };
        let launcher = container.launcher();
        before_command = launcher.run;
        last_step = task.prints_image.then(|| Step {
            command: launcher.print_image,
            heading: String::new(),
        });
        script.cleanup = Some(launcher.cleanup);
        script.files.extend(launcher.file);
    } else {
        script.isolate(layout);
        script.env.extend(task.steps.env.iter().cloned());
    }
    if layout.windows {
        script.files.extend(windows::helper_files(task));
    } else {
        script.files.push(ScriptFile {
            path: POSIX_LAUNCHER.into(),
            text: include_str!("launch.sh").into(),
        });
    }

    let shell = task.steps.shell;
    for (index, line) in task.steps.run.iter().enumerate() {
        let mut file = shell_file(shell, layout.windows, line);
        if layout.windows && matches!(shell, Some(Shell::Sh | Shell::Bash)) {
            file.text.insert_str(0, windows::POSIX_PROLOGUE);
        }
        if !layout.windows && task.steps.container.is_none() {
            let start = file.text.len() - file.text.trim_start_matches('\u{feff}').len();
            file.text
                .insert_str(start, &loader_variables(&script.env, shell));
        }
        let name = format!("{}-{}.{}", task.label, index + 1, file.extension);
        let path = format!("steps/{name}");
        let mut command = before_command.clone();
        if layout.windows {
            command.extend(windows::launch(file.shell, &name));
        } else {
            let (launcher, step) = (layout.in_root(POSIX_LAUNCHER), layout.in_root(&path));
            command.extend(["sh".into(), launcher, file.shell.into(), step]);
        }
        script.files.push(ScriptFile {
            path,
            text: file.text,
        });
        script.steps.push(Step {
            command,
            heading: format!("$ {}", line.trim()),
        });
    }
    script.steps.extend(last_step);
    script
}

/// Returns code that sets the variables of macOS's loader, which drops them all when it starts the system's own shells.
/// The code has no line break, so that the step's lines keep their numbers.
fn loader_variables(env: &[(String, String)], shell: Option<Shell>) -> String {
    let variables = env.iter().filter(|(name, _)| name.starts_with("DYLD_"));
    let set = |(name, value): &(String, String)| match shell {
        Some(Shell::Pwsh) => format!("$env:{name} = '{}'; ", value.replace('\'', "''")),
        _ => format!("export {name}={}; ", quote(value)),
    };
    variables.map(set).collect()
}

/// Returns the variables that nightwheel gives to the task's steps. Of two with the same name, the later one wins.
fn variables(task: &Task, layout: &Layout, runner: &RunnerSettings) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for name in runner.pass_env.iter().map(ToString::to_string) {
        if let Some(value) = std::env::var_os(&name) {
            variables.push((name, value.to_string_lossy().into_owned()));
        }
    }
    if let Some(isolation) = &layout.isolation {
        variables.retain(|(name, value)| !isolation.withholds(name, value));
    }
    if layout.windows {
        variables.extend(windows::variables(task));
    }
    for (name, value) in &task.env {
        variables.push((name.clone(), layout.spell(name, value)));
    }
    variables
}

impl Script {
    /// Gives a preview's steps a home folder of their own, and takes the machine's credentials from them.
    fn isolate(&mut self, layout: &Layout) {
        if let Some(isolation) = &layout.isolation {
            let home = layout.with_own_separators(&Isolation::home_in(&layout.caches));
            let changes = isolation.changes(&layout.inherited, &home);
            self.unset = changes.unset;
            self.env.splice(..0, changes.set);
            self.folders.push(home);
        }
    }

    pub(crate) fn write_files(&self, root: &Path) -> std::io::Result<()> {
        fs_err::create_dir_all(root.join("steps"))?;
        let mut files = self.files.iter();
        files.try_for_each(|file| fs_err::write(root.join(&file.path), &file.text))
    }

    /// Returns POSIX shell code that runs the steps in turn, each prefixed with `launcher`.
    /// It leaves the exit code in `$code`, and the index of the last step that ran in `$step`.
    pub(crate) fn to_posix(&self, launcher: &str) -> String {
        let source = quote(&self.source);
        let mut lines = vec![format!("code=0 step=0; cd {source} || code=1")];
        for folder in &self.folders {
            lines.push(format!("mkdir -p {}", quote(folder)));
        }
        // A shell ends if it is told to unset any other name, and passes few of those on.
        let is_valid = |name: &&String| name.parse::<VariableName>().is_ok();
        for name in self.unset.iter().filter(is_valid) {
            lines.push(format!("unset {name}"));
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

const PWSH_PROLOGUE: &str = "\u{feff}$ErrorActionPreference = 'Stop'
$PSNativeCommandUseErrorActionPreference = $true
if ($PSVersionTable.PSVersion -lt '7.4') { Write-Warning 'Before PowerShell 7.4, a program that fails does not end the step.' }
";

/// A step, written for one shell.
struct ShellFile {
    /// The shell's name, as `launch.sh` and `launch.cmd` take it.
    shell: &'static str,
    extension: &'static str,
    text: String,
}

/// With no `shell`, the file is for the machine's default one, which also checks each command of a pipeline.
fn shell_file(shell: Option<Shell>, is_windows: bool, step: &str) -> ShellFile {
    let (shell, extension, text) = match shell {
        None if is_windows => (
            "cmd",
            "cmd",
            batch::file_for(&batch::with_checked_pipelines(step)),
        ),
        None => (
            "default",
            "sh",
            format!("{}\n", posix::with_checked_pipelines(step)),
        ),
        Some(Shell::Sh) => ("sh", "sh", format!("{step}\n")),
        Some(Shell::Bash) => ("bash", "sh", format!("{step}\n")),
        Some(Shell::Cmd) => ("cmd", "cmd", batch::file_for(step)),
        Some(Shell::Pwsh) => (
            "pwsh",
            "ps1",
            format!("{PWSH_PROLOGUE}{step}\nif ($LASTEXITCODE) {{ exit $LASTEXITCODE }}\n"),
        ),
    };
    ShellFile {
        shell,
        extension,
        text,
    }
}
