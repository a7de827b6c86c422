//! Bundles files that are on this machine: into a folder for `bundle`, or on the way to the store for `upload`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use nightwheel_core::{
    ArchiveFormat, Cancel, Events, FileName, Key, Night, PlatformTag, archive_stem, files,
};
use nightwheel_package::archive::{Container, Format};
use nightwheel_package::audit::Expected;
use nightwheel_package::bundle::{self, BundledLibrary, Request, Reworked, ThisMachine};
use nightwheel_package::stamp::{self as package, Input, Package, Siblings, Stamp};
use serde::Serialize;

use super::inputs::{self, file_name};
use crate::error::Error;

/// What to do to files before they are audited.
#[derive(Debug, Clone, Default)]
pub struct Bundling {
    pub libraries: bool,
    pub symbols: bool,
    /// Folders to look in, and wheels that the files may require.
    pub search: Vec<PathBuf>,
    /// Libraries to bundle although no binary links to them.
    pub include: Vec<String>,
}

/// Applies a [`Bundling`] to the files of one command.
pub(crate) struct LocalBundler<'a> {
    options: &'a Bundling,
    folders: Vec<String>,
    peers: Vec<PathBuf>,
    scratch: &'a Path,
    cancel: &'a Cancel,
    /// Whether an archive is written as its users get it.
    is_final: bool,
}

impl<'a> LocalBundler<'a> {
    pub(crate) fn new(
        options: &'a Bundling,
        inputs: &[PathBuf],
        scratch: &'a Path,
        cancel: &'a Cancel,
    ) -> Result<Self, Error> {
        let mut folders = Vec::new();
        let mut peers = inputs.to_vec();
        for path in &options.search {
            inputs::check_exists(path)?;
            if path.is_dir() {
                folders.push(path.to_string_lossy().into_owned());
                let entries = fs_err::read_dir(path)?.map(|entry| Ok(entry?.path()));
                peers.extend(entries.collect::<std::io::Result<BTreeSet<_>>>()?);
            } else if FileName::is_wheel_name(&file_name(path)) {
                peers.push(path.clone());
            } else {
                return Err(Error::NotSearchable(path.clone()));
            }
        }
        Ok(Self {
            options,
            folders,
            peers,
            scratch,
            cancel,
            is_final: false,
        })
    }

    /// `name` is that of an archive.
    pub(crate) fn rework(
        &self,
        container: Container,
        name: &str,
        expected: &Expected,
    ) -> Result<Reworked, Error> {
        let is_folder = container.format() == Format::Folder;
        let request = Request {
            libraries: self.options.libraries.then(|| self.folders.clone()),
            included: self.options.include.clone(),
            symbols: self.options.symbols.then(|| self.folders.clone()),
            expected,
            peers: &self.peers,
            location: is_folder.then(|| container.path().to_string_lossy().into_owned()),
            name: name.to_owned(),
            is_final: self.is_final,
        };
        Ok(bundle::rework(
            container,
            &request,
            &ThisMachine(self.cancel),
            self.scratch,
        )?)
    }
}

pub struct BundleRequest {
    pub paths: Vec<PathBuf>,
    pub options: Bundling,
    pub expected: Expected,
    pub out: PathBuf,
}

/// What became of one path.
#[derive(Serialize)]
pub struct BundledFile {
    pub input: PathBuf,
    pub path: PathBuf,
    pub bundled: Vec<BundledLibrary>,
    /// The libraries that a driver, Python or a required package must supply.
    pub outside: BTreeSet<String>,
    /// The debug files, below the output folder.
    pub symbols: Vec<Key>,
}

/// Writes a self-contained copy of each path into the output folder. If one fails, that folder gets none.
pub fn bundle(
    request: &BundleRequest,
    events: &Events,
    cancel: &Cancel,
) -> Result<Vec<BundledFile>, Error> {
    let mut containers: Vec<Container> = Vec::new();
    for path in &request.paths {
        let container = inputs::open(path)?;
        if containers
            .iter()
            .all(|other| other.path() != container.path())
        {
            containers.push(container);
        }
    }
    let out = &request.out;
    let inputs = containers.iter().map(|it| fs_err::canonicalize(it.path()));
    let inputs: Vec<PathBuf> = inputs.collect::<Result<_, _>>()?;
    check_is_outside(out, &inputs)?;
    fs_err::create_dir_all(out)?;
    let scratch = tempfile::Builder::new()
        .prefix(".nightwheel-")
        .tempdir_in(out)?;
    let bundler = LocalBundler {
        is_final: true,
        ..LocalBundler::new(&request.options, &request.paths, scratch.path(), cancel)?
    };

    let mut results: Vec<BundledFile> = Vec::new();
    // The finished files, each with the place that it goes to.
    let mut moves = Vec::new();
    for container in containers {
        let input = container.path().to_owned();
        events.note(format!("bundling {}", file_name(&input)));
        let stem = stem_of(&file_name(&input));
        let reworked = bundler.rework(container.until(cancel), &stem, &request.expected)?;
        let (written, warnings) = finish(&reworked, &stem, &request.expected, scratch.path())?;
        for warning in warnings {
            events.warn(warning);
        }
        let path = out.join(file_name(&written));
        check_is_outside(&path, &inputs)?;
        if results.iter().any(|other| other.path == path) {
            return Err(Error::SameOutput(path));
        }
        moves.push((written, path.clone()));
        for file in &reworked.debug_files {
            moves.extend(
                file.local
                    .iter()
                    .map(|local| (local.path.clone(), out.join(file.key.as_str()))),
            );
        }
        results.push(BundledFile {
            input,
            path,
            bundled: reworked.bundled,
            outside: reworked.outside,
            symbols: reworked
                .debug_files
                .into_iter()
                .map(|file| file.key)
                .collect(),
        });
    }
    for (from, to) in moves {
        fs_err::create_dir_all(to.parent().unwrap_or(out))?;
        files::rename(&from, &to)?;
    }
    Ok(results)
}

/// Fails if writing to `path`, which need not exist yet, would change one of the inputs.
fn check_is_outside(path: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
    let nearest = std::path::absolute(path)?
        .ancestors()
        .find_map(|it| it.canonicalize().ok());
    match inputs
        .iter()
        .find(|input| nearest.as_ref().is_some_and(|it| it.starts_with(input)))
    {
        Some(input) => Err(Error::ChangesInput(input.clone())),
        None => Ok(()),
    }
}

/// Returns an archive's name without its extension, and without a platform tag if it ends in one.
fn stem_of(file: &str) -> String {
    let stem = archive_stem(file).unwrap_or(file);
    let untagged = stem.rsplit_once('-').filter(|(_, tag)| {
        tag.parse()
            .is_ok_and(|tag: PlatformTag| tag.platform().is_some())
    });
    untagged.map_or(stem, |(start, _)| start).to_owned()
}

/// Audits a package again, and writes it into `folder` under the tag that it proves. Returns its path and the warnings.
fn finish(
    reworked: &Reworked,
    stem: &str,
    expected: &Expected,
    folder: &Path,
) -> Result<(PathBuf, Vec<String>), Error> {
    let source = reworked.container.path();
    if FileName::is_wheel_name(&file_name(source)) {
        // A night sets the time of the members that are written anew, and this one is the first that a zip file can hold.
        let night = Night::from(NaiveDate::from_ymd_opt(1980, 1, 1).unwrap_or_default());
        let stamp = Stamp {
            keep_version: true,
            expected: expected.clone(),
            ..Stamp::new(night)
        };
        let package = Package::audit(reworked.clone(), Input::Wheel, stamp)?;
        return Ok((
            package.write(None, &Siblings::default(), folder)?.path,
            package.warnings,
        ));
    }
    let (tag, warnings) = package::prove_archive(reworked, expected)?;
    let format = reworked
        .container
        .format()
        .as_archive_format()
        .unwrap_or(ArchiveFormat::TarGz);
    let path = folder.join(format!("{stem}-{tag}{}", format.extension()));
    if source.starts_with(folder) {
        files::rename(source, &path)?;
    } else {
        fs_err::copy(source, &path)?;
    }
    Ok((path, warnings))
}
