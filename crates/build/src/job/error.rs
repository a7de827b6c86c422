//! Why a job failed.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use nightwheel_channel as channel;
use nightwheel_channel::PublishError;
use nightwheel_channel::format::TestRecord;
use nightwheel_core::process::Exit;
use nightwheel_core::{FileName, JobId, Name, ParseError, Span};
use nightwheel_package::{Inside, PathPattern, archive, bundle, stamp as package};
use nightwheel_store as store;

use crate::plan::Obstacle;
use crate::runners;
use crate::source::{self, download};

/// Why an attempt at a job, or one of its stages, failed.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum JobError {
    #[error("the run was told to stop")]
    Cancelled,
    #[error("the night's deadline passed")]
    #[diagnostic(help("add runners, or raise `schedule.deadline`"))]
    Deadline,
    #[error("nightwheel itself failed")]
    #[diagnostic(help("please report this, with the message above"))]
    Bug,

    #[error(transparent)]
    #[diagnostic(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("it needs `{0}`, which did not succeed")]
    #[diagnostic(help("fix that job, and run the night again"))]
    NeededJobFailed(JobId),
    #[error("the files of `{0}` were yanked or pruned")]
    #[diagnostic(help("build that job again with `--force`"))]
    NeededFilesGone(JobId),
    #[error("the files of `{0}` are not on this machine")]
    #[diagnostic(help(
        "a build with `publish = false` reaches another machine only through a bucket whose `staging/` strangers \
         cannot read, and this machine cannot build it again; publish that build, or give both jobs the same \
         platform and labels, or keep that folder private as `init`'s policy does"
    ))]
    NeededFilesElsewhere(JobId),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Check(#[from] CheckFailure),

    #[error("it did not pass in its own run")]
    #[diagnostic(help("`nightwheel logs {0}` prints its log"))]
    CheckFailedElsewhere(String),
    #[error("it has not been run on this source")]
    #[diagnostic(help("run it first, with `--only {0}`"))]
    CheckNotRun(String),
    #[error("{step} {exit}")]
    StepFailed {
        step: String,
        /// The step's place in its list, if the runner knows it.
        index: Option<usize>,
        exit: Exit,
    },
    #[error("{step} timed out after {timeout}")]
    #[diagnostic(help("raise its `timeout` if it only needs longer"))]
    StepTimedOut { step: String, timeout: Span },
    #[error("{step} {exit}, and `{script}` {defect}")]
    #[diagnostic(help(
        "save it as plain UTF-8 with LF; `*.sh text eol=lf` in .gitattributes keeps it so"
    ))]
    ScriptSavedOnWindows {
        step: String,
        exit: Exit,
        script: String,
        defect: &'static str,
    },

    #[error("`{0}` matches no wheel after the build")]
    #[diagnostic(help(
        "correct `files` under `[[wheel]]`; its path is from the top of the source"
    ))]
    NoWheel(Box<PathPattern>),
    #[error("`{0}` matches no source distribution after the build")]
    #[diagnostic(help(
        "correct `files` under `[[sdist]]`; its path is from the top of the source"
    ))]
    NoSdist(Box<PathPattern>),
    #[error("`repair` left no wheel")]
    #[diagnostic(help("have it write into the folder `DEST_DIR`"))]
    NoRepairedWheel,
    #[error("there is no folder `{0}` after the build")]
    #[diagnostic(help("correct `dir`; its path is from the top of the source"))]
    NoFolder(Inside),
    #[error("cannot read the build's output: {0}")]
    #[diagnostic(help("check the permissions that the build gave it"))]
    UnreadableOutput(#[source] walkdir::Error),
    #[error("`{file}` needs `{library}`, which its users will not have: it is `{path}` of the job")]
    #[diagnostic(help(
        "copy it in with `bundle = true` under `[[wheel]]` or `[[archive]]`; \
         if a required package always supplies it, name it in `require.external`"
    ))]
    LibraryOfJob {
        file: Box<FileName>,
        library: String,
        path: String,
    },
    #[error("`{0}` has changed")]
    CachedFileChanged(Box<FileName>),
    #[error("`{0}` holds that night's version, where no `[[version_file]]` reaches it")]
    HoldsOldVersion(String),

    #[error("`require.tested` is set, and the job has no test")]
    #[diagnostic(help("add a `[[test]]` for this cell"))]
    NoTests,
    #[error("{}", list_suites(.0))]
    #[diagnostic(help(
        "its files are not published, and the next run tests them again without building; \
         if they lack a module or a library, add it to them; \
         a suite that uses what the build left in the source must say `needs_build = true`"
    ))]
    TestsFailed(Vec<TestRecord>),

    #[error("{}", list_suites(std::slice::from_ref(.0)))]
    NightTest(TestRecord),
    #[error("the source has no version file `{0}`")]
    #[diagnostic(help(
        "correct `path` under `[[version_file]]`; it is from the top of the source"
    ))]
    NoVersionFile(Inside),
    #[error("`{pattern}` matches nothing in the version file `{path}`")]
    #[diagnostic(help("correct `pattern` under `[[version_file]]`"))]
    NoVersionInFile { path: Inside, pattern: String },
    #[error("the version file `{0}` states no version in a form that nightwheel knows")]
    #[diagnostic(help("give `[[version_file]]` a `pattern` whose group matches the version"))]
    NoKnownVersionInFile(Inside),
    #[error("cannot use the work folder: {0}")]
    #[diagnostic(help("check its permissions and free space, or set `work_dir`"))]
    WorkFolder(#[from] std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Runner(#[from] runners::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Source(#[from] source::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Download(#[from] download::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Archive(#[from] archive::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Package(#[from] package::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Bundle(#[from] bundle::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Publish(#[from] PublishError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] channel::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Name(#[from] ParseError),
}

/// What a failure says about trying again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The run has to stop.
    Cancelled,
    /// The runner went away, which says nothing about the build.
    RunnerLost,
    /// The job itself failed.
    Job,
}

impl JobError {
    /// Whether the build's steps have succeeded, and what they made is missing or cannot be published.
    pub(super) fn refuses_outputs(&self) -> bool {
        matches!(
            self,
            Self::NoWheel(_)
                | Self::NoFolder(_)
                | Self::UnreadableOutput(_)
                | Self::LibraryOfJob { .. }
                | Self::Package(_)
                | Self::Bundle(_)
        )
    }

    /// Whether the job has made again what an operator had removed.
    pub(super) fn repeats_removed_contents(&self) -> bool {
        matches!(
            self,
            Self::Publish(PublishError::Removed(_) | PublishError::RemovedContents { .. })
        )
    }

    pub(super) fn cause(&self) -> Cause {
        match self {
            Self::Cancelled | Self::Deadline => Cause::Cancelled,
            Self::Runner(runners::Error::Lost { .. }) => Cause::RunnerLost,
            _ => Cause::Job,
        }
    }
}

fn list_suites(tests: &[TestRecord]) -> String {
    let line = |test: &TestRecord| {
        let note = test.note.as_deref().unwrap_or_default();
        format!(
            "the suite `{}` is recorded as {}: {note}",
            test.name, test.outcome
        )
    };
    Vec::from_iter(tests.iter().map(line)).join("\n")
}

/// A `[[check]]` that failed. Every job of its recipe reports the same one.
#[derive(Debug, Clone, thiserror::Error)]
pub struct CheckFailure {
    pub(super) recipe: Name,
    pub(super) check: String,
    pub(super) source: Arc<JobError>,
    /// The last lines of the check's log.
    pub(super) tail: Vec<String>,
}

impl fmt::Display for CheckFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            recipe,
            check,
            source,
            tail,
        } = self;
        write!(f, "the check `{check}` of `{recipe}` failed: {source}")?;
        tail.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl miette::Diagnostic for CheckFailure {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.source.help()
    }
}

/// Runs `work`, and turns a panic into a failure. A bug must cost one job, and not the night.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> Result<T, JobError>) -> Result<T, JobError> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(JobError::Bug))
}
