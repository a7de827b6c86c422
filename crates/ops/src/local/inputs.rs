//! Opens the wheels, archives and folders that a command is given.

use std::path::Path;

use nightwheel_core::FileName;
use nightwheel_package::archive::Container;
use nightwheel_package::stamp::{self as package, OtherKind, VersionFile};

use crate::error::Error;

pub(crate) fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

pub(crate) fn check_exists(path: &Path) -> Result<(), Error> {
    if path.exists() {
        return Ok(());
    }
    let is_pattern = path.to_string_lossy().contains(['*', '?']);
    Err(Error::NoSuchPath {
        path: path.to_owned(),
        hint: if is_pattern {
            "this pattern matches nothing"
        } else {
            "check the path"
        },
    })
}

/// Checks what can be told from the path's name. The members are not read yet.
pub(crate) fn open(path: &Path) -> Result<Container, Error> {
    check_exists(path)?;
    let path = std::path::absolute(path)?;
    let container = Container::open(&path).map_err(package::Error::from)?;
    let file = file_name(&path);
    if let Some(kind) = OtherKind::by_name(&file).filter(|_| !path.is_dir()) {
        return Err(Error::OtherKind { file, kind });
    }
    if FileName::is_wheel_name(&file) && path.is_dir() {
        return Err(Error::FolderNamedLikeWheel(file));
    }
    Ok(container.without_git())
}

/// Fails if one of the `given` files is not among the paths that were `found` in any package, as after a typo.
pub(crate) fn check_version_files(given: &[VersionFile], found: &[String]) -> Result<(), Error> {
    let mut paths = given.iter().map(|file| file.path.to_string());
    match paths.find(|path| !found.contains(path)) {
        Some(path) => Err(Error::VersionFileNotFound(path)),
        None => Ok(()),
    }
}
