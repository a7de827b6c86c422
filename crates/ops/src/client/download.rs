//! Downloads a published file, and unpacks it.

use std::path::{Path, PathBuf};

use nightwheel_channel::format::Listed;
use nightwheel_channel::{self as channel, Channel};
use nightwheel_core::{Cancel, Digest, FileName, NameParts, files};
use nightwheel_package::archive::{self, Container};

use super::error::Error;

/// Downloads a file into `folder`, checks its digest, and returns its path.
///
/// Nothing is downloaded if the folder already has the file with the right digest.
pub fn fetch(
    channel: &Channel,
    file: &Listed,
    folder: &Path,
    cancel: &Cancel,
) -> Result<PathBuf, Error> {
    fs_err::create_dir_all(folder)?;
    let path = folder.join(file.name.to_string());
    // A file that cannot be read is downloaded again.
    let is_present = Digest::of_file(&path).is_ok_and(|(digest, _)| digest == file.sha256);
    if !is_present {
        channel
            .store
            .download(&file.key(), file.sha256, &path, cancel)
            .map_err(channel::Error::from)?;
    }
    Ok(path)
}

/// Unpacks a downloaded file into a new folder beside it, and returns that folder.
///
/// The folder has the file's name without its extension. It is an error if it exists already.
pub fn unpack(path: &Path, name: &FileName) -> Result<PathBuf, Error> {
    let stem = match name.parts() {
        NameParts::Archive(archive) => archive.stem(),
        NameParts::Sdist(sdist) => sdist.stem(),
        NameParts::Wheel(wheel) => wheel.to_string().trim_end_matches(".whl").to_owned(),
    };
    let target = path.with_file_name(&stem);
    if target.exists() {
        return Err(Error::failed(
            format!("`{}` exists already", target.display()),
            "remove it, or choose another folder with `--out`",
        ));
    }
    // The folder is renamed into place once it is complete.
    let temporary = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
    let unpacked = temporary.path().join(&stem);
    archive::extract(&Container::open(path)?, &unpacked)?;
    // An archive has a top folder, whatever that is called, and a wheel has none.
    let entries = fs_err::read_dir(&unpacked)?.collect::<Result<Vec<_>, _>>()?;
    let top = match &entries[..] {
        [only] if !name.is_wheel() && only.file_type()?.is_dir() => only.path(),
        _ => unpacked,
    };
    files::rename(&top, &target)?;
    Ok(target)
}
