//! The work folder: where it is, what its parts are called, and how it is kept apart from the user's own files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nightwheel_core::{Digest, JobId, Night};

/// The contents of the work folder's `.gitignore`, which also marks the folder as nightwheel's.
const GITIGNORE: &str = "*\n";

/// The folder on this machine that holds a project's workspaces, logs and caches.
#[derive(Debug, Clone)]
pub struct WorkFolder(PathBuf);

impl WorkFolder {
    /// The name of the default work folder. Everything in a folder of this name belongs to nightwheel.
    pub const DEFAULT_NAME: &str = ".nightwheel";
    /// Starts the name of each folder that [`Self::scratch`] makes.
    pub const SCRATCH_PREFIX: &str = ".nightwheel-scratch-";

    /// Returns `work_dir`, or a folder inside it if it already holds someone else's files.
    pub(crate) fn choose(work_dir: PathBuf) -> Self {
        // A folder that cannot be read counts as empty. Its first use then reports the error.
        let is_occupied =
            std::fs::read_dir(&work_dir).is_ok_and(|mut entries| entries.next().is_some());
        let folder = Self(work_dir);
        if is_occupied && !folder.is_all_ours() && !folder.was_created() {
            Self(folder.0.join(Self::DEFAULT_NAME))
        } else {
            folder
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether everything in it belongs to nightwheel. Otherwise the user may keep files there too.
    pub fn is_all_ours(&self) -> bool {
        self.0.ends_with(Self::DEFAULT_NAME)
    }

    fn was_created(&self) -> bool {
        let ignores_all = std::fs::read(self.0.join(".gitignore"))
            .is_ok_and(|bytes| bytes == GITIGNORE.as_bytes());
        ignores_all && self.temporary().is_dir()
    }

    /// Creates the folder without overwriting anything.
    pub fn create(&self) -> io::Result<()> {
        fs_err::create_dir_all(self.temporary())?;
        match fs_err::File::create_new(self.0.join(".gitignore")) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            file => file?.write_all(GITIGNORE.as_bytes()),
        }
    }

    /// Creates a folder in [`Self::temporary`], which is removed when the result is dropped.
    pub fn scratch(&self) -> io::Result<tempfile::TempDir> {
        self.create()?;
        tempfile::Builder::new()
            .prefix(Self::SCRATCH_PREFIX)
            .tempdir_in(self.temporary())
    }

    /// Exists from a notice that a night could not run, until the notice that one has.
    pub fn outage_note(&self) -> PathBuf {
        self.0.join("outage-announced")
    }

    pub fn temporary(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Holds a workspace for each job, check and night test, beside its lock file.
    pub fn workspaces(&self) -> PathBuf {
        self.0.join("jobs")
    }

    /// The file that is locked while a process works in the workspace of this name.
    pub fn workspace_lock(&self, name: &str) -> PathBuf {
        self.workspaces().join(format!("{name}.lock"))
    }

    /// Holds the logs that are still being written, and those of failed attempts.
    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub(crate) fn log(&self, night: Night, job: &JobId) -> PathBuf {
        self.logs().join(format!("{night}-{job}.log"))
    }

    /// Returns the id of the job whose log has this file name.
    pub fn job_of_log(name: &str) -> Option<&str> {
        after_date(name)?.strip_suffix(".log")
    }

    /// Holds each `[[fetch]]`, in a folder that is named after its digest.
    pub fn downloads(&self) -> PathBuf {
        self.0.join("fetch")
    }

    /// Holds a bare copy of each git repository.
    pub fn git_caches(&self) -> PathBuf {
        self.0.join("mirrors")
    }

    /// Holds each recipe's `CACHE_DIR`.
    pub(crate) fn recipe_caches(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// Holds the packaged files that interrupted or failed tries have left.
    pub fn tries(&self) -> PathBuf {
        self.0.join("built")
    }

    /// The entry of [`Self::tries`] for the build that has this cache key.
    pub(crate) fn try_of(&self, night: Night, key: Digest) -> PathBuf {
        self.tries().join(format!("{night}-{key}"))
    }

    /// Returns the cache key of the entry of [`Self::tries`] that has this name.
    pub fn key_of_try(name: &str) -> Option<Digest> {
        after_date(name)?.parse().ok()
    }

    /// The root of the folder store for the staged builds that may not go into the channel's store.
    pub(crate) fn staging_store(&self) -> PathBuf {
        self.0.join("unpublished")
    }

    /// Holds a folder for each build that is staged on this machine.
    pub fn staged_builds(&self) -> PathBuf {
        self.staging_store().join("staging")
    }

    /// Holds the partial downloads of `import`.
    pub fn imports(&self) -> PathBuf {
        self.0.join("imports")
    }

    /// The file which says that the store at this address has had a ledger.
    pub fn ledger_marker(&self, address: &str) -> PathBuf {
        self.0
            .join(format!("has-ledger-{}", Digest::of(address).short()))
    }
}

/// The rest of a name that starts with `2026-12-20-`.
fn after_date(name: &str) -> Option<&str> {
    let (date, rest) = name.split_at_checked("2026-12-20".len())?;
    date.parse::<Night>().ok().and(rest.strip_prefix('-'))
}
