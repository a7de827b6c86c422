//! Commits that record what a night's jobs are and how they went.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Channel, Error};
use crate::model::{
    Attempt, CheckRecord, Digest, JobId, JobRecord, Key, Manifest, Name, Night, NightEntry,
    NightState, Outcome, Page, SourceRecord, Target,
};

const MOST_ATTEMPTS: usize = 20;

/// A job's first success wins: a later failure is noted, and changes nothing.
pub(super) fn record_attempt(manifest: &mut Manifest, job: &JobRecord, attempt: &Attempt) {
    if manifest.job(&job.id).is_none() {
        manifest.jobs.push(job.clone());
    }
    for known in manifest
        .jobs
        .iter_mut()
        .filter(|known| known.id == job.id && !known.attempts.contains(attempt))
    {
        if attempt.outcome.is_success() || !known.outcome.is_success() {
            known.outcome = attempt.outcome;
        }
        known.attempts.push(attempt.clone());
        if known.attempts.len() > MOST_ATTEMPTS {
            let oldest_failure = known
                .attempts
                .iter()
                .position(|attempt| !attempt.outcome.is_success());
            known.attempts.remove(oldest_failure.unwrap_or(0));
        }
    }
}

impl Channel {
    /// Records a night's plan and pins its sources. `due` are its jobs, and `all` every job of the config.
    /// A source whose flag is false gives way to a pin that is there. Gives the pins that hold.
    pub fn begin(
        &self,
        night: Night,
        due: &[JobRecord],
        all: &[JobRecord],
        sources: &BTreeMap<Name, (SourceRecord, bool)>,
    ) -> Result<BTreeMap<Name, SourceRecord>, Error> {
        self.commit(|transaction| {
            // Another config may publish other recipes here, so only this config's recipes lose jobs.
            let is_retired = |recipe: &Name, id: &str| {
                all.iter().any(|job| job.recipe == *recipe)
                    && all.iter().all(|job| job.id.as_str() != id)
            };
            let targets = &mut transaction.ledger.targets;
            targets.retain(|id, target| {
                !target
                    .recipe
                    .as_ref()
                    .is_some_and(|recipe| is_retired(recipe, id))
            });
            let mut planned = Vec::new();
            for job in due {
                planned.push(JobRecord {
                    earlier_seconds: targets
                        .entry(job.id.to_string())
                        .or_insert_with(|| Target::of_job(job))
                        .seconds,
                    ..job.clone()
                });
            }
            let manifest = transaction.manifest(night)?;
            manifest.jobs.retain(|job| {
                job.outcome.is_success() || !is_retired(&job.recipe, job.id.as_str())
            });
            planned.retain(|job| manifest.job(&job.id).is_none());
            manifest.jobs.extend(planned);
            for (recipe, (source, moves)) in sources {
                if manifest
                    .sources
                    .get(recipe)
                    .is_none_or(|pinned| *moves && pinned.commit != source.commit)
                {
                    manifest.sources.insert(recipe.clone(), source.clone());
                }
            }
            Ok(manifest.sources.clone())
        })
    }

    pub fn upload_log(&self, night: Night, job: &JobId, path: &Path) -> Result<Key, Error> {
        let (digest, _) = Digest::of_file(path)?;
        let key = Key::log(night, job, digest);
        self.store.put_file(&key, path, digest)?;
        Ok(key)
    }

    /// Records attempts that publish no file.
    pub fn record_attempts(
        &self,
        night: Night,
        attempts: &[(JobRecord, Attempt)],
    ) -> Result<(), Error> {
        self.commit(|transaction| {
            let manifest = transaction.manifest(night)?;
            for (job, attempt) in attempts {
                record_attempt(manifest, job, attempt);
            }
            Ok(())
        })
    }

    pub fn record_check(&self, night: Night, check: &CheckRecord) -> Result<(), Error> {
        self.commit(|transaction| {
            let checks = &mut transaction.manifest(night)?.checks;
            checks.retain(|known| (&known.recipe, &known.name) != (&check.recipe, &check.name));
            checks.push(check.clone());
            Ok(())
        })
    }

    /// Marks the jobs that never finished as failed.
    pub fn close(&self, night: Night, reason: &str) -> Result<(), Error> {
        self.commit(|transaction| {
            let attempt = Attempt {
                error: Some(reason.to_owned()),
                ..Attempt::new(Outcome::Failed, transaction.now)
            };
            let manifest = transaction.manifest(night)?;
            for job in manifest
                .jobs
                .clone()
                .iter()
                .filter(|job| matches!(job.outcome, Outcome::Pending | Outcome::Cancelled))
            {
                record_attempt(manifest, job, &attempt);
            }
            Ok(())
        })
    }

    pub fn mark_missed(&self, nights: &[Night]) -> Result<(), Error> {
        self.commit(|transaction| {
            for night in nights {
                transaction
                    .ledger
                    .nights
                    .entry(*night)
                    .or_insert(NightEntry::empty(NightState::Missed, transaction.now));
            }
            Ok(())
        })
    }

    /// Pins a night against retention, or lets it go again.
    pub fn keep(&self, night: Night, kept: bool) -> Result<(), Error> {
        self.commit(|transaction| {
            if transaction
                .ledger
                .nights
                .get(&night)
                .is_some_and(|entry| entry.state == NightState::Pruned)
            {
                return Err(Error::Pruned(night.to_string()));
            }
            let entry = transaction
                .ledger
                .nights
                .get_mut(&night)
                .filter(|entry| entry.is_listed());
            let entry = entry.ok_or_else(|| Error::NoSuch(format!("night {night}")))?;
            if std::mem::replace(&mut entry.kept, kept) != kept {
                transaction.touch([Page::Night(night)]);
            }
            Ok(())
        })
    }
}
