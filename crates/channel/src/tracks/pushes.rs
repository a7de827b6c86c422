//! Keeps a preview to one commit of each recipe, whichever jobs fail and however the runs of two pushes overlap.

use nightwheel_core::{Night, Outcome};

use crate::Error;
use crate::format::{Attempt, FileRecord, JobRecord, Manifest};
use crate::write::transaction::Transaction;

const OF_EARLIER_PUSH: &str = "the preview has moved on to another commit";

/// Whether `attempt` built another commit than `pins` has for the job's recipe.
fn is_behind(pins: &Manifest, job: &JobRecord, attempt: &Attempt) -> bool {
    let pin = job.recipe.name().and_then(|it| pins.sources.get(it));
    pin.is_some_and(|pin| attempt.commit.as_ref() != Some(&pin.commit))
}

impl Transaction<'_> {
    /// Yanks all that was built from other commits than `night` has pinned, and has that night owe those jobs again.
    pub(crate) fn withdraw_earlier_pushes(&mut self, night: Night) -> Result<(), Error> {
        let pins = self.manifest(night)?.clone();
        let nights = self.before.ledger.listed_nights();
        for date in Vec::from_iter(nights.map(|(date, _)| date)) {
            let before = self.before.listed_manifest(date)?;
            let is_stale = |file: &FileRecord| {
                let job = file.job.as_ref().and_then(|id| before.job(id));
                let pin = job.and_then(|it| pins.sources.get(it.recipe.name()?));
                file.listed.is_offered()
                    && pin.is_some_and(|pin| file.listed.commit.as_ref() != Some(&pin.commit))
            };
            if before.files.iter().any(is_stale) {
                for file in &mut self.manifest(date)?.files {
                    if is_stale(file) {
                        file.listed.yanked = Some(OF_EARLIER_PUSH.to_owned());
                    }
                }
                self.mark_withdrawal();
            }
        }
        for job in &mut self.manifest(night)?.jobs {
            if job.outcome.is_success() && job.result().is_some_and(|it| is_behind(&pins, job, it))
            {
                job.outcome = Outcome::Pending;
            }
        }
        Ok(())
    }

    /// Refuses a job's files if the run of a later push has pinned its commit meanwhile.
    pub(crate) fn check_is_last_push(
        &mut self,
        night: Night,
        job: &JobRecord,
        attempt: &Attempt,
    ) -> Result<(), Error> {
        if is_behind(self.manifest(night)?, job, attempt) {
            return Err(Error::PreviewMovedOn);
        }
        Ok(())
    }
}
