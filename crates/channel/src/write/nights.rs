//! Commits that bring no file: a night's jobs, how they went and what explains their failures, and the channel's settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use nightwheel_core::{Digest, JobId, Key, Name, Night, Outcome, Page};

use super::transaction::Transaction;
use crate::answers::unrecorded_gaps;
use crate::format::{
    Attempt, ChangesSinceSuccess, CheckRecord, Expectations, JobRecord, Lineage, Manifest,
    NightEntry, NightState, Site, SourceRecord, Target, Tools,
};
use crate::{Channel, Error, Snapshot};

/// The commit that a run would like a night to build for one recipe.
#[derive(Debug, Clone)]
pub struct ProposedPin {
    pub record: SourceRecord,
    pub lineage: Lineage,
    /// Whether it applies even if the night has already pinned another commit.
    pub replaces_existing: bool,
}

impl ProposedPin {
    /// Whether the night should take this pin, given the one that it has.
    fn wins_over(&self, existing: Option<&SourceRecord>) -> bool {
        match existing {
            Some(existing) => self.replaces_existing && existing.commit != self.record.commit,
            None => true,
        }
    }
}

/// Whether a config whose jobs are `all` has dropped the job `id` from `recipe`.
///
/// A recipe that the config lacks altogether may belong to another config, so it keeps its jobs.
fn was_dropped(all: &[JobRecord], recipe: &Name, id: &str) -> bool {
    all.iter().any(|job| job.recipe.is(recipe)) && all.iter().all(|job| job.id.as_str() != id)
}

/// Pins a recipe, unless the night's pin stands. A replaced pin is kept if a job has used it.
fn apply_pin(
    transaction: &mut Transaction,
    night: Night,
    recipe: &Name,
    pin: &ProposedPin,
) -> Result<(), Error> {
    let manifest = transaction.manifest(night)?;
    if !pin.wins_over(manifest.sources.get(recipe)) {
        return Ok(());
    }
    let replaced = manifest.sources.insert(recipe.clone(), pin.record.clone());
    let used = replaced.filter(|old| manifest.has_attempt_from(recipe, &old.commit));

    if let Some(used) = used {
        let earlier = manifest.earlier_sources.entry(recipe.clone()).or_default();
        earlier.retain(|it| it.commit != used.commit && it.commit != pin.record.commit);
        earlier.push(used);
    }
    if pin.lineage != Lineage::default() {
        manifest
            .lineage
            .insert(pin.record.commit.to_string(), pin.lineage.clone());
    }
    Ok(())
}

impl Channel {
    /// Records a night's plan and pins its sources. Returns the pins that are now in force.
    ///
    /// `due` are the night's jobs, and `all` are all the jobs of the config.
    pub fn begin_night(
        &self,
        night: Night,
        due: &[JobRecord],
        all: &[JobRecord],
        pins: &BTreeMap<Name, ProposedPin>,
        expectations: &Expectations,
    ) -> Result<BTreeMap<Name, SourceRecord>, Error> {
        self.commit(|transaction| {
            let targets = &mut transaction.ledger.targets;
            targets.retain(|id, target| match &target.recipe {
                Some(recipe) => !was_dropped(all, recipe, id),
                None => true,
            });
            let mut planned = Vec::new();
            for job in due {
                let target = targets
                    .entry(job.id.to_string())
                    .or_insert_with(|| Target::of_job(job));
                planned.push(JobRecord {
                    earlier_seconds: target.seconds,
                    ..job.clone()
                });
            }

            let recorded = &mut transaction.manifest(night)?.expectations;
            recorded.add(expectations);
            // An upload may have foreseen these recipes' jobs. From now on the plan says which they are.
            let is_planned = |recipe: &Name| all.iter().any(|job| job.recipe.is(recipe));
            recorded
                .stated
                .retain(|it| !it.recipe().is_some_and(is_planned));
            for (recipe, pin) in pins {
                apply_pin(transaction, night, recipe, pin)?;
            }
            if transaction.ledger.site.is_preview() {
                transaction.withdraw_earlier_pushes(night)?;
            }

            let manifest = transaction.manifest(night)?;
            manifest.jobs.retain(|job| {
                let is_dropped = |recipe| was_dropped(all, recipe, job.id.as_str());
                job.outcome.is_success() || !job.recipe.name().is_some_and(is_dropped)
            });
            planned.retain(|job| manifest.job(&job.id).is_none());
            manifest.jobs.extend(planned);
            let sources = manifest.sources.clone();

            // A job that was retired and has come back may have succeeded tonight already.
            for id in manifest.good_targets() {
                if let Some(target) = transaction.ledger.targets.get_mut(&id) {
                    target.last_good.get_or_insert(night);
                }
            }
            Ok(sources)
        })
    }

    /// Uploads a job's log and returns its key. No page links to it until an attempt names it.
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
                manifest.record_attempt(job, attempt);
            }
            Ok(())
        })
    }

    /// Records the failure of a job that runs elsewhere.
    pub fn record_outside_failure(
        &self,
        night: Night,
        job: &JobRecord,
        attempt: &Attempt,
        expectations: &Expectations,
    ) -> Result<(), Error> {
        self.commit(|transaction| {
            let target = transaction.ledger.targets.entry(job.id.to_string());
            target.or_insert_with(|| Target::of_job(job));
            transaction.manifest(night)?.expectations.add(expectations);
            transaction.manifest(night)?.record_attempt(job, attempt);
            Ok(())
        })
    }

    /// Records the result of a check, in place of its earlier result on that night.
    pub fn record_check(&self, night: Night, check: &CheckRecord) -> Result<(), Error> {
        self.commit(|transaction| {
            let checks = &mut transaction.manifest(night)?.checks;
            checks.retain(|known| known.recipe != check.recipe || known.name != check.name);
            checks.push(check.clone());
            Ok(())
        })
    }

    /// Records the gaps of each night that is recorded as complete and does not resolve.
    pub fn correct_completeness(&self) -> Result<(), Error> {
        let snapshot = self.existing()?;
        for (night, _) in snapshot.ledger.listed_nights() {
            let record = snapshot.manifest_or_empty(night)?;
            if !unrecorded_gaps(&snapshot, &record)?.is_empty() {
                self.commit(|transaction| transaction.manifest(night).map(drop))?;
            }
        }
        Ok(())
    }

    /// Marks the jobs that never finished as failed, with `reason` as their error.
    pub fn close(&self, night: Night, reason: &str) -> Result<(), Error> {
        self.commit(|transaction| {
            let attempt = Attempt {
                error: Some(reason.to_owned()),
                ..Attempt::new(Outcome::Failed, transaction.now)
            };
            let manifest = transaction.manifest(night)?;
            for job in manifest.jobs.clone() {
                if matches!(job.outcome, Outcome::Pending | Outcome::Cancelled) {
                    manifest.record_attempt(&job, &attempt);
                }
            }
            Ok(())
        })
    }

    /// Records nights that were due and never ran. Nights that the ledger has are left alone.
    pub fn mark_missed(&self, nights: &[Night]) -> Result<(), Error> {
        self.commit(|transaction| {
            for night in nights {
                let missed = NightEntry::empty(NightState::Missed, transaction.now);
                transaction.ledger.nights.entry(*night).or_insert(missed);
            }
            Ok(())
        })
    }

    /// Exempts a night from pruning, or ends the exemption if `kept` is false.
    pub fn keep(&self, night: Night, kept: bool) -> Result<(), Error> {
        self.commit(|transaction| {
            let entry = match transaction.ledger.nights.get_mut(&night) {
                Some(entry) if entry.state == NightState::Pruned => {
                    return Err(Error::Pruned(night));
                }
                Some(entry) if entry.is_listed() => entry,
                _ => return Err(Error::NoSuch(format!("night {night}"))),
            };
            if entry.kept != kept {
                entry.kept = kept;
                transaction.touch([Page::Night(night)]);
            }
            Ok(())
        })
    }
}

impl Channel {
    /// Adds the tools of the jobs that a run has built, and replaces what has changed for the night's failed jobs.
    pub fn record_diagnosis(
        &self,
        night: Night,
        tools: &BTreeMap<JobId, Tools>,
        changes: &BTreeMap<JobId, ChangesSinceSuccess>,
    ) -> Result<(), Error> {
        self.commit(|transaction| {
            let manifest = transaction.manifest(night)?;
            manifest.tools.extend(tools.clone());
            manifest.changes_since_success.clone_from(changes);
            Ok(())
        })
    }
}

impl Snapshot<'_> {
    /// Returns the tools that a job's files were built with, on this night or on the one that it reused.
    pub fn tools_of(&self, record: &Arc<Manifest>, job: &JobId) -> Result<Option<Tools>, Error> {
        let mut record = record.clone();
        loop {
            if let Some(tools) = record.tools.get(job) {
                return Ok(Some(tools.clone()));
            }
            let reused = record.job(job).and_then(|job| job.result()?.reused);
            match reused.filter(|night| *night < record.date) {
                Some(night) => record = self.manifest_or_empty(night)?,
                None => return Ok(None),
            }
        }
    }
}

impl Channel {
    /// Returns the settings that this run would commit, given the stored ones.
    pub fn wanted_site(&self, stored: &Site) -> Site {
        let mut site = self.settings.applied_to(stored);
        if site.title.is_empty() {
            site.title = Site::DEFAULT_TITLE.into();
        }
        site
    }

    /// Commits this run's settings, as every commit does, and nothing else.
    pub fn commit_settings(&self) -> Result<(), Error> {
        self.commit(|_| Ok(()))
    }

    /// Commits a change to the settings, even if a new default variant empties part of `simple/`.
    pub fn set_site(&self, change: impl Fn(Site) -> Site) -> Result<(), Error> {
        self.commit(|transaction| {
            transaction.ledger.site = self.wanted_site(&change(transaction.ledger.site.clone()));
            transaction.may_empty_index = true;
            Ok(())
        })
    }
}
