//! The files that a recipe downloads. Each is checked against its digest, and cached by it.

use std::io;
use std::path::{Path, PathBuf};

use nightwheel_core::http::{self, Http};
use nightwheel_core::{Cancel, Digest, Key, Name, files};
use nightwheel_package::archive::{self, Container, Format};
use nightwheel_store::{self as store, Store};
use reqwest::StatusCode;
use url::Url;

use crate::config::{FetchSettings, WebUrl};

/// Why a download is not available to the build.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// None of its URLs has a file with its digest.
    #[error("cannot fetch `{name}`:\n  {}", causes.join("\n  "))]
    #[diagnostic(help(
        "check its `url` and `sha256`; with `mirror = true`, a copy in the store outlives its server"
    ))]
    Unavailable {
        /// The download's name in the recipe.
        name: Name,
        /// Why each URL failed.
        causes: Vec<String>,
    },
    /// The download with this name is to be unpacked, and is not an archive.
    #[error("cannot unpack `{0}`: it is not a zip, tar, tar.gz or tar.zst file")]
    #[diagnostic(help("drop `unpack`, and unpack it in a build step"))]
    NotAnArchive(Name),
    /// The cache could not be read or written.
    #[error("cannot cache a download: {0}")]
    Io(#[from] io::Error),
    /// The archive is damaged or unsafe.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Unpack(#[from] archive::Error),
    /// The download cache in the store could not be written.
    #[error(transparent)]
    #[diagnostic(transparent)]
    DownloadCache(#[from] store::Error),
}

/// Downloads a file unless `cache` has it. Returns its path there, or that of its unpacked folder.
pub fn fetch(
    settings: &FetchSettings,
    cache: &Path,
    store: &(dyn Store + 'static),
    cancel: &Cancel,
) -> Result<PathBuf, Error> {
    let folder = cache.join(settings.sha256.to_string());
    fs_err::create_dir_all(folder.join("file"))?;
    // The lock file's time also tells the cleanup of the work folder that the download is in use.
    let lock = files::open_lock(&folder.join("lock"))?;
    lock.lock()?;

    let file = folder.join("file").join(file_name(settings).as_str());
    // A step could have changed the cached file, so it is hashed every time.
    let is_cached = Digest::of_file(&file).is_ok_and(|(digest, _)| digest == settings.sha256);
    if !is_cached {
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
        files::rename(draft.path(), &unpacked)?;
    }
    Ok(content_root(unpacked)?)
}

/// Returns the end of the first URL's path if that is a valid name, and else the download's name.
fn file_name(settings: &FetchSettings) -> Name {
    if let Some(WebUrl(url)) = settings.url.first()
        && let Some(last_segment) = url.path().rsplit('/').next()
        && let Ok(name) = last_segment.parse()
    {
        return name;
    }
    settings.name.clone()
}

/// Most archives hold a single top-level folder. Returns that if so, and else `unpacked` itself.
fn content_root(unpacked: PathBuf) -> io::Result<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs_err::read_dir(&unpacked)? {
        paths.push(entry?.path());
    }
    Ok(match &paths[..] {
        [only] if only.is_dir() && !only.is_symlink() => only.clone(),
        _ => unpacked,
    })
}

/// Tries the download cache in the store, and then each URL in turn.
fn download(
    settings: &FetchSettings,
    file: &Path,
    store: &(dyn Store + 'static),
    cancel: &Cancel,
) -> Result<(), Error> {
    let digest = settings.sha256;
    if settings.mirror {
        match store.download(&Key::mirrored(digest), digest, file, cancel) {
            Ok(()) => return Ok(()),
            Err(error) => tracing::debug!(%error, "the store's copy is not available"),
        }
    }
    let mut causes = Vec::new();
    for WebUrl(url) in &settings.url {
        match download_url(url, digest, file, cancel) {
            Ok(()) => return Ok(()),
            Err(error) => causes.push(error.to_string()),
        }
    }
    Err(Error::Unavailable {
        name: settings.name.clone(),
        causes,
    })
}

fn download_url(
    url: &Url,
    digest: Digest,
    file: &Path,
    cancel: &Cancel,
) -> Result<(), http::Error> {
    let client = Http::new(http::IDLE_TIMEOUT)?;
    let open = |offset| {
        let body = client.open(url, offset)?;
        body.ok_or_else(|| http::Error::status(url, StatusCode::NOT_FOUND))
    };
    http::download(file, digest, &http::redact(url), cancel, open)
}
