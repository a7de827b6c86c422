//! The one way in which packages reach a channel, whether a job built them or `upload` brought them.
//!
//! The steps are [`write`](Publisher::write), [`number`](Publisher::number) and
//! [`commit`](Publisher::commit). A job runs its tests between the last two.

use std::path::{Path, PathBuf};

use super::{Batch, Channel, Numbering, Provenance, Snapshot, numbering};
use crate::inspect::archive::Container;
use crate::model::{
    Artifact, Attempt, BestEffort, Digest, FileName, JobRecord, Listed, Night, ProjectName, Version,
};
use crate::package::{self, Package, Siblings};
use crate::store;
use crate::support::http;
use crate::support::parallel::in_parallel;

/// How often a forced run may lose its build number to another run before it gives up.
const MAX_NUMBERING_RACES: u32 = 100;

/// Why packages could not be published.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum PublishError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] super::Error),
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
}

/// A wheel that the night is going to have, and that other wheels may already require.
pub(crate) struct UpcomingWheel {
    pub(crate) project: ProjectName,
    /// Its version before stamping.
    pub(crate) original: Version,
    pub(crate) stamped: Version,
}

/// Packages that have been written to files on this machine, with no build number from nightwheel.
#[derive(Default)]
pub(crate) struct Packaged {
    pub(crate) packages: Vec<Package>,
    /// One file for each package.
    pub(crate) files: Vec<Artifact>,
    siblings: Siblings,
}

/// The same files under the names that they will be published with.
#[derive(Default)]
pub(crate) struct Numbered {
    pub(crate) new: Vec<Artifact>,
    /// The files whose bytes are published already.
    pub(crate) known: Vec<Listed>,
    /// Where each file is on this machine, whether it is new or known.
    pub(crate) paths: Vec<PathBuf>,
}

impl Numbered {
    pub(crate) fn names(&self) -> Vec<FileName> {
        let new = self.new.iter().map(|file| &file.name);
        let known = self.known.iter().map(|file| &file.name);
        new.chain(known).cloned().collect()
    }
}

/// Where files came from.
pub(crate) struct Origin<'a> {
    pub(crate) provenance: &'a Provenance,
    /// The job that built them, and its attempt, which is recorded in the same commit.
    pub(crate) job: Option<(&'a JobRecord, &'a Attempt)>,
}

/// Publishes files into one night.
pub(crate) struct Publisher<'a> {
    pub(crate) channel: &'a Channel,
    pub(crate) night: Night,
    /// Whether different bytes for a published name get the next build number. If not, they are refused.
    pub(crate) force: bool,
    /// Where the stamped files are written.
    pub(crate) folder: PathBuf,
    /// How many packages are written at once.
    pub(crate) threads: usize,
}

impl Publisher<'_> {
    /// Writes each package to a file with the night's version, and updates its exact requirements
    /// on the night's other wheels: these, the published ones, and the `upcoming` ones.
    pub(crate) fn write(
        &self,
        snapshot: &Snapshot,
        packages: Vec<Package>,
        upcoming: &[UpcomingWheel],
    ) -> Result<Packaged, PublishError> {
        for (index, package) in packages.iter().enumerate() {
            if packages[..index]
                .iter()
                .any(|other| other.name == package.name)
            {
                return Err(PublishError::DuplicateName(Box::new(package.name.clone())));
            }
        }
        let siblings = self.siblings(snapshot, &packages, upcoming)?;
        let files = in_parallel(&packages, self.threads, |package| {
            package.write(None, &siblings, &self.folder)
        })?;
        Ok(Packaged {
            packages,
            files,
            siblings,
        })
    }

    fn siblings(
        &self,
        snapshot: &Snapshot,
        packages: &[Package],
        upcoming: &[UpcomingWheel],
    ) -> Result<Siblings, PublishError> {
        let mut siblings = Siblings::default();
        let mut add = |name: &FileName, original: &Version| {
            if name.file_kind().in_index() {
                siblings.add(name.project(), original.clone(), name.version().clone());
            }
        };
        for package in packages {
            add(&package.name, &package.original);
        }
        if let Some(manifest) = snapshot.manifest(self.night)? {
            for file in &manifest.files {
                add(&file.listed.name, &file.original);
            }
        }
        for wheel in upcoming {
            siblings.add(
                wheel.project.clone(),
                wheel.original.clone(),
                wheel.stamped.clone(),
            );
        }
        Ok(siblings)
    }

    /// Compares each file with the names that its project has used, and gives it a build number if it needs one.
    pub(crate) fn number(
        &self,
        snapshot: &Snapshot,
        packaged: &Packaged,
    ) -> Result<Numbered, PublishError> {
        let names = packaged.files.iter().map(|file| &file.name);
        let same_version = snapshot.files_of_same_version(names)?;
        let mut numbered = Numbered::default();
        for (package, file) in packaged.packages.iter().zip(&packaged.files) {
            let published = &same_version[&file.name.project()];
            let comparable = Artifact {
                sha256: digest_to_compare(snapshot, published, file)?,
                ..file.clone()
            };
            match numbering(published, &comparable, self.force)? {
                Numbering::AsNamed => {
                    numbered.paths.push(file.path.clone());
                    numbered.new.push(file.clone());
                }
                Numbering::Next(build) => {
                    let mut renamed =
                        package.write(Some(build), &packaged.siblings, &self.folder)?;
                    renamed.unnumbered = Some(file.sha256);
                    numbered.paths.push(renamed.path.clone());
                    numbered.new.push(renamed);
                }
                Numbering::Known(known) if known.variant != file.variant => {
                    return Err(PublishError::OtherVariant(Box::new(file.name.clone())));
                }
                Numbering::Known(known) => {
                    snapshot.restore(&known, file, self.force)?;
                    numbered.paths.push(file.path.clone());
                    numbered.known.push(*known);
                }
            }
        }
        Ok(numbered)
    }

    /// Uploads the new files without listing them. [`Self::commit`] does this too if it is left
    /// out, but then a job's record could not say how long the upload took.
    pub(crate) fn send(
        &self,
        files: &Numbered,
        provenance: &Provenance,
    ) -> Result<(), PublishError> {
        for file in &files.new {
            self.channel.upload(self.night, file, provenance)?;
        }
        Ok(())
    }

    /// Lists the files in one commit, and returns them as they were listed.
    /// Returns `None` if another run finished the same job first, in which case nothing is listed.
    pub(crate) fn commit(
        &self,
        packaged: &Packaged,
        mut files: Numbered,
        origin: &Origin,
    ) -> Result<Option<Numbered>, PublishError> {
        let mut races = 0;
        while origin.job.is_some() || self.changes_the_night(&files) {
            let batch = Batch {
                night: self.night,
                files: &files.new,
                known: &files.known,
                job: origin.job,
                provenance: origin.provenance,
                force: self.force,
            };
            match self.channel.publish(&batch) {
                Ok(true) => break,
                Ok(false) => return Ok(None),
                // Another run took the build number in the meantime.
                Err(super::Error::NameTaken { .. })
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

    /// With `force`, even a known file can change the night, by superseding one with another tag.
    fn changes_the_night(&self, files: &Numbered) -> bool {
        let is_tonights = |file: &Listed| file.date == self.night;
        !files.new.is_empty() || (self.force && files.known.iter().any(is_tonights))
    }
}

/// Returns the file's digest, or that of the published archive of its name if that has the same
/// members. Another release of nightwheel may compress them to other bytes, which is no change.
fn digest_to_compare(
    snapshot: &Snapshot,
    published: &[Listed],
    file: &Artifact,
) -> Result<Digest, PublishError> {
    let differs =
        |known: &&Listed| known.name == file.name && known.sha256 != file.sha256 && !known.pruned;
    let is_repacked = file.name.file_kind().is_repacked();
    let Some(known) = published.iter().find(differs).filter(|_| is_repacked) else {
        return Ok(file.sha256);
    };
    let members = |path: &Path| {
        Container::open(path)
            .and_then(|archive| archive.scan(|_, content| Digest::of_reader(content.reader)))
            .map_err(package::Error::from)
    };
    let copy = file.path.with_added_extension("published");
    let is_same = match snapshot.download(known, &copy) {
        Ok(()) => members(&copy)? == members(&file.path)?,
        // The published archive is lost or damaged, so nothing shows that this one is the same.
        Err(super::Error::Store(
            store::Error::Missing { .. } | store::Error::Http(http::Error::WrongDigest { .. }),
        )) => false,
        Err(error) => return Err(error.into()),
    };
    std::fs::remove_file(copy).best_effort("its folder is temporary");
    Ok(if is_same { known.sha256 } else { file.sha256 })
}
