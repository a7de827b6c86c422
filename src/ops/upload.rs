//! Publishes files that were built elsewhere. It joins the flow at packaging.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::numbered::{Numbered, check_distinct, siblings};
use super::{Context, Error};
use crate::channel::{self, Batch, Provenance};
use crate::inspect::archive::Container;
use crate::model::{
    ArchiveName, Digest, FileName, Key, Ledger, Name, Night, Version, WheelName, variant_of,
};
use crate::package::{self, Identity, Package, Stamp};
use crate::support::parallel::in_parallel;

#[derive(Debug, Clone)]
pub struct Upload {
    pub paths: Vec<PathBuf>,
    pub stamp: Stamp,
    /// For archives and folders.
    pub name: Option<Name>,
    pub version: Option<Version>,
    pub force: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Uploaded {
    pub name: FileName,
    pub date: Night,
    pub path: Key,
    pub sha256: Digest,
    pub size: u64,
    /// False if these bytes were published before.
    pub new: bool,
}

/// Reads a path's name. Every path gets this far before any is read whole.
fn identify(
    path: &Path,
    upload: &Upload,
    ledger: &Ledger,
) -> Result<(Container, Option<Identity>, Stamp), Error> {
    if !path.exists() {
        let hint = if path.to_string_lossy().contains(['*', '?']) {
            "this pattern matches nothing"
        } else {
            "check the path"
        };
        return Err(Error::usage(
            format!("there is no `{}`", path.display()),
            hint,
        ));
    }
    let path = std::path::absolute(path)?;
    let container = Container::open(&path).map_err(package::Error::from)?;
    let label = path.file_name().unwrap_or_default().to_string_lossy();
    let (identity, version) = if FileName::is_wheel_name(&label) && !path.is_dir() {
        (
            None,
            label
                .parse::<WheelName>()
                .map_err(package::Error::from)?
                .version,
        )
    } else {
        let (name, version) = ArchiveName::guess(&label).unzip();
        let Some((name, version)) = upload
            .name
            .clone()
            .or(name)
            .zip(upload.version.clone().or(version))
        else {
            let hint = format!(
                "give {}{}",
                match (&upload.name, &upload.version) {
                    (Some(_), _) => "`--version` too",
                    (_, Some(_)) => "`--name` too",
                    _ => "`--name` and `--version`",
                },
                if path.is_dir() {
                    "; for the wheels in a folder, name them: `FOLDER/*.whl`"
                } else {
                    ""
                }
            );
            return Err(Error::usage(
                format!("`{label}` is not a wheel, and its name says no project and version"),
                hint,
            ));
        };
        (
            Some(Identity {
                name,
                version: version.clone(),
                format: None,
            }),
            version,
        )
    };
    let mut stamp = upload.stamp.clone();
    let variant = stamp
        .expected
        .variant
        .clone()
        .map_or_else(|| variant_of(&version), |variant| Ok(Some(variant)))
        .map_err(package::Error::from)?;
    let names_cuda = |word: &&str| {
        word.starts_with("cu") && word.parse::<crate::inspect::audit::CudaClaim>().is_ok()
    };
    if let Some(word) = label
        .split(['-', '_', '.'])
        .skip(1)
        .find(names_cuda)
        .filter(|_| identity.is_some() && variant.is_none() && upload.name.is_none())
    {
        return Err(Error::usage(
            format!("`{word}` in `{label}` may be a variant"),
            "say so with `--variant`, or give `--name` to publish it with none",
        ));
    }
    stamp.expected.variant = variant.map(|variant| ledger.spelling(&variant));
    Ok((container, identity, stamp))
}

/// Each is most likely a slip with `--variant`.
fn warn_of_variant(context: &Context, ledger: &Ledger, package: &Package) {
    let (name, project) = (&package.name, package.name.project());
    // A local part that is no variant's name cannot disagree with one.
    let own = variant_of(name.version()).ok().flatten();
    match (&package.variant, own, ledger.indexes.variants_of(&project).next()) {
        (None, _, Some(other)) if name.is_wheel() => context.events.warn(format!(
            "`{name}` has no variant, so the index of each variant of `{project}` lists it\n\nhint: if it is one of them, yank it, and upload it with an option like `--variant {other}`"
        )),
        (Some(given), Some(own), _) if !given.same_as(&own) => {
            context.events.warn(format!("`{name}` is listed under the variant `{given}`, but its version says `{own}`"));
        }
        _ => {}
    }
}

/// A wheel that was uploaded before the one that it pins still names the unstamped version.
fn warn_of_stale_pins(
    context: &Context,
    snapshot: &channel::Snapshot,
    night: Night,
    packages: &[Package],
) -> Result<(), Error> {
    let is_stale = |pin: &crate::model::Pin| {
        packages.iter().any(|package| {
            package.name.is_wheel()
                && package.name.project() == pin.project
                && package.original == pin.version
                && !pin.matches(&package.name)
        })
    };
    let manifest = snapshot.manifest(night)?;
    for file in manifest
        .iter()
        .flat_map(|manifest| &manifest.files)
        .filter(|file| file.pins.iter().any(is_stale))
    {
        let name = &file.listed.name;
        context.events.warn(format!("`{name}` pins one of these wheels at its unstamped version\n\nhint: upload it again with `--force`; next time, upload them together"));
    }
    Ok(())
}

/// Checks every path before it writes, and lists all of them in one commit.
pub fn upload(context: &Context, upload: &Upload) -> Result<Vec<Uploaded>, Error> {
    let (channel, night) = (&context.channel, upload.stamp.night);
    let ledger = channel.open_for_writing()?.ledger;
    let mut paths: Vec<&PathBuf> = Vec::new();
    for path in &upload.paths {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    let inputs = paths
        .iter()
        .map(|path| identify(path, upload, &ledger))
        .collect::<Result<Vec<_>, _>>()?;
    context.check_settings(
        &ledger,
        inputs
            .iter()
            .filter_map(|(.., stamp)| stamp.expected.variant.as_ref()),
    )?;
    // Two at a time, so that the cores are busy while one package is down to its largest member.
    let packages = in_parallel(&inputs, 2, |(container, identity, stamp)| {
        context.events.note(format!(
            "checking {}",
            container
                .path()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
        ));
        Package::prepare(container.clone(), identity.clone(), stamp.clone())
    })?;
    check_distinct(&packages)?;
    packages
        .iter()
        .flat_map(|package| &package.warnings)
        .for_each(|warning| context.events.warn(warning));

    for package in &packages {
        warn_of_variant(context, &ledger, package);
    }
    let scratch = context.scratch()?;
    let siblings = siblings(&channel.snapshot()?, night, &packages)?;
    let plain = in_parallel(&packages, 2, |package| {
        package.write(None, &siblings, scratch.path())
    })?;
    let source = upload
        .stamp
        .commit
        .iter()
        .map(|commit| json!({ "name": "source", "digest": { "gitCommit": commit } }));
    let provenance = Provenance {
        runner: "upload".into(),
        parameters: json!({ "date": night }),
        inputs: source.collect(),
        started: channel.clock.now(),
    };
    let mut races = 0;
    let files = loop {
        let snapshot = channel.snapshot()?;
        if snapshot.ledger.is_pruned(night) && !upload.force {
            return Err(channel::Error::Pruned(night.to_string()).into());
        }
        let files = Numbered::new(&snapshot, &packages, &plain, &siblings, upload.force)?;
        if files.new.is_empty()
            && !(upload.force && files.known.iter().any(|file| file.date == night))
        {
            break files;
        }
        match channel.publish(&Batch {
            night,
            files: &files.new,
            known: &files.known,
            job: None,
            provenance: &provenance,
            force: upload.force,
        }) {
            // Another run took the build number in the meantime.
            Err(channel::Error::NameTaken { .. }) if upload.force && races < 100 => races += 1,
            result => break result.map(|_| files)?,
        }
    };
    channel.render()?;
    let after = channel.snapshot()?;
    warn_of_stale_pins(context, &after, night, &packages)?;
    context.warn_of_deferred_settings(&after.ledger);
    let new = files.new.iter().map(|file| Uploaded {
        name: file.name.clone(),
        date: night,
        path: Key::file(night, file.sha256, &file.name),
        sha256: file.sha256,
        size: file.size,
        new: true,
    });
    let known = files.known.iter().map(|file| Uploaded {
        name: file.name.clone(),
        date: file.date,
        path: file.key(),
        sha256: file.sha256,
        size: file.size,
        new: false,
    });
    Ok(new.chain(known).collect())
}
