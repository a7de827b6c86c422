//! A night, from top to bottom.

use std::path::Path;

use nightwheel_build::config::Config;
use nightwheel_build::job::{JobReport, NightRun, ToolRegistry, run_checks};
use nightwheel_build::plan::{Plan, PublishRequest};
use nightwheel_channel::UpcomingSiblings;
use nightwheel_channel::format::NightState;
use nightwheel_core::{Night, TrackName, describe};
use serde::Serialize;

use super::diagnosis::diagnose;
use super::finish::finish_night;
use super::notify::compose as notices;
use super::{expectations, housekeeping, scheduler, upcoming};
use crate::tracks::Preview;
use crate::{Context, Error, Pinning, Planning, select};

const NEVER_REPORTED: &str = "it never reported: its machine was lost, or its CI job did not start";

/// What one run did. It serializes as `nightwheel publish --json` prints it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct NightReport {
    /// The night.
    pub date: Night,
    /// Whether every job of this run succeeded, and the night has not failed as a whole.
    pub ok: bool,
    /// How each job ended, in the agenda's order.
    pub jobs: Vec<JobReport>,
    /// What keeps the night from being complete, other than its jobs, in words for people.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// The track that the night belongs to, unless it is the main channel's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub track: Option<TrackName>,
    /// How to install the night, if that track is a preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
}

/// Builds, audits, tests and publishes whatever the night still lacks.
pub fn publish(
    context: &Context,
    plan: &Plan,
    request: &PublishRequest,
) -> Result<NightReport, Error> {
    let _span = tracing::info_span!("night", date = %request.night).entered();
    let context = &context.for_night(plan);
    let channel = &context.channel;

    check_work_folder(&context.config)?;
    let mut night = select(context, plan, request)?;
    let expectations = expectations::of_config(&context.config)?;
    let before = context.open_for_writing()?;
    context.check_settings(&before.ledger, plan.variants())?;
    if let Some(warning) = context.unknown_default_variant(&before.ledger, plan.variants()) {
        context.events.warn_about(&warning);
    }
    night.consult(context, &before, Pinning::All)?;
    context.renew_preview(before.has_ledger())?;
    night.begin(context, &expectations)?;

    let upcoming = upcoming::of_jobs(context, &night, expectations);
    let run = night_run(context, &night, &upcoming);
    let blocked = run_checks(&run);
    let mut jobs = scheduler::run_jobs(&run, night.manifest(), &blocked);
    let has_run = |id| {
        night
            .agenda
            .jobs
            .iter()
            .any(|it| it.will_run() && *it.id() == id)
    };
    jobs.retain(|job| request.includes(job.id.as_str()) || has_run(job.id.clone()));
    // A check that runs on its own has no job to report its failure.
    for failure in blocked.values().filter(|_| jobs.is_empty()) {
        context.events.error(describe(failure));
    }
    if request.close {
        close(context, request.night, &mut jobs)?;
    }
    if !context.cancel.is_cancelled()
        && let Err(error) = diagnose(&run)
    {
        context.events.warn(format!(
            "the builds' tools and changes were not recorded: {}",
            describe(&error)
        ));
    }
    let status = finish_night(context, &run, &upcoming, Some(run.request))?;
    if request.only.is_some() && status.state == Some(NightState::Unfinished) {
        channel.expect_later_run();
    }

    if before.ledger.site != channel.wanted_site(&before.ledger.site) {
        context.warn_of_deferred_settings(&channel.snapshot()?.ledger);
    }
    notices::announce_night(context, request, &jobs, &status, &before.ledger);
    housekeeping::after_night(context, request);
    Ok(NightReport {
        date: request.night,
        // A run of some jobs does not answer for what the others have left.
        ok: jobs.iter().all(|job| job.outcome.is_success())
            && (blocked.is_empty() || !jobs.is_empty())
            && !(status.has_failed_as_a_whole() && (!request.is_partial() || status.was_tested)),
        gaps: status.messages(),
        track: context.config.track.as_ref().map(|it| it.name.clone()),
        preview: context.describe_preview(request.night, |_| true)?,
        jobs,
    })
}

/// Fails if whatever serves a folder store would serve the work folder too.
pub(crate) fn check_work_folder(config: &Config) -> Result<(), Error> {
    // Neither folder need exist yet, so links are followed only as far as it does.
    let resolve = |path: &Path| {
        let mut parents = path.ancestors();
        parents.find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)))
    };
    if let (Some(store), Some(work)) = (
        config.main_store.folder().and_then(resolve),
        resolve(config.work.path()),
    ) && work.starts_with(store)
    {
        return Err(Error::WorkFolderInStore(config.work.path().to_owned()));
    }
    Ok(())
}

fn night_run<'a>(
    context: &'a Context,
    night: &'a Planning,
    upcoming: &'a UpcomingSiblings,
) -> NightRun<'a> {
    let fleet = night.selection.fleet.clone();
    NightRun {
        context: context.run_on(night.agenda.night, fleet, night.sources.keys().collect()),
        staging: &context.staging,
        request: &night.selection.request,
        agenda: &night.agenda,
        sources: &night.sources,
        upcoming,
        tools: ToolRegistry::default(),
    }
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
