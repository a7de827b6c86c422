//! Files that are on their way into a channel, whoever brings them.

use std::path::PathBuf;

use nightwheel_core::{Artifact, DebugFile, Digest, JobId, Key, Night};

use crate::Provenance;
use crate::format::{FileRecord, Intake, Listed, VersionKind};

/// Files that are listed in one commit.
#[derive(Default)]
pub struct Batch {
    pub files: Vec<Incoming>,
    /// The files of the same build that are published already, with their debug files.
    pub known: Vec<(Listed, Vec<DebugFile>)>,
}

impl From<Vec<Incoming>> for Batch {
    fn from(files: Vec<Incoming>) -> Self {
        Self {
            files,
            known: Vec::new(),
        }
    }
}

/// A file on this machine, with the record and the companions that it is to have.
pub struct Incoming {
    pub record: FileRecord,
    pub path: PathBuf,
    /// Its in-toto statement.
    pub statement: Vec<u8>,
    /// A wheel's `METADATA`.
    pub(crate) metadata: Option<Vec<u8>>,
    pub(crate) summary: Option<Summary>,
    pub debug_files: Vec<DebugFile>,
}

/// Where the summary that `diff` compares is.
pub(crate) enum Summary {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl Incoming {
    /// A file that `job` has built, or with `None` one that is uploaded.
    pub fn built(
        file: Artifact,
        night: Night,
        job: Option<JobId>,
        debug_files: Vec<DebugFile>,
        provenance: &Provenance,
    ) -> Self {
        let listed = Listed::new(
            &file,
            night,
            VersionKind::of(file.name.version()),
            provenance.started,
        );
        let summary = Some(file.summary_path()).filter(|path| path.exists());
        Self {
            summary: summary.map(Summary::File),
            debug_files,
            ..Self::new(file, listed, job, Intake::Published, provenance)
        }
    }

    /// Returns the same file, which stays at this key of the store.
    pub fn adopted_at(mut self, key: Key) -> Self {
        self.record.listed.adopted_at = Some(key.clone());
        self.record.path = key;
        self
    }

    /// Returns the same file, which is of this kind whatever its version looks like.
    pub(crate) fn of_kind(mut self, kind: VersionKind) -> Self {
        self.record.listed.kind = Some(kind);
        self
    }

    /// A file that `promote` has made. It is a release, whatever its version looks like.
    pub fn released(file: Artifact, night: Night, provenance: &Provenance) -> Self {
        let listed = Listed::new(&file, night, VersionKind::Release, provenance.started);
        Self::new(file, listed, None, Intake::Published, provenance)
    }

    /// A file from an index or a folder. It keeps the time and the yank that it has there.
    pub fn imported(
        file: Artifact,
        night: Night,
        yanked: Option<String>,
        summary: Option<Vec<u8>>,
        provenance: &Provenance,
    ) -> Self {
        let mut listed = Listed::new(
            &file,
            night,
            VersionKind::of(file.name.version()),
            provenance.started,
        );
        listed.follow_yank(yanked);
        Self {
            summary: summary.map(Summary::Bytes),
            ..Self::new(file, listed, None, Intake::Imported, provenance)
        }
    }

    fn new(
        file: Artifact,
        listed: Listed,
        job: Option<JobId>,
        intake: Intake,
        provenance: &Provenance,
    ) -> Self {
        let statement = provenance.statement(&listed).into_bytes();
        Self {
            record: FileRecord {
                path: listed.key(),
                listed,
                job,
                provenance: Digest::of(&statement),
                original: file.original,
                needs: file.needs,
                pins: file.pins,
                intake,
            },
            path: file.path,
            statement,
            metadata: file.metadata,
            summary: None,
            debug_files: Vec::new(),
        }
    }
}
