//! Publishes files that were built elsewhere. They join the flow at the audit.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::warning::Warning;
use super::{Context, Error, scratch};
use crate::channel::publisher::{Numbered, Origin, Publisher};
use crate::channel::{self, Provenance, Snapshot};
use crate::inspect::archive::Container;
use crate::inspect::audit::{CudaClaim, Expected};
use crate::model::{
    ArchiveName, Bump, Digest, FileName, Key, Ledger, Name, Night, Pin, Revision, Variant, Version,
    WheelName, variant_of,
};
use crate::package::{self, Identity, Input, Package, Stamp};
use crate::support::parallel::in_parallel;

/// Two packages are read at once, so that the cores stay busy while one is down to its largest member.
const THREADS: usize = 2;

/// Which files to publish into a night, and how to name them.
#[derive(Debug, Clone)]
pub struct UploadRequest {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) stamp: Stamp,
    /// The name of archives and folders whose own names do not say.
    pub(crate) name: Option<Name>,
    /// The version of archives and folders whose own names do not say.
    pub(crate) version: Option<Version>,
    pub(crate) force: bool,
}

impl UploadRequest {
    /// Asks for these wheels, archives or folders to be stamped with `night` and published.
    pub fn new(night: Night, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            stamp: Stamp {
                night,
                commit: None,
                base: None,
                bump: Bump::None,
                keep_version: false,
                expected: Expected::default(),
            },
            name: None,
            version: None,
            force: false,
        }
    }

    /// Names the archives and folders whose own names say no project and version.
    pub fn named(mut self, name: Name, version: Version) -> Self {
        self.name = Some(name);
        self.version = Some(version);
        self
    }

    /// Sets the files' variant. By default it is the local part of each file's version.
    pub fn variant(mut self, variant: Variant) -> Self {
        self.stamp.expected.variant = Some(variant);
        self
    }

    /// Records the commit that the files were built from.
    pub fn commit(mut self, commit: Revision) -> Self {
        self.stamp.commit = Some(commit);
        self
    }

    /// Publishes the files under their own versions, and not under the night's.
    pub fn keep_version(mut self, keep: bool) -> Self {
        self.stamp.keep_version = keep;
        self
    }

    /// Publishes different bytes for a name that is taken, under the next build number.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }
}

/// A file that the channel has after an upload.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct UploadedFile {
    /// The name that it is published under.
    pub name: FileName,
    /// The night that lists it.
    pub date: Night,
    /// Where it is, relative to the channel's root.
    pub path: Key,
    /// Its digest.
    pub sha256: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// Whether this upload published it. If not, the channel already had these bytes.
    pub new: bool,
}

/// A path whose name has been understood, but whose contents have not been read yet.
struct Candidate {
    container: Container,
    input: Input,
    stamp: Stamp,
}

/// Audits every path before it writes anything, and then lists all of them in one commit.
pub(crate) fn upload(
    context: &Context,
    request: &UploadRequest,
) -> Result<Vec<UploadedFile>, Error> {
    let night = request.stamp.night;
    let _span = tracing::info_span!("upload", date = %night).entered();
    let channel = &context.channel;
    let packages = audit_all(context, request, &channel.open_for_writing()?.ledger)?;

    let scratch = scratch(&context.config)?;
    let publisher = Publisher {
        channel,
        night,
        force: request.force,
        folder: scratch.path().to_owned(),
        threads: THREADS,
    };
    let packaged = publisher.write(&channel.snapshot()?, packages, &[])?;
    // Writing can take minutes, so the channel is read again.
    let snapshot = channel.snapshot()?;
    if snapshot.ledger.is_pruned(night) && !request.force {
        return Err(channel::Error::Pruned(night.to_string()).into());
    }
    let files = publisher.number(&snapshot, &packaged)?;
    let origin = Origin {
        provenance: &provenance(context, &request.stamp),
        job: None,
    };
    let files = publisher
        .commit(&packaged, files, &origin)?
        .unwrap_or_default();
    channel.render()?;

    let after = channel.snapshot()?;
    warn_of_stale_requirements(context, &after, night, &packaged.packages)?;
    context.warn_of_deferred_settings(&after.ledger);
    Ok(uploaded_files(night, &files))
}

/// Every path's name is checked before any is read, so that a typo fails at once.
fn audit_all(
    context: &Context,
    request: &UploadRequest,
    ledger: &Ledger,
) -> Result<Vec<Package>, Error> {
    let mut candidates = Vec::new();
    for (index, path) in request.paths.iter().enumerate() {
        if !request.paths[..index].contains(path) {
            candidates.push(identify(path, request, ledger)?);
        }
    }
    let variants = candidates
        .iter()
        .filter_map(|file| file.stamp.expected.variant.as_ref());
    context.check_settings(ledger, variants)?;

    let packages = in_parallel(&candidates, THREADS, |file| {
        context
            .events
            .note(format!("checking {}", file_name(file.container.path())));
        Package::audit(
            file.container.clone(),
            file.input.clone(),
            file.stamp.clone(),
        )
    })?;
    for package in &packages {
        for warning in &package.warnings {
            context.events.warn(warning);
        }
        if let Some(warning) = variant_mistake(ledger, package) {
            context.events.warn_about(&warning);
        }
    }
    Ok(packages)
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Works out what a path is, and which variant it has, from its name and the request.
fn identify(path: &Path, request: &UploadRequest, ledger: &Ledger) -> Result<Candidate, Error> {
    if !path.exists() {
        let is_pattern = path.to_string_lossy().contains(['*', '?']);
        return Err(Error::NoSuchPath {
            path: path.to_owned(),
            hint: if is_pattern {
                "this pattern matches nothing"
            } else {
                "check the path"
            },
        });
    }
    let path = std::path::absolute(path)?;
    let container = Container::open(&path).map_err(package::Error::from)?;
    let file = file_name(&path);
    let is_wheel = FileName::is_wheel_name(&file) && !path.is_dir();
    let (input, version) = if is_wheel {
        let name: WheelName = file.parse().map_err(package::Error::from)?;
        (Input::Wheel, name.version)
    } else {
        let identity = archive_identity(&path, request)?;
        let version = identity.version.clone();
        (Input::Archive(identity), version)
    };

    let variant = match &request.stamp.expected.variant {
        Some(given) => Some(given.clone()),
        None => variant_of(&version).map_err(package::Error::from)?,
    };
    if !is_wheel
        && variant.is_none()
        && request.name.is_none()
        && let Some(word) = cuda_word(&file)
    {
        let word = word.to_owned();
        return Err(Error::PossibleVariant { word, file });
    }
    let mut stamp = request.stamp.clone();
    stamp.expected.variant = variant.map(|variant| ledger.spelling(&variant));
    Ok(Candidate {
        container,
        input,
        stamp,
    })
}

fn archive_identity(path: &Path, request: &UploadRequest) -> Result<Identity, Error> {
    let file = file_name(path);
    let (own_name, own_version) = ArchiveName::guess(&file).unzip();
    if let Some(name) = request.name.clone().or(own_name)
        && let Some(version) = request.version.clone().or(own_version)
    {
        return Ok(Identity {
            name,
            version,
            format: None,
        });
    }
    let mut hint = String::from(match (&request.name, &request.version) {
        (Some(_), _) => "give `--version` too",
        (_, Some(_)) => "give `--name` too",
        _ => "give `--name` and `--version`",
    });
    if path.is_dir() {
        hint.push_str("; for the wheels in a folder, name them: `FOLDER/*.whl`");
    }
    Err(Error::UnnamedArchive { file, hint })
}

/// Returns a word such as `cu126` from after the start of a file's name.
fn cuda_word(file: &str) -> Option<&str> {
    let mut words = file.split(['-', '_', '.']).skip(1);
    words.find(|word| word.starts_with("cu") && word.parse::<CudaClaim>().is_ok())
}

/// Looks for signs that `--variant` was forgotten or mistyped.
fn variant_mistake(ledger: &Ledger, package: &Package) -> Option<Warning> {
    let file = package.name.clone();
    let Some(given) = package.variant.clone() else {
        let project = file.project();
        let example = ledger.indexes.variants_of(&project).next()?.clone();
        let is_indexed = file.file_kind().in_index();
        return is_indexed.then_some(Warning::NoVariant {
            file,
            project,
            example,
        });
    };
    // A local part that is not a valid variant cannot disagree with one.
    let own = variant_of(file.version()).ok()??;
    (!given.same_as(&own)).then_some(Warning::VariantMismatch { file, given, own })
}

/// A wheel that was uploaded before one that it requires still names that one's unstamped version.
fn warn_of_stale_requirements(
    context: &Context,
    snapshot: &Snapshot,
    night: Night,
    packages: &[Package],
) -> Result<(), Error> {
    let is_stale = |requirement: &Pin| {
        packages.iter().any(|package| {
            package.name.file_kind().in_index()
                && package.name.project() == requirement.project
                && package.original == requirement.version
                && !requirement.matches(&package.name)
        })
    };
    let manifest = snapshot.manifest(night)?;
    for file in manifest.iter().flat_map(|manifest| &manifest.files) {
        if file.pins.iter().any(is_stale) {
            context
                .events
                .warn_about(&Warning::StaleRequirement(file.listed.name.clone()));
        }
    }
    Ok(())
}

fn provenance(context: &Context, stamp: &Stamp) -> Provenance {
    let source = |commit| json!({ "name": "source", "digest": { "gitCommit": commit } });
    Provenance {
        runner: "upload".into(),
        parameters: json!({ "date": stamp.night }),
        inputs: stamp.commit.iter().map(source).collect(),
        started: context.channel.clock.now(),
    }
}

fn uploaded_files(night: Night, files: &Numbered) -> Vec<UploadedFile> {
    let new = files.new.iter().map(|file| UploadedFile {
        name: file.name.clone(),
        date: night,
        path: Key::file(night, file.sha256, &file.name),
        sha256: file.sha256,
        size: file.size,
        new: true,
    });
    let known = files.known.iter().map(|file| UploadedFile {
        name: file.name.clone(),
        date: file.date,
        path: file.key(),
        sha256: file.sha256,
        size: file.size,
        new: false,
    });
    new.chain(known).collect()
}
