//! Decides what to tell people about a night. `notify` sends it.

use std::time::Duration;

use super::context::TIME_TO_RECORD;
use super::notify::{self, FailedJob, Message, News};
use super::{Context, Error};
use crate::channel::Snapshot;
use crate::job::JobReport;
use crate::model::{
    Cancel, Change, Key, Ledger, Manifest, Night, NightEntry, NightState, Outcome, Page, Site,
    describe,
};
use crate::planner::PublishRequest;

/// After a signal or the deadline, how long notifications may still take. The store goes first.
const TIME_TO_NOTIFY: Duration = TIME_TO_RECORD.saturating_add(Duration::from_millis(800));
/// How many earlier nights are searched for the commits since the last good one.
const MAX_NIGHTS_BACK: usize = 30;

/// Says that a night could not run. `stop` is the token that ends that night.
pub(crate) fn announce_error(
    context: &Context,
    night: Night,
    error: &dyn miette::Diagnostic,
    stop: &Cancel,
) {
    let message = Message::of_error(&context.config.site(), night, describe(error));
    send(context, message, stop);
}

/// Says how a night went. `before` is the ledger as the run found it.
pub(super) fn announce_night(
    context: &Context,
    request: &PublishRequest,
    jobs: &[JobReport],
    before: &Ledger,
) {
    let was_interrupted = context.cancel.is_cancelled() && !context.cancel.deadline_passed();
    if !context.notifies || context.config.file.notify.is_empty() || was_interrupted {
        return;
    }
    match compose(context, request, jobs, before) {
        Ok(Some(message)) => send(context, message, &context.cancel),
        Ok(None) => {}
        Err(error) => announce_error(context, request.night, &error, &context.cancel),
    }
}

fn send(context: &Context, message: Message, stop: &Cancel) {
    let targets = context.config.file.notify.clone();
    if targets.is_empty() {
        return;
    }
    let secrets = context.secrets.clone();
    let events = context.events.clone();
    let send = move || notify::send(&targets, &message, &secrets, &events);
    if stop.delayed(TIME_TO_NOTIFY).race(send).is_none() {
        context
            .events
            .warn("a notification was not sent before the run had to stop");
    }
}

/// Returns `None` if it is another run's turn to speak for the night.
fn compose(
    context: &Context,
    request: &PublishRequest,
    jobs: &[JobReport],
    before: &Ledger,
) -> Result<Option<Message>, Error> {
    let night = request.night;
    let snapshot = context.channel.snapshot()?;
    let Some(manifest) = snapshot.manifest(night)? else {
        return Ok(None);
    };
    // Where each job has a run of its own, the run that ends the night speaks for all of them.
    // In CI that is the one with `--close`.
    let has_pending_jobs = manifest
        .jobs
        .iter()
        .any(|job| job.outcome == Outcome::Pending);
    if !request.jobs.is_empty() && (request.here.is_some() || has_pending_jobs) {
        return Ok(None);
    }

    let site = &snapshot.ledger.site;
    let failed = failed_jobs(&manifest, jobs, site);
    let event = if !failed.is_empty() {
        News::Failure
    } else if was_failing(before, night) {
        News::Recovery
    } else {
        News::Success
    };
    let last_good = earlier_nights(&snapshot.ledger, night)
        .find(|(_, entry)| entry.state == NightState::Complete)
        .map(|(date, _)| date);
    Ok(Some(Message {
        event,
        title: site.title.clone(),
        date: night,
        url: public_url(site, &Page::Night(night).key()),
        jobs: manifest.jobs.len(),
        failed,
        last_good,
        commits: commits_since(&snapshot, last_good, night)?,
        error: None,
        is_repeat: !request.close && jobs.iter().all(|job| !job.ran),
    }))
}

fn public_url(site: &Site, key: &Key) -> Option<String> {
    Some(format!("{}/{}", site.public_url.as_ref()?, key.encoded()))
}

fn failed_jobs(manifest: &Manifest, reports: &[JobReport], site: &Site) -> Vec<FailedJob> {
    let mut failed = Vec::new();
    for job in &manifest.jobs {
        // A forced rebuild that fails leaves the earlier success standing, but is news all the same.
        let failed_now = reports
            .iter()
            .any(|report| report.id == job.id && report.outcome == Outcome::Failed);
        if (failed_now || job.outcome == Outcome::Failed)
            && let Some(attempt) = job.attempts.last()
        {
            failed.push(FailedJob {
                id: job.id.clone(),
                error: attempt.error.clone().unwrap_or_default(),
                tail: attempt.tail.clone(),
                log: attempt.log.as_ref().and_then(|log| public_url(site, log)),
            });
        }
    }
    failed
}

/// The nights before `night` that had jobs, newest first.
fn earlier_nights(ledger: &Ledger, night: Night) -> impl Iterator<Item = (Night, &NightEntry)> {
    let nights = ledger.listed_nights().rev();
    nights.filter(move |(date, entry)| *date < night && entry.jobs > 0)
}

/// Returns the commits that the nights after `last_good` brought, up to `night`, newest first.
fn commits_since(
    snapshot: &Snapshot,
    last_good: Option<Night>,
    night: Night,
) -> Result<Vec<Change>, Error> {
    let earlier = earlier_nights(&snapshot.ledger, night)
        .map(|(date, _)| date)
        .take_while(|date| Some(*date) > last_good)
        .take(MAX_NIGHTS_BACK);
    let mut commits = Vec::new();
    for date in std::iter::once(night).chain(earlier) {
        let manifest = snapshot.listed_manifest(date)?;
        for change in manifest.sources.values().flat_map(|source| &source.changes) {
            if !commits.contains(change) {
                commits.push(change.clone());
            }
        }
    }
    Ok(commits)
}

/// Whether the newest night up to `night` that has a result was missed or had a failure.
fn was_failing(ledger: &Ledger, night: Night) -> bool {
    for (_, entry) in ledger.nights.range(..=night).rev() {
        if entry.state == NightState::Missed || entry.failed > 0 {
            return true;
        }
        if entry.jobs > 0 && entry.state != NightState::Unfinished {
            return false;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Timestamp;

    #[test]
    fn uploads_and_an_unfinished_night_do_not_hide_the_failure_before_them() {
        let night = |day: u32| format!("2026-06-0{day}").parse::<Night>().unwrap();
        let entry = |state, jobs, failed| NightEntry {
            jobs,
            failed,
            ..NightEntry::empty(state, Timestamp::default())
        };
        let nights = [
            (night(1), entry(NightState::Complete, 2, 0)),
            (night(2), entry(NightState::Failed, 2, 1)),
            (night(3), entry(NightState::Complete, 0, 0)),
            (night(4), entry(NightState::Unfinished, 2, 0)),
        ];
        let ledger = Ledger {
            nights: nights.into(),
            ..Ledger::default()
        };
        assert!(!was_failing(&ledger, night(1)));
        assert!(was_failing(&ledger, night(4)));
    }
}
