//! Works out what has changed for each failed job since its last good night.

use std::collections::BTreeMap;

use nightwheel_build::job::NightRun;
use nightwheel_channel::format::{ChangesSinceSuccess, JobRecord, Manifest, Tools};
use nightwheel_channel::{Channel, Error, Snapshot};
use nightwheel_core::{JobId, Name, Night, Outcome};

use crate::commits::commits_between;

const MAX_COMMITS: usize = 20;
/// How many nights are searched for commits.
const MAX_NIGHTS_BACK: usize = 60;

/// Returns what has changed since its last success, for each job that has failed on the night of `record`.
/// `new_tools` are those of builds that the record does not have yet.
pub fn changes_since_success(
    snapshot: &Snapshot,
    record: &Manifest,
    new_tools: &BTreeMap<JobId, Tools>,
) -> Result<BTreeMap<JobId, ChangesSinceSuccess>, Error> {
    let mut by_job = BTreeMap::new();
    for job in record
        .jobs
        .iter()
        .filter(|job| job.outcome == Outcome::Failed)
    {
        let tools = new_tools.get(&job.id).or(record.tools.get(&job.id));
        by_job.insert(
            job.id.clone(),
            changes_of_job(snapshot, record.date, job, tools)?,
        );
    }
    Ok(by_job)
}

fn changes_of_job(
    snapshot: &Snapshot,
    night: Night,
    job: &JobRecord,
    tools: Option<&Tools>,
) -> Result<ChangesSinceSuccess, Error> {
    let history = snapshot.history()?;
    let target = snapshot.ledger.targets.get(job.id.as_str());
    let last_good = target
        .and_then(|target| target.last_good)
        .filter(|good| *good < night);
    // For a night that is built after later ones, the ledger's last good night is one of those.
    let success_before = |later: Night| {
        let found = history
            .results(job.id.as_str())
            .rfind(|(date, outcome)| *date < later && outcome.is_success());
        found.map(|(date, _)| date)
    };
    let last_good = last_good.or_else(|| success_before(night));
    let first_failure = history
        .results(job.id.as_str())
        .find(|(date, outcome)| Some(*date) > last_good && *outcome == Outcome::Failed);
    let since = first_failure.map_or(night, |(date, _)| date.min(night));
    let mut changes = ChangesSinceSuccess {
        since,
        last_good,
        commits: Vec::new(),
        commit_count: 0,
        lacks_commits: false,
        tools: None,
    };
    let Some(last_good) = last_good else {
        return Ok(changes);
    };

    let nights = snapshot.ledger.listed_nights().rev().map(|(date, _)| date);
    // If the last good night was built from an old commit, failed nights before it record the newer ones.
    let start = success_before(last_good);
    let nights = nights
        .filter(|date| start < Some(*date) && *date != last_good && *date <= night)
        .take(MAX_NIGHTS_BACK);
    let commit_of = |manifest: &Manifest, recipe: &Name| {
        let jobs = manifest.with_needs(manifest.job(&job.id)?);
        let own = jobs.into_iter().find(|it| it.recipe.is(recipe))?;
        let mut attempts = own.result().into_iter().chain(own.attempts.iter().rev());
        // A job that a check or another job has stopped has no commit of its own, and would have built the night's.
        let pin = || Some(manifest.sources.get(recipe)?.commit.clone());
        attempts
            .find_map(|attempt| attempt.commit.clone())
            .or_else(pin)
    };
    let commits = commits_between(snapshot, Some(last_good), nights, commit_of)?;
    let good_record = snapshot.manifest_or_empty(last_good)?;
    let has_base = job
        .recipe
        .name()
        .is_some_and(|recipe| commit_of(&good_record, recipe).is_some());
    changes.lacks_commits = !has_base || !commits.omissions.is_empty();
    changes.commit_count = commits.count;
    // The cause is among the first commits after the last good night.
    let newer = commits.changes.len().saturating_sub(MAX_COMMITS);
    changes.commits = commits.changes.into_iter().skip(newer).collect();
    let earlier_tools = snapshot.tools_of(&good_record, &job.id)?;
    changes.tools = tools
        .zip(earlier_tools)
        .map(|(now, then)| now.changes_since(&then));
    Ok(changes)
}

/// Records the tools that this run has built with, and what has changed for the night's failed jobs.
pub(crate) fn diagnose(run: &NightRun) -> Result<(), Error> {
    if run.agenda.jobs.is_empty() {
        return Ok(());
    }
    record_diagnosis(run.channel, run.night, &run.tools.of_jobs())
}

/// Like [`diagnose`], for any run. `tools` are those of the jobs that it has built.
pub(crate) fn record_diagnosis(
    channel: &Channel,
    night: Night,
    tools: &BTreeMap<JobId, Tools>,
) -> Result<(), Error> {
    let snapshot = channel.snapshot()?;
    let record = snapshot.manifest_or_empty(night)?;
    let changes = changes_since_success(&snapshot, &record, tools)?;
    if tools.is_empty() && changes == record.changes_since_success {
        return Ok(());
    }
    channel.record_diagnosis(night, tools, &changes)
}
