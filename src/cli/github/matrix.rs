//! The job matrices that a workflow reads, and GitHub's limits on them.

use std::collections::BTreeMap;
use std::time::Duration;

use nightwheel_build::config::PublishFile;
use nightwheel_build::plan::{Agenda, Decision, Job, Part, parts};
use nightwheel_core::{Arch, Explanation, Night, Platform, Revision, TrackName};
use serde::Serialize;
use serde_json::{Value, json};

use super::machine::{self, runs_on};
use crate::api::Error;

const MAX_JOBS_IN_MATRIX: usize = 256;
const MAX_TIME_WHEN_HOSTED: Duration = Duration::from_hours(6);
const MAX_TIME_WHEN_SELF_HOSTED: Duration = Duration::from_hours(5 * 24);
/// The longest session that AWS gives to a role.
const MAX_ROLE_SESSION: Duration = Duration::from_hours(12);

const WRITE_AGAIN: &str =
    "write it again with `nightwheel generate workflow >.github/workflows/nightly.yml`";

/// One entry of a workflow's `matrix.include`.
#[derive(Serialize)]
struct Entry {
    /// The value for `--only`. That of a track starts with `TRACK/`, so that no workflow can publish it to another channel.
    id: String,
    platform: Platform,
    date: Night,
    /// The value for `--commit`.
    commits: String,
    /// A hosted runner's name, or a list of labels.
    runs_on: Value,
    /// The value for `--label`.
    labels: String,
    /// The versions for `actions/setup-python` to install, one on each line. A self-hosted machine brings its own.
    python: String,
    /// Empty for that of the machine.
    python_architecture: &'static str,
    timeout_minutes: u64,
    /// How long the store's credentials have to last.
    session_seconds: u64,
}

/// A channel, and what is to be done for it.
pub(in crate::cli) type TrackAgenda = (TrackName, Agenda);

impl Entry {
    fn new(part: &Part, labels: &[&str], (track, agenda): &TrackAgenda) -> Self {
        let most = if machine::is_hosted(labels) {
            MAX_TIME_WHEN_HOSTED
        } else {
            MAX_TIME_WHEN_SELF_HOSTED
        };
        let time = part.time_limit.min(most);
        Self {
            id: if track.is_main() {
                part.id.clone()
            } else {
                format!("{track}/{}", part.id)
            },
            platform: part.platform,
            date: agenda.night,
            commits: commits(agenda),
            runs_on: runs_on(part.platform, labels),
            labels: labels.join(","),
            python: if machine::may_be_hosted(part.platform, labels) {
                part.pythons.join("\n")
            } else {
                String::new()
            },
            python_architecture: if part.platform == Platform::Windows(Arch::I686) {
                "x86"
            } else {
                ""
            },
            timeout_minutes: time.as_secs().div_ceil(60),
            session_seconds: time.min(MAX_ROLE_SESSION).as_secs(),
        }
    }
}

fn jobs_left(agenda: &Agenda) -> Vec<&Job> {
    let left = agenda
        .jobs
        .iter()
        .filter(|planned| !matches!(planned.decision, Decision::Skip { .. }));
    left.map(|planned| &planned.job).collect()
}

fn commits(agenda: &Agenda) -> String {
    let pins = agenda
        .revisions
        .iter()
        .filter(|(_, revision)| matches!(revision, Revision::Commit(_)));
    Vec::from_iter(pins.map(|(recipe, revision)| format!("{recipe}={revision}"))).join(",")
}

pub(in crate::cli) fn has_work(agendas: &[TrackAgenda]) -> bool {
    agendas.iter().any(|(_, it)| !jobs_left(it).is_empty())
}

/// Returns the lines for `GITHUB_OUTPUT`: the matrix of each stage that has any work, and then the date.
/// The workflow has `stage_count` stages, which the tracks share.
pub(in crate::cli) fn stage_outputs(
    config: &PublishFile,
    agendas: &[TrackAgenda],
    stage_count: usize,
) -> Result<Vec<String>, Error> {
    let mut stages: BTreeMap<usize, Vec<Entry>> = BTreeMap::new();
    for of_track in agendas {
        let parts = parts(config, &jobs_left(&of_track.1));
        for (index, stage) in by_stage(&parts)?.into_iter().enumerate() {
            stages
                .entry(index + 1)
                .or_default()
                .extend(stage.iter().map(|part| {
                    let labels = Vec::from_iter(part.labels.iter().map(String::as_str));
                    Entry::new(part, &labels, of_track)
                }));
        }
    }
    if stages.len() > stage_count {
        let message = format!(
            "the night takes {} stages, and the workflow has {stage_count}",
            stages.len()
        );
        return Err(Error::usage(message, WRITE_AGAIN));
    }
    let mut lines = Vec::new();
    for (number, entries) in &stages {
        check_size(entries.len())?;
        lines.push(format!("stage-{number}={}", json!({ "include": entries })));
    }
    if let Some(entry) = stages.values().flatten().next() {
        lines.push(format!("date={}", entry.date));
    }
    Ok(lines)
}

/// Returns one matrix of all the jobs that are left, for a workflow that has no stages, and a warning if
/// it needs them. There a job's machine also runs the recipe's checks.
pub(in crate::cli) fn one_matrix(
    config: &PublishFile,
    agendas: &[TrackAgenda],
) -> Result<(Value, Option<Explanation>), Error> {
    let mut entries = Vec::new();
    let mut needs_stages = false;
    for of_track in agendas {
        let jobs = jobs_left(&of_track.1);
        let parts = parts(config, &jobs);
        let job_parts = parts.iter().filter(|part| part.is_job).zip(&jobs);
        entries.extend(
            job_parts.map(|(part, job)| Entry::new(part, &Vec::from_iter(job.labels()), of_track)),
        );
        needs_stages |= parts.iter().any(|part| part.stage > 1);
    }
    check_size(entries.len())?;
    let warning = needs_stages.then(|| {
        let message = "this workflow starts all jobs at once, so `needs`, checks and night tests may run on the wrong machine";
        Explanation::new(message, WRITE_AGAIN)
    });
    Ok((json!({ "include": entries }), warning))
}

/// Groups the parts by stage. Fails if a stage has more than GitHub allows.
pub(super) fn by_stage(parts: &[Part]) -> Result<Vec<Vec<&Part>>, Error> {
    let mut stages: BTreeMap<usize, Vec<&Part>> = BTreeMap::new();
    for part in parts {
        stages.entry(part.stage).or_default().push(part);
    }
    stages
        .values()
        .try_for_each(|stage| check_size(stage.len()))?;
    Ok(stages.into_values().collect())
}

fn check_size(jobs: usize) -> Result<(), Error> {
    if jobs <= MAX_JOBS_IN_MATRIX {
        return Ok(());
    }
    Err(Error::usage(
        format!(
            "{jobs} jobs would start together, and GitHub allows {MAX_JOBS_IN_MATRIX} in a matrix"
        ),
        "make the matrix smaller, or split the night among workflows whose `plan` each has its own `--job` or `--track`; only the last may run `--close`",
    ))
}

/// Warns of the jobs whose `timeout` is more than GitHub or AWS would give them, or whose label names the wrong machine.
pub(in crate::cli) fn limit_warnings(config: &PublishFile, jobs: &[&Job]) -> Vec<Explanation> {
    let parts = parts(config, jobs);
    let mut warnings = Vec::new();
    let mut warn = |is_hosted: bool, limit: Duration, why: &str, hint: &str| {
        let mut too_long = parts.iter().filter(|part| {
            machine::is_hosted(&part.labels) == is_hosted && part.stated_timeout > limit
        });
        if let Some(first) = too_long.next() {
            let others = match too_long.count() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            warnings.push(Explanation::new(
                format!("the `timeout` of `{}`{others} is too long: {why}", first.id),
                hint,
            ));
        }
    };
    warn(
        true,
        MAX_TIME_WHEN_HOSTED,
        "GitHub's own machines stop a job after 6 hours",
        "give it `labels` for a self-hosted runner",
    );
    warn(
        false,
        MAX_ROLE_SESSION,
        "an AWS role's credentials expire after 12 hours",
        "give the workflow an access key, or the runner a role of its own",
    );
    for part in parts
        .iter()
        .filter(|part| machine::contradicts(part.platform, &part.labels))
    {
        let message = format!(
            "`{}` is for {}, and `{}` is another kind of machine",
            part.id, part.platform, part.labels[0]
        );
        warnings.push(Explanation::new(
            message,
            "give each platform its own `labels`, with an `[[override]]`",
        ));
    }
    warnings
}
