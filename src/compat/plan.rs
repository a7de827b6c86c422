//! The jobs of a config and the runners that fit them, as release 0.1.0 had them.

use super::config::{RunnerKind, RunnerSettings, current_runners};
use crate::model::Platform;
pub use crate::planner::{Job, Plan, Suite, numbered};
use crate::project::Steps;
use crate::runners::{self, Target};

/// The runners of a config. With none listed, this machine is the only one.
#[derive(Debug, Clone)]
pub struct Fleet {
    pub runners: Vec<RunnerSettings>,
    pub host: Platform,
}

impl Fleet {
    /// `labels` are given to the local runners.
    pub fn new(listed: &[RunnerSettings], host: Platform, labels: &[String]) -> Self {
        let mut runners = listed.to_vec();
        if runners.is_empty() {
            runners.push(RunnerSettings::default());
        }
        for runner in runners
            .iter_mut()
            .filter(|runner| runner.kind == RunnerKind::Local)
        {
            runner.labels.0.extend_from_slice(labels);
        }
        Self { runners, host }
    }

    /// Returns the indexes of the runners that fit, or else why none does.
    /// `native` means that the steps run the platform's own programs.
    pub fn candidates(
        &self,
        steps: &Steps,
        platform: Option<Platform>,
        native: bool,
    ) -> Result<Vec<usize>, String> {
        let fleet = runners::Fleet {
            runners: current_runners(&self.runners),
            host: self.host,
        };
        let target = match platform {
            None => Target::Anywhere,
            Some(platform) if native => Target::RunOn(platform),
            Some(platform) => Target::BuildFor(platform),
        };
        let ids = fleet
            .candidates(steps, target)
            .map_err(|why| why.to_string())?;
        Ok(ids.into_iter().map(|id| id.0).collect())
    }
}
