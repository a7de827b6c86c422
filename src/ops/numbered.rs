//! Sets packaged files beside what the channel has: their build numbers, and the wheels that they pin.

use std::path::PathBuf;

use super::Error;
use crate::channel::{self, Numbering, Snapshot, numbering};
use crate::inspect::archive::Container;
use crate::model::{Artifact, BestEffort, Digest, FileName, Listed, Night};
use crate::package::{self, Package, Siblings};
use crate::store;
use crate::support::http;

/// Files as they will be published.
#[derive(Default)]
pub(super) struct Numbered {
    pub(super) new: Vec<Artifact>,
    /// Those whose bytes are published already.
    pub(super) known: Vec<Listed>,
    /// Where each file is on this machine, whether new or known.
    pub(super) paths: Vec<PathBuf>,
}

impl Numbered {
    /// `plain` are the packages' files with no build number of nightwheel's.
    pub(super) fn new(
        snapshot: &Snapshot,
        packages: &[Package],
        plain: &[Artifact],
        siblings: &Siblings,
        force: bool,
    ) -> Result<Self, Error> {
        let (mut numbered, rivals) = (
            Self::default(),
            snapshot.rivals(plain.iter().map(|file| &file.name))?,
        );
        for (package, file) in packages.iter().zip(plain) {
            let rivals = &rivals[&file.name.project()];
            let file = match numbering(rivals, &as_published(snapshot, rivals, file)?, force)? {
                Numbering::AsNamed => file.clone(),
                Numbering::Next(build) => Artifact {
                    unnumbered: Some(file.sha256),
                    ..package.write(
                        Some(build),
                        siblings,
                        file.path.parent().unwrap_or(&file.path),
                    )?
                },
                Numbering::Known(known) => {
                    if known.variant != file.variant {
                        let what = format!(
                            "`{}` is published already, under another variant",
                            file.name
                        );
                        return Err(Error::usage(
                            what,
                            "a name has one variant; drop `--keep-version`, so that the variant is part of the name",
                        ));
                    }
                    snapshot.restore(&known, file, force)?;
                    numbered.known.push(*known);
                    numbered.paths.push(file.path.clone());
                    continue;
                }
            };
            numbered.paths.push(file.path.clone());
            numbered.new.push(file);
        }
        Ok(numbered)
    }

    pub(super) fn names(&self) -> Vec<FileName> {
        self.new
            .iter()
            .map(|file| &file.name)
            .chain(self.known.iter().map(|file| &file.name))
            .cloned()
            .collect()
    }
}

/// The wheels that are being packaged, and those that the night has.
pub(super) fn siblings(
    snapshot: &Snapshot,
    night: Night,
    packages: &[Package],
) -> Result<Siblings, channel::Error> {
    let mut siblings = Siblings::default();
    let manifest = snapshot.manifest(night)?;
    let published = manifest
        .iter()
        .flat_map(|manifest| &manifest.files)
        .map(|file| (&file.listed.name, &file.original));
    for (name, original) in packages
        .iter()
        .map(|package| (&package.name, &package.original))
        .chain(published)
        .filter(|(name, _)| name.is_wheel())
    {
        siblings.add(name.project(), original.clone(), name.version().clone());
    }
    Ok(siblings)
}

/// Refuses two packages of one name, which would overwrite each other.
pub(super) fn check_distinct(packages: &[Package]) -> Result<(), Error> {
    let twice = packages.iter().enumerate().find(|(at, package)| {
        packages[..*at]
            .iter()
            .any(|other| other.name == package.name)
    });
    twice.map_or(Ok(()), |(_, package)| {
        Err(Error::usage(
            format!("two files would both be published as `{}`", package.name),
            "leave one out, or give them different variants",
        ))
    })
}

/// `file`, under the digest of a published archive of its name that has the same members. Another release of
/// nightwheel may have compressed those to other bytes, and that is no change to the archive.
fn as_published(
    snapshot: &Snapshot,
    rivals: &[Listed],
    file: &Artifact,
) -> Result<Artifact, Error> {
    let differs =
        |known: &&Listed| known.name == file.name && known.sha256 != file.sha256 && !known.pruned;
    let Some(known) = rivals
        .iter()
        .find(differs)
        .filter(|_| !file.name.is_wheel())
    else {
        return Ok(file.clone());
    };
    let members = |path: &std::path::Path| {
        let scanned = Container::open(path)
            .and_then(|archive| archive.scan(|_, content| Digest::of_reader(content.reader)));
        scanned.map_err(package::Error::from)
    };
    let copy = file.path.with_added_extension("published");
    let is_same = match snapshot.download(known, &copy) {
        // The published archive is lost or damaged, so nothing shows that this one is the same.
        Err(channel::Error::Store(
            store::Error::Missing { .. } | store::Error::Http(http::Error::WrongDigest { .. }),
        )) => false,
        downloaded => {
            downloaded?;
            members(&copy)? == members(&file.path)?
        }
    };
    std::fs::remove_file(copy).best_effort("its folder is temporary");
    Ok(Artifact {
        sha256: if is_same { known.sha256 } else { file.sha256 },
        ..file.clone()
    })
}
