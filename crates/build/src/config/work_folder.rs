//! Chooses the work folder, and keeps it apart from the user's own files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The name of the default work folder. Everything in a folder of this name belongs to nightwheel.
pub const OWN_NAME: &str = ".nightwheel";
/// The contents of the work folder's `.gitignore`, which also marks the folder as nightwheel's.
const GITIGNORE: &str = "*\n";

/// Returns `work_dir`, or a folder inside it if it already holds someone else's files.
pub(super) fn choose(work_dir: PathBuf) -> PathBuf {
    // A folder that cannot be read counts as empty. Its first use then reports the error.
    let is_occupied =
        std::fs::read_dir(&work_dir).is_ok_and(|mut entries| entries.next().is_some());
    if is_occupied && !is_work_folder(&work_dir) {
        work_dir.join(OWN_NAME)
    } else {
        work_dir
    }
}

/// Whether [`create`] has been called on this folder.
fn is_work_folder(folder: &Path) -> bool {
    let ignores_all =
        std::fs::read(folder.join(".gitignore")).is_ok_and(|bytes| bytes == GITIGNORE.as_bytes());
    folder.ends_with(OWN_NAME) || (ignores_all && folder.join("tmp").is_dir())
}

/// Creates the work folder without overwriting anything, and returns its folder for temporary files.
pub fn create(folder: &Path) -> io::Result<PathBuf> {
    let temporary = folder.join("tmp");
    fs_err::create_dir_all(&temporary)?;
    match fs_err::File::create_new(folder.join(".gitignore")) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        file => file?.write_all(GITIGNORE.as_bytes())?,
    }
    Ok(temporary)
}
