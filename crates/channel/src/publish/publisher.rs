//! Takes packages from the audit to the channel, whether a job built them or `upload` brought them.
//!
//! The steps are [`write`](Publisher::write), [`number`](Publisher::number) and
//! [`commit`](Publisher::commit). A job runs its tests between the last two.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{
    Artifact, BestEffort, DebugFile, Digest, FileName, JobId, Key, Night, ProjectName, http,
    next_fix, without_fix,
};
use nightwheel_package::stamp::{self as package, Package, Siblings};
use nightwheel_store as store;

use super::files::check_folder_names;
use super::siblings::{UpcomingSiblings, own_commit};
use crate::answers::numbering::{Numbering, from_another_night, has_same_bytes, numbering};
use crate::answers::ranking::{OutrankedBy, Rivals, wins_by_hash};
use crate::format::{Attempt, JobRecord, Listed, VersionKind};
use crate::{Batch, Builder, Channel, Delivery, Incoming, Provenance, Sent, SharedNight, Snapshot};

/// How often a forced run may lose its build number to another run before it gives up.
const MAX_NUMBERING_RACES: u32 = 100;
/// Wheels whose sizes differ by more bytes than this differ in more than what stamping writes.
const MAX_METADATA_DIFFERENCE: u64 = 64 << 10;

/// Why packages could not be published.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PublishError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] crate::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Package(#[from] package::Error),
    #[error("two files would both be published as `{0}`")]
    #[diagnostic(help("leave one out, or give them different variants"))]
    DuplicateName(Box<FileName>),
    #[error("`{0}` is published already, under another variant")]
    #[diagnostic(help(
        "a name has one variant; drop `--keep-version`, so that the variant is part of the name"
    ))]
    OtherVariant(Box<FileName>),
    #[error(
        "`{file}` would sort below `{rival}`, which is of another commit, so installers would not take it"
    )]
    #[diagnostic(help(
        "hashes do not sort; give each commit a `{{distance}}` of its own in the version, or replace that file with `--force`"
    ))]
    SortsBelow {
        file: Box<FileName>,
        rival: Box<FileName>,
    },
    #[error("these are the bytes of `{0}`, which was removed")]
    #[diagnostic(help(
        "its name stays reserved; correct the build, and publish that with `--force`"
    ))]
    Removed(Box<FileName>),
    #[error("`{file}` has the contents of `{removed}`, which was removed")]
    #[diagnostic(help(
        "correct the build; if these contents may be published after all, \
         `nightwheel remove {removed} --only-named --reason TEXT` allows them"
    ))]
    RemovedContents {
        file: Box<FileName>,
        removed: Box<FileName>,
    },
}

impl PublishError {
    fn removed_contents(file: &FileName, removed: &FileName) -> Self {
        Self::RemovedContents {
            file: Box::new(file.clone()),
            removed: Box::new(removed.clone()),
        }
    }
}

/// Fails if a file with these contents was removed.
pub fn check_not_removed(
    snapshot: &Snapshot,
    name: &FileName,
    contents: Digest,
) -> Result<(), PublishError> {
    let is_same = |file: &Listed| file.barred_contents() == Some(contents);
    match snapshot.list_where(&name.project(), is_same)?.first() {
        Some(removed) => Err(PublishError::removed_contents(name, &removed.name)),
        None => Ok(()),
    }
}

/// Packages that have been written to files on this machine, with no build number from nightwheel.
#[derive(Default)]
pub struct Packaged {
    pub packages: Vec<Package>,
    /// One file for each package.
    pub files: Vec<Artifact>,
    siblings: Siblings,
}

impl Packaged {
    /// Returns the files whose versions hold their commit's hash.
    fn files_with_hash(&self) -> Vec<&Artifact> {
        let files = self.packages.iter().zip(&self.files);
        files
            .filter(|(it, _)| it.stamp().has_hash())
            .map(|(_, it)| it)
            .collect()
    }

    /// Returns the debug files of the package that is published as `name`.
    fn debug_files_of(&self, name: &FileName) -> Vec<DebugFile> {
        let packages = self
            .packages
            .iter()
            .filter(|it| it.name.same_but_build(name));
        packages.flat_map(|it| it.debug_files.clone()).collect()
    }
}

/// The same files under the names that they will be published with.
#[derive(Default)]
pub struct Numbered {
    pub new: Vec<Artifact>,
    /// The files whose bytes are published already.
    pub known: Vec<Listed>,
    /// Where each file is on this machine, whether it is new or known.
    pub paths: Vec<PathBuf>,
    /// Why installers would pass over some of the new files.
    pub warnings: Vec<OutrankedBy>,
    /// The generation of the ledger that the files were compared with.
    generation: u64,
}

impl Numbered {
    pub fn names(&self) -> Vec<FileName> {
        let new = self.new.iter().map(|file| &file.name);
        let known = self.known.iter().map(|file| &file.name);
        new.chain(known).cloned().collect()
    }
}

/// Where files came from.
pub struct Origin<'a> {
    pub provenance: &'a Provenance,
    /// The job that built them, and its attempt, which is recorded in the same commit.
    pub job: Option<(&'a JobRecord, &'a Attempt)>,
}

/// Publishes files into one night.
pub struct Publisher<'a> {
    pub channel: &'a Channel,
    pub night: Night,
    /// Whether different bytes for a published name get the next build number. If not, they are refused.
    pub force: bool,
    /// Where the stamped files are written.
    pub folder: PathBuf,
    /// How many packages are written at once.
    pub threads: usize,
    pub upcoming: &'a UpcomingSiblings,
    /// Whether the files are a job's, which has built them because its inputs have changed. An upload's may be of the same inputs again.
    pub is_of_job: bool,
    /// Whether [`Self::number`] must leave the store as it is, even if that has lost a file.
    pub dry_run: bool,
}

impl<'a> Publisher<'a> {
    /// Returns a publisher that forces nothing, and writes one package at a time into `folder`.
    pub fn new(
        channel: &'a Channel,
        night: Night,
        upcoming: &'a UpcomingSiblings,
        folder: PathBuf,
    ) -> Self {
        Self {
            channel,
            night,
            force: false,
            folder,
            threads: 1,
            upcoming,
            is_of_job: false,
            dry_run: false,
        }
    }

    /// Writes each package to a file with the night's version, and updates its requirements on the
    /// night's other wheels: these, the published ones, and those that are still to come.
    pub fn write(
        &self,
        snapshot: &Snapshot,
        packages: Vec<Package>,
    ) -> Result<Packaged, PublishError> {
        let packages = self.under_last_fix(snapshot, packages)?;
        for (index, package) in packages.iter().enumerate() {
            if packages[..index]
                .iter()
                .any(|other| other.name == package.name)
            {
                return Err(PublishError::DuplicateName(Box::new(package.name.clone())));
            }
        }
        let required = packages
            .iter()
            .flat_map(Package::required_projects)
            .collect();
        let commit = packages
            .iter()
            .find_map(|it| own_commit(it.name.version(), it.stamp().commit.as_ref()));
        let siblings =
            snapshot.siblings(self.night, &packages, commit, &required, self.upcoming)?;
        let files = in_parallel(&packages, self.threads, |package| {
            package.write(None, &siblings, &self.folder)
        })?;
        Ok(Packaged {
            packages,
            files,
            siblings,
        })
    }

    /// Compares each file with the names that its project has used, and gives it a build number if it needs one.
    pub fn number(
        &self,
        snapshot: &Snapshot,
        packaged: &Packaged,
    ) -> Result<Numbered, PublishError> {
        let names = packaged.files.iter().map(|file| &file.name);
        let mut rivals: HashMap<ProjectName, Rivals> = HashMap::new();
        let mut barred = HashMap::new();
        let mut outsorted = None;
        let hashed = packaged.files_with_hash();
        let same_version = snapshot.survey_same_version(names, |project, file| {
            barred.extend(
                file.barred_contents()
                    .map(|digest| (digest, file.name.clone())),
            );
            // In a preview the new files replace all others, however those sort.
            if snapshot.ledger.site.is_preview() {
                return;
            }
            if !(self.force && file.date == self.night) && outsorted.is_none() {
                let new = hashed.iter().find(|new| wins_by_hash(file, new));
                outsorted =
                    new.map(|new| (Box::new(new.name.clone()), Box::new(file.name.clone())));
            }
            rivals
                .entry(project.clone())
                .or_default()
                .add(file, self.night);
        })?;
        if let Some((file, rival)) = outsorted
            && same_version[&file.project()]
                .iter()
                .all(|it| it.name != *file)
        {
            return Err(PublishError::SortsBelow { file, rival });
        }
        let mut numbered = Numbered {
            generation: snapshot.ledger.generation,
            ..Numbered::default()
        };
        for (package, file) in packaged.packages.iter().zip(&packaged.files) {
            check_folder_names(&file.name, file.variant.as_ref())?;
            let key = Key::file(self.night, file.sha256, &file.name);
            let fits = self.channel.store.check_fits(&key, file.size);
            fits.map_err(crate::Error::from)?;
            let published = &same_version[&file.name.project()];
            for gone in published.iter().filter(|it| has_same_bytes(it, file)) {
                if snapshot.removal_reason(gone)?.is_some() {
                    return Err(PublishError::Removed(Box::new(gone.name.clone())));
                }
            }
            if let Some(removed) = file.contents.and_then(|digest| barred.get(&digest)) {
                return Err(PublishError::removed_contents(&file.name, removed));
            }
            match self.numbering(snapshot, published, package, file)? {
                Numbering::AsNamed => {
                    let rivals = rivals
                        .get(&file.name.project())
                        .filter(|_| !package.stamp().keep_version);
                    let warning = rivals.and_then(|rivals| rivals.outrank(&file.name));
                    numbered
                        .warnings
                        .extend(warning.filter(|it| !numbered.warnings.contains(it)));
                    numbered.paths.push(file.path.clone());
                    numbered.new.push(file.clone());
                }
                Numbering::Next(_) if !file.name.file_kind().takes_build_number() => {
                    self.channel.events.warn(format!(
                        "`{}` stays as it was published, because a source distribution takes no build number; `--fix {}` publishes a new one",
                        file.name, next_fix(file.name.version())
                    ));
                    let known = published
                        .iter()
                        .find(|it| it.name == file.name && !it.pruned);
                    numbered.known.extend(known.cloned());
                }
                Numbering::Next(build) => {
                    let mut renamed =
                        package.write(Some(build), &packaged.siblings, &self.folder)?;
                    renamed.unnumbered = Some(file.sha256);
                    if renamed.name.file_kind().in_index() {
                        self.channel.events.note(format!(
                            "`pip install -U` does not move to {}, because only its build number is new; \
                             `--fix {}` gives a version that it moves to",
                            renamed.name,
                            next_fix(renamed.name.version())
                        ));
                    }
                    numbered.paths.push(renamed.path.clone());
                    numbered.new.push(renamed);
                }
                Numbering::Known(known) if known.variant != file.variant => {
                    return Err(PublishError::OtherVariant(Box::new(file.name.clone())));
                }
                Numbering::Known(known) => {
                    if !self.dry_run {
                        snapshot.restore(&known, file, self.force)?;
                    }
                    numbered.paths.push(file.path.clone());
                    numbered.known.push(*known);
                }
            }
        }
        Ok(numbered)
    }

    /// `published` are the files of the same project and version.
    fn numbering(
        &self,
        snapshot: &Snapshot,
        published: &[Listed],
        package: &Package,
        file: &Artifact,
    ) -> Result<Numbering, PublishError> {
        // Without a date, a version stays the same for as long as the source does.
        let earlier = from_another_night(published, file, self.night);
        // An unforced file has a fix's version only if it is of the source that was fixed. The fix may be of a later commit.
        let is_under_fix = without_fix(file.name.version()) != *file.name.version();
        match earlier.filter(|_| package.stamp().is_undated() && !self.force) {
            Some(_) if self.is_of_job => return Ok(numbering(published, file, true)?),
            Some(known) if (known.commit == file.commit || is_under_fix) && !known.pruned => {
                return Ok(Numbering::Known(Box::new(known.clone())));
            }
            _ => {}
        }
        let comparable = Artifact {
            sha256: digest_to_compare(snapshot, published, file)?,
            ..file.clone()
        };
        Ok(numbering(published, &comparable, self.force)?)
    }

    /// Uploads a job's new files without listing them, so that its record can say how long that took.
    pub fn send(
        &self,
        snapshot: &Snapshot,
        packaged: &Packaged,
        files: &Numbered,
        job: &JobId,
        provenance: &Provenance,
    ) -> Result<Option<Sent>, PublishError> {
        // The job's tests may have run for hours since its files were numbered.
        if snapshot.ledger.withdrawn > files.generation {
            for file in &files.new {
                if let Some(contents) = file.contents {
                    check_not_removed(snapshot, &file.name, contents)?;
                }
            }
        }
        Ok(snapshot.send(&self.batch(packaged, files, Some(job), provenance))?)
    }

    /// Like [`Self::commit`], for a job. What it has `sent` is listed together with other jobs' files if it can be.
    pub fn commit_sent(
        &self,
        shared: &SharedNight,
        sent: Option<Sent>,
        packaged: &Packaged,
        files: Numbered,
        origin: &Origin,
    ) -> Result<Option<Numbered>, PublishError> {
        let Some(sent) = sent else {
            return self.commit(packaged, files, origin);
        };
        match shared.publish(sent, self.delivery(origin)) {
            Ok(Some(is_listed)) => Ok(is_listed.then_some(files)),
            Ok(None) | Err(crate::Error::NameTaken { .. }) => self.commit(packaged, files, origin),
            Err(error) => Err(error.into()),
        }
    }

    fn batch(
        &self,
        packaged: &Packaged,
        files: &Numbered,
        job: Option<&JobId>,
        provenance: &Provenance,
    ) -> Batch {
        let incoming = |file: &Artifact| {
            let debug_files = packaged.debug_files_of(&file.name);
            let incoming = Incoming::built(
                file.clone(),
                self.night,
                job.cloned(),
                debug_files,
                provenance,
            );
            // A format may give what looks like a release, such as `1.2a62`.
            if packaged.packages.iter().any(|it| it.stamp().keep_version) {
                incoming
            } else {
                incoming.of_kind(VersionKind::Nightly)
            }
        };
        let known = |file: &Listed| (file.clone(), packaged.debug_files_of(&file.name));
        Batch {
            files: files.new.iter().map(incoming).collect(),
            known: files.known.iter().map(known).collect(),
        }
    }

    fn delivery(&self, origin: &Origin) -> Delivery {
        Delivery {
            night: self.night,
            force: self.force,
            builder: match origin.job {
                Some((job, attempt)) => Builder::Job(Box::new((job.clone(), attempt.clone()))),
                None => Builder::Upload(self.upcoming.expectations.clone()),
            },
        }
    }

    /// Lists the files in one commit, and returns them as they were listed.
    /// Returns `None` if another run finished the same job first, in which case nothing is listed.
    pub fn commit(
        &self,
        packaged: &Packaged,
        mut files: Numbered,
        origin: &Origin,
    ) -> Result<Option<Numbered>, PublishError> {
        let mut races = 0;
        let job = origin.job.map(|(job, _)| &job.id);
        while origin.job.is_some() || self.changes_the_night(packaged, &files) {
            let batch = self.batch(packaged, &files, job, origin.provenance);
            match self.channel.publish(&batch, &self.delivery(origin)) {
                Ok(true) => break,
                Ok(false) => return Ok(None),
                // Another run took the build number in the meantime.
                Err(crate::Error::NameTaken { .. })
                    if self.force && races < MAX_NUMBERING_RACES =>
                {
                    races += 1;
                    files = self.number(&self.channel.snapshot()?, packaged)?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Some(files))
    }

    /// Even a known file can change its night: it may make up for a reported failure, come with new
    /// expectations, stand for an unchanged source, or with `force` supersede a file that has another tag.
    fn changes_the_night(&self, packaged: &Packaged, files: &Numbered) -> bool {
        let is_tonights = |file: &Listed| file.date == self.night;
        let is_undated = packaged.packages.iter().any(|it| it.stamp().is_undated());
        is_undated || !files.new.is_empty() || files.known.iter().any(is_tonights)
    }
}

/// Returns the file's digest, or that of a published file which is the same build in other bytes.
fn digest_to_compare(
    snapshot: &Snapshot,
    published: &[Listed],
    file: &Artifact,
) -> Result<Digest, PublishError> {
    let mut builds: Vec<&Listed> = published
        .iter()
        .filter(|it| !it.pruned && it.name.same_but_build(&file.name))
        .collect();
    if builds.iter().any(|known| has_same_bytes(known, file)) {
        return Ok(file.sha256);
    }
    let is_repacked = file.name.file_kind().is_repacked();
    builds.retain(|known| {
        if is_repacked {
            known.name == file.name
        } else {
            known.size.abs_diff(file.size) <= MAX_METADATA_DIFFERENCE
        }
    });
    builds.sort_by_key(|known| Reverse(known.name.build()));

    let copy = file.path.with_added_extension("published");
    for known in builds {
        let is_same = match snapshot.download(known, &copy) {
            Ok(()) => package::is_same_build(&file.name, &copy, &file.path)?,
            // The published file is lost or damaged, so nothing shows that this one is the same.
            Err(crate::Error::Store(
                store::Error::Missing { .. } | store::Error::Http(http::Error::WrongDigest { .. }),
            )) => false,
            Err(error) => return Err(error.into()),
        };
        std::fs::remove_file(&copy).best_effort("its folder is temporary");
        if is_same {
            return Ok(known.sha256);
        }
    }
    Ok(file.sha256)
}
