//! A night, from top to bottom.

use serde::Serialize;

use super::{Context, Error, Pinning, Planning, housekeeping, notices, scheduler, select};
use crate::channel::publisher::UpcomingWheel;
use crate::job::{JobReport, NightRun, run_checks};
use crate::model::{Night, nightly_version};
use crate::planner::{Plan, PublishRequest};
use crate::runners::{Environment, RunnerPool};

const NEVER_REPORTED: &str = "it never reported: its machine was lost, or its CI job did not start";

/// What one run did. It serializes as `nightwheel publish --json` prints it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct NightReport {
    /// The night.
    pub date: Night,
    /// Whether every job of this run succeeded.
    pub ok: bool,
    /// How each job ended, in the agenda's order.
    pub jobs: Vec<JobReport>,
}

/// Builds, audits, tests and publishes whatever the night still lacks.
pub(crate) fn publish(
    context: &Context,
    plan: &Plan,
    request: &PublishRequest,
) -> Result<NightReport, Error> {
    let _span = tracing::info_span!("night", date = %request.night).entered();
    let context = &context.for_night(plan);
    let channel = &context.channel;

    let mut night = select(context, plan, request)?;
    let before = channel.open_for_writing()?;
    context.check_settings(&before.ledger, plan.variants())?;
    if let Some(warning) = context.unknown_default_variant(&before.ledger, plan.variants()) {
        context.events.warn_about(&warning);
    }
    night.consult(context, &before, Pinning::All)?;
    night.begin(context)?;

    let run = night_run(context, &night);
    let blocked = run_checks(&run);
    let mut jobs = scheduler::run_jobs(&run, night.manifest(), &blocked);
    if request.close {
        close(context, request.night, &mut jobs)?;
    }
    channel.render()?;

    if before.ledger.site != channel.wanted_site(&before.ledger.site) {
        context.warn_of_deferred_settings(&channel.snapshot()?.ledger);
    }
    notices::announce_night(context, request, &jobs, &before.ledger);
    housekeeping::after_night(context, request);
    Ok(NightReport {
        date: request.night,
        ok: jobs.iter().all(|job| job.outcome.is_success()),
        jobs,
    })
}

fn night_run<'a>(context: &'a Context, night: &'a Planning) -> NightRun<'a> {
    let fleet = night.selection.fleet.clone();
    NightRun {
        config: &context.config,
        channel: &context.channel,
        request: &night.selection.request,
        agenda: &night.agenda,
        sources: &night.sources,
        upcoming_wheels: upcoming_wheels(context, night),
        runners: RunnerPool::new(fleet, &Environment::of(&context.config)),
        events: &context.events,
        secrets: &context.secrets,
        cancel: &context.cancel,
    }
}

/// Returns the wheels that the night's recipes promise, so that a wheel can require one that is not built yet.
fn upcoming_wheels(context: &Context, night: &Planning) -> Vec<UpcomingWheel> {
    let mut wheels = Vec::new();
    for job in &night.selection.due {
        let Some(base) = &job.settings.version else {
            continue;
        };
        if !job.publishes() || job.skips_unchanged(&context.config.file) {
            continue;
        }
        let stamped = nightly_version(
            base,
            job.settings.bump,
            night.agenda.night,
            job.variant.as_ref(),
        );
        wheels.extend(job.wheels().map(|wheel| UpcomingWheel {
            project: wheel.name.as_ref().unwrap_or(&job.recipe.name).project(),
            original: base.clone(),
            stamped: stamped.clone(),
        }));
    }
    wheels
}

/// Marks the jobs that never reported as failed, in the channel and in their reports.
fn close(context: &Context, night: Night, jobs: &mut [JobReport]) -> Result<(), Error> {
    context.channel.close(night, NEVER_REPORTED)?;
    let Some(manifest) = context.channel.snapshot()?.manifest(night)? else {
        return Ok(());
    };
    for report in jobs {
        if let Some(attempt) = manifest.job(&report.id).and_then(|job| job.result()) {
            report.outcome = attempt.outcome;
            report.error.clone_from(&attempt.error);
        }
    }
    Ok(())
}
