//! What a run did, for the terminal and for the people who are told.

use std::time::Duration;

use serde::Serialize;

use super::{Context, Error, Request};
use crate::model::{
    Attempt, Cancel, FileName, JobId, Key, Ledger, Manifest, Night, NightState, Outcome,
    TestRecord, describe,
};
use crate::ops::notify::{self, FailedJob, Message, News};
use crate::planner::Job;

#[derive(Debug, Clone, Serialize)]
pub struct JobReport {
    pub id: JobId,
    pub outcome: Outcome,
    /// False if an earlier or another run decided the outcome.
    pub ran: bool,
    pub retried: bool,
    pub seconds: f64,
    pub tests: Vec<TestRecord>,
    pub files: Vec<FileName>,
    pub error: Option<String>,
    pub tail: Vec<String>,
    pub log: Option<Key>,
}

impl JobReport {
    pub(super) fn of(job: &Job, attempt: &Attempt) -> Self {
        let Attempt {
            outcome,
            seconds,
            tests,
            error,
            tail,
            log,
            ..
        } = attempt.clone();
        Self {
            id: job.id.clone(),
            outcome,
            ran: true,
            retried: false,
            seconds,
            tests,
            files: Vec::new(),
            error,
            tail,
            log,
        }
    }

    /// A job as the night has it.
    pub(super) fn left(job: &Job, manifest: Option<&Manifest>) -> Self {
        let known = manifest.and_then(|manifest| manifest.job(&job.id));
        let pending = Attempt::new(Outcome::Pending, crate::model::Timestamp::default());
        let files = manifest
            .iter()
            .flat_map(|manifest| &manifest.files)
            .filter(|file| file.job.as_ref() == Some(&job.id));
        Self {
            ran: false,
            retried: known.is_some_and(crate::model::JobRecord::retried),
            files: files.map(|file| file.listed.name.clone()).collect(),
            ..Self::of(
                job,
                known.and_then(|known| known.result()).unwrap_or(&pending),
            )
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    pub date: Night,
    /// Whether every job of this run succeeded.
    pub ok: bool,
    pub jobs: Vec<JobReport>,
}

impl Summary {
    pub(super) fn new(
        context: &Context,
        request: &Request,
        mut jobs: Vec<JobReport>,
    ) -> Result<Self, Error> {
        if request.close {
            let manifest = context.channel.snapshot()?.manifest(request.night)?;
            for report in &mut jobs {
                if let Some(result) = manifest
                    .as_ref()
                    .and_then(|manifest| manifest.job(&report.id)?.result())
                {
                    (report.outcome, report.error) = (result.outcome, result.error.clone());
                }
            }
        }
        Ok(Self {
            date: request.night,
            ok: jobs.iter().all(|job| job.outcome.is_success()),
            jobs,
        })
    }
}

/// Whether the last word on this night, or else on the one before, was a failure.
fn was_failing(ledger: &Ledger, night: Night) -> bool {
    let decided = ledger.nights.range(..=night).rev().find(|(_, entry)| {
        entry.state == NightState::Missed
            || (entry.jobs > 0 && (entry.failed > 0 || entry.state != NightState::Unfinished))
    });
    decided.is_some_and(|(_, entry)| entry.failed > 0 || entry.state == NightState::Missed)
}

/// After a signal or the deadline, how long notifications may still take. The store has had its turn by then.
const TIME_TO_NOTIFY: Duration = super::TIME_TO_RECORD.saturating_add(LAST_NOTICE_TIME);
const LAST_NOTICE_TIME: Duration = Duration::from_millis(800);

fn send(context: &Context, message: &Message, cancel: &Cancel) {
    let (targets, message) = (context.config.file.notify.clone(), message.clone());
    let (secrets, events) = (context.secrets.clone(), context.events.clone());
    if !targets.is_empty()
        && cancel
            .race(move || notify::send(&targets, &message, &secrets, &events))
            .is_none()
    {
        context
            .events
            .warn("a notification was not sent before the run had to stop");
    }
}

/// Says that a night could not run. Whoever typed a bad command line is there to read the error.
pub fn announce_error(context: &Context, night: Night, error: &Error) {
    announce_error_until(context, night, error, &context.cancel);
}

/// The same for a night that was due to end when `deadline` is cancelled.
pub(crate) fn announce_error_until(
    context: &Context,
    night: Night,
    error: &Error,
    deadline: &Cancel,
) {
    if !matches!(error, Error::Usage { .. } | Error::Revision(_)) {
        let message = Message::of_error(&context.config.site(), night, describe(error));
        send(context, &message, &deadline.delayed(TIME_TO_NOTIFY));
    }
}

/// `before` is the ledger as the run found it.
pub(super) fn announce(context: &Context, request: &Request, summary: &Summary, before: &Ledger) {
    if !context.announces || context.config.file.notify.is_empty() || context.is_interrupted() {
        return;
    }
    match compose(
        context,
        request,
        summary,
        was_failing(before, request.night),
    ) {
        Ok(Some(message)) => send(context, &message, &context.cancel.delayed(TIME_TO_NOTIFY)),
        Ok(None) => {}
        Err(error) => announce_error(context, request.night, &error),
    }
}

fn compose(
    context: &Context,
    request: &Request,
    summary: &Summary,
    was_failing: bool,
) -> Result<Option<Message>, Error> {
    let snapshot = context.channel.snapshot()?;
    let Some(manifest) = snapshot.manifest(request.night)? else {
        return Ok(None);
    };
    // Where each job has a run of its own, the one that ends the night speaks for all. In CI that is `--close`.
    if !request.jobs.is_empty()
        && (request.here.is_some()
            || manifest
                .jobs
                .iter()
                .any(|job| job.outcome == Outcome::Pending))
    {
        return Ok(None);
    }
    let site = &snapshot.ledger.site;
    let url = |key: &Key| {
        site.public_url
            .as_ref()
            .map(|root| format!("{root}/{}", key.encoded()))
    };
    let mut failed = Vec::new();
    for job in &manifest.jobs {
        // A forced rebuild that fails leaves the earlier success standing, and is news all the same.
        let failed_now = summary
            .jobs
            .iter()
            .any(|report| report.id == job.id && report.outcome == Outcome::Failed);
        if let Some(last) = job
            .attempts
            .last()
            .filter(|_| failed_now || job.outcome == Outcome::Failed)
        {
            failed.push(FailedJob {
                id: job.id.clone(),
                error: last.error.clone().unwrap_or_default(),
                tail: last.tail.clone(),
                log: last.log.as_ref().and_then(url),
            });
        }
    }
    let earlier = || {
        snapshot
            .ledger
            .listed_nights()
            .rev()
            .filter(|(night, entry)| *night < request.night && entry.jobs > 0)
    };
    let last_good = earlier()
        .find(|(_, entry)| entry.state == NightState::Complete)
        .map(|(night, _)| night);
    let mut commits = Vec::new();
    for night in [request.night].into_iter().chain(
        earlier()
            .map(|(night, _)| night)
            .take_while(|night| Some(*night) > last_good)
            .take(30),
    ) {
        for change in snapshot
            .listed_manifest(night)?
            .sources
            .values()
            .flat_map(|source| &source.changes)
        {
            if !commits.contains(change) {
                commits.push(change.clone());
            }
        }
    }
    Ok(Some(Message {
        event: if !failed.is_empty() {
            News::Failure
        } else if was_failing {
            News::Recovery
        } else {
            News::Success
        },
        url: url(&crate::model::Page::Night(request.night).key()),
        jobs: manifest.jobs.len(),
        is_repeat: !request.close && summary.jobs.iter().all(|job| !job.ran),
        failed,
        last_good,
        commits,
        error: None,
        ..Message::of_error(site, request.night, String::new())
    }))
}
