//! Decides what to tell people about a night.

use std::time::Duration;

use nightwheel_build::config::Config;
use nightwheel_build::job::JobReport;
use nightwheel_build::plan::PublishRequest;
use nightwheel_channel::Snapshot;
use nightwheel_channel::format::{JobRecord, Ledger, Manifest, NightEntry, NightState, Site};
use nightwheel_core::{BestEffort, Cancel, Key, Night, Outcome, Page, describe};
use nightwheel_store::Links;

use super::send::{self as notify, FailedJob, Message, News};
use crate::commits::{Commits, commits_between};
use crate::context::TIME_TO_RECORD;
use crate::night::finish::NightResult;
use crate::{Context, Error};

/// After a signal or the deadline, how long notifications may still take. The store goes first.
const TIME_TO_NOTIFY: Duration = TIME_TO_RECORD.saturating_add(Duration::from_millis(800));
/// How many earlier nights are searched for the commits since the last good one.
const MAX_NIGHTS_BACK: usize = 30;

/// Says that a night could not run. `stop` is the token that ends that night.
pub fn announce_error(
    context: &Context,
    night: Night,
    error: &dyn miette::Diagnostic,
    stop: &Cancel,
) {
    let message = Message::of_error(&context.config.site(), night, describe(error));
    note_outage(&context.config);
    send(context, message, stop);
}

/// Notes that people were told of a night that could not run. The store may be what has failed, so the note is in the work folder.
pub(crate) fn note_outage(config: &Config) {
    if config.notifications().is_empty() {
        return;
    }
    let work = &config.work;
    let noted = work
        .create()
        .and_then(|()| std::fs::write(work.outage_note(), ""));
    noted.best_effort("only the notice of the recovery is lost");
}

/// Says how a night went. `before` is the ledger as the run found it.
pub(crate) fn announce_night(
    context: &Context,
    request: &PublishRequest,
    jobs: &[JobReport],
    status: &NightResult,
    before: &Ledger,
) {
    announce(context, request.night, |snapshot| {
        let Some(record) = snapshot.manifest(request.night)? else {
            return Ok(None);
        };
        // Where each job has a run of its own, the run that ends the night speaks for all of them.
        // In CI that is the one with `--close`.
        let is_pending = |job: &JobRecord| job.outcome == Outcome::Pending;
        if request.is_partial() && (request.here.is_some() || record.jobs.iter().any(is_pending)) {
            return Ok(None);
        }
        let mut message = compose(snapshot, &record, jobs, before)?;
        message.is_repeat = !request.close && !status.was_tested && jobs.iter().all(|job| !job.ran);
        Ok(Some(message))
    });
}

/// Says how a night went, if an upload has tested it or has made up for its last failure.
pub(crate) fn announce_upload(
    context: &Context,
    night: Night,
    status: &NightResult,
    before: &Ledger,
) {
    let had_failed = before
        .nights
        .get(&night)
        .is_some_and(|it| it.state == NightState::Failed);
    if status.was_tested || (had_failed && status.state == Some(NightState::Complete)) {
        announce_change(context, night, before);
    }
}

/// Says how a night stands after a run that had no jobs of its own.
pub(crate) fn announce_change(context: &Context, night: Night, before: &Ledger) {
    announce(context, night, |snapshot| {
        compose(snapshot, &*snapshot.manifest_or_empty(night)?, &[], before).map(Some)
    });
}

/// `notice` returns `None` if it is another run's turn to speak for the night.
fn announce(
    context: &Context,
    night: Night,
    message: impl FnOnce(&Snapshot) -> Result<Option<Message>, Error>,
) {
    let was_interrupted = context.cancel.is_cancelled() && !context.cancel.deadline_passed();
    if !context.notifies || context.config.notifications().is_empty() || was_interrupted {
        return;
    }
    let snapshot = context.channel.snapshot().map_err(Error::from);
    let message = |snapshot: Snapshot| {
        // A notice tells how the channel stands, which a night that is built after later ones does not change.
        let mut later = snapshot
            .ledger
            .listed_nights()
            .rev()
            .take_while(|(date, _)| *date > night);
        let has_result = |entry: &NightEntry| match entry.state {
            NightState::Complete | NightState::Yanked => {
                entry.jobs > 0
                    || snapshot
                        .ledger
                        .nights
                        .get(&night)
                        .is_none_or(|own| own.jobs == 0)
            }
            state => state == NightState::Failed,
        };
        if later.any(|(_, entry)| has_result(entry)) {
            Ok(None)
        } else {
            message(&snapshot)
        }
    };
    match snapshot.and_then(message) {
        Ok(Some(mut message)) => {
            let ends_outage = std::fs::remove_file(context.config.work.outage_note()).is_ok();
            if ends_outage && message.event != News::Failure {
                (message.event, message.is_repeat) = (News::Recovery, false);
            }
            send(context, message, &context.cancel);
        }
        Ok(None) => {}
        Err(error) => announce_error(context, night, &error, &context.cancel),
    }
}

fn send(context: &Context, message: Message, stop: &Cancel) {
    let targets = context.config.notifications();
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

fn compose(
    snapshot: &Snapshot,
    record: &Manifest,
    jobs: &[JobReport],
    before: &Ledger,
) -> Result<Message, Error> {
    let manifest = &record;
    let night = manifest.date;
    let site = &snapshot.ledger.site;
    let failed = failed_jobs(manifest, jobs, site, &snapshot.links()?);
    let event = if !failed.is_empty() || record.state() == NightState::Failed {
        News::Failure
    } else if has_recovered(snapshot, manifest, before)? {
        News::Recovery
    } else {
        News::Success
    };
    let last_good = earlier_nights(&snapshot.ledger, night)
        .find(|(_, entry)| entry.state == NightState::Complete && entry.yanked == 0)
        .map(|(date, _)| date);
    let history = commits_since(snapshot, last_good, night)?;
    Ok(Message {
        event,
        title: site.title.clone(),
        track: site.track.as_ref().map(|it| it.name.clone()),
        date: night,
        url: public_url(site, &Page::Night(night).key()),
        jobs: manifest.jobs.len(),
        failed,
        last_good,
        commits: history.changes.clone(),
        error: None,
        is_repeat: false,
        history,
        gaps: record.gaps.iter().map(|gap| gap.message.clone()).collect(),
    })
}

fn public_url(site: &Site, key: &Key) -> Option<String> {
    Some(format!("{}/{}", site.public_url.as_ref()?, key.encoded()))
}

fn failed_jobs(
    manifest: &Manifest,
    reports: &[JobReport],
    site: &Site,
    links: &Links,
) -> Vec<FailedJob> {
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
                log: attempt.log.as_ref().and_then(|log| {
                    links
                        .url(log)
                        .map(str::to_owned)
                        .or_else(|| public_url(site, log))
                }),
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
) -> Result<Commits, Error> {
    let earlier = earlier_nights(&snapshot.ledger, night)
        .map(|(date, _)| date)
        .take_while(|date| Some(*date) > last_good)
        .take(MAX_NIGHTS_BACK);
    let nights = std::iter::once(night).chain(earlier);
    Ok(commits_between(
        snapshot,
        last_good,
        nights,
        |manifest, recipe| {
            if manifest.date == night {
                manifest.tried_commit(recipe)
            } else {
                manifest.built_commit(recipe)
            }
        },
    )?)
}

/// Whether a night that has succeeded ends a failure. It does not if what failed has not run again.
fn has_recovered(snapshot: &Snapshot, manifest: &Manifest, before: &Ledger) -> Result<bool, Error> {
    let history = snapshot.history()?;
    if let Some(night) = last_failure(before, manifest.date) {
        if night == manifest.date && manifest.failed_rebuilds() > 0 {
            return Ok(false);
        }
        return Ok(!history
            .failing(&snapshot.ledger)
            .values()
            .any(|it| *it == night));
    }
    // A job with a schedule of its own may have failed several good nights ago.
    Ok(manifest.jobs.iter().any(|job| {
        let last_good = before
            .targets
            .get(job.id.as_str())
            .and_then(|target| target.last_good);
        let previous = history
            .results(job.id.as_str())
            .rfind(|(date, _)| *date < manifest.date);
        job.outcome.is_success()
            && previous
                .is_some_and(|(date, outcome)| outcome == Outcome::Failed && last_good < Some(date))
    }))
}

/// Returns the newest night up to `night` that has a result, if it was missed or had a failure.
fn last_failure(ledger: &Ledger, night: Night) -> Option<Night> {
    for (date, entry) in ledger.nights.range(..=night).rev() {
        if matches!(entry.state, NightState::Missed | NightState::Failed)
            || entry.failed + entry.failed_rebuilds > 0
        {
            return Some(*date);
        }
        if entry.jobs > 0 && entry.state != NightState::Unfinished {
            return None;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use nightwheel_core::Timestamp;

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
        assert_eq!(last_failure(&ledger, night(1)), None);
        assert_eq!(last_failure(&ledger, night(4)), Some(night(2)));
    }
}
