//! Publishes a batch of files: uploads their bytes, and then lists them all in one commit.

use std::collections::{BTreeMap, HashMap};

use super::handle::MAX_REQUESTS;
use super::transaction::Transaction;
use super::{Channel, Error, Provenance, Snapshot};
use crate::model::{
    Artifact, Attempt, FileName, FileRecord, JobId, JobRecord, Listed, Night, Target, Trash,
};
use crate::support::parallel::in_parallel;

/// Files that are committed together, with the outcome of the job that built them.
pub struct Batch<'a> {
    /// The night to publish them under.
    pub night: Night,
    /// The files, with any build numbers already applied.
    pub files: &'a [Artifact],
    /// Files of the same build that are already published.
    pub known: &'a [Listed],
    /// The job and its successful attempt. Absent for an upload.
    pub job: Option<(&'a JobRecord, &'a Attempt)>,
    /// How the files were built.
    pub provenance: &'a Provenance,
    /// Whether to publish even if the job has already succeeded or the night has been pruned.
    pub force: bool,
}

impl Batch<'_> {
    fn job_id(&self) -> Option<&JobId> {
        self.job.map(|(job, _)| &job.id)
    }
}

impl Channel {
    /// Uploads and lists a batch. Returns false, and lists nothing, if another run finished the job
    /// first.
    pub fn publish(&self, batch: &Batch) -> Result<bool, Error> {
        self.retry_on_conflict(|| {
            // Garbage collection may be deleting the very objects that are about to be uploaded, if
            // an interrupted run left them. It must finish first.
            let before = self.open_for_writing()?;
            if before.ledger.trash.iter().any(|entry| entry.orphans) {
                self.empty_trash(None)?;
                return Ok(None);
            }
            let uploaded = in_parallel(batch.files, MAX_REQUESTS / 2, |file| {
                self.upload(batch.night, file, batch.provenance)
            })?;
            self.commit(|transaction| {
                // If garbage collection started during the upload, the files are uploaded again.
                if transaction.ledger.swept > before.ledger.generation {
                    return Ok(None);
                }
                list_files(transaction, batch, &uploaded).map(Some)
            })
        })
    }
}

/// Adds the files and the attempt to the night's manifest. Returns false if another run was first.
fn list_files(
    transaction: &mut Transaction,
    batch: &Batch,
    uploaded: &[FileRecord],
) -> Result<bool, Error> {
    let manifest = transaction.manifest(batch.night)?;
    if !batch.force {
        if let Some((job, attempt)) = batch.job
            && let Some(recorded) = manifest.job(&job.id)
            && recorded.outcome.is_success()
        {
            // The success is this run's own if the response to its commit was lost.
            return Ok(recorded.attempts.contains(attempt));
        }
        if manifest.pruned {
            return Err(Error::Pruned(batch.night.to_string()));
        }
    }

    let files = uploaded.iter().map(|file| &file.listed).chain(batch.known);
    let by_project = transaction
        .before
        .files_of_same_version(files.map(|file| &file.name))?;
    let same_version: Vec<Listed> = by_project.into_values().flatten().collect();
    let added = files_to_add(transaction, batch, uploaded, &same_version)?;
    if batch.force {
        yank_replaced_wheels(transaction, batch, &added, &same_version)?;
    }
    if batch.job.is_none() {
        for file in &added {
            let target = transaction.ledger.targets.entry(file.target());
            target.or_insert_with(|| Target::of_upload(&file.listed));
        }
    }

    let manifest = transaction.manifest(batch.night)?;
    if !added.is_empty() {
        manifest.pruned = false;
    }
    manifest.files.extend(added);
    if let Some((job, attempt)) = batch.job {
        manifest.record_attempt(job, attempt);
    }
    Ok(true)
}

/// Returns the manifest entries for the uploads that are not listed yet. Fails if a name is taken.
fn files_to_add(
    transaction: &Transaction,
    batch: &Batch,
    uploaded: &[FileRecord],
    same_version: &[Listed],
) -> Result<Vec<FileRecord>, Error> {
    let mut taken: HashMap<&FileName, &Listed> =
        same_version.iter().map(|file| (&file.name, file)).collect();
    let mut added = Vec::new();
    for upload in uploaded {
        let file = &upload.listed;
        let listed = match taken.insert(&file.name, file) {
            None => Listed {
                uploaded: transaction.now,
                variant: file
                    .variant
                    .as_ref()
                    .map(|variant| transaction.ledger.spelling(variant)),
                ..file.clone()
            },
            Some(known) if known.pruned => {
                if !restores_lost_file(&transaction.before, known, upload)? {
                    return Err(Error::Pruned(file.name.to_string()));
                }
                Listed {
                    pruned: false,
                    metadata: file.metadata,
                    ..known.clone()
                }
            }
            Some(known) if known.sha256 == file.sha256 => continue,
            Some(known) => {
                return Err(Error::NameTaken {
                    name: Box::new(file.name.clone()),
                    date: known.date,
                });
            }
        };
        added.push(FileRecord {
            listed,
            job: batch.job_id().cloned(),
            ..upload.clone()
        });
    }
    Ok(added)
}

/// Whether `upload` brings back a file that `recover` unlisted because the store had lost it.
///
/// A file that was pruned must not come back, because its deletion may be under way.
fn restores_lost_file(
    snapshot: &Snapshot,
    gone: &Listed,
    upload: &FileRecord,
) -> Result<bool, Error> {
    if gone.key() != upload.path
        || gone.sha256 != upload.listed.sha256
        || snapshot.ledger.is_pruned(gone.date)
    {
        return Ok(false);
    }
    for entry in &snapshot.ledger.trash {
        let trash = snapshot.record::<Trash>(entry.record)?;
        if trash.keys.contains(&upload.path) {
            return Ok(false);
        }
    }
    for key in upload.keys() {
        if snapshot.channel.store.head(&key)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A published wheel, and a wheel of the same project and version with other tags.
struct Replacement<'a> {
    old: &'a Listed,
    new: &'a Listed,
}

impl Replacement<'_> {
    /// Whether `file` is the old wheel, and the batch of `job` has the right to replace it.
    fn applies_to(&self, file: &FileRecord, job: Option<&JobId>) -> bool {
        if file.listed.name != self.old.name {
            return false;
        }
        match job {
            // A job replaces only its own wheels.
            Some(job) => file.job.as_ref() == Some(job),
            // An upload replaces those for the same Python and platform.
            None => {
                file.listed.platform == self.new.platform
                    && file.listed.name.flavor() == self.new.name.flavor()
            }
        }
    }
}

/// Yanks the wheels that a forced rebuild replaces under other tags.
///
/// Installers rank tags above the build number, so they could otherwise still choose an old wheel.
fn yank_replaced_wheels(
    transaction: &mut Transaction,
    batch: &Batch,
    added: &[FileRecord],
    same_version: &[Listed],
) -> Result<(), Error> {
    let files = added.iter().map(|file| &file.listed).chain(batch.known);
    let wheels: Vec<&Listed> = files.filter(|file| file.name.is_wheel()).collect();
    let mut by_night: BTreeMap<Night, Vec<Replacement>> = BTreeMap::new();
    for &new in &wheels {
        for old in same_version {
            if old.is_offered()
                && old.name.is_wheel()
                && old.name.project() == new.name.project()
                && old.name.version() == new.name.version()
                && !wheels
                    .iter()
                    .any(|wheel| wheel.name.same_but_build(&old.name))
            {
                by_night
                    .entry(old.date)
                    .or_default()
                    .push(Replacement { old, new });
            }
        }
    }

    let mut yanked_any = false;
    for (night, replacements) in by_night {
        for file in &mut transaction.manifest(night)?.files {
            let found = replacements
                .iter()
                .find(|it| it.applies_to(file, batch.job_id()));
            if let Some(replacement) = found {
                file.listed.replace_by(&replacement.new.name);
                yanked_any = true;
            }
        }
    }
    if yanked_any {
        transaction.mark_withdrawal();
    }
    Ok(())
}
