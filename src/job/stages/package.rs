//! Stage 3: audits what the build made, and gives each file its name for the night.

use std::path::Path;
use std::sync::Arc;

use crate::inspect::archive::{Container, Kind, Member, base_name, name_in};
use crate::inspect::audit::Expected;
use crate::job::JobError;
use crate::job::values::{ArchiveOutput, BuildOutputs, CachedFile, WheelOutput};
use crate::model::{Bump, Cancel, Night, Revision};
use crate::package::{Identity, Input, Package, Stamp, wheel_from_folders};
use crate::planner::Job;
use crate::project::PathPattern;

/// Returns what makes a file this job's on this night, and what the audit holds it to.
pub(in crate::job) fn stamp(job: &Job, night: Night, revision: &Revision) -> Stamp {
    Stamp {
        night,
        commit: Some(revision.clone()),
        base: job.settings.version.clone(),
        bump: job.settings.bump,
        keep_version: false,
        expected: Expected {
            platform: Some(job.platform),
            variant: job.variant.clone(),
            require: job.settings.require.clone(),
        },
    }
}

/// Audits a build's outputs. A wheel that is made from folders is written into `scratch`.
pub(in crate::job) fn package(
    outputs: &BuildOutputs,
    stamp: &Stamp,
    scratch: &Path,
    cancel: &Cancel,
) -> Result<Vec<Package>, JobError> {
    let mut packages = Vec::new();
    for wheel in &outputs.wheels {
        let (path, input) = match wheel {
            WheelOutput::File(path) => (path.clone(), Input::Wheel),
            WheelOutput::Folders { settings, version } => (
                wheel_from_folders(settings, &outputs.source, version, stamp.night, scratch)?,
                Input::WheelFromFolders,
            ),
        };
        let contents = Container::open(&path)?.until(cancel);
        packages.push(Package::audit(contents, input, stamp.clone())?);
    }

    // The plan has made sure that a job with an archive has a version or a wheel.
    let wheel_version = packages.first().map(|wheel| wheel.original.clone());
    if let Some(version) = stamp.base.clone().or(wheel_version) {
        for archive in &outputs.archives {
            let input = Input::Archive(Identity {
                name: archive.name.clone(),
                version: version.clone(),
                format: archive.settings.format,
            });
            let contents = archive_contents(archive)?.until(cancel);
            packages.push(Package::audit(contents, input, stamp.clone())?);
        }
    }
    Ok(packages)
}

/// Audits the files of an earlier build, and names them for this night.
pub(in crate::job) fn restamp(
    files: &[CachedFile],
    stamp: &Stamp,
    cancel: &Cancel,
) -> Result<Vec<Package>, JobError> {
    // Their versions have been bumped already.
    let stamp = Stamp {
        base: None,
        bump: Bump::None,
        ..stamp.clone()
    };
    let mut packages = Vec::new();
    for file in files {
        let contents = Container::open(&file.path)?.until(cancel);
        let mut package = Package::audit(contents, Input::of_published(&file.name), stamp.clone())?;
        package.original = file.original.clone();
        if file.was_numbered {
            package.name = package.name.with_build(None);
        }
        packages.push(package);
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
        member.name != ".git" && !covers(&exclude, &member.name) && is_included()
    };
    Ok(Container::open(&archive.folder)?.filtered(Arc::new(is_packed)))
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
