//! The keys of `[build]`, `[[test]]` and `[[check]]`: the tables that run commands.

use std::collections::BTreeMap;

use nightwheel_core::{ByteSize, Many, Name, Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{VariableName, yes};
use super::{Axes, When};

/// The shell that runs a step's commands: POSIX `sh`, Bash, `cmd.exe` or PowerShell 7.
// Doc comments on the variants would turn the JSON Schema's `enum` into a `oneOf`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    Sh,
    Bash,
    Cmd,
    Pwsh,
}

/// What a table's commands request from Slurm, and what their container gets.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    /// The number of cores on each node. By default the cluster decides, and a container has no limit.
    pub cpus: Option<u32>,
    /// The memory on each node, such as `"32 GiB"`. By default the cluster decides, and a container has no limit.
    pub memory: Option<ByteSize>,
    /// The number of GPUs on each node. By default there are none.
    pub gpus: Option<u32>,
    /// The number of nodes. With more than one, each command runs once on every node, and only a
    /// Slurm runner can be chosen. Default: `1`.
    pub nodes: Option<u32>,
    /// The Slurm partition to submit to. By default it is the runner's `partition`.
    pub partition: Option<String>,
}

/// What a runner needs to run the commands of a build, a suite or a check.
#[derive(Debug, Clone)]
pub struct Steps {
    /// The commands, in order.
    pub run: Vec<String>,
    /// The shell, or `None` for the default of the runner's machine.
    pub shell: Option<Shell>,
    /// The names and values of additional environment variables.
    pub env: Vec<(String, String)>,
    /// The container image to run the commands in.
    pub container: Option<String>,
    /// The time limit for all the commands together.
    pub timeout: Span,
    /// The labels that the runner must have.
    pub labels: Vec<String>,
    /// What to request from Slurm.
    pub resources: Resources,
}

impl Steps {
    /// Returns the settings for a short question to the same machine or container, with no commands yet.
    pub(crate) fn for_question(&self, shell: Shell) -> Self {
        Self {
            run: Vec::new(),
            shell: Some(shell),
            resources: Resources {
                partition: self.resources.partition.clone(),
                ..Resources::default()
            },
            ..self.clone()
        }
    }
}

/// Defines a table that has the keys which all three tables share, followed by its own keys.
///
/// This is a macro because `#[serde(flatten)]` does not work with `deny_unknown_fields`.
macro_rules! table_with_steps {
    (
        $(#[$doc:meta])*
        $name:ident, default_timeout_hours = $hours:literal, { $($own_keys:tt)* }
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The commands to run, in order. Each runs in a new shell in a copy of the source,
            /// and the first that fails stops the rest. By default there are none.
            #[serde(default)]
            pub run: Many<String>,
            /// The shell that runs the commands. By default it is `cmd` on a Windows machine, and
            /// elsewhere Bash or else `sh`; a failure inside a pipeline then fails the step.
            pub shell: Option<Shell>,
            /// A table of additional environment variables. Their values are literal, so `$NAME`
            /// is not expanded. By default there are none.
            #[serde(default)]
            pub env: BTreeMap<VariableName, String>,
            #[doc = concat!(
                "The time limit for all the commands together. Default: `", $hours, "h`."
            )]
            pub timeout: Option<Span>,
            /// The container image to run the commands in. By default, or if it is empty, they run
            /// directly on the runner.
            pub container: Option<String>,
            /// The labels that a runner must have to be chosen, such as `gpu`. By default none are
            /// needed.
            #[serde(default)]
            pub labels: Many<String>,
            /// The cores, memory, GPUs and nodes to request from Slurm, and to give a container. By default one
            /// node is requested, and the cluster decides the rest.
            #[serde(default)]
            pub resources: Resources,
            $($own_keys)*
        }

        impl $name {
            /// Returns the commands and how to run them, with the default timeout filled in.
            pub fn steps(&self) -> Steps {
                let env = self.env.iter();
                Steps {
                    run: self.run.to_vec(),
                    shell: self.shell,
                    env: env.map(|(name, value)| (name.to_string(), value.clone())).collect(),
                    // An override turns the container off by setting it to the empty string.
                    container: self.container.clone().filter(|image| !image.is_empty()),
                    timeout: self.timeout.unwrap_or(Span::seconds($hours * 3600)),
                    labels: self.labels.to_vec(),
                    resources: self.resources.clone(),
                }
            }
        }
    };
}

table_with_steps!(
    /// A recipe's `[build]`: the commands that make a job's files.
    BuildSettings, default_timeout_hours = 6, {
        /// How many more attempts a job gets after it fails. Default: `0`.
        #[serde(default)]
        pub retries: u32,
        /// How long to wait before another attempt. By default it is `30s` after a failure, and
        /// `5s` after a lost connection or node.
        pub retry_delay: Option<Span>,
        /// Whether a night with unchanged inputs may reuse an earlier night's build. Set it to
        /// `false` if the build compiles in the date or the version. Default: `true`.
        pub cache: Option<bool>,
    }
);

table_with_steps!(
    /// One `[[test]]` of a recipe: a suite that runs before the job's files are published.
    TestSettings, default_timeout_hours = 2, {
        /// The name of the suite in logs and on pages. By default it is `test`, or `test-1`,
        /// `test-2` and so on if there are several.
        pub name: Option<Name>,
        /// Patterns that select the cells which run this suite. By default every cell does.
        #[serde(default)]
        pub when: When,
        /// A table of axes for this suite alone. It runs once for each combination, with
        /// `MATRIX_<KEY>` set. By default it runs once.
        #[serde(default)]
        pub matrix: Axes,
        /// Whether to install the job's wheels into a new virtual environment first, and put that
        /// on `PATH`. The job's archives are unpacked in `NIGHTLY_PREFIX`, which is also the
        /// suite's `CMAKE_PREFIX_PATH`. Default: `false`.
        #[serde(default)]
        pub install: bool,
        /// With `install`, the modules that must import after the suite's commands; `[]` imports
        /// none. By default it is each project's own top-level module.
        pub imports: Option<Many<String>>,
        /// Whether the suite may run on a machine that cannot run the job's programs, as when it
        /// uses an emulator or only reads the files. Default: `false`.
        #[serde(default)]
        pub cross: bool,
        /// Whether the suite uses files that the build left in the source, as `ctest` does. If so,
        /// the job is built again whenever the suite has to run. If not, a suite with `install`
        /// cannot reach them. Default: `false`.
        #[serde(default)]
        pub needs_build: bool,
        /// The programs that the suite needs. If one is missing, the suite is recorded as not
        /// tested. By default there are none.
        #[serde(default)]
        pub requires: Many<String>,
        /// How many more times to run the suite after it fails. Default: `0`.
        #[serde(default)]
        pub retries: u32,
        /// Whether to publish the job's files even if the suite fails. Default: `false`.
        #[serde(default)]
        pub allow_failure: bool,
    }
);

table_with_steps!(
    /// One `[[check]]` of a recipe: commands that run once, before the recipe's jobs.
    CheckSettings, default_timeout_hours = 1, {
        /// The name of the check in logs and on pages. By default it is `check`, or `check-1`,
        /// `check-2` and so on if there are several.
        pub name: Option<Name>,
        /// Whether the recipe's jobs fail if the check fails. Otherwise there is only a warning.
        #[serde(default = "yes")]
        pub blocking: bool,
    }
);
