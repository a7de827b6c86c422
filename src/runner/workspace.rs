//! A job's folder on this machine.

use std::io;
use std::path::{Path, PathBuf};

use crate::model::{Digest, JobId};

/// Marks a workspace whose work goes on elsewhere when this process dies.
pub(super) const SUBMITTED: &str = "submitted";

pub struct Workspace {
    pub root: PathBuf,
    /// Whether it holds an earlier run's work that may still be running on a cluster.
    pub resumed: bool,
    /// Keeps another process out. The system lets go of it when this one dies.
    _lock: std::fs::File,
}

impl Workspace {
    /// The path is the same each night, so that compiler caches hit and builds repeat. `key` names the work to be done.
    pub fn open(jobs: &Path, job: &JobId, key: Digest) -> io::Result<Self> {
        fs_err::create_dir_all(jobs)?;
        let mut number = 1;
        let (root, lock) = loop {
            let name = if number == 1 { job.to_string() } else { format!("{job}~{number}") };
            let lock = fs_err::File::create(jobs.join(format!("{name}.lock")))?.into_file();
            match lock.try_lock() {
                Ok(()) => break (jobs.join(name), lock),
                Err(std::fs::TryLockError::WouldBlock) => number += 1,
                Err(std::fs::TryLockError::Error(error)) => return Err(error),
            }
        };
        let resumed = root.join(SUBMITTED).is_dir()
            && std::fs::read_to_string(root.join("key")).is_ok_and(|known| known == key.to_string());
        if !resumed {
            remove_tree(&root)?;
            fs_err::create_dir_all(&root)?;
            fs_err::write(root.join("key"), key.to_string())?;
        }
        Ok(Self { root, resumed, _lock: lock })
    }

    /// Whether an earlier run handed this workspace's build to a cluster.
    pub fn builds_on_cluster(&self) -> bool {
        self.root.join(SUBMITTED).join("build.sh").exists()
    }

    pub fn source(&self) -> PathBuf {
        self.root.join("src")
    }

    /// Tells this workspace from those of other machines and folders.
    pub(super) fn unique_name(&self) -> String {
        let place = Digest::of(format!("{} {}", gethostname::gethostname().to_string_lossy(), self.root.display()));
        let name = self.root.file_name().unwrap_or_default().to_string_lossy().replace('~', "_");
        format!("{name}-{}", &place.short()[..6])
    }

    /// After a failure the folder stays, to be looked at, and the next try starts afresh.
    pub fn close(self, keep: bool) {
        remove_tree(&if keep { self.root.join(SUBMITTED) } else { self.root.clone() }).ok();
    }
}

/// Removes a folder, even one in which a build left folders that cannot be written.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.exists() || std::fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    #[cfg(unix)]
    for folder in walkdir::WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        std::fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700)).ok();
    }
    fs_err::remove_dir_all(path)
}
