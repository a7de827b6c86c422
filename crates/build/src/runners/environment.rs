//! What every step inherits from this process.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use crate::config::Config;

/// What every step inherits from this process and its config.
#[derive(Clone)]
pub struct Environment {
    /// The folder that holds each recipe's `CACHE_DIR`.
    pub caches: PathBuf,
    /// Says whether a variable of this process must be hidden from steps.
    pub withheld: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Environment {
    pub fn of(config: &Config) -> Self {
        let config = config.clone();
        Self {
            caches: config.work.join("cache"),
            withheld: Arc::new(move |name| config.withholds(name)),
        }
    }

    /// Like [`Self::command`], for a line that this machine's shell runs.
    pub fn shell_command(&self, line: &str) -> Command {
        let mut command = self.command(if cfg!(windows) { "cmd" } else { "sh" });
        #[cfg(unix)]
        command.args(["-ec", line]);
        // `cmd` does not undo Rust's quoting of an argument, and it reads only one line.
        #[cfg(windows)]
        {
            let lines = line.lines().filter(|line| !line.trim().is_empty());
            let line = Vec::from_iter(lines).join("&& ");
            std::os::windows::process::CommandExt::raw_arg(
                &mut command,
                format!("/D /S /C \"{line}\""),
            );
        }
        command
    }

    /// Returns a command that inherits no withheld variable, and none that a step could mistake
    /// for one of its job's own.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (variable, _) in std::env::vars_os() {
            let name = variable.to_string_lossy();
            if (self.withheld)(&name) || name.starts_with("NIGHTLY_") || name.starts_with("MATRIX_")
            {
                command.env_remove(&variable);
            }
        }
        command
    }
}
