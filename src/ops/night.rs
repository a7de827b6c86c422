//! What the jobs of one run share.

use std::time::Duration;

use super::{Agenda, Context, Failure, surroundings};
use crate::channel::{Claim, Lease};
use crate::model::{Attempt, Cancel, JobId, Night, Outcome};
use crate::runners::{self, Log, Runner, Slot, Slots};

pub(super) struct NightRun<'a> {
    pub(super) context: &'a Context,
    pub(super) agenda: &'a Agenda<'a>,
    pub(super) night: Night,
    pub(super) runners: Vec<Box<dyn Runner>>,
    pub(super) slots: Slots,
    /// Set by a signal, or at the deadline.
    pub(super) cancel: Cancel,
}

impl<'a> NightRun<'a> {
    pub(super) fn new(context: &'a Context, agenda: &'a Agenda<'a>) -> Self {
        let surroundings = surroundings(&context.config);
        let runners = agenda
            .fleet
            .runners
            .iter()
            .map(|settings| runners::connect(settings, &surroundings))
            .collect();
        let slots = Slots::new(&agenda.fleet.runners);
        Self {
            context,
            agenda,
            night: agenda.request.night,
            runners,
            slots,
            cancel: context.cancel.clone(),
        }
    }

    pub(super) fn runner_name(&self, runner: usize) -> String {
        self.agenda.fleet.runners[runner].name()
    }

    pub(super) fn wait_for_slot(&self, candidates: &[usize]) -> Result<Slot<'_>, Failure> {
        while !self.cancel.is_cancelled() {
            if let Some(slot) = self.slots.take(candidates, Duration::from_millis(100)) {
                return Ok(slot);
            }
        }
        Err(Failure::Cancelled)
    }

    /// Waits until no other builder has `id`. Gives `None` if `is_done` says by then that one finished it.
    /// `waiting` is called before the first wait.
    pub(super) fn claim(
        &self,
        id: &JobId,
        is_done: impl Fn() -> Result<bool, Failure>,
        waiting: impl FnOnce(),
    ) -> Result<Option<Lease>, Failure> {
        let (mut waiting, mut pause) = (Some(waiting), Duration::from_millis(200));
        loop {
            let claim =
                self.context
                    .channel
                    .claim(self.night, id, self.context.config.file.store.lease)?;
            match claim {
                _ if is_done()? => return Ok(None),
                Claim::Ours(lease) => return Ok(Some(lease)),
                Claim::Taken(host) => {
                    if let Some(waiting) = waiting.take() {
                        self.context
                            .events
                            .note(format!("{id} is being built on {host}; waiting for it"));
                        waiting();
                    }
                }
            }
            if !self.cancel.wait(pause) {
                return Err(Failure::Cancelled);
            }
            pause = pause.mul_f32(1.2).min(Duration::from_secs(20));
        }
    }

    pub(super) fn open_log(&self, id: &JobId) -> std::io::Result<Log> {
        let path = self
            .context
            .work("logs")
            .join(format!("{}-{id}.log", self.night));
        Log::create(
            &path,
            id,
            &self.context.secrets,
            self.context.events.clone(),
        )
    }

    /// Writes a failure into an attempt. Whatever breaks once the run is told to stop counts as stopped.
    pub(super) fn fail(&self, attempt: &mut Attempt, failure: &Failure) {
        let (outcome, text) = match failure {
            _ if self.cancel.deadline_passed() => (
                Outcome::Failed,
                "the night's deadline passed\n\nhint: add runners, or raise `schedule.deadline`",
            ),
            Failure::Error(text) | Failure::Lost(text) if !self.context.cancel.is_cancelled() => {
                (Outcome::Failed, text.as_str())
            }
            _ => (Outcome::Cancelled, "the run was told to stop"),
        };
        (attempt.outcome, attempt.error) = (outcome, Some(self.context.secrets.mask(text)));
    }

    /// Ends a log and publishes it. A log that cannot be published costs only itself.
    pub(super) fn publish_log(&self, id: &JobId, log: &Log, attempt: &mut Attempt) {
        let tail = log.tail();
        if let Some(error) = &attempt.error {
            attempt.tail = tail;
            log.line(&format!("error: {error}"));
            log.tail();
        }
        attempt.seconds = (self.context.channel.clock.now() - attempt.started)
            .as_seconds_f64()
            .max(0.0);
        match self.context.channel.upload_log(self.night, id, log.path()) {
            Ok(key) => attempt.log = Some(key),
            Err(error) => {
                self.context.events.warn(format!(
                    "the log of {id} is only in `{}`: {error}",
                    log.path().display()
                ));
            }
        }
    }
}
