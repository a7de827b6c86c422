//! Keeps a preview to one commit of each recipe, whichever jobs fail and however the runs of two pushes overlap.

use nightwheel_core::{Night, Outcome, Revision};

use crate::Error;
use crate::format::{Attempt, FileRecord, JobRecord, Manifest};
use crate::write::transaction::Transaction;

const OF_EARLIER_PUSH: &str = "the preview has moved on to another commit";

/// Returns the source that `manifest` has pinned for the job's recipe.
fn pin_of<'a>(manifest: &'a Manifest, job: &JobRecord) -> Option<&'a Revision> {
    Some(&manifest.sources.get(job.recipe.name()?)?.commit)
}

impl Transaction<'_> {
    /// Yanks all that was built from other commits than `night` has pinned, and has that night owe those jobs again.
    pub(crate) fn withdraw_earlier_pushes(&mut self, night: Night) -> Result<(), Error> {
        let pins = self.manifest(night)?.clone();
        self.yank_where(|manifest, file| {
            let job = file.job.as_ref().and_then(|id| manifest.job(id));
            let pin = job.and_then(|it| pin_of(&pins, it));
            pin.is_some_and(|pin| file.listed.commit.as_ref() != Some(pin))
        })?;
        for job in &mut self.manifest(night)?.jobs {
            if pin_of(&pins, job).is_some_and(|pin| job.is_behind(pin)) {
                job.outcome = Outcome::Pending;
            }
        }
        Ok(())
    }

    /// Yanks what has been uploaded from other commits than `commit`. Uploads cannot be ordered, so the last one to arrive counts as the newest.
    pub(crate) fn withdraw_other_uploads(&mut self, commit: &Revision) -> Result<(), Error> {
        self.yank_where(|_, file| {
            file.job.is_none() && file.listed.commit.as_ref().is_some_and(|it| it != commit)
        })
    }

    fn yank_where(
        &mut self,
        is_of_other_push: impl Fn(&Manifest, &FileRecord) -> bool,
    ) -> Result<(), Error> {
        let nights = self.before.ledger.listed_nights();
        for date in Vec::from_iter(nights.map(|(date, _)| date)) {
            let before = self.before.listed_manifest(date)?;
            let is_stale =
                |file: &FileRecord| file.listed.is_offered() && is_of_other_push(&before, file);
            if before.files.iter().any(is_stale) {
                for file in &mut self.manifest(date)?.files {
                    if is_stale(file) {
                        file.listed.yanked = Some(OF_EARLIER_PUSH.to_owned());
                    }
                }
                self.mark_withdrawal();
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
        let pin = pin_of(self.manifest(night)?, job);
        if pin.is_some_and(|pin| attempt.commit.as_ref() != Some(pin)) {
            return Err(Error::PreviewMovedOn);
        }
        Ok(())
    }
}
