//! What all the jobs of one run share, and the lease that keeps two machines from running the same job.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

use nightwheel_channel::format::Manifest;
use nightwheel_channel::{Channel, Claim, Lease, SharedNight, UpcomingSiblings};
use nightwheel_core::process::Secrets;
use nightwheel_core::{Cancel, Events, JobId, Name, Night};

use super::steps::tools::ToolRegistry;
use super::{JobError, PinnedSource, Staging};
use crate::config::Config;
use crate::plan::{Agenda, CacheKey, Job, PlannedJob, PublishRequest, Reason, Reuse};
use crate::runners::{RunnerId, RunnerPool, Slot};

/// What anything needs that runs steps for a night: a job, a check, or a night test after an upload.
pub struct RunContext<'a> {
    pub night: Night,
    /// The recipes that the run builds. A log may show their names, even if a variable holds one too.
    pub recipes: Vec<&'a Name>,
    pub config: &'a Config,
    pub channel: &'a Channel,
    pub runners: RunnerPool,
    pub events: &'a Events,
    pub secrets: &'a Secrets,
    /// Cancelled by a signal, or at the night's deadline.
    pub cancel: &'a Cancel,
}

/// A [`RunContext`], and what else the jobs of one `publish` share. The stages never see it: each gets only what it needs.
pub struct NightRun<'a> {
    pub context: RunContext<'a>,
    pub staging: &'a Staging,
    pub request: &'a PublishRequest,
    pub agenda: &'a Agenda,
    pub sources: &'a BTreeMap<Name, PinnedSource>,
    pub upcoming: &'a UpcomingSiblings,
    pub tools: ToolRegistry,
}

impl<'a> Deref for NightRun<'a> {
    type Target = RunContext<'a>;

    fn deref(&self) -> &RunContext<'a> {
        &self.context
    }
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

impl RunContext<'_> {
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

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(20);

/// Waits until no other machine holds the lease on `id`, and takes it.
///
/// Returns `None` if `is_done` finds in the night's manifest that the work has been done by then.
/// `before_waiting` is called once, if there is any waiting to do. Until then the manifest may come from `shared`.
pub(super) fn claim(
    run: &RunContext,
    mut shared: Option<&SharedNight>,
    id: &JobId,
    is_done: Option<&dyn Fn(&Manifest) -> bool>,
    before_waiting: impl FnOnce(),
) -> Result<Option<Lease>, JobError> {
    let mut before_waiting = Some(before_waiting);
    let mut pause = FIRST_PAUSE;
    loop {
        let claim = run
            .channel
            .claim(run.night, id, run.config.file.store.lease)?;
        if let Some(is_done) = is_done
            && let Some(manifest) = match shared.take() {
                Some(shared) => shared.snapshot()?.manifest(run.night)?,
                None => run.channel.snapshot()?.manifest(run.night)?,
            }
            && is_done(&manifest)
        {
            return Ok(None);
        }
        let host = match claim {
            Claim::Ours(lease) => return Ok(Some(lease)),
            Claim::Taken(host) => host,
        };
        if let Some(before_waiting) = before_waiting.take() {
            run.events
                .note(format!("{id} is being built on {host}; waiting for it"));
            before_waiting();
        }
        run.sleep(pause)?;
        pause = pause.mul_f32(1.2).min(MAX_PAUSE);
    }
}
