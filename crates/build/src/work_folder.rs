//! The work folder: where it is, what its parts are called, and how it is kept apart from the user's own files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nightwheel_channel::format::Track;
use nightwheel_core::{Digest, JobId, Night, TrackName, files};

/// The contents of the work folder's `.gitignore`, which also marks the folder as nightwheel's.
const GITIGNORE: &str = "*\n";
const GIT_CACHES: &str = "mirrors";

/// The folder on this machine that holds a project's workspaces, logs and caches.
///
/// Each track works in a folder of its own inside it. Those that last share the git caches and the downloads with the
/// main channel. A preview shares nothing, because its steps could change what they are given.
#[derive(Debug, Clone)]
pub struct WorkFolder {
    root: PathBuf,
    /// The folder of this channel. That of the main channel is `root`.
    own: PathBuf,
    is_of_preview: bool,
}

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
        let folder = Self::at(work_dir);
        if is_occupied && !folder.is_all_ours() && !folder.was_created() {
            Self::at(folder.root.join(Self::DEFAULT_NAME))
        } else {
            folder
        }
    }

    fn at(root: PathBuf) -> Self {
        Self {
            own: root.clone(),
            root,
            is_of_preview: false,
        }
    }

    /// Returns the same work folder as one of the tracks uses it.
    pub(crate) fn of_track(&self, track: &Track) -> Self {
        let is_of_preview = track.lifetime.is_some();
        Self {
            root: self.root.clone(),
            own: if is_of_preview {
                self.preview(&track.name)
            } else {
                self.root.join("tracks").join(track.name.as_str())
            },
            is_of_preview,
        }
    }

    pub(crate) fn is_of_preview(&self) -> bool {
        self.is_of_preview
    }

    /// The whole work folder, with the folders of all tracks.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Holds a folder for each preview, with a file `lock` that is written whenever the preview is.
    pub fn previews(&self) -> PathBuf {
        self.root.join("previews")
    }

    /// Holds all that this machine keeps for one preview.
    pub fn preview(&self, name: &TrackName) -> PathBuf {
        self.previews().join(name.as_str())
    }

    /// The folder of the caches that this channel may use.
    fn for_caches(&self) -> &Path {
        if self.is_of_preview {
            &self.own
        } else {
            &self.root
        }
    }

    /// Whether everything in it belongs to nightwheel. Otherwise the user may keep files there too.
    pub fn is_all_ours(&self) -> bool {
        self.root.ends_with(Self::DEFAULT_NAME)
    }

    fn was_created(&self) -> bool {
        let ignores_all = std::fs::read(self.root.join(".gitignore"))
            .is_ok_and(|bytes| bytes == GITIGNORE.as_bytes());
        ignores_all && self.temporary().is_dir()
    }

    /// Creates the folder without overwriting anything.
    pub fn create(&self) -> io::Result<()> {
        fs_err::create_dir_all(self.temporary())?;
        fs_err::create_dir_all(&self.own)?;
        if self.is_of_preview {
            files::open_lock(&self.own.join("lock"))?;
        }
        match fs_err::File::create_new(self.root.join(".gitignore")) {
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
        self.own.join("outage-announced")
    }

    pub fn temporary(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// Holds a workspace for each job, check and night test, beside its lock file.
    pub fn workspaces(&self) -> PathBuf {
        self.own.join("jobs")
    }

    /// The file that is locked while a process works in the workspace of this name.
    pub fn workspace_lock(&self, name: &str) -> PathBuf {
        self.workspaces().join(format!("{name}.lock"))
    }

    /// Holds the logs that are still being written, and those of failed attempts.
    pub fn logs(&self) -> PathBuf {
        self.own.join("logs")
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
        self.for_caches().join("fetch")
    }

    /// Holds a bare copy of each git repository.
    pub fn git_caches(&self) -> PathBuf {
        self.for_caches().join(GIT_CACHES)
    }

    /// The same, as the main channel and the tracks that last have it.
    pub(crate) fn git_caches_of_nightlies(&self) -> PathBuf {
        self.root.join(GIT_CACHES)
    }

    /// Holds each recipe's `CACHE_DIR`.
    pub(crate) fn recipe_caches(&self) -> PathBuf {
        self.own.join("cache")
    }

    /// Holds the packaged files that interrupted or failed tries have left.
    pub fn tries(&self) -> PathBuf {
        self.own.join("built")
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
        self.own.join("unpublished")
    }

    /// Holds a folder for each build that is staged on this machine.
    pub fn staged_builds(&self) -> PathBuf {
        self.staging_store().join("staging")
    }

    /// Holds the partial downloads of `import`.
    pub fn imports(&self) -> PathBuf {
        self.own.join("imports")
    }

    /// The file which says that the store at this address has had a ledger.
    pub fn ledger_marker(&self, address: &str) -> PathBuf {
        self.root
            .join(format!("has-ledger-{}", Digest::of(address).short()))
    }
}

/// The rest of a name that starts with `2026-12-20-`.
fn after_date(name: &str) -> Option<&str> {
    let (date, rest) = name.split_at_checked("2026-12-20".len())?;
    date.parse::<Night>().ok().and(rest.strip_prefix('-'))
}
