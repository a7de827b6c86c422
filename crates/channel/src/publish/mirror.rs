//! Copies another channel's nights: their records, logs and debug files, and what its ledger says about them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{
    Cancel, DebugFile, Digest, FileName, Key, LocalFile, Night, http, is_worth_summarising,
};
use nightwheel_store as store;
use parking_lot::Mutex;

use super::incoming::{Batch, Incoming, Summary};
use super::symbols::digest_in;
use crate::error::Error;
use crate::format::{
    Attempt, Expectation, FileRecord, Intake, Listed, Manifest, NightEntry, NightState,
};
use crate::read::handle::{Channel, MAX_REQUESTS};
use crate::read::snapshot::Snapshot;
use crate::write::transaction::{OnTaken, Replacing};

impl Snapshot<'_> {
    /// Downloads a debug file to `path`, and checks it. If the store has lost it, this warns and returns `None`.
    pub fn fetch_debug_file(
        &self,
        key: &Key,
        path: PathBuf,
        cancel: &Cancel,
    ) -> Result<Option<DebugFile>, Error> {
        match self.download_debug_file(key, path, cancel) {
            Ok(file) => Ok(Some(file)),
            Err(store::Error::Missing { key }) => {
                self.channel
                    .events
                    .warn(format!("the source has no `{key}`"));
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn download_debug_file(
        &self,
        key: &Key,
        path: PathBuf,
        cancel: &Cancel,
    ) -> Result<DebugFile, store::Error> {
        let store = &self.channel.store;
        let checksum = store.get_required(&key.checksum())?;
        let sha256 = digest_in(&checksum).ok_or_else(|| store::Error::missing(&key.checksum()))?;
        store.download(key, sha256, &path, cancel)?;
        Ok(DebugFile {
            key: key.clone(),
            local: Some(LocalFile { path, sha256 }),
        })
    }

    /// Downloads a file and its companions into `folder`, and checks them.
    pub fn fetch_whole(
        &self,
        file: &FileRecord,
        folder: &Path,
        cancel: &Cancel,
    ) -> Result<Incoming, Error> {
        let store = &self.channel.store;
        let listed = &file.listed;
        let companion = |key: Key, digest: Digest| {
            let bytes = store.get_required(&key)?;
            if Digest::of(&bytes) != digest {
                return Err(Error::damaged(
                    key,
                    &"it does not have the digest that its manifest states",
                ));
            }
            Ok(bytes)
        };
        let path = folder.join(listed.name.to_string());
        let key = listed.key();
        let expected = http::Expected {
            sha256: Some(listed.sha256),
            max_size: listed.size,
        };
        let open = |offset| {
            store
                .open(&key, offset)?
                .ok_or_else(|| store::Error::missing(&key))
        };
        http::download_if_matching(&path, expected, &format!("`{key}`"), cancel, open)?;
        let copy = listed.to_mirrored();
        let summary = is_worth_summarising(listed.size).then(|| store.get(&listed.key().summary()));
        Ok(Incoming {
            summary: summary
                .transpose()?
                .flatten()
                .map(|(bytes, _)| Summary::Bytes(bytes)),
            debug_files: Vec::new(),
            metadata: listed
                .metadata
                .map(|digest| companion(listed.key().metadata(), digest))
                .transpose()?,
            statement: companion(listed.key().provenance(), file.provenance)?,
            record: FileRecord {
                path: copy.key(),
                listed: copy,
                intake: file.intake.max(Intake::Mirrored),
                ..file.clone()
            },
            path,
        })
    }
}

/// One night of another channel.
pub struct ForeignNight<'a> {
    pub source: &'a Snapshot<'a>,
    pub record: Arc<Manifest>,
    /// Whether the source has pruned files of this night that are not here. Only then is the copy a trimmed night too.
    pub lacks_pruned_files: bool,
    /// The files that should be here and could not be fetched.
    pub failed: Vec<FileName>,
}

/// What a night's copy has been left without.
#[derive(Default)]
pub struct MirroredNight {
    /// The files whose names are taken by other bytes.
    pub refused: Vec<FileName>,
    /// The logs and debug files that could not be fetched. The next import tries them again.
    pub lacking: Vec<(Key, Error)>,
}

/// A copy of an attempt may lack its log, so attempts are told apart by when they began.
fn is_among(attempt: &Attempt, others: &[Attempt]) -> bool {
    others.iter().any(|it| it.started == attempt.started)
}

impl ForeignNight<'_> {
    /// Adds the night's replacements, jobs, checks and notes to a record that has got its files. A job whose files are not all here is left out.
    fn merge_into(&self, manifest: &mut Manifest) {
        let theirs = &self.record;
        let here: HashSet<FileName> = manifest.listed().map(|file| file.name.clone()).collect();
        for file in theirs.listed().filter(|file| file.replaced_by.is_some()) {
            let is_copy = |own: &&mut FileRecord| {
                own.listed.name == file.name && own.listed.sha256 == file.sha256
            };
            if let Some(own) = manifest.files.iter_mut().find(is_copy) {
                own.listed.replaced_by = own.listed.replaced_by.take().or(file.replaced_by.clone());
            }
        }
        for job in &theirs.jobs {
            let mut files = theirs
                .files
                .iter()
                .filter(|file| file.job.as_ref() == Some(&job.id))
                .map(|file| &file.listed.name);
            if files.clone().all(|name| here.contains(name)) {
                match manifest.jobs.iter_mut().find(|own| own.id == job.id) {
                    Some(own) if own.attempts.iter().all(|it| is_among(it, &job.attempts)) => {
                        own.clone_from(job);
                    }
                    // It has run here too, and that record stands.
                    Some(_) => {}
                    None => manifest.jobs.push(job.clone()),
                }
            } else if files.any(|name| self.failed.contains(name))
                && let Some(recipe) = job.recipe.name()
            {
                let (id, recipe) = (job.id.clone(), recipe.clone());
                manifest
                    .expectations
                    .stated
                    .insert(Expectation::Job { id, recipe });
            }
        }
        for check in &theirs.checks {
            match manifest
                .checks
                .iter_mut()
                .find(|own| own.id() == check.id())
            {
                Some(own) if own.attempt.started <= check.attempt.started => own.clone_from(check),
                Some(_) => {}
                None => manifest.checks.push(check.clone()),
            }
        }
        for file in &theirs.repeated {
            manifest.repeat(&file.to_mirrored());
        }
        manifest.sources.extend(theirs.sources.clone());
        manifest.pruned |= theirs.pruned && self.lacks_pruned_files;
        self.merge_expectations(manifest);
        manifest
            .earlier_sources
            .extend(theirs.earlier_sources.clone());
        manifest.lineage.extend(theirs.lineage.clone());
        manifest.tools.extend(theirs.tools.clone());
        manifest
            .changes_since_success
            .extend(theirs.changes_since_success.clone());
        for removed in &theirs.removed {
            if manifest.removed.iter().all(|own| own.name != removed.name) {
                manifest.removed.push(removed.clone());
            }
        }
        let lacking = theirs
            .deleted
            .iter()
            .filter(|it| !here.contains(&it.name) && !manifest.deleted.contains(it));
        manifest.deleted.extend(Vec::from_iter(lacking.cloned()));
        if manifest.pruned {
            manifest.held_back.extend(theirs.held_back.iter().cloned());
        }
        let symbols = manifest
            .files
            .iter()
            .filter_map(|file| theirs.symbols.get_key_value(&file.path));
        manifest
            .symbols
            .extend(symbols.map(|(file, keys)| (file.clone(), keys.clone())));
    }

    /// The source has judged the night by its earlier nights and its other projects, which the mirror may lack.
    fn merge_expectations(&self, manifest: &mut Manifest) {
        let theirs = &self.record.expectations;
        let own = &mut manifest.expectations;
        let follows_own_history = own.expects_usual;
        own.add(theirs);
        own.expects_usual = follows_own_history;
        own.usual.clone_from(&theirs.usual);
        own.retired.extend(theirs.retired.iter().cloned());
        let pinned = manifest
            .files
            .iter()
            .flat_map(|file| &file.pins)
            .map(|pin| &pin.project);
        let pinned = pinned
            .filter(|it| self.source.ledger.indexes.has(it))
            .chain(&theirs.pinned_projects);
        own.pinned_projects.extend(pinned.cloned());
    }
}

impl Channel {
    /// Lists a night's new files, and takes over the rest of its record.
    pub fn mirror_night(
        &self,
        night: &ForeignNight,
        batch: &Batch,
        scratch: &Path,
        cancel: &Cancel,
    ) -> Result<MirroredNight, Error> {
        let date = night.record.date;
        let before = self.snapshot()?;
        let own = before.manifest_or_empty(date)?;
        let entry = before.ledger.nights.get(&date);
        let removed_logs = entry.map(|it| it.removed_logs.clone()).unwrap_or_default();
        let mut manifest = (*own).clone();
        manifest
            .files
            .extend(batch.files.iter().map(|it| it.record.clone()));
        night.merge_into(&mut manifest);
        for log in &removed_logs {
            manifest.forget_log(log);
        }
        let debug_files = BTreeSet::<&Key>::from_iter(manifest.symbols.values().flatten());
        let debug_files = Vec::from_iter(debug_files.into_iter().filter(|it| it.is_debug_file()));
        let is_absent = |key: &&Key| Ok::<_, Error>(self.store.head(key)?.is_none());
        if manifest == *own && !in_parallel(&debug_files, MAX_REQUESTS, is_absent)?.contains(&true)
        {
            return Ok(MirroredNight::default());
        }
        let logs = Vec::from_iter(&manifest.logs() - &own.logs());

        let lacking = Mutex::new(BTreeMap::new());
        let upload = || {
            let copy_log = |key: &&Key| {
                let copied = self.copy_log(night.source, key)?;
                Ok::<_, Error>(copied.err().map(|error| ((*key).clone(), error)))
            };
            let mut failures = BTreeMap::from_iter(
                in_parallel(&logs, MAX_REQUESTS, copy_log)?
                    .into_iter()
                    .flatten(),
            );
            for key in &debug_files {
                let copied = self.copy_debug_file(night.source, key, scratch, cancel)?;
                failures.extend(copied.err().map(|error| ((*key).clone(), error)));
            }
            *lacking.lock() = failures;
            Ok(())
        };
        let refused = self.send_more_and_commit(batch, upload, |transaction, sent| {
            let refused = transaction
                .add_files(sent, OnTaken::LeaveOut, Replacing::Nothing)?
                .left_out;
            let manifest = transaction.manifest(date)?;
            night.merge_into(manifest);
            // The record names only what is here, and so still differs from the source's the next time.
            let lacking = lacking.lock();
            for attempt in manifest.attempts_mut() {
                attempt.log.take_if(|log| lacking.contains_key(log));
            }
            for keys in manifest.symbols.values_mut() {
                keys.retain(|key| !lacking.contains_key(key));
            }
            for log in &removed_logs {
                manifest.forget_log(log);
            }
            let files = manifest.files.iter().map(FileRecord::target);
            let ids =
                Vec::from_iter(files.chain(manifest.jobs.iter().map(|job| job.id.to_string())));

            for (id, target) in ids
                .iter()
                .filter_map(|id| night.source.ledger.targets.get_key_value(id))
            {
                let target = crate::format::Target {
                    last_good: None,
                    ..target.clone()
                };
                transaction
                    .ledger
                    .targets
                    .entry(id.clone())
                    .or_insert(target);
            }
            Ok(refused)
        })?;
        let lacking = lacking.into_inner().into_iter().collect();
        Ok(MirroredNight { refused, lacking })
    }

    /// The inner error is the source's.
    fn copy_log(&self, source: &Snapshot, key: &Key) -> Result<Result<(), Error>, Error> {
        // A record from elsewhere must not choose what is overwritten here.
        let log = key.is_log().then(|| source.channel.store.get_spool(key));
        Ok(match log.transpose().map(Option::flatten) {
            Ok(Some(log)) => Ok(self.store.overwrite(key, log)?),
            Ok(None) => Err(Error::missing(key)),
            Err(error) => Err(error.into()),
        })
    }

    /// The inner error is the source's.
    fn copy_debug_file(
        &self,
        source: &Snapshot,
        key: &Key,
        scratch: &Path,
        cancel: &Cancel,
    ) -> Result<Result<(), Error>, Error> {
        if self.store.head(key)?.is_some() {
            return Ok(Ok(()));
        }
        Ok(
            match source.download_debug_file(key, scratch.join("debug-file"), cancel) {
                Ok(file) => Ok(self.upload_debug_files(&[file]).map(drop)?),
                Err(error) => Err(error.into()),
            },
        )
    }

    /// Takes over what only the source's ledger says: the names of the files that are `gone`, and which of the nights since `first` were missed or are kept.
    pub fn mirror_ledger(
        &self,
        source: &Snapshot,
        gone: &[Listed],
        first: Option<Night>,
    ) -> Result<(), Error> {
        self.commit(|transaction| {
            let known = transaction
                .before
                .files_by_name(gone.iter().map(|file| &file.name))?;
            for file in gone.iter().filter(|file| !known.contains_key(&file.name)) {
                transaction.reserve(file.to_mirrored());
            }
            for (night, theirs) in source
                .ledger
                .nights
                .iter()
                .filter(|(night, _)| Some(**night) >= first)
            {
                match transaction.ledger.nights.get_mut(night) {
                    Some(own) => {
                        own.kept |= theirs.kept && own.is_listed();
                        own.removed_logs.extend(theirs.removed_logs.iter().cloned());
                    }
                    None if matches!(theirs.state, NightState::Missed | NightState::Pruned) => {
                        transaction
                            .ledger
                            .nights
                            .insert(*night, NightEntry::empty(theirs.state, theirs.updated));
                    }
                    None => {}
                }
            }
            Ok(())
        })
    }
}
