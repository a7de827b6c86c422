//! What all the jobs of one run share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::tools::ToolRegistry;
use super::{JobError, PinnedSource, Staging};
use crate::channel::{Channel, Outlook};
use crate::model::{Cancel, Events, Name, Night};
use crate::planner::{Agenda, CacheKey, Job, PlannedJob, PublishRequest, Reason};
use crate::project::Config;
use crate::runners::{RunnerId, RunnerPool, Slot};
use crate::support::process::Secrets;

/// What all the jobs of one run share. The stages never see it: each gets only what it needs.
pub(crate) struct NightRun<'a> {
    pub(crate) config: &'a Config,
    pub(crate) channel: &'a Channel,
    pub(crate) staging: &'a Staging,
    pub(crate) request: &'a PublishRequest,
    pub(crate) agenda: &'a Agenda,
    pub(crate) sources: &'a BTreeMap<Name, PinnedSource>,
    pub(crate) outlook: &'a Outlook,
    pub(crate) runners: RunnerPool,
    pub(crate) tools: ToolRegistry,
    pub(crate) events: &'a Events,
    pub(crate) secrets: &'a Secrets,
    /// Cancelled by a signal, or at the night's deadline.
    pub(crate) cancel: &'a Cancel,
}

/// A job that the agenda says to run, with its source.
#[derive(Clone, Copy)]
pub(crate) struct ReadyJob<'a> {
    pub(crate) planned: &'a PlannedJob,
    pub(crate) source: &'a PinnedSource,
    pub(crate) key: CacheKey,
    pub(crate) reason: Reason,
}

impl<'a> ReadyJob<'a> {
    pub(crate) fn job(&self) -> &'a Job {
        &self.planned.job
    }
}

impl NightRun<'_> {
    pub(super) fn night(&self) -> Night {
        self.agenda.night
    }

    /// Returns the path of one part of the work folder, such as `jobs` or `logs`.
    pub(super) fn work_folder(&self, part: &str) -> PathBuf {
        self.config.work.join(part)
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
