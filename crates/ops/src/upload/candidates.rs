//! Works out what each path of an upload is, and audits it.

use std::path::Path;

use nightwheel_channel::format::Ledger;
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::text::quote_if_needed;
use nightwheel_core::{ArchiveName, FileName, Key, Night, Version, WheelName, date_in, variant_of};
use nightwheel_package::archive::{Container, Format};
use nightwheel_package::audit::CudaClaim;
use nightwheel_package::stamp::{
    self as package, Identity, Input, Package, Stamp, TopFolder, WrongVersion,
};

use super::request::UploadRequest;
use crate::context::Context;
use crate::error::Error;
use crate::local::bundle::LocalBundler;
use crate::local::inputs::{self, file_name};
use crate::warning::Warning;

/// Two packages are read at once, so that the cores stay busy while one is down to its largest member.
pub(super) const THREADS: usize = 2;

/// A path whose name has been understood, but whose contents have not been read yet.
struct GivenFile {
    container: Container,
    input: Input,
    stamp: Stamp,
}

/// Every path's name is checked before any is read, so that a typo fails at once. Bundled files are written below `scratch`.
pub(super) fn audit_all(
    context: &Context,
    request: &UploadRequest,
    ledger: &Ledger,
    scratch: &Path,
) -> Result<Vec<Package>, Error> {
    if request.bundling.symbols {
        let fits = context.channel.store.check_fits(&Key::debug_file(&[0]), 0);
        fits.map_err(nightwheel_channel::Error::from)?;
    }
    let bundler = LocalBundler::new(&request.bundling, &request.paths, scratch, &context.cancel)?;
    let mut files = Vec::new();
    for (index, path) in request.paths.iter().enumerate() {
        if !request.paths[..index].contains(path) {
            files.push(identify(context, path, request, ledger)?);
        }
    }
    let variants = files
        .iter()
        .filter_map(|file| file.stamp.expected.variant.as_ref());
    context.check_settings(ledger, variants)?;
    check_commit(context, request, ledger)?;

    let packages = in_parallel(&files, THREADS, |file| {
        context
            .events
            .note(format!("checking {}", file_name(file.container.path())));
        let name = match &file.input {
            Input::Archive(identity) => identity.name.as_str(),
            Input::Wheel | Input::WheelFromFolders | Input::Earlier(_) => "",
            Input::Sdist => {
                return Ok(Package::audit(
                    file.container.clone(),
                    Input::Sdist,
                    file.stamp.clone(),
                )?);
            }
        };
        let reworked = bundler.rework(file.container.clone(), name, &file.stamp.expected)?;
        for library in &reworked.bundled {
            context
                .events
                .note(format!("bundled {} as {}", library.origin, library.member));
        }
        Ok::<_, Error>(Package::audit(
            reworked,
            file.input.clone(),
            file.stamp.clone(),
        )?)
    })?;
    let found = packages.iter().map(Package::version_files_found);
    let found = found.collect::<Result<Vec<_>, _>>()?.concat();
    inputs::check_version_files(&request.stamp.version_files, &found)?;
    for (package, given) in packages.iter().zip(&files) {
        if let Some(kind) = package
            .other_kind()
            .filter(|_| given.container.format() != Format::Folder)
        {
            let file = file_name(given.container.path());
            return Err(Error::OtherKind { file, kind });
        }
        for warning in &package.warnings {
            context.events.warn(warning);
        }
        if let Some(warning) = variant_mistake(ledger, package) {
            context.events.warn_about(&warning);
        }
        warn_of_wrong_versions(context, package)?;
    }
    Ok(packages)
}

/// An alias with `{commit}` in its path needs the whole hash.
fn check_commit(context: &Context, request: &UploadRequest, ledger: &Ledger) -> Result<(), Error> {
    let aliases = context.channel.wanted_site(&ledger.site).aliases;
    let Some(alias) = aliases.into_iter().find(|it| it.path.has_commit()) else {
        return Ok(());
    };
    match &request.stamp.commit {
        Some(commit) if !commit.is_full_hash() => return Err(Error::ShortCommit(alias.path)),
        Some(_) => {}
        None => context
            .events
            .warn_about(&Warning::NoCommitForAlias(alias.path)),
    }
    Ok(())
}

fn warn_of_wrong_versions(context: &Context, package: &Package) -> Result<(), Error> {
    for WrongVersion { path, text } in package.wrong_versions()? {
        let hint = if package.stamp().keep_version {
            "have the build write the wheel's version there".to_owned()
        } else {
            format!("`--version-file {}` stamps it too", quote_if_needed(&path))
        };
        context.events.warn_about(&Warning::WrongVersion {
            file: package.name.clone(),
            path,
            text,
            hint,
        });
    }
    Ok(())
}

/// Works out what a path is, and which variant it has, from its name and the request.
fn identify(
    context: &Context,
    path: &Path,
    request: &UploadRequest,
    ledger: &Ledger,
) -> Result<GivenFile, Error> {
    let container = inputs::open(path)?;
    let file = file_name(container.path());
    let is_wheel = FileName::is_wheel_name(&file);
    let (input, version) = if is_wheel {
        let name: WheelName = file.parse().map_err(package::Error::from)?;
        (Input::Wheel, name.version)
    } else if package::is_sdist(&container)? {
        let name: FileName = file.parse().map_err(package::Error::from)?;
        (Input::Sdist, name.version().clone())
    } else {
        let mut identity = archive_identity(container.path(), request)?;
        // Users who fetch it from a fixed address have scripts that rely on its format and its top folder.
        let aliases = context.channel.wanted_site(&ledger.site).aliases;
        let is_asked_for = |format: &_| {
            aliases
                .iter()
                .any(|it| it.asks_for(&identity.name.project(), *format))
        };
        identity.format = Key(file.clone()).archive_format().filter(is_asked_for);
        if identity.format.is_some() {
            identity.top_folder = TopFolder::Own;
        }
        let version = identity.version.clone();
        (Input::Archive(identity), version)
    };

    let variant = match &request.stamp.expected.variant {
        Some(given) => Some(given.clone()),
        None => variant_of(&version).map_err(package::Error::from)?,
    };
    if matches!(input, Input::Archive(_))
        && variant.is_none()
        && request.name.is_none()
        && let Some(word) = cuda_word(&file)
    {
        let word = word.to_owned();
        return Err(Error::PossibleVariant { word, file });
    }
    let mut stamp = request.stamp.clone();
    stamp.night = night_of(context, request, &file, &version);
    stamp.expected.variant = variant.map(|variant| ledger.spelling(&variant));
    Ok(GivenFile {
        container,
        input,
        stamp,
    })
}

/// Returns the night that a file belongs to. A version that is kept says so itself if it holds a date.
fn night_of(context: &Context, request: &UploadRequest, file: &str, version: &Version) -> Night {
    let asked = request.stamp.night;
    let own = date_in(version).filter(|own| request.stamp.keep_version && *own != asked);
    let Some(own) = own else {
        return asked;
    };
    let file = file.to_owned();
    if own > asked.max(context.today()) {
        context
            .events
            .warn_about(&Warning::DatedInFuture { file, own, asked });
        return asked;
    }
    if request.night_was_named {
        context
            .events
            .warn_about(&Warning::DatedOtherwise { file, own, asked });
    }
    own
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
            top_folder: TopFolder::default(),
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
        let is_indexed = file.is_wheel();
        return is_indexed.then_some(Warning::NoVariant {
            file,
            project,
            example,
        });
    };
    // A stamped version has the given variant. A local part that is not a valid variant cannot disagree with one.
    let own = variant_of(file.version())
        .ok()?
        .filter(|_| package.stamp().keep_version)?;
    (!given.same_as(&own)).then_some(Warning::VariantMismatch { file, given, own })
}
