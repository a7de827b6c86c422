//! The job matrices that a workflow reads, and GitHub's limits on them.

use std::collections::BTreeMap;
use std::time::Duration;

use nightwheel_build::config::PublishFile;
use nightwheel_build::plan::{Agenda, Decision, Job, Part, parts};
use nightwheel_core::{Explanation, Night, Platform, Revision};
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
struct Entry<'a> {
    id: &'a str,
    platform: Platform,
    date: Night,
    /// The value for `--commit`.
    commits: &'a str,
    /// A hosted runner's name, or a list of labels.
    runs_on: Value,
    /// The value for `--label`.
    labels: String,
    timeout_minutes: u64,
    /// How long the store's credentials have to last.
    session_seconds: u64,
}

impl<'a> Entry<'a> {
    fn new(part: &'a Part, labels: &[&str], night: Night, commits: &'a str) -> Self {
        let most = if machine::is_hosted(labels) {
            MAX_TIME_WHEN_HOSTED
        } else {
            MAX_TIME_WHEN_SELF_HOSTED
        };
        let time = part.time_limit.min(most);
        Self {
            id: &part.id,
            platform: part.platform,
            date: night,
            commits,
            runs_on: runs_on(part.platform, labels),
            labels: labels.join(","),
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

/// Returns the lines for `GITHUB_OUTPUT`: the matrix of each stage that has any work, and then the date.
/// The workflow has `stage_count` stages.
pub(in crate::cli) fn stage_outputs(
    config: &PublishFile,
    agenda: &Agenda,
    stage_count: usize,
) -> Result<Vec<String>, Error> {
    let parts = parts(config, &jobs_left(agenda));
    let stages = by_stage(&parts)?;
    if stages.len() > stage_count {
        let message = format!(
            "the night takes {} stages, and the workflow has {stage_count}",
            stages.len()
        );
        return Err(Error::usage(message, WRITE_AGAIN));
    }
    let commits = commits(agenda);
    let mut lines = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        let entries = Vec::from_iter(stage.iter().map(|part| {
            let labels = Vec::from_iter(part.labels.iter().map(String::as_str));
            Entry::new(part, &labels, agenda.night, &commits)
        }));
        lines.push(format!(
            "stage-{}={}",
            index + 1,
            json!({ "include": entries })
        ));
    }
    if !stages.is_empty() {
        lines.push(format!("date={}", agenda.night));
    }
    Ok(lines)
}

/// Returns one matrix of all the jobs that are left, for a workflow that has no stages, and a warning if
/// it needs them. There a job's machine also runs the recipe's checks.
pub(in crate::cli) fn one_matrix(
    config: &PublishFile,
    agenda: &Agenda,
) -> Result<(Value, Option<Explanation>), Error> {
    let jobs = jobs_left(agenda);
    check_size(jobs.len())?;
    let parts = parts(config, &jobs);
    let commits = commits(agenda);
    let job_parts = parts.iter().filter(|part| part.is_job);
    let entries = job_parts
        .zip(&jobs)
        .map(|(part, job)| Entry::new(part, &Vec::from_iter(job.labels()), agenda.night, &commits));
    let warning = parts.iter().any(|part| part.stage > 1).then(|| {
        let message = "this workflow starts all jobs at once, so `needs`, checks and night tests may run on the wrong machine";
        Explanation::new(message, WRITE_AGAIN)
    });
    Ok((json!({ "include": Vec::from_iter(entries) }), warning))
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
        "make the matrix smaller, or split the night among workflows whose `plan` each has its own `--job`; only the last may run `--close`",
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
