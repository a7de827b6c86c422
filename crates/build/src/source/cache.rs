//! Where sources are cached on this machine.

use std::path::PathBuf;

use nightwheel_core::Cancel;

/// Where sources are cached, and which folders a folder source never includes.
#[derive(Clone)]
pub struct Cache {
    /// The work folder. It holds the mirrors of git repositories.
    pub work: PathBuf,
    /// The store's folder, if the store is on this machine.
    pub store: Option<PathBuf>,
    /// Stops a fetch or a copy that is in progress.
    pub cancel: Cancel,
}
