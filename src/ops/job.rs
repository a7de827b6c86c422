//! One job from its claim to its record, with its retries.

use std::time::Duration;

use super::attempt::Try;
use super::night::NightRun;
use super::{Failure, Item, JobReport, catch_panic};
use crate::model::{Attempt, Event, Outcome, Span};
use crate::runners::Slot;

/// A lost node or connection is no fault of the build, so it does not use up the recipe's retries.
pub(super) const TRIES_AFTER_LOSS: u32 = 3;

fn finished(run: &NightRun, report: JobReport) -> JobReport {
    run.context.events.send(Event::Finished {
        job: report.id.clone(),
        outcome: report.outcome,
        seconds: report.seconds,
    });
    report
}

/// Records jobs that cannot start, all in one commit.
pub(super) fn fail_unstarted(run: &NightRun, jobs: &[(&Item, Failure)]) -> Vec<JobReport> {
    let attempt = |failure: &Failure| {
        let mut attempt = Attempt::new(Outcome::Failed, run.context.channel.clock.now());
        run.fail(&mut attempt, failure);
        attempt
    };
    let attempts: Vec<_> = jobs
        .iter()
        .map(|(item, failure)| (item.job.record(), attempt(failure)))
        .collect();
    if !attempts.is_empty()
        && let Err(Failure::Error(why)) =
            catch_panic(|| Ok(run.context.channel.record_attempts(run.night, &attempts)?))
    {
        run.context.events.error(why);
    }
    jobs.iter()
        .zip(&attempts)
        .map(|((item, _), (_, attempt))| finished(run, JobReport::of(item.job, attempt)))
        .collect()
}

pub(super) fn run_job<'a>(
    run: &'a NightRun,
    item: &'a Item,
    slot: Slot<'a>,
    waited: Duration,
) -> JobReport {
    match catch_panic(|| claim_and_try(run, item, slot, waited)) {
        Ok(report) => finished(run, report),
        Err(failure) => fail_unstarted(run, &[(item, failure)]).remove(0),
    }
}

fn claim_and_try<'a>(
    run: &'a NightRun,
    item: &'a Item,
    slot: Slot<'a>,
    mut waited: Duration,
) -> Result<JobReport, Failure> {
    let (job, channel, events) = (item.job, &run.context.channel, &run.context.events);
    let manifest = || Ok::<_, Failure>(channel.snapshot()?.manifest(run.night)?);
    let is_done = || {
        Ok(!run.agenda.request.forces(job)
            && manifest()?.is_some_and(|manifest| {
                manifest
                    .job(&job.id)
                    .is_some_and(|known| known.outcome.is_success())
            }))
    };
    let mut slot = Some(slot);
    let Some(_lease) = run.claim(&job.id, is_done, || slot = None)? else {
        return Ok(JobReport::left(job, manifest()?.as_deref()));
    };

    let build = &job.settings.build;
    let (mut failures, mut losses) = (0, 0);
    loop {
        let (report, failure) = Try::run(run, item, slot.take(), std::mem::take(&mut waited))?;
        if let Err(error) = channel.render() {
            events.warn(format!("the pages are not up to date yet: {error}"));
        }
        let delay = match failure {
            Some(Failure::Lost(_)) if losses < TRIES_AFTER_LOSS => {
                losses += 1;
                build.retry_delay.unwrap_or(Span::seconds(5))
            }
            Some(Failure::Error(_)) if failures < build.retries => {
                failures += 1;
                build.retry_delay.unwrap_or(Span::seconds(30))
            }
            _ => {
                return Ok(JobReport {
                    retried: report.outcome.is_success() && failures + losses > 0,
                    ..report
                });
            }
        };
        if run.cancel.is_cancelled() {
            return Ok(report);
        }
        events.note(format!(
            "{} failed, and is tried again in {delay}: {}",
            job.id,
            report
                .error
                .as_deref()
                .unwrap_or_default()
                .lines()
                .next()
                .unwrap_or_default()
        ));
        if !run.cancel.wait(delay.duration()) {
            return Err(Failure::Cancelled);
        }
    }
}
