//! Runs steps as child processes on this machine.

use std::io;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use nightwheel_core::process::{self, Exit, Limit};
use nightwheel_core::{Cancel, Platform};

use crate::config::RunnerSettings;
use crate::runners::runner::{Backend, CLEANUP_TIMEOUT, RunnerAbilities, usual_python};
use crate::runners::script::{self, Layout, Script};
use crate::runners::{Environment, Error, Log, Runner, Task, TaskResult};

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(2, usize::from));

pub(super) fn backend() -> Backend {
    Backend {
        capabilities: RunnerAbilities {
            is_this_machine: true,
            has_host_platform: true,
            shares_work_folder: true,
            multi_node: false,
            resumable: false,
            default_slots: (*CORES).clamp(2, 8),
        },
        connect: |settings, environment| {
            Box::new(Local {
                settings,
                environment,
            })
        },
    }
}

struct Local {
    settings: RunnerSettings,
    environment: Environment,
}

impl Local {
    /// `words` is a program and its arguments.
    fn command(&self, words: &[String]) -> Command {
        let mut command = self.environment.command(&words[0]);
        command.args(&words[1..]);
        command
    }

    fn step_command(&self, words: &[String], script: &Script) -> io::Result<Command> {
        let mut command = self.command(words);
        command.current_dir(&script.source);
        for name in &script.unset {
            command.env_remove(name);
        }
        command.envs(script.env.iter().cloned());
        if let Some(prefix) = &script.path_prefix {
            let inherited = std::env::var_os("PATH").unwrap_or_default();
            let folders = std::iter::once(prefix.into()).chain(std::env::split_paths(&inherited));
            // Without the prefix, a test would run against whatever the machine has installed.
            let path = std::env::join_paths(folders).map_err(|error| {
                io::Error::other(format!("`{prefix}` cannot go on `PATH`: {error}"))
            })?;
            command.env("PATH", path);
        }
        Ok(command)
    }

    /// A container is not in its client's process group, so killing the step does not stop it.
    fn remove_container(&self, words: &[String], cancel: &Cancel, log: &Log) {
        let limit = Limit::new(Duration::from_mins(1), &cancel.delayed(CLEANUP_TIMEOUT));
        let cause = match process::capture(self.command(words), &limit) {
            Ok(captured) if captured.exit.is_success() => return,
            Ok(captured) => captured.stderr,
            Err(error) => error.to_string(),
        };
        log.line(&format!("the container may still be running: {cause}"));
    }
}

impl Runner for Local {
    /// On Windows the launcher knows only the Pythons that are in the registry, and a CI machine's need not be.
    fn python(&self, version: &str) -> String {
        let program = format!("python{version}.exe");
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_on_path = std::env::split_paths(&path).any(|folder| folder.join(&program).is_file());
        usual_python(version, cfg!(windows) && !is_on_path)
    }

    fn run(&self, task: &Task, log: &Log) -> Result<TaskResult, Error> {
        let layout = Layout::shared(task, &self.environment);
        let script = script::prepare(task, &layout, &self.settings);
        script.write_files(&task.workspace.root)?;
        for folder in &script.folders {
            fs_err::create_dir_all(folder)?;
        }
        let limit = Limit::new(task.time, task.cancel);
        for (index, step) in script.steps.iter().enumerate() {
            log.line(&step.heading);
            let command = self.step_command(&step.command, &script)?;
            let mut output = |bytes: &[u8]| log.write(bytes);
            let exit = process::run(command, Stdio::null(), None, &limit, &mut output).map_err(
                |cause| Error::Start {
                    program: step.command[0].clone(),
                    cause,
                },
            )?;
            if exit.is_success() {
                continue;
            }
            if let Some(cleanup) = &script.cleanup
                && !matches!(exit, Exit::Code(_))
            {
                self.remove_container(cleanup, task.cancel, log);
            }
            return Ok(TaskResult::unqueued(exit, Some(index)));
        }
        Ok(TaskResult::unqueued(Exit::Code(0), None))
    }

    fn check(&self, _: &Cancel) -> Result<String, Error> {
        Ok(format!("this machine, {}", Platform::host()))
    }
}
