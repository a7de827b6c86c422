//! Steps on this machine.

use std::process::Stdio;
use std::time::Duration;

use super::script::{self, Layout};
use super::{CLEANUP_TIME, Error, Log, Ran, Runner, Surroundings, Task};
use crate::model::{Cancel, Platform};
use crate::project::RunnerSettings;
use crate::support::process::{self, Exit, Limit};

pub(super) struct Local {
    pub(super) settings: RunnerSettings,
    pub(super) surroundings: Surroundings,
}

/// For a runner that sees this machine's folders.
pub(super) fn shared_layout(task: &Task, surroundings: &Surroundings) -> Layout {
    let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
    Layout {
        root: text(&task.workspace.root),
        caches: text(&surroundings.caches),
        copies_inputs: false,
        windows: cfg!(windows),
    }
}

impl Runner for Local {
    fn run(&self, task: &Task, log: &Log) -> Result<Ran, Error> {
        let prepared = script::prepare(
            task,
            &shared_layout(task, &self.surroundings),
            &self.settings,
        );
        prepared.write_files(&task.workspace.root)?;
        prepared.cache.iter().try_for_each(fs_err::create_dir_all)?;
        let limit = Limit::new(task.time, task.cancel);
        for (at, (words, heading)) in prepared.commands.iter().zip(&prepared.headings).enumerate() {
            log.line(heading);
            let mut command = self.surroundings.command(&words[0]);
            command
                .args(&words[1..])
                .current_dir(&prepared.source)
                .envs(prepared.env.iter().cloned());
            if let Some(prefix) = &prepared.path_prefix {
                let rest = std::env::var_os("PATH").unwrap_or_default();
                let path = std::env::join_paths(
                    [prefix.into()]
                        .into_iter()
                        .chain(std::env::split_paths(&rest)),
                );
                // Without it, the test would run against whatever the machine has installed.
                command.env(
                    "PATH",
                    path.map_err(|error| {
                        std::io::Error::other(format!("`{prefix}` cannot go on `PATH`: {error}"))
                    })?,
                );
            }
            let exit = process::run(command, Stdio::null(), None, &limit, &mut |bytes| {
                log.write(bytes)
            });
            let exit = exit.map_err(|cause| Error::Start {
                program: words[0].clone(),
                cause,
            })?;
            if exit.is_success() {
                continue;
            }
            // A container is not in the process group.
            if let Some(words) = prepared
                .cleanup
                .as_ref()
                .filter(|_| !matches!(exit, Exit::Code(_)))
            {
                let mut command = self.surroundings.command(&words[0]);
                command.args(&words[1..]);
                match process::capture(
                    command,
                    &Limit::new(Duration::from_mins(1), &task.cancel.delayed(CLEANUP_TIME)),
                ) {
                    Ok(captured) if captured.exit.is_success() => {}
                    Ok(captured) => log.line(&format!(
                        "the container may still be running: {}",
                        captured.stderr
                    )),
                    Err(error) => log.line(&format!("the container may still be running: {error}")),
                }
            }
            return Ok(Ran {
                exit,
                step: Some(at),
                queued: Duration::ZERO,
            });
        }
        Ok(Ran {
            exit: Exit::Code(0),
            step: None,
            queued: Duration::ZERO,
        })
    }

    fn check(&self, _: &Cancel) -> Result<String, Error> {
        Ok(format!("this machine, {}", Platform::host()))
    }
}
