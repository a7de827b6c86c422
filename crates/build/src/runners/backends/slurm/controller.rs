//! Asks a cluster's controller, through Slurm's own commands. None of this needs an accounting database.

use std::time::Duration;

use nightwheel_core::Cancel;
use nightwheel_core::process::{self, Limit};

use crate::config::RunnerSettings;
use crate::runners::runner::CLEANUP_TIMEOUT;
use crate::runners::{Environment, Error};

const COMMAND_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub(super) struct Controller<'a> {
    runner: &'a RunnerSettings,
    environment: &'a Environment,
    cancel: &'a Cancel,
    /// The value for `--clusters`, if it is not this machine's own cluster.
    clusters: Option<String>,
}

/// A batch job, and the controller that has it.
pub(super) struct BatchJob<'a> {
    pub(super) id: String,
    name: String,
    controller: Controller<'a>,
}

impl<'a> Controller<'a> {
    pub(super) fn new(
        runner: &'a RunnerSettings,
        environment: &'a Environment,
        cancel: &'a Cancel,
    ) -> Self {
        Self {
            runner,
            environment,
            cancel,
            clusters: clusters_in(&runner.args),
        }
    }

    /// Runs one of Slurm's commands, and returns its output.
    pub(super) fn call(&self, program: &str, arguments: &[&str]) -> Result<String, Error> {
        // `sbatch` passes its own environment on to the job, so that must hold no secrets either.
        let mut command = self.environment.command(program);
        command.args(
            self.clusters
                .iter()
                .map(|names| format!("--clusters={names}")),
        );
        command.args(arguments);
        let limit = Limit::new(COMMAND_TIMEOUT, &self.cancel.delayed(CLEANUP_TIMEOUT));
        let captured = process::capture(command, &limit).map_err(|cause| Error::Start {
            program: program.to_owned(),
            cause,
        })?;
        // With `--clusters`, a listing has these headings even if it has `--noheader`.
        let lines = captured
            .stdout
            .lines()
            .filter(|line| !line.starts_with("CLUSTER: "));
        let output = Vec::from_iter(lines).join("\n").trim().to_owned();
        if captured.exit.is_success() {
            return Ok(output);
        }
        Err(Error::Unreachable {
            runner: self.runner.name(),
            cause: format!("`{program}` {}: {}{output}", captured.exit, captured.stderr),
        })
    }

    /// Returns the job that `sbatch --parsable` calls `ID` or `ID;CLUSTER`.
    pub(super) fn job(&self, reference: &str, name: String) -> BatchJob<'a> {
        let mut controller = self.clone();
        let mut parts = reference.split(';');
        let id = parts.next().unwrap_or_default().to_owned();
        if let Some(cluster) = parts.next() {
            controller.clusters = Some(cluster.to_owned());
        }
        BatchJob {
            id,
            name,
            controller,
        }
    }
}

impl BatchJob<'_> {
    pub(super) fn status(&self) -> Result<Status, Error> {
        let squeue = |filter: String| {
            let arguments = [
                "--noheader",
                "--states=all",
                "--format=%i %T %P %r",
                &filter,
            ];
            self.controller.call("squeue", &arguments)
        };
        // Asking by id is cheap, but fails alike for a forgotten job and for a controller that is
        // down. Asking by name fails only for the latter.
        let lines = squeue(format!("--jobs={}", self.id))
            .or_else(|_| squeue(format!("--name={}", self.name)))?;
        let prefix = format!("{} ", self.id);
        let line = lines.lines().find_map(|line| line.strip_prefix(&prefix));
        let mut words = line.unwrap_or_default().splitn(3, ' ');
        let mut next = || words.next().unwrap_or_default();
        Ok(Status {
            state: State::from(next()),
            partition: next().to_owned(),
            reason: next().to_owned(),
        })
    }

    pub(super) fn cancel(&self) -> Result<(), Error> {
        self.controller.call("scancel", &[&self.id]).map(drop)
    }

    /// Lowers the job's time limit to the partition's, and returns that.
    pub(super) fn shorten_to_fit(&self, partition: &str) -> Result<String, Error> {
        let partition = format!("--partition={partition}");
        let limits = self
            .controller
            .call("sinfo", &["--noheader", "--format=%l", &partition])?;
        let limit = limits.lines().next().unwrap_or_default();
        let update = [
            "update",
            &format!("JobId={}", self.id),
            &format!("TimeLimit={limit}"),
        ];
        self.controller.call("scontrol", &update)?;
        Ok(limit.to_owned())
    }
}

/// Returns the value of `--clusters` or `-M` among the arguments for `sbatch`.
fn clusters_in(arguments: &[String]) -> Option<String> {
    arguments
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, argument)| {
            let rest = ["--clusters", "--cluster", "-M"]
                .iter()
                .find_map(|option| argument.strip_prefix(option))?;
            match rest.strip_prefix('=') {
                Some(value) => Some(value.to_owned()),
                None if rest.is_empty() => arguments.get(index + 1).cloned(),
                None => argument.starts_with("-M").then(|| rest.to_owned()),
            }
        })
}

/// The reasons for which a job waits for ever, because it asks for more than it may have.
const HOPELESS_REASONS: [&str; 7] = [
    "AccountNotAllowed",
    "BadConstraints",
    "InvalidAccount",
    "InvalidQOS",
    "PartitionConfig",
    "PartitionNodeLimit",
    "QOSNotAllowed",
];

pub(super) struct Status {
    pub(super) state: State,
    pub(super) partition: String,
    /// Why it waits, as squeue(1) names that.
    pub(super) reason: String,
}

impl Status {
    /// Whether the job asks for more time than its partition allows.
    pub(super) fn is_too_long(&self) -> bool {
        self.reason == "PartitionTimeLimit"
    }

    /// Whether waiting cannot help. Limits for one job have names such as `QOSMaxWallDurationPerJobLimit`.
    pub(super) fn can_never_start(&self) -> bool {
        HOPELESS_REASONS.contains(&self.reason.as_str()) || self.reason.contains("PerJob")
    }
}

/// The states of a batch job, as squeue(1) names them.
#[derive(Debug, Clone, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum State {
    Pending,
    Configuring,
    ResvDelHold,
    RequeueHold,
    Running,
    Completing,
    Suspended,
    Stopped,
    Resizing,
    Signaling,
    StageOut,
    Completed,
    Failed,
    Timeout,
    Deadline,
    NodeFail,
    Preempted,
    BootFail,
    Requeued,
    /// The controller no longer knows the job, as happens a few minutes after its end.
    #[strum(serialize = "")]
    Forgotten,
    /// Any other way to end, such as `CANCELLED` or `OUT_OF_MEMORY`.
    #[strum(default)]
    Other(String),
}

impl State {
    pub(super) fn is_queued(&self) -> bool {
        use State::{Configuring, Pending, RequeueHold, ResvDelHold};
        matches!(self, Pending | Configuring | ResvDelHold | RequeueHold)
    }

    pub(super) fn is_active(&self) -> bool {
        use State::{Completing, Resizing, Running, Signaling, StageOut, Stopped, Suspended};
        matches!(
            self,
            Running | Completing | Suspended | Stopped | Resizing | Signaling | StageOut
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_is_found_however_the_option_is_spelled() {
        let find = |line: &str| clusters_in(&Vec::from_iter(line.split(' ').map(str::to_owned)));
        for line in [
            "--clusters=gpu",
            "-A me --cluster gpu",
            "-Mgpu",
            "-M cpu -M gpu",
        ] {
            assert_eq!(find(line).as_deref(), Some("gpu"), "{line}");
        }
        assert_eq!(find("--cluster-constraint=gpu"), None);
    }

    #[test]
    fn a_state_that_is_not_listed_ends_the_job_and_keeps_its_name() {
        assert!(State::from("RESV_DEL_HOLD").is_queued());
        assert!(State::from("STAGE_OUT").is_active());
        let unlisted = State::from("OUT_OF_MEMORY");
        assert!(!unlisted.is_queued() && !unlisted.is_active());
        assert_eq!(unlisted.to_string(), "OUT_OF_MEMORY");
    }
}
