//! Foresees the wheels of a night's jobs, so that a wheel can require one that is not built yet.

use nightwheel_build::plan::{Decision, Job, Reason};
use nightwheel_channel::UpcomingSiblings;
use nightwheel_channel::format::Expectations;
use nightwheel_core::with_fix;
use nightwheel_package::stamp::{Announced, Sibling};

use super::plan::Planning;
use crate::context::Context;

/// `expectations` are those of the config.
pub(crate) fn of_jobs(
    context: &Context,
    night: &Planning,
    expectations: Expectations,
) -> UpcomingSiblings {
    let mut upcoming = UpcomingSiblings {
        expectations,
        ..UpcomingSiblings::default()
    };
    for job in night.selection.due.iter().filter(|job| job.publishes()) {
        let planned = night.agenda.jobs.iter().find(|it| it.job.id == job.id);
        let decision = planned.map(|planned| &planned.decision);
        let may_be_unchanged = match decision {
            Some(Decision::Run { reason, .. }) => matches!(reason, Reason::Unchanged(_)),
            // Its files are in the channel already.
            Some(Decision::Skip { outcome, .. }) if outcome.is_success() => continue,
            // Another run decides.
            _ => true,
        };
        let job = planned.map_or(*job, |planned| &planned.job);
        if may_be_unchanged && job.skips_unchanged(&context.config.file) {
            upcoming.unchanged_jobs.push(job.id.clone());
        } else {
            add_wheels(&mut upcoming, night, job);
        }
    }
    upcoming
}

fn add_wheels(upcoming: &mut UpcomingSiblings, night: &Planning, job: &Job) {
    let request = &night.selection.request;
    let fix = request.fix_for(job);
    let format = &job.settings.version_format;
    let (base, scheme) = match night.sources.get(&job.recipe.name) {
        Some(source) => (source.version_of(job), Some(source.scheme_of(job))),
        None => (
            job.settings.fixed_version(),
            format.with_source(None, None).ok(),
        ),
    };
    // A fix does not take its version from its own commit.
    let scheme = scheme.filter(|_| fix.is_none() || !format.depends_on_commit());
    for wheel in job.wheels() {
        // A wheel that a back end builds is taken to be named after its recipe.
        let project = wheel.name.as_ref().unwrap_or(&job.recipe.name).project();
        match base.zip(scheme.as_ref()) {
            Some((base, scheme)) => {
                let stamped =
                    scheme.version(base, job.settings.bump, request.night, job.variant.as_ref());
                upcoming.wheels.push(Sibling {
                    project,
                    original: base.clone(),
                    stamped: with_fix(&stamped, fix),
                    platform: job.platform,
                });
            }
            None => upcoming.announced.push(Announced {
                project,
                bump: job.settings.bump,
                format: format.clone(),
                night: request.night,
                above: None,
            }),
        }
    }

    // A fix is expected to build the same wheels again.
    let files = night.manifest().into_iter().flat_map(|it| &it.files);
    for file in files.filter(|file| fix.is_some() && file.job.as_ref() == Some(&job.id)) {
        if file.listed.name.is_wheel() {
            upcoming.wheels.push(Sibling {
                project: file.listed.name.project(),
                original: file.original.clone(),
                stamped: with_fix(file.listed.name.version(), fix),
                platform: file.listed.platform,
            });
        }
    }
}
