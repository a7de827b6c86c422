//! The keys of `[[runner]]`. Their comments are the text of the config reference.

use std::num::NonZeroUsize;

use nightwheel_core::{Many, Name, Pattern, Platform};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Problem;
use super::values::VariableName;

/// The kinds of runner. Each has a backend in `runners::backends`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RunnerKind {
    #[default]
    Local,
    Ssh,
    Slurm,
}

/// The language in which nightwheel controls an ssh host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HostShell {
    Sh,
    Powershell,
    Pwsh,
}

/// `[[runner]]`
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunnerSettings {
    /// Where it runs steps: on this machine, on an ssh host, or on a Slurm cluster.
    pub kind: RunnerKind,
    /// Its name in records and messages. Default: its kind.
    pub name: Option<Name>,
    /// Patterns for the platforms that it builds for: `["windows-*"]`. Default: all.
    #[serde(default)]
    pub platforms: Many<Pattern>,
    /// What it offers, such as `gpu`. It can run a step only if it has all of that step's `labels`.
    #[serde(default)]
    pub labels: Many<String>,
    /// How many jobs it runs at once. Default: the cores of this machine (2 to 8) for `local`, 1 for `ssh`, 16 for `slurm`.
    pub slots: Option<NonZeroUsize>,
    /// The platform of its machine. It tests the jobs of that one, and of those that such a machine emulates. Default: this machine's; for `ssh`, every platform that it builds for.
    pub native: Option<Platform>,
    /// The program that runs a `container`. Default: `podman` if the machine that runs the step has it, else `docker`.
    pub container_engine: Option<String>,
    /// More arguments for the engine's `run`, such as `["--shm-size=8g"]`. They come after nightwheel's own.
    #[serde(default)]
    pub container_args: Vec<String>,
    /// The variables of nightwheel's environment that steps get in a container or on an ssh host, where they inherit none.
    #[serde(default)]
    pub pass_env: Many<VariableName>,
    /// For `ssh`: the destination, as the `ssh` command takes it.
    pub host: Option<String>,
    /// For `ssh`: the folder to work in, relative to the home folder. Default: `nightwheel-work`.
    pub dir: Option<String>,
    /// For `ssh`: the language in which the host is controlled. Default: `powershell` if it builds only for Windows, else `sh`.
    pub shell: Option<HostShell>,
    /// For `slurm`: the partition of steps that name none.
    pub partition: Option<String>,
    /// More arguments for `ssh` or `sbatch`.
    #[serde(default)]
    pub args: Vec<String>,
}

impl RunnerSettings {
    pub fn name(&self) -> String {
        match &self.name {
            Some(name) => name.to_string(),
            None => self.kind.to_string(),
        }
    }

    /// Returns the runner that `--here` uses: this machine, with the platform and the container settings of the first local runner.
    pub fn here(listed: &[Self]) -> Self {
        let local = listed
            .iter()
            .find(|runner| runner.kind == RunnerKind::Local);
        let local = local.cloned().unwrap_or_default();
        Self {
            native: local.native,
            container_engine: local.container_engine,
            container_args: local.container_args,
            pass_env: local.pass_env,
            ..Self::default()
        }
    }

    /// Checks this table, which stands at `keys` in the file and after the runners in `earlier`.
    pub(super) fn check(&self, keys: &str, earlier: &[Self]) -> Result<(), Problem> {
        Problem::unless(
            earlier.iter().all(|other| other.name() != self.name()),
            keys,
            &format!("two runners are named `{}`", self.name()),
            "give each a `name` of its own",
        )?;
        Problem::unless(
            (self.kind == RunnerKind::Ssh) == self.host.is_some(),
            keys,
            "`host` goes with `kind = \"ssh\"`, and is required there",
            "set both or neither",
        )
    }
}
