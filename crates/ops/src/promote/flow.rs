//! A promotion, from top to bottom.

use std::collections::{BTreeSet, HashMap};

use nightwheel_channel::answers::{files_of_night, installable_files};
use nightwheel_channel::format::{FileRecord, Manifest};
use nightwheel_channel::{self as channel, Batch, Snapshot};
use nightwheel_core::{
    FileName, Name, Night, ProjectName, Variant, Version, VersionLine, base_version,
    public_version, with_variant,
};
use nightwheel_package::stamp::{ReleaseVersions, Sibling, Siblings};

use super::destination::{check_channel, check_folder, copy_to_folder, open_other_channel};
use super::objections;
use super::request::{Destination, PromoteRequest, PromotedFile};
use super::writer::Writer;
use crate::context::Context;
use crate::error::{Error, backticked};

/// Writes the release. Everything that can refuse it does so before the first file reaches its destination.
pub fn promote(context: &Context, request: &PromoteRequest) -> Result<Vec<PromotedFile>, Error> {
    let channel = &context.channel;
    let existing = channel.existing()?;
    if existing.ledger.site.is_preview() {
        return Err(Error::PromotesPreview);
    }
    existing.listed_manifest(request.night)?;
    let snapshot = channel.open_for_writing()?;
    let night = snapshot.manifest_or_empty(request.night)?;
    let all = of_chosen_recipes(request, &night, files_of_night(&snapshot, &night)?)?;
    let all = without_earlier_commits(&all);
    let files = Vec::from_iter(
        all.iter()
            .filter(|file| request.includes(&file.listed))
            .cloned(),
    );
    let names = release_names(request, &night, &all, &files)?;
    check_night(context, request, &snapshot, &night, &files)?;

    let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
    let released = released(request, &all, &files);
    let writer = Writer {
        context,
        request,
        snapshot: &snapshot,
        siblings: &siblings(&released),
        versions: &release_versions(request, &released),
        scratch: scratch.path(),
    };
    let release = Batch::from(writer.write_all(&files, names)?);

    let keep = || -> Result<(), Error> {
        let nights: BTreeSet<Night> = files
            .iter()
            .map(|file| file.listed.date)
            .chain([request.night])
            .collect();
        nights
            .into_iter()
            .try_for_each(|night| channel.keep(night, true))?;
        Ok(channel.render()?)
    };
    match &request.destination {
        Destination::Folder(out) => {
            check_folder(out, &release.files)?;
            keep()?;
            copy_to_folder(out, &release.files)?;
        }
        Destination::Channel(address) => {
            let other = open_other_channel(context, address, &snapshot)?;
            check_channel(&other, &release.files)?;
            keep()?;
            other.release(&release).map_err(|error| match error {
                channel::Error::NameTaken { name, .. } => Error::Released(name.to_string()),
                error => error.into(),
            })?;
            other.render()?;
        }
    }
    let promoted = release
        .files
        .into_iter()
        .zip(files)
        .map(|(new, old)| PromotedFile {
            name: new.record.listed.name,
            sha256: new.record.listed.sha256,
            size: new.record.listed.size,
            nightly: old.listed.name,
        });
    Ok(promoted.collect())
}

fn recipe_of<'a>(night: &'a Manifest, file: &FileRecord) -> Option<&'a Name> {
    night.job(file.job.as_ref()?)?.recipe.name()
}

/// Returns those of the night's `files` that the request's recipes have built, or all if it names none.
fn of_chosen_recipes(
    request: &PromoteRequest,
    night: &Manifest,
    mut files: Vec<FileRecord>,
) -> Result<Vec<FileRecord>, Error> {
    let known = BTreeSet::from_iter(files.iter().filter_map(|file| recipe_of(night, file)));
    if let Some(unknown) = request.recipes.iter().find(|it| !known.contains(it)) {
        return Err(Error::NothingToPromote {
            night: request.night,
            what: format!("files of the recipe `{unknown}`"),
            hint: if known.is_empty() {
                "no recipe has built its files, so leave `--recipe` out".to_owned()
            } else {
                format!("it has those of {}", backticked(known))
            },
        });
    }
    if !request.recipes.is_empty() {
        files.retain(|file| recipe_of(night, file).is_some_and(|it| request.recipes.contains(it)));
    }
    Ok(files)
}

/// Returns the last version of each file. A night may have several under a format with `{distance}`.
fn without_earlier_commits(files: &[FileRecord]) -> Vec<FileRecord> {
    let series = |file: &FileRecord| {
        let name = &file.listed.name;
        let line = VersionLine::of(name.version());
        (
            file.listed.target(),
            name.flavor(),
            line,
            base_version(&file.original),
        )
    };
    let mut highest = HashMap::new();
    for file in files {
        let version = file.listed.name.version();
        let known = highest.entry(series(file)).or_insert(version);
        *known = std::cmp::max(version, known);
    }
    let is_last = |file: &FileRecord| highest[&series(file)] == file.listed.name.version();
    files.iter().filter(|it| is_last(it)).cloned().collect()
}

fn release_version(request: &PromoteRequest, file: &FileRecord) -> Option<Version> {
    let version = request.version_for(&file.listed.name.project())?;
    let variant = file.listed.variant.as_ref().filter(|_| !request.no_local);
    Some(with_variant(version.clone(), variant))
}

fn release_names(
    request: &PromoteRequest,
    night: &Manifest,
    all: &[FileRecord],
    files: &[FileRecord],
) -> Result<Vec<FileName>, Error> {
    let has_variant = |variant: &Variant| {
        all.iter().any(|file| {
            file.listed
                .variant
                .as_ref()
                .is_some_and(|own| own.same_as(variant))
        })
    };
    let has_project = |project: &ProjectName| {
        all.iter()
            .any(|file| file.listed.name.project() == *project)
    };
    let unknown_project = request
        .versions
        .iter()
        .filter_map(|it| it.project.as_ref())
        .find(|it| !has_project(it));
    let lacking = match (&request.variant, unknown_project) {
        (Some(variant), _) if !has_variant(variant) => {
            Some(format!("files of the variant `{variant}`"))
        }
        (_, Some(project)) => Some(format!("files of `{project}`")),
        _ => files.is_empty().then(|| "files that match".to_owned()),
    };
    if let Some(what) = lacking {
        let targets = BTreeSet::from_iter(all.iter().map(|file| file.listed.target()));
        let hint = if targets.is_empty() {
            "choose a night that has files; `nightwheel status` lists the nights".to_owned()
        } else {
            format!("it has {}", backticked(targets))
        };
        return Err(Error::NothingToPromote {
            night: request.night,
            what,
            hint,
        });
    }
    let mut names: Vec<FileName> = Vec::new();
    for file in files {
        let nightly = &file.listed.name;
        let version = release_version(request, file)
            .ok_or_else(|| Error::NoReleaseVersion(nightly.project()))?;
        let name = nightly.normalised().with_version(version).with_build(None);
        if let Some(index) = names.iter().position(|other| *other == name) {
            let hint = match [&files[index], file].map(|it| recipe_of(night, it)) {
                [Some(a), Some(b)] if a != b => {
                    format!("choose one with `--recipe {a}` or `--recipe {b}`")
                }
                _ => "choose one variant with `--variant`, or leave `--no-local` out".to_owned(),
            };
            let name = name.to_string();
            return Err(Error::SameRelease { name, hint });
        }
        names.push(name);
    }
    Ok(names)
}

fn check_night(
    context: &Context,
    request: &PromoteRequest,
    snapshot: &Snapshot,
    night: &Manifest,
    files: &[FileRecord],
) -> Result<(), Error> {
    let mut objections = objections::against(snapshot, night, files, &request.recipes)?;
    let installable = installable_files(snapshot, night)?;
    objections.extend(objections::pins_on_other_code(files, &installable));
    if !objections.is_empty() && !request.force {
        return Err(Error::Unfit {
            night: request.night,
            objections,
        });
    }
    for objection in objections {
        context.events.warn(format!(
            "{} is released, although {objection}",
            request.night
        ));
    }
    if !objections::has_tests(snapshot, night, files)? {
        context.events.warn(format!(
            "the channel has no record of any test of {}",
            request.night
        ));
    }
    Ok(())
}

/// Returns the files of the night that have a release, each with its version.
/// A project that is not promoted now has one only if the request names it.
fn released<'a>(
    request: &PromoteRequest,
    all: &'a [FileRecord],
    files: &[FileRecord],
) -> Vec<(&'a FileRecord, Version)> {
    let is_released = |file: &&FileRecord| {
        let variant = request.variant.as_ref().or(file.listed.variant.as_ref());
        files.contains(file)
            || (request.own_version(&file.listed.name.project()).is_some()
                && file.listed.is_in_index_of(variant))
    };
    let with_version = |file| Some((file, release_version(request, file)?));
    all.iter()
        .filter(is_released)
        .filter_map(with_version)
        .collect()
}

fn siblings(released: &[(&FileRecord, Version)]) -> Siblings {
    let mut siblings = Siblings::default();
    for (file, stamped) in released.iter().filter(|(it, _)| it.listed.name.is_wheel()) {
        // A requirement may name the version that was built, or the nightly one.
        siblings.extend(
            [&file.original, file.listed.name.version()].map(|original| Sibling {
                project: file.listed.name.project(),
                original: original.clone(),
                stamped: stamped.clone(),
                platform: file.listed.platform,
            }),
        );
    }
    siblings
}

fn release_versions(
    request: &PromoteRequest,
    released: &[(&FileRecord, Version)],
) -> ReleaseVersions {
    let projects = released
        .iter()
        .map(|(file, version)| (file.listed.name.project(), public_version(version)));
    ReleaseVersions {
        projects: projects.collect(),
        files: request.version_files.clone(),
    }
}
