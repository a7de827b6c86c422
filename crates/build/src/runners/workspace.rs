//! A job's folder on this machine.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nightwheel_core::process::{self, Limit};
use nightwheel_core::{BestEffort, Cancel, Digest, JobId, files};

use crate::WorkFolder;

/// The file that identifies the work in a workspace. It also proves that nightwheel made the folder.
const KEY: &str = "key";

/// The folder for the scripts of tasks that go on elsewhere if this process dies.
const SUBMITTED: &str = "submitted";

/// The folders that a build can have put into its files' run paths, and the one that they move to while they are hidden.
const BUILD_FOLDERS: [&str; 2] = ["src", "needs"];
const HIDDEN: &str = "hidden";

/// The script that runs a task's container, and can clean up after it.
pub(super) const CONTAINER_SCRIPT: &str = "container.sh";
/// The file that is there while a container may be running, or may own files of the workspace.
pub(super) const CONTAINER_IN_USE: &str = "container.in-use";
const CONTAINER_CLEANUP_TIMEOUT: Duration = Duration::from_mins(10);

/// A locked folder that holds one job's copy of the source, and all that the job makes.
pub struct Workspace {
    pub root: PathBuf,
    /// Whether it holds an earlier run's work that may still be running on a cluster.
    pub resumed: bool,
    /// Whether it holds the finished build of an earlier attempt.
    pub has_build: bool,
    key: Digest,
    /// Keeps other processes out. The system releases it if this one dies.
    _lock: std::fs::File,
}

/// Keeps a workspace's source and build away from their paths, until it is dropped.
pub struct Hidden<'a>(&'a Path);

impl Drop for Hidden<'_> {
    fn drop(&mut self) {
        move_build_folders(&self.0.join(HIDDEN), self.0)
            .best_effort("they are only kept to be examined");
    }
}

fn move_build_folders(from: &Path, to: &Path) -> io::Result<()> {
    for name in BUILD_FOLDERS.iter().filter(|name| from.join(name).exists()) {
        fs_err::create_dir_all(to)?;
        files::rename(&from.join(name), &to.join(name))?;
    }
    Ok(())
}

impl Workspace {
    /// Opens an empty workspace below `jobs`, or resumes one that has a detached task for the same `key`.
    ///
    /// The path is the same each night, so that compiler caches hit and builds are reproducible.
    pub fn open(jobs: &Path, job: &JobId, key: Digest) -> io::Result<Self> {
        Self::open_keeping_build(jobs, job.as_str(), key, |_| false)
    }

    /// Opens another workspace for the same work, for steps that must not see this one.
    pub(crate) fn open_beside(&self, purpose: &str) -> io::Result<Self> {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let jobs = self.root.parent().unwrap_or(&self.root);
        Self::open_keeping_build(jobs, &format!("{name}~{purpose}"), self.key, |_| false)
    }

    /// Moves the source and the build away, so that nothing can be loaded from their paths.
    pub fn hide(&self) -> io::Result<Hidden<'_>> {
        let hidden = Hidden(&self.root);
        move_build_folders(&self.root, &self.root.join(HIDDEN))?;
        Ok(hidden)
    }

    /// Empties a workspace whose earlier build turns out to be of no use.
    pub(crate) fn discard_build(&mut self) -> io::Result<()> {
        self.has_build = false;
        make_empty(&self.root, self.key)
    }

    /// Like [`Self::open`], but leaves a folder as it is if `has_build` accepts it.
    pub(crate) fn open_keeping_build(
        jobs: &Path,
        job: &str,
        key: Digest,
        has_build: impl Fn(&Path) -> bool,
    ) -> io::Result<Self> {
        files::check_name(job)?;
        fs_err::create_dir_all(jobs)?;
        let mut number = 1;
        let (root, lock) = loop {
            let name = if number == 1 {
                job.to_string()
            } else {
                format!("{job}~{number}")
            };
            if Self::is_someone_elses(&jobs.join(&name))? {
                number += 1;
                continue;
            }
            let lock = files::open_lock(&jobs.join(format!("{name}.lock")))?;
            match lock.try_lock() {
                Ok(()) => break (jobs.join(name), lock),
                Err(std::fs::TryLockError::WouldBlock) => number += 1,
                Err(std::fs::TryLockError::Error(error)) => return Err(error),
            }
        };
        let resumed = root.join(SUBMITTED).is_dir()
            && std::fs::read_to_string(root.join(KEY)).is_ok_and(|known| known == key.to_string());
        let has_build = !resumed && has_build(&root);
        if has_build {
            remove_tree(&root.join(SUBMITTED))?;
            fs_err::write(root.join(KEY), key.to_string())?;
        } else if resumed {
            // The earlier run may have been killed during a suite.
            move_build_folders(&root.join(HIDDEN), &root)?;
        } else {
            make_empty(&root, key)?;
        }
        Ok(Self {
            root,
            key,
            resumed,
            has_build,
            _lock: lock,
        })
    }

    /// Whether nightwheel made this folder as a workspace.
    pub fn is_one(path: &Path) -> bool {
        let has_key =
            std::fs::read_to_string(path.join(KEY)).is_ok_and(|key| key.parse::<Digest>().is_ok());
        has_key && path.with_added_extension("lock").is_file()
    }

    fn is_someone_elses(path: &Path) -> io::Result<bool> {
        if !path.try_exists()? || Self::is_one(path) {
            return Ok(false);
        }
        let is_empty_folder =
            std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        let is_in_own_folder = path
            .ancestors()
            .nth(2)
            .is_some_and(|work| work.ends_with(WorkFolder::DEFAULT_NAME));
        Ok(!is_empty_folder && !is_in_own_folder)
    }

    /// Where a resumable runner writes a task's script. The file shows a later run that it must
    /// follow that task, and not start it again.
    pub(crate) fn detached_script(&self, label: &str) -> PathBuf {
        self.root.join(SUBMITTED).join(format!("{label}.sh"))
    }

    /// Removes the workspace at `root`, which nobody may be using.
    pub fn remove(root: &Path) -> io::Result<()> {
        remove_workspace(root)
    }

    /// The job's copy of the source.
    pub fn source(&self) -> PathBuf {
        self.root.join("src")
    }

    /// A name that no workspace of another machine or work folder has.
    pub(super) fn unique_name(&self) -> String {
        let place = Digest::of(format!(
            "{} {}",
            gethostname::gethostname().to_string_lossy(),
            self.root.display()
        ));
        let name = self
            .root
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .replace('~', "_");
        format!("{name}-{}", &place.short()[..6])
    }

    /// Removes the workspace, or with `keep` leaves it to be examined. Either way, the next attempt starts afresh.
    pub fn close(self, keep: bool) {
        let removed = if keep {
            remove_tree(&self.root.join(SUBMITTED))
        } else {
            remove_workspace(&self.root)
        };
        removed.best_effort("the job's next attempt removes it, or says why it cannot");
    }
}

fn make_empty(root: &Path, key: Digest) -> io::Result<()> {
    remove_workspace(root)?;
    fs_err::create_dir_all(root)?;
    fs_err::write(root.join(KEY), key.to_string())
}

/// Removes the key file last, so that a half-removed workspace is still recognised as one.
fn remove_workspace(root: &Path) -> io::Result<()> {
    if root.join(CONTAINER_IN_USE).exists() {
        let mut clean = Command::new("sh");
        clean.arg(root.join(CONTAINER_SCRIPT)).arg("clean");
        let limit = Limit::new(CONTAINER_CLEANUP_TIMEOUT, &Cancel::default());
        process::capture(clean, &limit)
            .best_effort("removing the files then fails, with the reason");
    }
    if root.is_dir() {
        for entry in fs_err::read_dir(root)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                remove_tree(&entry.path())?;
            } else if entry.file_name() != KEY {
                fs_err::remove_file(entry.path())?;
            }
        }
    }
    remove_tree(root)
}

/// Removes a folder, even one in which a build left folders that cannot be written.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.try_exists()? || std::fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // What cannot be reached or changed here makes the last line fail, with the reason.
    #[cfg(unix)]
    for folder in walkdir::WalkDir::new(path)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_dir())
    {
        std::fs::set_permissions(
            folder.path(),
            std::os::unix::fs::PermissionsExt::from_mode(0o700),
        )
        .best_effort("see above");
    }
    files::when_not_in_use("remove the folder", path, || std::fs::remove_dir_all(path))
}
