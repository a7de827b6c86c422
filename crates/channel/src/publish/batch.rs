//! The commits that add a batch of files. All of them list it with `Transaction::add_files`, and differ in what else they record.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{FileName, Night, Outcome};

use super::incoming::Batch;
use crate::format::{Attempt, Expectations, FileRecord, Intake, JobRecord, Listed, Target};
use crate::write::transaction::{OnTaken, Replacing, Sent, SentFile, Transaction};
use crate::{Channel, Error};

/// A job's or an upload's contribution to a night, apart from its files.
#[derive(Clone)]
pub struct Delivery {
    pub night: Night,
    /// Whether it replaces earlier builds, and is published even if the job has succeeded or the night has been pruned.
    pub force: bool,
    pub builder: Builder,
}

/// Who has built the files of a [`Delivery`].
#[derive(Clone)]
pub enum Builder {
    /// A job, in this attempt.
    Job(Box<(JobRecord, Attempt)>),
    /// Something outside nightwheel. The config of the upload has these expectations of the night.
    Upload(Expectations),
}

impl Channel {
    /// Publishes the files of a job or an upload. Returns false, and lists nothing, if another run finished the job first.
    pub fn publish(&self, batch: &Batch, delivery: &Delivery) -> Result<bool, Error> {
        self.send_and_commit(batch, |transaction, sent| delivery.apply(transaction, sent))
    }

    /// Publishes a release: all of it, or none if one of its names is taken.
    pub fn release(&self, batch: &Batch) -> Result<(), Error> {
        self.send_and_commit(batch, |transaction, sent| {
            transaction
                .add_files(sent, OnTaken::Fail, Replacing::Nothing)
                .map(drop)
        })
    }

    /// Publishes imported files. Returns those that it left out, because their names are taken by other bytes.
    ///
    /// A night that has only imported files gets its `expectations`. Any other is judged by those of its own runs.
    pub fn import(
        &self,
        batch: &Batch,
        expectations: &BTreeMap<Night, Expectations>,
    ) -> Result<Vec<FileName>, Error> {
        self.send_and_commit(batch, |transaction, sent| {
            let added = transaction.add_files(sent, OnTaken::LeaveOut, Replacing::Nothing)?;
            for night in BTreeSet::from_iter(added.listed.iter().map(|file| file.listed.date)) {
                let manifest = transaction.manifest(night)?;
                if manifest.jobs.is_empty()
                    && manifest
                        .files
                        .iter()
                        .all(|file| file.intake == Intake::Imported)
                    && let Some(expectations) = expectations.get(&night)
                {
                    manifest.expectations.add(expectations);
                }
            }
            Ok(added.left_out)
        })
    }
}

impl Delivery {
    /// Lists the files, and records the attempt or the expectations. Returns false if another run was first.
    pub(crate) fn apply(&self, transaction: &mut Transaction, sent: &Sent) -> Result<bool, Error> {
        let projects = sent
            .files
            .iter()
            .map(|file| file.record.listed.name.project());
        transaction.before.prefetch(self.night, projects)?;
        let manifest = transaction.manifest(self.night)?;
        let job = match &self.builder {
            Builder::Job(job) => Some(&**job),
            Builder::Upload(_) => None,
        };
        if !self.force {
            if let Some((job, attempt)) = job
                && let Some(recorded) = manifest.job(&job.id)
                && recorded.outcome.is_success()
            {
                // The success is this run's own if the response to its commit was lost.
                return Ok(recorded.attempts.contains(attempt));
            }
            if manifest.pruned {
                return Err(Error::Pruned(self.night));
            }
        }

        if let Some((job, attempt)) = job {
            if transaction.ledger.site.is_preview() {
                transaction.check_is_last_push(self.night, job, attempt)?;
            }
            check_no_other_recipe_has(transaction, self.night, job, sent)?;
        }
        let replacing = Replacing::EarlierBuilds {
            job: job.map(|(job, _)| &job.id),
            is_forced: self.force,
        };
        let added = transaction
            .add_files(sent, OnTaken::Fail, replacing)?
            .listed;
        let manifest = transaction.manifest(self.night)?;
        manifest.pruned &= added.is_empty();
        for file in &added {
            manifest.expectations.retired.remove(&file.target());
        }
        for (file, _) in sent.known.iter().filter(|(it, _)| it.date != self.night) {
            manifest.repeat(file);
        }
        match &self.builder {
            Builder::Job(job) => manifest.record_attempt(&job.0, &job.1),
            Builder::Upload(expectations) => {
                manifest.expectations.add(expectations);
                for file in &added {
                    let target = transaction.ledger.targets.entry(file.target());
                    target.or_insert_with(|| Target::of_upload(&file.listed));
                }
                make_up_for_failures(transaction, self.night, sent)?;
                if transaction.ledger.site.is_preview()
                    && let Some(commit) = added.iter().find_map(|it| it.listed.commit.as_ref())
                {
                    transaction.withdraw_other_uploads(commit)?;
                }
            }
        }
        Ok(true)
    }
}

/// Refuses a job's files if another recipe has published one of them, from another commit, under the same version.
///
/// The plan cannot always foresee this, and a build number would make one branch's users install the other's code.
fn check_no_other_recipe_has(
    transaction: &mut Transaction,
    night: Night,
    job: &JobRecord,
    sent: &Sent,
) -> Result<(), Error> {
    let is_numbered = |file: &&SentFile| file.record.listed.name.build().is_some();
    let numbered = Vec::from_iter(sent.files.iter().filter(is_numbered));
    if numbered.is_empty() {
        return Ok(());
    }
    let manifest = transaction.before.manifest_or_empty(night)?;
    for old in manifest.files.iter().filter(|it| it.listed.is_offered()) {
        // A recipe that has been renamed or removed has no target any more.
        let target = transaction.ledger.targets.get(&old.target());
        let is_rival = |new: &&SentFile| {
            let new = &new.record.listed;
            new.name.same_but_build(&old.listed.name) && new.commit != old.listed.commit
        };
        if let Some(recipe) = target.and_then(|it| it.recipe.as_ref())
            && !job.recipe.is(recipe)
            && numbered.iter().any(is_rival)
        {
            return Err(Error::NameOfOtherRecipe {
                name: Box::new(old.listed.name.clone()),
                recipe: recipe.clone(),
            });
        }
    }
    Ok(())
}

/// Records a success for each outside job that has reported a failure, and whose files an upload now brings.
fn make_up_for_failures(
    transaction: &mut Transaction,
    night: Night,
    sent: &Sent,
) -> Result<(), Error> {
    let attempt = Attempt::new(Outcome::Ok, transaction.now);
    let expected = transaction.manifest(night)?.expectations.stated.clone();
    let manifest = transaction.manifest(night)?;

    let brought: Vec<&FileName> = sent.listed().map(|file| &file.name).collect();
    for job in manifest.jobs.clone() {
        let expectation = expected.iter().find(|it| it.to_string() == job.id.as_str());
        let is_its = |file: &FileRecord| {
            brought.contains(&&file.listed.name)
                && (file.target() == job.id.as_str()
                    || expectation.is_some_and(|it| it.is_met_by(file)))
        };
        let is_repeated = |file: &Listed| {
            brought.contains(&&file.name)
                && (file.target() == job.id.as_str()
                    || expectation.is_some_and(|it| it.is_met_by_upload(file)))
        };
        let is_brought =
            manifest.files.iter().any(is_its) || manifest.repeated.iter().any(is_repeated);
        if job.is_outside() && !job.outcome.is_success() && is_brought {
            manifest.record_attempt(&job, &attempt);
        }
    }
    Ok(())
}
