//! A promotion, from top to bottom.

use std::collections::BTreeSet;
use std::path::Path;

use nightwheel_channel::answers::files_of_night;
use nightwheel_channel::format::{FileRecord, Manifest, SiteSettings};
use nightwheel_channel::{
    self as channel, Batch, Channel, ChannelOptions, Incoming, Provenance, Snapshot,
};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{
    Digest, FileKind, FileName, Night, ProjectName, Variant, Version, with_variant,
};
use nightwheel_package::archive::Headers;
use nightwheel_package::stamp::{self as package, Package, Sibling, Siblings};
use nightwheel_store::Location;
use serde_json::json;

use super::request::{Destination, PromoteRequest, PromotedFile};
use super::{objections, objections as pypi};
use crate::context::Context;
use crate::error::Error;

/// The folder for the statements. It is hidden, so that `twine upload OUT/*` finds nothing but packages.
const PROVENANCE_FOLDER: &str = ".provenance";
const THREADS: usize = 2;

/// Writes the release. Everything that can refuse it does so before the first file reaches its destination.
pub fn promote(context: &Context, request: &PromoteRequest) -> Result<Vec<PromotedFile>, Error> {
    let channel = &context.channel;
    channel.existing()?.listed_manifest(request.night)?;
    let snapshot = channel.open_for_writing()?;
    let night = snapshot.manifest_or_empty(request.night)?;
    let all = files_of_night(&snapshot, &night)?;
    let files = Vec::from_iter(
        all.iter()
            .filter(|file| request.includes(&file.listed))
            .cloned(),
    );
    let names = release_names(request, &all, &files)?;
    check_night(context, request, &snapshot, &night, &files)?;

    let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
    let siblings = siblings(request, &all, &files);
    let pairs = Vec::from_iter(files.iter().zip(names));
    let written = in_parallel(&pairs, THREADS, |(file, name)| {
        write(
            context,
            request,
            &snapshot,
            file,
            name,
            &siblings,
            scratch.path(),
        )
    })?;

    let release = Batch::from(written);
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

fn release_version(request: &PromoteRequest, file: &FileRecord) -> Option<Version> {
    let version = request.version_for(&file.listed.name.project())?;
    let variant = file.listed.variant.as_ref().filter(|_| !request.no_local);
    Some(with_variant(version.clone(), variant))
}

fn release_names(
    request: &PromoteRequest,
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
            format!("it has {}", crate::error::backticked(targets))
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
        if names.contains(&name) {
            return Err(Error::SameRelease(name.to_string()));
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
    let objections = objections::against(snapshot, night, files)?;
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

/// A project that is not promoted now has a release only if the request names one.
fn siblings(request: &PromoteRequest, all: &[FileRecord], files: &[FileRecord]) -> Siblings {
    let mut siblings = Siblings::default();
    for file in all.iter().filter(|file| file.listed.name.is_wheel()) {
        let project = file.listed.name.project();
        let is_released = files.contains(file)
            || (request.own_version(&project).is_some()
                && file
                    .listed
                    .is_in_index_of(request.variant.as_ref().or(file.listed.variant.as_ref())));
        if let Some(stamped) = release_version(request, file).filter(|_| is_released) {
            // A requirement may name the version that was built, or the nightly one.
            siblings.extend(
                [&file.original, file.listed.name.version()].map(|original| Sibling {
                    project: project.clone(),
                    original: original.clone(),
                    stamped: stamped.clone(),
                    platform: file.listed.platform,
                }),
            );
        }
    }
    siblings
}

/// Downloads one nightly, writes it as `name` into `scratch`, and warns of what is wrong with that.
fn write(
    context: &Context,
    request: &PromoteRequest,
    snapshot: &Snapshot,
    file: &FileRecord,
    name: &FileName,
    siblings: &Siblings,
    scratch: &Path,
) -> Result<Incoming, Error> {
    let nightly = &file.listed;
    let copy = scratch.join(nightly.name.to_string());
    snapshot.download(nightly, &copy)?;
    let copy = file.copy_at(copy);
    let package = Package::release_of(&copy, nightly.date, name.clone())?;
    let mut written = package.write(None, siblings, &scratch.join("release"))?;
    written.variant.take_if(|_| request.no_local);

    if let Some(member) = package.member_with_old_version()? {
        context.events.warn(format!("`{member}` in `{name}` still holds the nightly's date; only the whole version is replaced, and only in text"));
    }
    let requirements = match name.file_kind() {
        FileKind::Sdist => package::sdist_requirements(&written.path)?,
        FileKind::Wheel | FileKind::Archive => {
            Headers::parse(written.metadata.as_deref().unwrap_or_default()).all("Requires-Dist")
        }
    };
    let mut refusals = pypi::pins_on_nightlies(&requirements);
    if name.file_kind().in_index() && !name.version().is_local() {
        refusals.extend(pypi::refusals(&written, &requirements));
    }
    for why in refusals {
        context
            .events
            .warn(format!("`{name}` is not fit for PyPI: {why}"));
    }
    fs_err::remove_file(&copy.path)?;

    let uri = snapshot
        .ledger
        .site
        .public_url
        .as_ref()
        .map(|root| format!("{root}/{}", nightly.key().encoded()));
    let provenance = Provenance {
        runner: "promote".into(),
        parameters: json!({ "date": request.night, "version": name.version() }),
        inputs: vec![
            json!({ "name": nightly.name, "uri": uri, "digest": { "sha256": nightly.sha256 } }),
        ],
        started: context.channel.clock.now(),
    };
    Ok(Incoming::released(written, request.night, &provenance))
}

/// A release is never replaced by other bytes.
fn check_folder(out: &Path, release: &[Incoming]) -> Result<(), Error> {
    for file in release {
        let path = out.join(file.record.listed.name.to_string());
        if path.exists() && Digest::of_file(&path)?.0 != file.record.listed.sha256 {
            return Err(Error::Released(path.display().to_string()));
        }
    }
    Ok(())
}

fn copy_to_folder(out: &Path, release: &[Incoming]) -> Result<(), Error> {
    let statements = out.join(PROVENANCE_FOLDER);
    fs_err::create_dir_all(&statements)?;
    for file in release {
        let name = file.record.listed.name.to_string();
        fs_err::write(
            statements.join(format!("{name}.intoto.json")),
            &file.statement,
        )?;
        // The file gets its name only once it is whole.
        let draft = statements.join("draft");
        fs_err::copy(&file.path, &draft)?;
        nightwheel_core::files::rename(&draft, &out.join(name))?;
    }
    Ok(())
}

fn open_other_channel(
    context: &Context,
    address: &str,
    source: &Snapshot,
) -> Result<Channel, Error> {
    let location: Location = context.config.other_location(address)?;
    if location.address() == context.config.store.address() {
        return Err(Error::OwnChannel);
    }
    // The config's settings are those of its own channel.
    let options = ChannelOptions {
        settings: SiteSettings::default(),
        ..context.channel.options()
    };
    Ok(Channel::open(&location, options)?.inheriting_settings(&source.ledger.site)?)
}

fn check_channel(other: &Channel, release: &[Incoming]) -> Result<(), Error> {
    let known = other
        .open_for_writing()?
        .files_by_name(release.iter().map(|file| &file.record.listed.name))?;
    for file in release.iter().map(|file| &file.record.listed) {
        match known.get(&file.name) {
            Some(own) if own.sha256 != file.sha256 => {
                return Err(Error::Released(file.name.to_string()));
            }
            Some(own) if own.pruned => {
                return Err(channel::Error::Pruned(file.name.to_string()).into());
            }
            _ => {}
        }
    }
    Ok(())
}
