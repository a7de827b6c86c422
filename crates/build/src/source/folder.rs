//! A source that is a folder: which files belong to it, its digest, and how it is copied.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_core::{BestEffort, Cancel, Digest, Hashing};
use nightwheel_package::archive::{self, Container, Kind, base_name};

use super::error::Error;
use crate::WorkFolder;
use crate::config::Config;

/// Folders that are never source, at any depth.
const IGNORED_NAMES: [&str; 2] = [".git", "__pycache__"];

/// Opens a folder without the paths that `skip` accepts. Also left out are `.git`, `__pycache__`,
/// special files, the work folder and the store.
pub fn folder_without(
    root: &Path,
    context: &SourceContext,
    skip: impl Fn(&str) -> bool + Send + Sync + 'static,
) -> Result<Container, Error> {
    let root = fs_err::canonicalize(root)?;
    let mut own_folders = Vec::new();
    for folder in std::iter::once(context.work.path()).chain(context.store.as_deref()) {
        // A folder that does not exist yet has nothing to leave out.
        if let Ok(folder) = folder.canonicalize()
            && let Some(name) = archive::name_in(&root, &folder)
        {
            own_folders.push(name);
        }
    }
    let container = Container::open(&root)?.until(&context.cancel);
    Ok(container.filtered(Arc::new(move |member| {
        let is_left_out = IGNORED_NAMES.contains(&base_name(&member.name))
            || member.kind == Kind::Special
            || own_folders.contains(&member.name)
            || skip(&member.name);
        !is_left_out
    })))
}

/// Returns a digest of the names, the contents, and which files are executable. Times and owners
/// do not count.
pub fn digest_of(folder: &Container) -> Result<Digest, Error> {
    let mut hashing = Hashing::new(io::sink());
    for (member, (digest, _)) in folder.scan(|_, content| Digest::of_reader(content.reader))? {
        let name = &member.name;
        match &member.kind {
            Kind::Symlink(target) => write!(hashing, "link\0{name}\0{target}\0")?,
            Kind::File => {
                let is_executable = member.mode & 0o100 != 0;
                write!(hashing, "file\0{name}\0{digest}\0{is_executable}\0")?;
            }
            _ => {}
        }
    }
    let (digest, _) = hashing.finish();
    Ok(digest)
}

/// Copies a folder to `target`, with its modes, symlinks and modification times.
pub(super) fn copy(folder: &Container, target: &Path, cancel: &Cancel) -> Result<(), Error> {
    fs_err::create_dir_all(target)?;
    let mut links = archive::Links::default();
    folder.for_each(|member, _| -> Result<(), Error> {
        if cancel.is_cancelled() {
            return Err(io::Error::other("the run was cancelled").into());
        }
        let destination = target.join(&member.name);
        match &member.kind {
            Kind::Folder => fs_err::create_dir(&destination)?,
            Kind::Symlink(link) => links.add(&member.name, link),
            _ => copy_file(&folder.path().join(&member.name), &destination)?,
        }
        Ok(())
    })?;
    Ok(links.create(target)?)
}

/// Copies the folder of a config to `target`, without its virtual environments and build caches.
pub(crate) fn copy_project(
    root: &Path,
    target: &Path,
    context: &SourceContext,
) -> Result<(), Error> {
    let own_root = root.to_owned();
    let is_derived = move |name: &str| {
        let markers = ["pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt"];
        markers
            .iter()
            .any(|marker| own_root.join(name).join(marker).exists())
    };
    copy(
        &folder_without(root, context, is_derived)?,
        target,
        &context.cancel,
    )
}

/// Keeps the modification time, because `make` decides by it what to rebuild.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::copy(from, to)?;
    let modified = fs_err::metadata(from)?.modified()?;
    // Windows needs write access to set a time, and a read-only file does not allow that.
    let writable = File::options().write(true).open(to);
    writable
        .or_else(|_| File::open(to))
        .and_then(|file| file.set_modified(modified))
        .best_effort("some file systems keep no times");
    Ok(())
}

/// What fetching and copying a source need to know of this machine.
#[derive(Clone)]
pub struct SourceContext {
    pub(super) work: WorkFolder,
    /// The store's folder, if the store is on this machine. Like the work folder, it is no part of a folder source.
    store: Option<PathBuf>,
    /// Stops a fetch or a copy that is in progress.
    pub(super) cancel: Cancel,
}

impl SourceContext {
    pub fn new(config: &Config, cancel: &Cancel) -> Self {
        Self {
            work: config.work.clone(),
            store: config.main_store.folder().map(ToOwned::to_owned),
            cancel: cancel.clone(),
        }
    }
}
