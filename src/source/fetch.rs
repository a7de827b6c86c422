//! Downloads that a recipe pins by digest.

use std::path::{Path, PathBuf};

use crate::inspect::archive::{self, Container, Format};
use crate::model::{Cancel, Key, Name};
use crate::project::FetchSettings;
use crate::store::{self, Store};
use crate::support::http::{self, Http};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot fetch `{name}`:\n  {}", causes.join("\n  "))]
    #[diagnostic(help(
        "check its `url` and `sha256`; with `mirror = true`, a copy in the store outlives its server"
    ))]
    Unavailable { name: Name, causes: Vec<String> },
    #[error("cannot unpack `{0}`: it is not a zip, tar, tar.gz or tar.zst file")]
    #[diagnostic(help("drop `unpack`, and unpack it in a build step"))]
    NotAnArchive(Name),
    #[error("cannot cache a download: {0}")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Unpack(#[from] archive::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Mirror(#[from] store::Error),
}

/// The path of the download, or of its unpacked folder, in `cache`.
pub fn fetch(
    settings: &FetchSettings,
    cache: &Path,
    store: &(dyn Store + 'static),
    cancel: &Cancel,
) -> Result<PathBuf, Error> {
    let folder = cache.join(settings.sha256.to_string());
    fs_err::create_dir_all(folder.join("file"))?;
    // Also marks the download as used, for the cleaning of the work folder.
    let lock = fs_err::File::create(folder.join("lock"))?.into_file();
    lock.lock()?;

    let last = settings
        .url
        .first()
        .and_then(|url| url.0.path_segments()?.next_back()?.parse::<Name>().ok());
    let file = folder
        .join("file")
        .join(last.as_ref().unwrap_or(&settings.name).as_str());
    // A step could have changed the cached file.
    if !crate::model::Digest::of_file(&file).is_ok_and(|(digest, _)| digest == settings.sha256) {
        download(settings, &file, store, cancel)?;
    }
    if settings.mirror {
        store.ensure_file(&Key::mirrored(settings.sha256), &file, settings.sha256)?;
    }
    if !settings.unpack {
        return Ok(file);
    }
    let unpacked = folder.join("unpacked");
    if !unpacked.is_dir() {
        let container = Container::open(&file)?;
        if container.format() == Format::Single {
            return Err(Error::NotAnArchive(settings.name.clone()));
        }
        let draft = tempfile::tempdir_in(&folder)?;
        archive::extract(&container.until(cancel), draft.path())?;
        fs_err::rename(draft.path(), &unpacked)?;
    }
    let entries = fs_err::read_dir(&unpacked)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    Ok(match &entries[..] {
        [only] if only.is_dir() && !only.is_symlink() => only.clone(),
        _ => unpacked,
    })
}

fn download(
    settings: &FetchSettings,
    file: &Path,
    store: &(dyn Store + 'static),
    cancel: &Cancel,
) -> Result<(), Error> {
    // Whatever keeps the store's copy from arriving, the URLs come next.
    if settings.mirror
        && store
            .download(
                &Key::mirrored(settings.sha256),
                settings.sha256,
                file,
                cancel,
            )
            .is_ok()
    {
        return Ok(());
    }
    let mut causes = Vec::new();
    for url in settings.url.iter().map(|url| &url.0) {
        let origin = http::redact(url);
        let attempt = Http::new(http::IDLE_TIMEOUT).and_then(|http| {
            let missing = || http::Error::Status {
                url: origin.clone(),
                status: reqwest::StatusCode::NOT_FOUND,
            };
            http::download(file, settings.sha256, &origin, cancel, |offset| {
                http.open(url, offset)?.ok_or_else(missing)
            })
        });
        match attempt {
            Ok(()) => return Ok(()),
            Err(error) => causes.push(error.to_string()),
        }
    }
    Err(Error::Unavailable {
        name: settings.name.clone(),
        causes,
    })
}
