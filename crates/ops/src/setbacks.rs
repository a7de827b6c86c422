//! Works out what has changed for each failed job since its last good night.

use std::collections::BTreeMap;

use nightwheel_channel::format::{JobRecord, Manifest, NightRecord, Setback, Tools};
use nightwheel_channel::{Error, Snapshot};
use nightwheel_core::{JobId, Name, Night, Outcome};

use crate::commits::commits_between;

const MAX_COMMITS: usize = 20;
/// How many nights are searched for commits.
const MAX_NIGHTS_BACK: usize = 60;

/// Returns the setback of each job that has failed on the night of `record`.
/// `new_tools` are those of builds that the record does not have yet.
pub fn setbacks(
    snapshot: &Snapshot,
    record: &NightRecord,
    new_tools: &BTreeMap<JobId, Tools>,
) -> Result<BTreeMap<JobId, Setback>, Error> {
    let mut setbacks = BTreeMap::new();
    for job in record
        .manifest
        .jobs
        .iter()
        .filter(|job| job.outcome == Outcome::Failed)
    {
        let tools = new_tools
            .get(&job.id)
            .or(record.supplement.tools.get(&job.id));
        setbacks.insert(
            job.id.clone(),
            setback(snapshot, record.manifest.date, job, tools)?,
        );
    }
    Ok(setbacks)
}

fn setback(
    snapshot: &Snapshot,
    night: Night,
    job: &JobRecord,
    tools: Option<&Tools>,
) -> Result<Setback, Error> {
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
    let mut setback = Setback {
        since,
        last_good,
        commits: Vec::new(),
        commit_count: 0,
        lacks_commits: false,
        tools: None,
    };
    let Some(last_good) = last_good else {
        return Ok(setback);
    };

    let nights = snapshot.ledger.listed_nights().rev().map(|(date, _)| date);
    // If the last good night was built from an old commit, failed nights before it record the newer ones.
    let start = success_before(last_good);
    let nights = nights
        .filter(|date| start < Some(*date) && *date != last_good && *date <= night)
        .take(MAX_NIGHTS_BACK);
    let commit_of = |manifest: &Manifest, recipe: &Name| {
        let own = manifest.job(&job.id).filter(|own| own.recipe == *recipe)?;
        // An attempt that could not fetch its source has no commit.
        own.result()
            .into_iter()
            .chain(own.attempts.iter().rev())
            .find_map(|attempt| attempt.commit.clone())
    };
    let commits = commits_between(snapshot, Some(last_good), nights, commit_of)?;
    let good_record = snapshot.night_or_empty(last_good)?;
    let has_base = commit_of(&good_record.manifest, &job.recipe).is_some();
    setback.lacks_commits = !has_base || job.is_outside() || !commits.omissions.is_empty();
    setback.commit_count = commits.count;
    setback.commits = commits.changes.into_iter().take(MAX_COMMITS).collect();
    let earlier_tools = snapshot.tools_of(&good_record, &job.id)?;
    setback.tools = tools
        .zip(earlier_tools)
        .map(|(now, then)| now.changes_since(&then));
    Ok(setback)
}
