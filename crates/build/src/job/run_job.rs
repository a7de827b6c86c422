//! A job's entry point: from its lease to its report, with as many attempts as it is allowed.

use std::time::Duration;

use nightwheel_channel::SharedNight;
use nightwheel_channel::format::{Attempt, Manifest};
use nightwheel_core::{Event, Outcome, Span, describe, first_line};

use super::attempt::{Ended, attempt};
use super::error::{Cause, catch_panic};
use super::night_run::claim;
use super::recorder::write_failure;
use super::{JobError, JobReport, NightRun, ReadyJob};
use crate::config::BuildSettings;
use crate::plan::{Job, Reason};
use crate::runners::Slot;

/// A lost node or connection is no fault of the build, so these do not count against the recipe's `retries`.
pub(super) const MAX_RETRIES_AFTER_LOSS: u32 = 3;

/// Runs a job that has `waited` for `slot`. Whatever happens, a panic included, ends in a report.
pub fn run_job(
    run: &NightRun,
    shared: &SharedNight,
    ready: ReadyJob,
    slot: Slot,
    waited: Duration,
) -> JobReport {
    let _span = tracing::info_span!("job", id = %ready.job().id).entered();
    match catch_panic(|| claim_and_attempt(run, shared, ready, slot, waited)) {
        Ok(report) => announce(run, report),
        Err(error) => fail_unstarted(run, &[(ready.job(), error)]).remove(0),
    }
}

fn claim_and_attempt(
    run: &NightRun,
    shared: &SharedNight,
    ready: ReadyJob,
    slot: Slot,
    mut waited: Duration,
) -> Result<JobReport, JobError> {
    let id = &ready.job().id;
    let has_succeeded = |manifest: &Manifest| {
        let record = manifest.job(id);
        record.is_some_and(|record| record.outcome.is_success())
    };
    let is_done: Option<&dyn Fn(&Manifest) -> bool> = match ready.reason {
        Reason::Forced | Reason::FilesElsewhere => None,
        _ => Some(&has_succeeded),
    };
    // The slot is given up while the job waits for another machine.
    let mut slot = Some(slot);
    let Some(_lease) = claim(run, Some(shared), id, is_done, || slot = None)? else {
        let manifest = run.channel.snapshot()?.manifest(run.night)?;
        return Ok(JobReport::from_manifest(id, manifest.as_deref()));
    };

    let mut retries = Retries::default();
    loop {
        let Ended { mut report, error } = attempt(run, shared, ready, slot.take(), waited)?;
        waited = Duration::ZERO;
        if let Err(error) = shared.render() {
            run.events
                .warn(format!("the pages are not up to date yet: {error}"));
        }
        let Some(error) = error else {
            report.retried = retries.any();
            return Ok(report);
        };
        let delay = match retries.next_delay(error.cause(), &ready.job().settings.build) {
            Some(delay) if !run.cancel.is_cancelled() => delay,
            _ => return Ok(report),
        };
        let why = run.secrets.mask(&first_line(&error));
        run.events
            .note(format!("{id} failed, and is tried again in {delay}: {why}"));
        run.sleep(delay.duration())?;
    }
}

/// Counts a job's failures, to decide whether it gets another attempt.
#[derive(Default)]
struct Retries {
    after_failure: u32,
    after_loss: u32,
}

impl Retries {
    /// Returns how long to wait before the next attempt, or `None` if there is not to be one.
    fn next_delay(&mut self, cause: Cause, build: &BuildSettings) -> Option<Span> {
        let default_seconds = match cause {
            Cause::RunnerLost if self.after_loss < MAX_RETRIES_AFTER_LOSS => {
                self.after_loss += 1;
                5
            }
            Cause::Job if self.after_failure < build.retries => {
                self.after_failure += 1;
                30
            }
            _ => return None,
        };
        Some(build.retry_delay.unwrap_or(Span::seconds(default_seconds)))
    }

    fn any(&self) -> bool {
        self.after_failure + self.after_loss > 0
    }
}

/// Records jobs that cannot start as failed, all in one commit.
pub fn fail_unstarted(run: &NightRun, jobs: &[(&Job, JobError)]) -> Vec<JobReport> {
    if jobs.is_empty() {
        return Vec::new();
    }
    let mut attempts = Vec::new();
    for (job, error) in jobs {
        let mut attempt = Attempt::new(Outcome::Failed, run.channel.clock.now());
        write_failure(run, &mut attempt, error);
        attempts.push((job.record(), attempt));
    }
    if let Err(error) = catch_panic(|| Ok(run.channel.record_attempts(run.night, &attempts)?)) {
        run.events.error(describe(&error));
    }
    attempts
        .into_iter()
        .map(|(job, attempt)| announce(run, JobReport::of_attempt(&job.id, attempt, Vec::new())))
        .collect()
}

fn announce(run: &NightRun, report: JobReport) -> JobReport {
    tracing::debug!(id = %report.id, outcome = %report.outcome, "the job has ended");
    run.events.send(Event::Finished {
        job: report.id.clone(),
        outcome: report.outcome,
        seconds: report.seconds,
    });
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_runner_does_not_use_up_the_recipes_retries() {
        let build: BuildSettings = toml::from_str("retries = 1").unwrap();
        let mut retries = Retries::default();
        for _ in 0..MAX_RETRIES_AFTER_LOSS {
            assert_eq!(
                retries.next_delay(Cause::RunnerLost, &build),
                Some(Span::seconds(5))
            );
        }
        assert_eq!(retries.next_delay(Cause::RunnerLost, &build), None);
        assert_eq!(retries.next_delay(Cause::Cancelled, &build), None);
        assert_eq!(
            retries.next_delay(Cause::Job, &build),
            Some(Span::seconds(30))
        );
        assert_eq!(retries.next_delay(Cause::Job, &build), None);
    }
}
