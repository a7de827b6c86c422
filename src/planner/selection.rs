//! Picks the jobs of one run from the request and the schedule.

use super::{Job, Plan, PublishRequest, RequestError};
use crate::model::{Night, Platform, Timestamp};
use crate::project::{PublishFile, Recipe, ScheduleSettings};
use crate::runners::Fleet;

/// The jobs that a run is about, before anything is known of the channel or the sources.
pub(crate) struct Selection<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) request: PublishRequest,
    pub(crate) fleet: Fleet,
    /// The jobs of this run. Each comes after those that it needs.
    pub(crate) chosen: Vec<&'a Job>,
    /// The jobs that the night needs in order to be complete. This run may do only some of them.
    pub(crate) due: Vec<&'a Job>,
    schedule: ScheduleSettings,
}

impl<'a> Selection<'a> {
    /// `host` is the platform of this machine.
    pub(crate) fn new(
        config: &PublishFile,
        plan: &'a Plan,
        request: PublishRequest,
        host: Platform,
    ) -> Result<Self, RequestError> {
        request.check(plan)?;
        let schedule = config.schedule.clone();
        let starts = |job: &Job| first_firing(&schedule, &job.recipe, request.night);
        let is_due = |job: &Job| match request.fired_by {
            Some(_) => starts(job).is_some(),
            None => job.is_due(request.night),
        };
        let chosen = plan.select(|job| match request.fired_by {
            Some(now) => starts(job).is_some_and(|start| start <= now),
            None if request.jobs.is_empty() => is_due(job),
            None => request.names(job),
        });
        let due = plan.select(|job| is_due(job) || chosen.iter().any(|other| other.id == job.id));
        let fleet = match &request.here {
            Some(labels) => Fleet::new(&[], host, labels),
            None => Fleet::new(&config.runner, host, &[]),
        };
        Ok(Self {
            plan,
            request,
            fleet,
            chosen,
            due,
            schedule,
        })
    }

    /// Returns the time before which a past night's commit must have been made: the recipe's
    /// first scheduled time on that date, or else the end of the day.
    pub(crate) fn commit_cutoff(&self, recipe: &Recipe) -> Timestamp {
        let night = self.request.night;
        first_firing(&self.schedule, recipe, night)
            .unwrap_or_else(|| self.schedule.timezone.end_of(night))
    }
}

impl Job {
    /// Whether the job publishes nothing on a night when its inputs have not changed.
    pub(crate) fn skips_unchanged(&self, config: &PublishFile) -> bool {
        self.settings
            .skip_unchanged
            .unwrap_or(config.skip_unchanged)
    }
}

/// A recipe's own schedule takes the place of the config's.
fn first_firing(schedule: &ScheduleSettings, recipe: &Recipe, night: Night) -> Option<Timestamp> {
    let own = recipe.base.schedule.cron.as_ref();
    own.or(schedule.cron.as_ref())?
        .first_firing(night, schedule.timezone)
}
