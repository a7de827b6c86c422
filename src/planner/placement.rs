//! Which runners can run a step.

use crate::model::Platform;
use crate::project::{RunnerKind, RunnerSettings, Steps};

/// The runners of a config. With none listed, this machine is the one.
#[derive(Debug, Clone)]
pub struct Fleet {
    pub runners: Vec<RunnerSettings>,
    pub host: Platform,
}

impl Fleet {
    /// `labels` are given to the local runners.
    pub fn new(listed: &[RunnerSettings], host: Platform, labels: &[String]) -> Self {
        let mut runners = if listed.is_empty() {
            vec![RunnerSettings::default()]
        } else {
            listed.to_vec()
        };
        for runner in runners
            .iter_mut()
            .filter(|runner| runner.kind == RunnerKind::Local)
        {
            runner.labels.0.extend(labels.iter().cloned());
        }
        Self { runners, host }
    }

    /// The places in `runners` of those that fit, or else why none does. `native`: the steps run the platform's own programs.
    pub fn candidates(
        &self,
        steps: &Steps,
        platform: Option<Platform>,
        native: bool,
    ) -> Result<Vec<usize>, String> {
        let nodes = steps.resources.nodes.unwrap_or(1);
        let fits = |runner: &RunnerSettings| {
            let own = runner
                .native
                .or((runner.kind != RunnerKind::Ssh).then_some(self.host));
            let serves = |platform: Platform| {
                let listed = runner.platforms.is_empty()
                    || runner
                        .platforms
                        .iter()
                        .any(|pattern| pattern.matches(&platform.to_string()));
                listed && (!native || own.is_none_or(|own| own.runs(platform)))
            };
            platform.is_none_or(serves)
                && steps
                    .labels
                    .iter()
                    .all(|label| runner.labels.contains(label))
                && (nodes <= 1 || runner.kind == RunnerKind::Slurm)
        };
        let fitting: Vec<usize> = (0..self.runners.len())
            .filter(|at| fits(&self.runners[*at]))
            .collect();
        if !fitting.is_empty() {
            return Ok(fitting);
        }
        let wanted = [
            platform.map(|platform| {
                if native {
                    format!("runs {platform} programs")
                } else {
                    format!("builds for {platform}")
                }
            }),
            (!steps.labels.is_empty())
                .then(|| format!("has the labels `{}`", steps.labels.join("`, `"))),
            (nodes > 1).then(|| format!("has {nodes} nodes")),
        ];
        Err(format!(
            "no runner {}",
            Vec::from_iter(wanted.into_iter().flatten()).join(" and ")
        ))
    }
}
