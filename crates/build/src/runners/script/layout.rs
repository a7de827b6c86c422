//! The paths and names that a task has on the machine that runs it.

use std::path::Path;

use crate::runners::isolation::{Isolation, own_variables};
use crate::runners::{Environment, Task, Value};

/// Where things are on the machine that runs the task.
pub(crate) struct Layout {
    /// The workspace.
    pub root: String,
    /// The folder that holds each recipe's cache.
    pub caches: String,
    /// Whether inputs are copied below `root`. Otherwise they are read where they are.
    pub copies_inputs: bool,
    pub windows: bool,
    /// Set if the task is a preview's.
    pub isolation: Option<Isolation>,
    /// The variables that steps inherit on that machine, outside a container.
    pub inherited: Vec<(String, String)>,
}

/// A text file that the task needs.
#[derive(Clone)]
pub(crate) struct ScriptFile {
    /// Relative to the workspace.
    pub path: String,
    pub text: String,
}

impl Layout {
    /// The layout of a runner that sees this machine's folders.
    pub(crate) fn shared(task: &Task, environment: &Environment) -> Self {
        Self {
            root: task.workspace.root.to_string_lossy().into_owned(),
            caches: environment.caches.to_string_lossy().into_owned(),
            copies_inputs: false,
            windows: cfg!(windows),
            isolation: environment.isolation.clone(),
            inherited: own_variables(),
        }
    }

    /// `cmd` takes a `/` for the start of an option.
    pub(super) fn with_own_separators(&self, path: &str) -> String {
        if self.windows {
            path.replace('/', "\\")
        } else {
            path.to_owned()
        }
    }

    pub(super) fn in_root(&self, rest: &str) -> String {
        self.with_own_separators(&format!("{}/{rest}", self.root))
    }

    /// Spells the value of the variable `name` for that machine.
    pub(super) fn spell(&self, name: &str, value: &Value) -> String {
        match value {
            Value::Text(text) => text.clone(),
            Value::Input(path) if self.copies_inputs => self.in_root(&input_path(name, path)),
            Value::Input(path) => self.with_own_separators(&path.to_string_lossy()),
            Value::InSource(path) => self.in_root(&format!("src/{path}")),
            Value::Cache(recipe) => self.with_own_separators(&format!("{}/{recipe}", self.caches)),
        }
    }
}

/// Where the input in `variable` is copied to, relative to the workspace.
pub(crate) fn input_path(variable: &str, path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("inputs/{variable}/{name}")
}

/// A name for a task's container or batch job that no other machine or work folder uses.
pub(crate) fn task_name(task: &Task) -> String {
    format!("nightwheel-{}-{}", task.workspace.unique_name(), task.label)
}
