//! What all the jobs of one run share.

use std::collections::BTreeMap;
use std::time::Duration;

use nightwheel_channel::{Channel, UpcomingSiblings};
use nightwheel_core::process::Secrets;
use nightwheel_core::{Cancel, Events, Name, Night};

use super::tools::ToolRegistry;
use super::{JobError, PinnedSource, Staging};
use crate::config::Config;
use crate::plan::{Agenda, CacheKey, Job, PlannedJob, PublishRequest, Reason, Reuse};
use crate::runners::{RunnerId, RunnerPool, Slot};

/// What all the jobs of one run share. The stages never see it: each gets only what it needs.
pub struct NightRun<'a> {
    pub config: &'a Config,
    pub channel: &'a Channel,
    pub staging: &'a Staging,
    pub request: &'a PublishRequest,
    pub agenda: &'a Agenda,
    pub sources: &'a BTreeMap<Name, PinnedSource>,
    pub upcoming: &'a UpcomingSiblings,
    pub runners: RunnerPool,
    pub tools: ToolRegistry,
    pub events: &'a Events,
    pub secrets: &'a Secrets,
    /// Cancelled by a signal, or at the night's deadline.
    pub cancel: &'a Cancel,
}

/// A job that the agenda says to run, with its source.
#[derive(Clone, Copy)]
pub struct ReadyJob<'a> {
    pub planned: &'a PlannedJob,
    pub source: &'a PinnedSource,
    pub key: CacheKey,
    pub reason: Reason,
}

impl<'a> ReadyJob<'a> {
    pub fn job(&self) -> &'a Job {
        &self.planned.job
    }

    pub(super) fn reuse(&self, run: &'a NightRun) -> Reuse<'a> {
        Reuse {
            config: &run.config.file,
            job: self.job(),
            reason: self.reason,
        }
    }

    /// The earlier night that had the same inputs.
    pub(super) fn unchanged_since(&self) -> Option<Night> {
        match self.reason {
            Reason::Unchanged(night) => Some(night),
            _ => None,
        }
    }
}

impl NightRun<'_> {
    pub(super) fn night(&self) -> Night {
        self.agenda.night
    }

    pub(super) fn wait_for_slot(&self, candidates: &[RunnerId]) -> Result<Slot<'_>, JobError> {
        let slot = self.runners.wait_for(candidates, self.cancel);
        slot.ok_or(JobError::Cancelled)
    }

    /// Sleeps, unless the run is cancelled first.
    pub(super) fn sleep(&self, duration: Duration) -> Result<(), JobError> {
        if self.cancel.wait(duration) {
            Ok(())
        } else {
            Err(JobError::Cancelled)
        }
    }
}
