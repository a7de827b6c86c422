//! A source that is a folder.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::{Cache, Error};
use crate::inspect::archive::{self, Container, Kind, base_name};
use crate::model::{BestEffort, Cancel, Digest, Hashing};

/// A folder, less what `skip` names and what is never source: git's data, Python's, the work folder and the store.
pub fn folder_without(
    root: &Path,
    cache: &Cache,
    skip: impl Fn(&str) -> bool + Send + Sync + 'static,
) -> Result<Container, Error> {
    let root = fs_err::canonicalize(root)?;
    // A path that does not exist yet has nothing to leave out.
    let inside = |path: &Path| archive::name_in(&root, &path.canonicalize().ok()?);
    let own: Vec<String> = [Some(&cache.work), cache.store.as_ref()]
        .into_iter()
        .flatten()
        .filter_map(|path| inside(path))
        .collect();
    Ok(Container::open(&root)?
        .until(&cache.cancel)
        .filtered(Arc::new(move |member| {
            let never = [".git", "__pycache__"].contains(&base_name(&member.name))
                || member.kind == Kind::Special;
            !(never || own.contains(&member.name) || skip(&member.name))
        })))
}

/// The digest of the names, the contents, and which files are executable. Times and owners do not count.
pub fn digest_of(folder: &Container) -> Result<Digest, Error> {
    let mut hashing = Hashing::new(std::io::sink());
    for (member, (digest, _)) in folder.scan(|_, content| Digest::of_reader(content.reader))? {
        match &member.kind {
            Kind::Symlink(target) => write!(hashing, "link\0{}\0{target}\0", member.name)?,
            Kind::File => write!(
                hashing,
                "file\0{}\0{digest}\0{}\0",
                member.name,
                member.mode & 0o100 != 0
            )?,
            _ => {}
        }
    }
    Ok(hashing.finish().0)
}

/// Keeps modes, symlinks and times: `make` goes by the times.
pub(super) fn copy(folder: &Container, target: &Path, cancel: &Cancel) -> Result<(), Error> {
    fs_err::create_dir_all(target)?;
    folder.for_each(|member, _| -> Result<(), Error> {
        if cancel.is_cancelled() {
            return Err(std::io::Error::other("the run was told to stop").into());
        }
        let (from, to) = (folder.path().join(&member.name), target.join(&member.name));
        match &member.kind {
            Kind::Folder => fs_err::create_dir(&to)?,
            Kind::Symlink(link) => archive::symlink(link, &to)?,
            _ => {
                fs_err::copy(&from, &to)?;
                let modified = fs_err::metadata(&from)?.modified()?;
                let writable = std::fs::File::options()
                    .write(true)
                    .open(&to)
                    .or_else(|_| std::fs::File::open(&to));
                writable
                    .and_then(|file| file.set_modified(modified))
                    .best_effort("some file systems keep no times");
            }
        }
        Ok(())
    })
}
