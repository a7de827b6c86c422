//! Stage 3: audits what the build made, and gives each file its name for the night.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use nightwheel_channel::OutrankedBy;
use nightwheel_core::{
    Cancel, Many, Night, Version, VersionLine, base_version, bumped, public_version,
};
use nightwheel_package::PathPattern;
use nightwheel_package::archive::{Container, Kind, Member, base_name, name_in};
use nightwheel_package::audit::Expected;
use nightwheel_package::stamp::{
    EarlierFile, Identity, Input, Package, Stamp, TopFolder, wheel_from_folders,
};

use crate::job::JobError;
use crate::job::bundler::Bundler;
use crate::job::values::{ArchiveOutput, BuildOutputs, CachedFile, PinnedSource, WheelOutput};
use crate::plan::Job;

/// Returns what makes a file this job's on this night, and what the audit holds it to.
pub(crate) fn stamp(
    job: &Job,
    night: Night,
    source: &PinnedSource,
    fix: Option<NonZeroU32>,
) -> Stamp {
    Stamp {
        night,
        commit: Some(source.source.revision.clone()),
        base: source.version_of(job).cloned(),
        bump: job.settings.bump,
        scheme: source.scheme_of(job),
        keep_version: false,
        fix,
        version_files: job.settings.version_file.clone(),
        expected: Expected {
            platform: Some(job.platform),
            variant: job.variant.clone(),
            require: job.settings.require.clone(),
        },
    }
}

/// Bundles and audits a build's outputs. Only a job that asks for that has a `bundler`. A wheel that is made from folders is written into `scratch`.
pub(crate) fn package(
    outputs: &BuildOutputs,
    stamp: &Stamp,
    mut bundler: Option<&mut Bundler>,
    scratch: &Path,
    cancel: &Cancel,
) -> Result<Vec<Package>, JobError> {
    let mut wheels = Vec::new();
    for (wheel, portability) in &outputs.wheels {
        let (path, input) = match (wheel, &stamp.base) {
            (WheelOutput::File(path), _) => (path.clone(), Input::Wheel),
            (WheelOutput::Folders(settings), Some(version)) => (
                wheel_from_folders(
                    &settings.folder_wheel(),
                    &outputs.source,
                    version,
                    stamp.night,
                    scratch,
                )?,
                Input::WheelFromFolders,
            ),
            // The recipe has been checked for a version.
            (WheelOutput::Folders(_), None) => return Err(JobError::Bug),
        };
        if let Some(bundler) = &mut bundler {
            bundler.peers.push(path.clone());
        }
        wheels.push((path, input, portability));
    }
    let audit = |contents: Container, input, portability, archive| -> Result<Package, JobError> {
        let contents = contents.until(cancel);
        let reworked = match &bundler {
            Some(bundler) => bundler.rework(contents, portability, archive, &stamp.expected)?,
            None => contents.into(),
        };
        Ok(Package::audit(reworked, input, stamp.clone())?)
    };

    let mut packages = Vec::new();
    for (path, input, portability) in wheels {
        packages.push(audit(Container::open(&path)?, input, portability, None)?);
    }
    for path in &outputs.sdists {
        packages.push(Package::audit(
            Container::open(path)?.until(cancel),
            Input::Sdist,
            stamp.clone(),
        )?);
    }

    // The plan has made sure that a job with an archive has a version or a wheel.
    let wheel_version = packages.first().map(|wheel| wheel.original.clone());
    if let Some(version) = stamp.base.clone().or(wheel_version) {
        for archive in &outputs.archives {
            let input = Input::Archive(Identity {
                name: archive.name.clone(),
                version: version.clone(),
                format: archive.settings.format,
                top_folder: archive
                    .settings
                    .top_folder
                    .clone()
                    .map(TopFolder::Named)
                    .unwrap_or_default(),
            });
            let place = (archive.name.as_str(), archive.settings.dir.as_str());
            packages.push(audit(
                archive_contents(archive)?,
                input,
                &archive.portability,
                Some(place),
            )?);
        }
    }
    Ok(packages)
}

/// Returns why installers would prefer a release to these packages, as far as the source shows it.
pub(crate) fn outranked(packages: &[Package], source: &PinnedSource) -> Vec<OutrankedBy> {
    let mut warnings = Vec::new();
    for package in packages {
        let project = package.name.project();
        let version = public_version(package.name.version());
        // A repository may have the tags of other projects too.
        let is_above =
            |it: &&Version| **it > version && VersionLine::of(it) == VersionLine::of(&version);
        let stamp = package.stamp();
        let is_below_build = |base: &Version| {
            base_version(&package.original) > base_version(&bumped(base, stamp.bump))
        };
        let warning = if stamp.base.as_ref().is_some_and(is_below_build) {
            let own = package.original.clone();
            OutrankedBy::OwnVersion {
                project,
                version,
                own,
            }
        } else if let Some(release) = source.last_release.as_ref().filter(is_above).cloned() {
            OutrankedBy::Release {
                project,
                version,
                release,
            }
        } else {
            continue;
        };
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}

/// Audits the files of an earlier build, and names them for this night.
pub(crate) fn restamp(
    job: &Job,
    files: &[CachedFile],
    stamp: &Stamp,
    cancel: &Cancel,
) -> Result<Vec<Package>, JobError> {
    let mut packages = Vec::new();
    for file in files {
        let contents = Container::open(&file.path)?.until(cancel);
        let mut stamp = stamp.clone();
        stamp.base.get_or_insert_with(|| file.original.clone());
        // Bundling has decided what stays outside, and the same inputs would make it decide the same.
        if job.reworks_files() && !file.name.has_bare_linux_tag() {
            stamp.expected.require.external = Some(Many(vec!["*".parse()?]));
        }
        let earlier = EarlierFile {
            name: file.name.clone(),
            original: file.original.clone(),
            was_numbered: file.was_numbered,
            contents: file.contents,
            debug_files: file.debug_files.clone(),
        };
        packages.push(Package::audit(
            contents,
            Input::Earlier(Box::new(earlier)),
            stamp,
        )?);
    }
    Ok(packages)
}

/// Returns the archive's folder, less what its `include` and `exclude` leave out.
fn archive_contents(archive: &ArchiveOutput) -> Result<Container, JobError> {
    let root = archive.folder.clone();
    let include = archive.settings.include.clone();
    let exclude = archive.settings.exclude.clone();
    let is_packed = move |member: &Member| {
        let is_included = || {
            include.is_empty()
                || covers(&include, &member.name)
                || (member.kind == Kind::Folder && holds_match(&root, &member.name, &include))
        };
        !covers(&exclude, &member.name) && is_included()
    };
    Ok(Container::open(&archive.folder)?
        .filtered(Arc::new(is_packed))
        .without_git())
}

/// As in .gitignore, a pattern with no `/` matches at any depth.
fn covers(patterns: &[PathPattern], name: &str) -> bool {
    patterns.iter().any(|pattern| {
        let at_any_depth = || !pattern.to_string().contains('/');
        pattern.covers(name) || (at_any_depth() && pattern.matches(base_name(name)))
    })
}

/// Whether the patterns cover anything inside `root/folder`.
fn holds_match(root: &Path, folder: &str, patterns: &[PathPattern]) -> bool {
    let mut entries = walkdir::WalkDir::new(root.join(folder)).into_iter();
    entries.any(|entry| match entry {
        Ok(entry) => name_in(root, entry.path()).is_some_and(|name| covers(patterns, &name)),
        // What cannot be read may hold a match. Including it makes packing report the error.
        Err(_) => true,
    })
}
