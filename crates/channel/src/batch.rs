//! Publishes a batch of files: uploads their bytes, and then lists them all in one commit.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{
    Artifact, DebugFiles, FileName, JobId, Key, Night, Outcome, debug_files_key,
};

use crate::format::{Attempt, Expectations, FileRecord, JobRecord, Listed, Target, Trash};
use crate::handle::MAX_REQUESTS;
use crate::shared_night::SharedNight;
use crate::transaction::Transaction;
use crate::{Channel, Error, Provenance, Snapshot};

/// The keys of the [`DebugFiles`] that the store has.
type UploadedDebugFiles = BTreeMap<String, BTreeSet<Key>>;

/// A job's files, which are in the store and not listed yet.
pub struct Sent {
    /// The generation of a ledger from before the upload.
    generation: u64,
    files: Vec<FileRecord>,
    symbols: UploadedDebugFiles,
}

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
        self.publish_with(batch, &Expectations::default(), &DebugFiles::new())
    }

    /// Like [`Self::publish`]. The same commit records what else the night must hold, and the files' debug files.
    pub(super) fn publish_with(
        &self,
        batch: &Batch,
        expectations: &Expectations,
        debug_files: &DebugFiles,
    ) -> Result<bool, Error> {
        self.upload_and_commit(
            batch.night,
            batch.files,
            debug_files,
            batch.provenance,
            |transaction, uploaded, symbols| {
                let is_listed = list_files(transaction, batch, uploaded)?;
                if is_listed {
                    list_debug_files(transaction, batch, uploaded, symbols)?;
                }
                if is_listed && batch.job.is_none() {
                    transaction
                        .manifest(batch.night)?
                        .expectations
                        .add(expectations);
                    make_up_for_failures(transaction, batch, uploaded)?;
                }
                Ok(is_listed)
            },
        )
    }

    /// Uploads the files, and makes the commit in which `list` lists them.
    pub(super) fn upload_and_commit(
        &self,
        night: Night,
        files: &[Artifact],
        debug_files: &DebugFiles,
        provenance: &Provenance,
        list: impl Fn(&mut Transaction, &[FileRecord], &UploadedDebugFiles) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let upload = || self.upload_all(night, files, debug_files, provenance);
        self.upload_then_commit(upload, |transaction, (uploaded, symbols)| {
            list(transaction, uploaded, symbols)
        })
    }

    fn upload_all(
        &self,
        night: Night,
        files: &[Artifact],
        debug_files: &DebugFiles,
        provenance: &Provenance,
    ) -> Result<(Vec<FileRecord>, UploadedDebugFiles), Error> {
        let uploaded = in_parallel(files, MAX_REQUESTS, |file| {
            self.upload(night, file, provenance)
        })?;
        let mut symbols = UploadedDebugFiles::new();
        for (package, files) in debug_files {
            symbols.insert(package.clone(), self.upload_debug_files(files)?);
        }
        Ok((uploaded, symbols))
    }

    /// Runs `upload`, and then `list` in a commit, in such a way that garbage collection cannot come between them.
    pub(super) fn upload_then_commit<U, T>(
        &self,
        upload: impl Fn() -> Result<U, Error>,
        list: impl Fn(&mut Transaction, &U) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.retry_on_conflict(|| {
            // Garbage collection may be deleting the very objects that are about to be uploaded, if
            // an interrupted run left them. It must finish first.
            let before = self.recently_opened()?;
            if before.is_collecting_garbage() {
                self.empty_trash(None)?;
                return Ok(None);
            }
            let uploaded = upload()?;
            self.commit(|transaction| {
                // If garbage collection started during the upload, the files are uploaded again.
                if transaction.ledger.swept > before.ledger.generation {
                    return Ok(None);
                }
                list(transaction, &uploaded).map(Some)
            })
        })
    }
}

impl Snapshot<'_> {
    fn is_collecting_garbage(&self) -> bool {
        self.ledger.trash.iter().any(|entry| entry.orphans)
    }

    /// Uploads files for [`SharedNight::publish`]. It sends nothing while garbage collection could be deleting them.
    pub(super) fn send(
        &self,
        night: Night,
        files: &[Artifact],
        debug_files: &DebugFiles,
        provenance: &Provenance,
    ) -> Result<Option<Sent>, Error> {
        if self.is_collecting_garbage() {
            return Ok(None);
        }
        let (files, symbols) = self
            .channel
            .upload_all(night, files, debug_files, provenance)?;
        Ok(Some(Sent {
            generation: self.ledger.generation,
            files,
            symbols,
        }))
    }
}

impl SharedNight<'_> {
    /// Like [`Channel::publish`], for a job whose files have been sent. Returns `None` if it must take that way after all.
    pub(super) fn publish(&self, batch: &Batch, sent: Sent) -> Result<Option<bool>, Error> {
        // Another job's thread may make the commit, so the change owns what it needs.
        let (night, force) = (batch.night, batch.force);
        let (files, known) = (batch.files.to_vec(), batch.known.to_vec());
        let job = batch
            .job
            .map(|(job, attempt)| (job.clone(), attempt.clone()));
        let provenance = batch.provenance.clone();
        self.commit(Box::new(move |transaction| {
            // Names are checked against the lists, which lack what others add in this very commit.
            let is_ours = |listed: &Listed| files.iter().any(|file| file.name == listed.name);
            if transaction.ledger.swept > sent.generation
                || transaction.manifest(night)?.listed().any(is_ours)
            {
                return Ok(None);
            }
            let batch = Batch {
                night,
                files: &files,
                known: &known,
                job: job.as_ref().map(|(job, attempt)| (job, attempt)),
                provenance: &provenance,
                force,
            };
            let is_listed = list_files(transaction, &batch, &sent.files)?;
            if is_listed {
                list_debug_files(transaction, &batch, &sent.files, &sent.symbols)?;
            }
            Ok(Some(is_listed))
        }))
    }
}

/// Adds the files and the attempt to the night's manifest. Returns false if another run was first.
fn list_files(
    transaction: &mut Transaction,
    batch: &Batch,
    uploaded: &[FileRecord],
) -> Result<bool, Error> {
    transaction.before.prefetch(
        batch.night,
        uploaded.iter().map(|file| file.listed.name.project()),
    )?;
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

    for file in batch.files {
        transaction.note_requirements(batch.night, file)?;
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

/// Records which debug files each of the batch's files needs, in the night that lists the file.
fn list_debug_files(
    transaction: &mut Transaction,
    batch: &Batch,
    uploaded: &[FileRecord],
    symbols: &UploadedDebugFiles,
) -> Result<(), Error> {
    for file in uploaded.iter().map(|file| &file.listed).chain(batch.known) {
        if let Some(keys) = symbols
            .get(&debug_files_key(&file.name))
            .filter(|keys| !keys.is_empty() && !file.pruned)
        {
            transaction
                .manifest(file.date)?
                .symbols
                .insert(file.key(), keys.clone());
        }
    }
    Ok(())
}

/// Records a success for each outside job that has reported a failure, and whose files an upload now brings.
fn make_up_for_failures(
    transaction: &mut Transaction,
    batch: &Batch,
    uploaded: &[FileRecord],
) -> Result<(), Error> {
    let attempt = Attempt::new(Outcome::Ok, transaction.now);
    let expected = transaction
        .manifest(batch.night)?
        .expectations
        .stated
        .clone();
    let manifest = transaction.manifest(batch.night)?;
    let brought = uploaded.iter().map(|file| &file.listed).chain(batch.known);
    let brought: Vec<&FileName> = brought.map(|file| &file.name).collect();
    for job in manifest.jobs.clone() {
        let expectation = expected.iter().find(|it| it.to_string() == job.id.as_str());
        let is_its = |file: &FileRecord| {
            brought.contains(&&file.listed.name)
                && (file.target() == job.id.as_str()
                    || expectation.is_some_and(|it| it.is_met_by(file)))
        };
        if job.is_outside() && !job.outcome.is_success() && manifest.files.iter().any(is_its) {
            manifest.record_attempt(&job, &attempt);
        }
    }
    Ok(())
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
        || snapshot.removal_reason(gone)?.is_some()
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
