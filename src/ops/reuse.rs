//! Outputs that stand in for a build: an earlier night's, ones staged in the store, or ones that an interrupted run left here.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::attempt::Try;
use super::night::NightRun;
use super::{Failure, outputs};
use crate::channel::{self, Snapshot};
use crate::inspect::archive::Container;
use crate::model::{
    Artifact, Attempt, BestEffort, Bump, Digest, FileName, FileRecord, JobId, Key, Manifest, Night,
    Outcome, Stage, TestRecord, Version,
};
use crate::package::{Identity, Package, Stamp};
use crate::planner::Job;
use crate::runners::remove_tree;
use crate::store::Store;

type Reused = (Vec<Package>, Vec<TestRecord>);

const INDEX: &str = "built.json";

/// A build's packaged files, and how their tests have gone.
#[derive(Serialize, Deserialize)]
struct Built {
    files: Vec<BuiltFile>,
    tests: Vec<TestRecord>,
}

#[derive(Serialize, Deserialize)]
struct BuiltFile {
    name: FileName,
    sha256: Digest,
    original: Version,
    /// Where it is in the store.
    key: Key,
    /// Whether its build number came from `--force`, and so belongs to one night.
    numbered: bool,
}

impl Built {
    fn of(this: &Try, files: &[Artifact]) -> Self {
        let file = |file: &Artifact| BuiltFile {
            name: file.name.clone(),
            sha256: file.sha256,
            original: file.original.clone(),
            key: Key::staged(this.inputs, &file.sha256.to_string()),
            numbered: false,
        };
        Self {
            files: files.iter().map(file).collect(),
            tests: this.attempt.tests.clone(),
        }
    }

    /// What a job published on a night: of each name, the highest build that is not yanked.
    fn published(manifest: &Manifest, job: &JobId) -> Self {
        let own = || {
            manifest
                .files
                .iter()
                .filter(|file| file.job.as_ref() == Some(job) && file.listed.is_offered())
        };
        let result = manifest.job(job).and_then(|job| job.result());
        let replaced = |name: &FileName| {
            own().any(|other| {
                other.listed.name.same_but_build(name) && other.listed.name.build() > name.build()
            })
        };
        let files = own()
            .filter(|file| !replaced(&file.listed.name))
            .map(|file| BuiltFile {
                name: file.listed.name.clone(),
                sha256: file.listed.sha256,
                original: file.original.clone(),
                key: file.path.clone(),
                numbered: file.listed.unnumbered.is_some(),
            });
        Self {
            files: files.collect(),
            tests: result
                .map(|attempt| attempt.tests.clone())
                .unwrap_or_default(),
        }
    }

    /// An index that does not parse counts as none, and the job is built.
    fn staged(store: &dyn Store, inputs: Digest) -> Result<Option<Self>, Failure> {
        Ok(store
            .get(&Key::staged(inputs, INDEX))?
            .and_then(|(bytes, _)| serde_json::from_slice(&bytes).ok()))
    }

    fn download(&self, run: &NightRun, folder: &Path) -> Result<(), Failure> {
        fs_err::create_dir_all(folder)?;
        Ok(self.files.iter().try_for_each(|file| {
            run.context.channel.store.download(
                &file.key,
                file.sha256,
                &folder.join(file.name.to_string()),
                &run.cancel,
            )
        })?)
    }
}

/// The night that has the files of a job's success on `night`, if they are all still offered.
fn night_with_files(
    snapshot: &Snapshot,
    job: &Job,
    night: Night,
) -> Result<Option<(Night, Attempt)>, channel::Error> {
    let Some(manifest) = snapshot.manifest(night)? else {
        return Ok(None);
    };
    let Some(result) = manifest
        .job(&job.id)
        .filter(|known| known.outcome.is_success())
        .and_then(|known| known.result())
    else {
        return Ok(None);
    };
    let has_files = |manifest: &Manifest| {
        manifest
            .files
            .iter()
            .any(|file| file.job.as_ref() == Some(&job.id))
    };
    let holder = match result.reused.filter(|_| !has_files(&manifest)) {
        Some(earlier) if job.publishes() => snapshot.manifest(earlier)?,
        _ => Some(manifest.clone()),
    };
    let sound = |holder: &Manifest| {
        let is_newest = |file: &&FileRecord| {
            file.job.as_ref() == Some(&job.id) && file.listed.commit == result.commit
        };
        let condemned = holder
            .files
            .iter()
            .filter(is_newest)
            .any(|file| file.listed.is_condemned());
        !job.publishes() || (has_files(holder) && !condemned)
    };
    Ok(holder
        .filter(|holder| sound(holder))
        .map(|holder| (holder.date, result.clone())))
}

/// A job's last success, and the night that has its files.
pub(super) fn last_build(
    snapshot: &Snapshot,
    job: &Job,
) -> Result<Option<(Night, Attempt)>, channel::Error> {
    let last_good = snapshot
        .ledger
        .targets
        .get(job.id.as_str())
        .and_then(|target| target.last_good);
    last_good.map_or(Ok(None), |night| night_with_files(snapshot, job, night))
}

fn here(this: &Try) -> PathBuf {
    this.run
        .context
        .work("built")
        .join(format!("{}-{}", this.run.night, this.inputs))
}

/// Packages that make a build needless, and the results of their tests. What cannot be read is built again.
pub(super) fn find(this: &mut Try, earlier: Option<Night>) -> Result<Option<Reused>, Failure> {
    let (run, channel) = (this.run, &this.run.context.channel);
    if run.agenda.request.forces(this.job) || !this.job.has_outputs() {
        return Ok(None);
    }
    let left_here: Option<Built> = std::fs::read(here(this).join(INDEX))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let folder = if left_here.is_some() {
        here(this)
    } else {
        this.workspace.root.join("reused")
    };
    let (built, origin) = match (left_here, earlier.filter(|_| this.job.publishes())) {
        (Some(built), _) => (Some(built), "an earlier try".to_owned()),
        (None, Some(night)) => (
            channel
                .snapshot()?
                .manifest(night)?
                .map(|manifest| Built::published(&manifest, &this.job.id)),
            night.to_string(),
        ),
        (None, None) => (
            Built::staged(&*channel.store, this.inputs)?,
            "a staged build".to_owned(),
        ),
    };
    let suffices = |built: &Built| {
        this.job.suites.iter().all(|suite| {
            !suite.settings.needs_build || super::suites::has_passed(suite, &built.tests)
        })
    };
    let Some(built) = built.filter(|built| !built.files.is_empty() && suffices(built)) else {
        return Ok(None);
    };
    let packages = this.timed(Stage::Package, |this| {
        if folder != here(this) {
            built.download(run, &folder)?;
        }
        built
            .files
            .iter()
            .map(|file| restamp(this, file, &folder))
            .collect::<Result<Vec<_>, _>>()
    });
    match packages {
        Ok(packages) => {
            this.log.line(&format!(
                "nothing to build: the files of {origin} have the same inputs"
            ));
            (this.attempt.outcome, this.attempt.reused) = (
                if earlier.is_some() {
                    Outcome::Unchanged
                } else {
                    Outcome::Ok
                },
                earlier,
            );
            Ok(Some((packages, built.tests)))
        }
        Err(Failure::Error(why)) => {
            this.log.line(&format!(
                "the files of {origin} cannot be used, so the job is built: {why}"
            ));
            Ok(None)
        }
        Err(other) => Err(other),
    }
}

fn restamp(this: &Try, file: &BuiltFile, folder: &Path) -> Result<Package, Failure> {
    let path = folder.join(file.name.to_string());
    if Digest::of_file(&path)?.0 != file.sha256 {
        return Err(Failure::Error(format!("`{}` has changed", file.name)));
    }
    let identity = match &file.name {
        FileName::Archive(archive) => Some(Identity {
            name: archive.name.clone(),
            version: archive.version.clone(),
            format: Some(archive.format),
        }),
        FileName::Wheel(_) => None,
    };
    // The version has had its bump already.
    let mut package = Package::prepare(
        Container::open(&path)?.until(&this.run.cancel),
        identity,
        Stamp {
            base: None,
            bump: Bump::None,
            ..outputs::stamp(this)
        },
    )?;
    package.original = file.original.clone();
    if file.numbered {
        package.name = package.name.with_build(None);
    }
    Ok(package)
}

/// Keeps the files in the work folder until they are published, so that an interrupted run need not build again.
pub(super) fn keep_here(this: &Try, files: &[Artifact]) -> Result<(), Failure> {
    let folder = here(this);
    if files.is_empty() {
        return Ok(());
    }
    fs_err::create_dir_all(&folder)?;
    // If the index cannot be read, every file is linked again.
    let kept: Option<Built> = std::fs::read(folder.join(INDEX))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    for file in files.iter().filter(|file| {
        !kept
            .iter()
            .flat_map(|kept| &kept.files)
            .any(|known| known.sha256 == file.sha256 && this.builder.is_none())
    }) {
        let path = folder.join(file.name.to_string());
        std::fs::remove_file(&path).best_effort("it is usually not there");
        std::fs::hard_link(&file.path, &path)
            .or_else(|_| fs_err::copy(&file.path, &path).map(drop))?;
    }
    Ok(fs_err::write(
        folder.join(INDEX),
        crate::channel::site::json(&Built::of(this, files)),
    )?)
}

/// Once files are published, the night's record speaks for them. A staged copy would outlive a yank.
pub(super) fn forget(this: &Try) {
    let mut result = remove_tree(&here(this)).map_err(crate::store::Error::from);
    if this.job.publishes() && !this.job.suites.is_empty() {
        result = result.and(
            this.run
                .context
                .channel
                .store
                .delete(&Key::staged(this.inputs, INDEX)),
        );
    }
    if let Err(error) = result {
        this.run.context.events.warn(format!(
            "a copy of the build of {} is left, and may be used again even after a yank: {error}",
            this.job.id
        ));
    }
}

/// Puts the files where any machine can get them and no index lists them.
pub(super) fn stage(this: &Try, files: &[Artifact]) -> Result<(), Failure> {
    let (store, built) = (&this.run.context.channel.store, Built::of(this, files));
    for (file, staged) in files.iter().zip(&built.files) {
        store.ensure_file(&staged.key, &file.path, file.sha256)?;
    }
    if !files.is_empty() {
        store.overwrite(
            &Key::staged(this.inputs, INDEX),
            crate::channel::site::json(&built),
        )?;
    }
    Ok(())
}

/// Downloads the files of the jobs that `job` needs into `folder/RECIPE`.
pub(super) fn hand_over(run: &NightRun, job: &Job, folder: &Path) -> Result<PathBuf, Failure> {
    let snapshot = run.context.channel.snapshot()?;
    fs_err::create_dir_all(folder)?;
    for needed in run
        .agenda
        .items
        .iter()
        .map(|item| item.job)
        .filter(|other| job.needs.contains(&other.id) && other.has_outputs())
    {
        let built = match night_with_files(&snapshot, needed, run.night)? {
            Some((night, _)) if needed.publishes() => snapshot
                .manifest(night)?
                .map(|manifest| Built::published(&manifest, &needed.id)),
            Some((
                _,
                Attempt {
                    inputs: Some(inputs),
                    ..
                },
            )) => Built::staged(&*run.context.channel.store, inputs)?,
            _ => None,
        };
        let gone = || {
            Failure::hinted(
                format!("the files of `{}` were yanked or pruned", needed.id),
                "build that job again with `--force`",
            )
        };
        built
            .ok_or_else(gone)?
            .download(run, &folder.join(needed.recipe.name.as_str()))?;
    }
    Ok(folder.to_owned())
}
