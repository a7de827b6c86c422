//! The build cache: packaged files that can stand in for a build.
//!
//! They may be in the work folder, in an earlier night, or in the [`Staging`] area. [`Reuse`] says where to look,
//! and whether to use what is found.

pub(crate) mod staging;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_channel::Packaged;
use nightwheel_channel::format::{Attempt, BuildEnvironment, FileRecord, Manifest, TestRecord};
use nightwheel_channel::site::json;
use nightwheel_channel::{self as channel, Channel, Snapshot};
use nightwheel_core::{
    BestEffort, Cancel, DebugFile, Digest, FileName, JobId, Key, LocalFile, Night, Version,
};
use nightwheel_store::{self as store, Store};
use serde::{Deserialize, Serialize};

use super::values::CachedFile;
use super::{JobError, Staging};
use crate::plan::{
    CacheKey, CachedBuild, Comparison, EarlierWork, Job, LastBuild, MachineAnswer, Place, Reuse,
};
use crate::runners::remove_tree;

const INDEX_NAME: &str = "built.json";

/// Lists a build's packaged files, and says how their tests have gone.
#[derive(Serialize, Deserialize)]
struct Index {
    files: Vec<IndexedFile>,
    tests: Vec<TestRecord>,
    environment: Option<BuildEnvironment>,
}

#[derive(Serialize, Deserialize)]
struct IndexedFile {
    name: FileName,
    sha256: Digest,
    contents: Option<Digest>,
    /// Its version before stamping.
    original: Version,
    /// Where it is, or would be, in the store.
    key: Key,
    /// Whether its build number came from `--force`.
    numbered: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    symbols: Vec<IndexedDebugFile>,
}

#[derive(Serialize, Deserialize)]
struct IndexedDebugFile {
    /// Where it is published.
    key: Key,
    /// The digest of the copy that is kept beside the build's files, under this as its name. A published one has no copy.
    sha256: Option<Digest>,
}

/// Returns each file of a build that is on this machine and has to be kept: its name in the work folder, its path and its digest.
fn local_files(packaged: &Packaged) -> impl Iterator<Item = (String, &Path, Digest)> {
    let debug_files = packaged
        .packages
        .iter()
        .flat_map(|package| &package.debug_files);
    let debug_files = debug_files.filter_map(|file| file.local.as_ref());
    let packages = packaged
        .files
        .iter()
        .map(|file| (file.name.to_string(), &*file.path, file.sha256));
    packages.chain(debug_files.map(|file| (file.sha256.to_string(), &*file.path, file.sha256)))
}

impl Index {
    fn new(key: CacheKey, packaged: &Packaged, attempt: &Attempt) -> Self {
        let indexed = |file: &DebugFile| IndexedDebugFile {
            key: file.key.clone(),
            sha256: file.local.as_ref().map(|local| local.sha256),
        };
        let files = packaged
            .files
            .iter()
            .zip(&packaged.packages)
            .map(|(file, package)| IndexedFile {
                symbols: package.debug_files.iter().map(indexed).collect(),
                name: file.name.clone(),
                sha256: file.sha256,
                contents: file.contents,
                original: file.original.clone(),
                key: Key::staged(key.digest(), &file.sha256.to_string()),
                numbered: false,
            });
        Self {
            files: files.collect(),
            tests: attempt.tests.clone(),
            environment: attempt.environment.clone(),
        }
    }

    /// Lists the current files that a job has published on a night.
    fn published(manifest: &Manifest, job: &JobId) -> Self {
        let symbols_of = |file: &FileRecord| {
            let keys = manifest
                .symbols
                .get(&file.path)
                .into_iter()
                .flatten()
                .cloned();
            keys.map(|key| IndexedDebugFile { key, sha256: None })
                .collect()
        };
        let files = manifest
            .current_files_of(job)
            .into_iter()
            .map(|file| IndexedFile {
                name: file.listed.name.clone(),
                sha256: file.listed.sha256,
                contents: file.listed.contents,
                original: file.original.clone(),
                key: file.path.clone(),
                numbered: file.listed.unnumbered.is_some(),
                symbols: symbols_of(file),
            });
        let result = manifest.job(job).and_then(|job| job.result());
        Self {
            files: files.collect(),
            tests: result
                .map(|attempt| attempt.tests.clone())
                .unwrap_or_default(),
            environment: result.and_then(|attempt| attempt.environment.clone()),
        }
    }

    /// An index that cannot be read counts as none, and the job is built.
    fn local(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(INDEX_NAME)).ok()?).ok()
    }

    fn download(
        &self,
        store: &Arc<dyn Store>,
        folder: &Path,
        cancel: &Cancel,
    ) -> Result<(), JobError> {
        fs_err::create_dir_all(folder)?;
        for file in &self.files {
            let path = folder.join(file.name.to_string());
            store.download(&file.key, file.sha256, &path, cancel)?;
        }
        Ok(())
    }
}

/// A staged build, and the store that has it.
struct Staged {
    index: Index,
    store: Arc<dyn Store>,
}

impl Staged {
    /// An index that does not parse counts as none, and the job is built.
    fn find(
        channel: &Channel,
        staging: &Staging,
        key: Digest,
    ) -> Result<Option<Self>, store::Error> {
        for store in staging.stores(channel).map(Arc::clone) {
            if let Some((bytes, _)) = store.get(&Key::staged(key, INDEX_NAME))?
                && let Ok(index) = serde_json::from_slice(&bytes)
            {
                return Ok(Some(Self { index, store }));
            }
        }
        Ok(None)
    }
}

/// A build that the cache has. Its files have not been fetched yet.
pub(super) struct CacheHit {
    pub(super) place: Place,
    index: Index,
    /// The store that has its files, unless an earlier try has left them.
    store: Option<Arc<dyn Store>>,
}

impl CacheHit {
    pub(super) fn facts(&self, environment: Comparison) -> CachedBuild {
        CachedBuild {
            place: self.place,
            tests: self.index.tests.clone(),
            environment,
        }
    }

    /// What it was built with.
    pub(super) fn environment(&self) -> Option<&BuildEnvironment> {
        self.index.environment.as_ref()
    }

    /// The results that its tests have had so far.
    pub(super) fn tests(&self) -> &[TestRecord] {
        &self.index.tests
    }
}

/// The cache entry of one job on one night.
pub(super) struct BuildCache<'a> {
    channel: &'a Channel,
    staging: &'a Staging,
    job: &'a Job,
    key: CacheKey,
    /// The entry in the work folder.
    folder: PathBuf,
}

impl<'a> BuildCache<'a> {
    pub(super) fn new(
        channel: &'a Channel,
        staging: &'a Staging,
        night: Night,
        job: &'a Job,
        key: CacheKey,
    ) -> Self {
        Self {
            channel,
            staging,
            job,
            key,
            folder: staging.work.try_of(night, key.digest()),
        }
    }

    /// Returns the build with this key in the first of the `places` that has its files.
    pub(super) fn find(&self, places: &[Place]) -> Result<Option<CacheHit>, JobError> {
        for &place in places {
            let found = match place {
                Place::Record(_) => None,
                Place::WorkFolder => Index::local(&self.folder).map(|index| (index, None)),
                Place::Published(night) => {
                    self.channel.snapshot()?.manifest(night)?.map(|manifest| {
                        (
                            Index::published(&manifest, &self.job.id),
                            Some(self.channel.store.clone()),
                        )
                    })
                }
                Place::Staging => Staged::find(self.channel, self.staging, self.key.digest())?
                    .map(|Staged { index, store }| (index, Some(store))),
            };
            if let Some((index, store)) = found.filter(|(index, _)| !index.files.is_empty()) {
                return Ok(Some(CacheHit {
                    place,
                    index,
                    store,
                }));
            }
        }
        Ok(None)
    }

    /// Returns the hit's files with their digests checked. Those in the store are downloaded into `scratch`.
    pub(super) fn fetch(
        &self,
        hit: &CacheHit,
        scratch: &Path,
        cancel: &Cancel,
    ) -> Result<Vec<CachedFile>, JobError> {
        let mut folder = &*self.folder;
        if let Some(store) = &hit.store {
            hit.index.download(store, scratch, cancel)?;
            folder = scratch;
        }
        let mut files = Vec::new();
        for file in &hit.index.files {
            let path = folder.join(file.name.to_string());
            if hit.place == Place::WorkFolder && Digest::of_file(&path)?.0 != file.sha256 {
                return Err(JobError::CachedFileChanged(Box::new(file.name.clone())));
            }
            let mut debug_files = Vec::new();
            for IndexedDebugFile { key, sha256 } in &file.symbols {
                let local = sha256.map(|sha256| LocalFile {
                    path: folder.join(sha256.to_string()),
                    sha256,
                });
                match (&local, &hit.store) {
                    (Some(LocalFile { path, sha256 }), Some(store)) => {
                        store.download(&self.staged(*sha256), *sha256, path, cancel)?;
                    }
                    (Some(LocalFile { path, sha256 }), None)
                        if Digest::of_file(path)?.0 != *sha256 =>
                    {
                        return Err(JobError::CachedFileChanged(Box::new(file.name.clone())));
                    }
                    _ => {}
                }
                let key = key.clone();
                debug_files.push(DebugFile { key, local });
            }
            files.push(CachedFile {
                debug_files,
                path,
                name: file.name.clone(),
                original: file.original.clone(),
                was_numbered: file.numbered,
                contents: file.contents,
            });
        }
        Ok(files)
    }

    /// Keeps the files in the work folder until they are published, so that an interrupted run need not build again.
    pub(super) fn keep_locally(
        &self,
        packaged: &Packaged,
        attempt: &Attempt,
    ) -> Result<(), JobError> {
        for (name, source, _) in local_files(packaged) {
            let path = self.folder.join(name);
            // A debug file that came from here is here still.
            if path == source {
                continue;
            }
            fs_err::create_dir_all(&self.folder)?;
            std::fs::remove_file(&path).best_effort("it is usually not there");
            if std::fs::hard_link(source, &path).is_err() {
                fs_err::copy(source, &path)?;
            }
        }
        self.note_tests(packaged, attempt)
    }

    /// Adds test results to the files in the work folder, so that a suite that has passed need not run again.
    pub(super) fn note_tests(
        &self,
        packaged: &Packaged,
        attempt: &Attempt,
    ) -> Result<(), JobError> {
        if !packaged.files.is_empty() {
            let index = Index::new(self.key, packaged, attempt);
            fs_err::write(self.folder.join(INDEX_NAME), json(&index))?;
        }
        Ok(())
    }

    /// Puts the files in the staging area.
    pub(super) fn stage(&self, packaged: &Packaged, attempt: &Attempt) -> Result<(), JobError> {
        if packaged.files.is_empty() {
            return Ok(());
        }
        let store = self.staging.store(self.channel)?;
        for (_, path, sha256) in local_files(packaged) {
            store.ensure_file(&self.staged(sha256), path, sha256)?;
        }
        let index = Index::new(self.key, packaged, attempt);
        Ok(store.overwrite(&self.staged_index(), json(&index))?)
    }

    /// Drops the copies of files that are now published. A staged copy would outlive a yank.
    pub(super) fn forget(&self) -> Result<(), store::Error> {
        let removed = remove_tree(&self.folder);
        // Of the jobs that publish, only those with tests ever stage their files.
        if self.job.publishes() && !self.job.suites.is_empty() {
            for store in self.staging.stores(self.channel) {
                let mut entries = store.list(Key::staged(self.key.digest(), "").as_str())?;
                // Without its index, what an interruption leaves is never used.
                entries.sort_by_key(|entry| entry.key != self.staged_index());
                entries.iter().try_for_each(|it| store.delete(&it.key))?;
            }
        }
        Ok(removed?)
    }

    fn staged(&self, sha256: Digest) -> Key {
        Key::staged(self.key.digest(), &sha256.to_string())
    }

    fn staged_index(&self) -> Key {
        Key::staged(self.key.digest(), INDEX_NAME)
    }
}

/// A job's success on one night.
struct Success {
    attempt: Attempt,
    /// The night that has the files. It is an earlier one if the job published nothing new.
    holder: Arc<Manifest>,
}

/// Returns a job's success on `night`, unless its files have been pruned or an operator has yanked or removed any.
fn usable_success(
    snapshot: &Snapshot,
    job: &Job,
    night: Night,
) -> Result<Option<Success>, channel::Error> {
    let Some(manifest) = snapshot.manifest(night)? else {
        return Ok(None);
    };
    let record = manifest
        .job(&job.id)
        .filter(|record| record.outcome.is_success());
    let Some(attempt) = record.and_then(|record| record.result()).cloned() else {
        return Ok(None);
    };
    let has_files = |manifest: &Manifest| manifest.files_of(&job.id).next().is_some();
    let holder = match attempt.reused {
        Some(earlier) if job.publishes() && !has_files(&manifest) => snapshot.manifest(earlier)?,
        _ => Some(manifest),
    };
    let Some(holder) = holder else {
        return Ok(None);
    };
    if job.publishes() && !holder.holds_build_of(&job.id, &attempt) {
        return Ok(None);
    }
    Ok(Some(Success { attempt, holder }))
}

/// Returns what a plan can find of a job's earlier work. It asks no runner.
pub fn earlier_work(
    channel: &Channel,
    staging: &Staging,
    night: Night,
    reuse: Reuse,
    key: CacheKey,
) -> EarlierWork {
    let cache = BuildCache::new(channel, staging, night, reuse.job, key);
    // This only chooses the words of a plan, so a store that does not answer is no error.
    let hit = cache.find(&reuse.places()).unwrap_or_default();
    let cached = hit.map(|hit| {
        hit.facts(Comparison {
            earlier: hit.environment().cloned(),
            now: MachineAnswer::NotAsked,
        })
    });
    EarlierWork { cached, tree: None }
}

/// Whether this machine can get the staged build that has these inputs.
pub fn is_staged(
    channel: &Channel,
    staging: &Staging,
    inputs: Digest,
) -> Result<bool, store::Error> {
    Ok(Staged::find(channel, staging, inputs)?.is_some())
}

/// Returns a job's last success, if its files can still be used.
pub fn last_build(snapshot: &Snapshot, job: &Job) -> Result<Option<LastBuild>, channel::Error> {
    let target = snapshot.ledger.targets.get(job.id.as_str());
    let Some(night) = target.and_then(|target| target.last_good) else {
        return Ok(None);
    };
    let success = usable_success(snapshot, job, night)?;
    let success = success.filter(|it| !it.holder.has_leftovers_of(&job.id));
    Ok(success.map(|Success { attempt, holder }| LastBuild {
        night: holder.date,
        key: attempt.inputs,
        revision: attempt.commit,
    }))
}

/// Downloads the files that `job` has on `night`, published or staged, for a job that needs them.
pub(super) fn download_files_of(
    channel: &Channel,
    staging: &Staging,
    job: &Job,
    night: Night,
    folder: &Path,
    cancel: &Cancel,
) -> Result<(), JobError> {
    let success = usable_success(&channel.snapshot()?, job, night)?;
    let success = success.ok_or_else(|| JobError::NeededFilesGone(job.id.clone()))?;
    if job.publishes() {
        let index = Index::published(&success.holder, &job.id);
        return index.download(&channel.store, folder, cancel);
    }
    let staged = success
        .attempt
        .inputs
        .map(|key| Staged::find(channel, staging, key));
    let staged = staged.transpose()?.flatten();
    let Staged { index, store } =
        staged.ok_or_else(|| JobError::NeededFilesElsewhere(job.id.clone()))?;
    index.download(&store, folder, cancel)
}
