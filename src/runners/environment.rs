//! What every step inherits from this process.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use crate::project::Config;

/// What every step inherits from this process and its config.
#[derive(Clone)]
pub struct Environment {
    /// The folder that holds each recipe's `CACHE_DIR`.
    pub caches: PathBuf,
    /// Says whether a variable of this process must be hidden from steps.
    pub withheld: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Environment {
    pub(crate) fn of(config: &Config) -> Self {
        let config = config.clone();
        Self {
            caches: config.work.join("cache"),
            withheld: Arc::new(move |name| config.withholds(name)),
        }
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
