//! Picks the jobs of one run from the request and the schedule.

use nightwheel_core::{Night, Platform, Timestamp};

use super::parts::{Part, parts};
use super::{Job, Plan, PublishRequest, RequestError};
use crate::config::{PublishFile, Recipe, RunnerSettings, ScheduleSettings, nearest};
use crate::runners::Fleet;

/// The jobs that a run is about, before anything is known of the channel or the sources.
pub struct Selection<'a> {
    pub plan: &'a Plan,
    pub request: PublishRequest,
    pub fleet: Fleet,
    /// The jobs of this run. Each comes after those that it needs.
    pub chosen: Vec<&'a Job>,
    /// The jobs that the night needs in order to be complete. This run may do only some of them.
    pub due: Vec<&'a Job>,
    /// What `--only` names.
    pub only: Option<Part>,
    pub(super) config: PublishFile,
    /// The platform of this machine.
    pub(super) host: Platform,
}

impl<'a> Selection<'a> {
    /// `host` is the platform of this machine.
    pub fn new(
        config: &PublishFile,
        plan: &'a Plan,
        request: PublishRequest,
        host: Platform,
    ) -> Result<Self, RequestError> {
        request.check(plan)?;
        let schedule = &config.schedule;
        let starts = |job: &Job| first_firing(schedule, &job.recipe, request.night);
        let is_due = |job: &Job| match request.fired_by {
            Some(_) => starts(job).is_some(),
            None => job.is_due(request.night),
        };
        let only = request
            .only
            .as_ref()
            .map(|id| find_part(config, plan, id, host))
            .transpose()?;
        let chosen = plan.select(|job| match (&only, request.fired_by) {
            // A check is run on its recipe's source, which is pinned for the recipe's jobs.
            (Some(part), _) if !part.is_job => part.recipe.as_ref() == Some(&job.recipe.name),
            (_, Some(now)) => starts(job).is_some_and(|start| start <= now),
            _ if !request.is_partial() => is_due(job),
            _ => request.names(job),
        });
        let due = plan.select(|job| is_due(job) || chosen.iter().any(|other| other.id == job.id));
        let fleet = match &request.here {
            Some(labels) => Fleet::new(&[RunnerSettings::here(&config.runner)], host, labels),
            None => Fleet::new(&config.runner, host, &[]),
        };
        Ok(Self {
            plan,
            request,
            fleet,
            chosen,
            due,
            only,
            config: config.clone(),
            host,
        })
    }

    /// Returns the time before which a past night's commit must have been made: the recipe's
    /// first scheduled time on that date, or else the end of the day.
    pub fn commit_cutoff(&self, recipe: &Recipe) -> Timestamp {
        let night = self.request.night;
        first_firing(&self.config.schedule, recipe, night)
            .unwrap_or_else(|| self.config.schedule.timezone.end_of(night))
    }

    pub fn skips_unchanged(&self, job: &Job) -> bool {
        job.skips_unchanged(&self.config)
    }
}

fn find_part(
    config: &PublishFile,
    plan: &Plan,
    id: &str,
    host: Platform,
) -> Result<Part, RequestError> {
    let parts = parts(config, &Vec::from_iter(&plan.jobs));
    let id = id.to_owned();
    match parts.iter().find(|part| part.id == id) {
        Some(part) if part.fits(host) => Ok(part.clone()),
        Some(part) => Err(RequestError::WrongMachine {
            id,
            platform: part.platform,
            host,
        }),
        None => {
            let hint = match nearest(&id, parts.iter().map(|part| part.id.as_str())) {
                Some(id) => format!("did you mean `{id}`?"),
                None => "give a job's id, RECIPE.CHECK or night.TEST".to_owned(),
            };
            Err(RequestError::NoSuchPart { id, hint })
        }
    }
}

impl Job {
    /// Whether the job publishes nothing on a night when its inputs have not changed.
    pub fn skips_unchanged(&self, config: &PublishFile) -> bool {
        // Without a date, its files would have the names that they have already.
        !self.settings.version_format.has_date()
            || self
                .settings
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
