//! Publishing a night, as release 0.1.0 had it. New programs use [`Project`](crate::Project).

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::config::Config;
use super::plan::Fleet;
use crate::channel::{self, Channel, Snapshot};
use crate::job::PinnedSource;
use crate::model::{
    Cancel, Digest, Events, Explanation, FileName, JobId, Key, Name, Night, Outcome, Pattern,
    Platform, TestRecord, Timestamp, Version, describe,
};
use crate::ops::{self, NightReport, Pinning, Planning, UploadRequest};
use crate::package::Stamp;
use crate::planner::{self, Decision, Job, Plan, PublishRequest, Reason};
use crate::runners::Environment;
use crate::store::Store;
use crate::support::process::Secrets;
use crate::{package, project, source};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] project::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Channel(#[from] channel::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Input(#[from] package::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Revision(source::Error),
    #[error("{what}")]
    Usage {
        what: String,
        #[help]
        hint: String,
    },
    #[error("cannot use the work folder: {0}")]
    #[diagnostic(help("check its permissions and free space, or set `work_dir`"))]
    Work(#[from] std::io::Error),
}

impl Error {
    /// Whether the command line, the config or an input is at fault.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Channel(error) => error.is_setup(),
            Self::Work(_) | Self::Input(package::Error::Io(_)) => false,
            _ => true,
        }
    }
}

impl From<ops::Error> for Error {
    fn from(error: ops::Error) -> Self {
        match error {
            ops::Error::Config(error) => Self::Config(error),
            ops::Error::Channel(error) => Self::Channel(error),
            ops::Error::Package(error) => Self::Input(error),
            ops::Error::Revision(error) | ops::Error::TooEarly(error) => Self::Revision(error),
            ops::Error::WorkFolder(error) => Self::Work(error),
            other if other.is_usage() => {
                let Explanation { what, hint } = Explanation::of(&other);
                let hint = hint.unwrap_or_default();
                Self::Usage { what, hint }
            }
            other => Self::Work(std::io::Error::other(other)),
        }
    }
}

/// What every run needs.
pub struct Context {
    pub config: Config,
    pub channel: Channel,
    pub events: Events,
    pub cancel: Cancel,
    pub secrets: Secrets,
    /// Whether to send the config's notifications.
    pub announces: bool,
}

impl Context {
    pub fn new(config: Config, events: Events, cancel: Cancel) -> Result<Self, Error> {
        let current = ops::Context::new(config.to_current(), events, cancel)?;
        Ok(Self::from_current(config, current))
    }

    /// Uses another store than the config's, and no signing key.
    pub fn with_store(
        config: Config,
        store: Arc<dyn Store>,
        events: Events,
        cancel: Cancel,
    ) -> Self {
        let current = ops::Context::with_store(config.to_current(), store, events, cancel);
        Self::from_current(config, current)
    }

    pub fn scratch(&self) -> std::io::Result<tempfile::TempDir> {
        scratch(&self.config)
    }

    pub fn source_cache(&self, cancel: &Cancel) -> source::Cache {
        ops::source_cache(&self.config.to_current(), cancel)
    }

    fn from_current(config: Config, current: ops::Context) -> Self {
        Self {
            config,
            channel: current.channel,
            events: current.events,
            cancel: current.cancel,
            secrets: current.secrets,
            announces: current.notifies,
        }
    }

    fn to_current(&self) -> ops::Context {
        ops::Context {
            staging: crate::job::Staging::in_work_folder(&self.config.to_current()),
            config: self.config.to_current(),
            channel: self.channel.with_store(self.channel.store.clone()),
            events: self.events.clone(),
            cancel: self.cancel.clone(),
            secrets: self.secrets.clone(),
            notifies: self.announces,
        }
    }
}

pub fn scratch(config: &Config) -> std::io::Result<tempfile::TempDir> {
    ops::scratch(&config.to_current())
}

pub fn today(config: &Config) -> Night {
    ops::today(&config.to_current())
}

pub fn surroundings(config: &Config) -> Environment {
    Environment::of(&config.to_current())
}

pub fn load_plan(config: &Config, night: Night, cancel: &Cancel) -> Result<Plan, Error> {
    Ok(ops::load_plan(&config.to_current(), night, cancel)?)
}

pub fn publish(context: &Context, plan: &Plan, request: &Request) -> Result<Summary, Error> {
    let report = ops::publish(&context.to_current(), plan, &request.to_current())?;
    Ok(Summary::of(report))
}

/// Notifies the config's targets that a night could not run.
pub fn announce_error(context: &Context, night: Night, error: &Error) {
    if !matches!(error, Error::Usage { .. } | Error::Revision(_)) {
        ops::announce_error(&context.to_current(), night, error, &context.cancel);
    }
}

/// `--commit [RECIPE=]REV`
pub type CommitChoice = (Option<Name>, String);

/// What a run is asked to do. [`PublishRequest`] is its successor.
#[derive(Debug, Clone)]
pub struct Request {
    pub night: Night,
    pub jobs: Vec<Pattern>,
    pub commits: Vec<CommitChoice>,
    pub force: bool,
    pub here: Option<Vec<String>>,
    pub close: bool,
    pub fired_by: Option<Timestamp>,
    pub retry_failed: bool,
    pub spare: Vec<Night>,
}

impl Request {
    pub fn new(night: Night) -> Self {
        Self {
            night,
            jobs: Vec::new(),
            commits: Vec::new(),
            force: false,
            here: None,
            close: false,
            fired_by: None,
            retry_failed: true,
            spare: vec![night],
        }
    }

    fn to_current(&self) -> PublishRequest {
        let old = self.clone();
        let commits = old.commits.into_iter();
        PublishRequest {
            jobs: old.jobs,
            commits: commits
                .map(|(recipe, revision)| planner::CommitChoice { recipe, revision })
                .collect(),
            force: old.force,
            here: old.here,
            close: old.close,
            fired_by: old.fired_by,
            retry_failed: old.retry_failed,
            spare: old.spare,
            ..PublishRequest::new(old.night)
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Leave(Outcome),
    Build,
    Reuse(Night),
    Fail(String),
}

pub struct Item<'a> {
    pub job: &'a Job,
    pub action: Action,
    pub reason: String,
    pub runners: Vec<usize>,
    pub inputs: Option<Digest>,
    pub seconds: Option<u64>,
}

/// What a run will do. [`crate::Agenda`] is its successor.
pub struct Agenda<'a> {
    pub request: &'a Request,
    plan: &'a Plan,
    pub fleet: Fleet,
    pub items: Vec<Item<'a>>,
    pub sources: BTreeMap<Name, PinnedSource>,
}

impl<'a> Agenda<'a> {
    /// Chooses the jobs. It reads no store.
    pub fn new(context: &Context, plan: &'a Plan, request: &'a Request) -> Result<Self, Error> {
        let night = ops::select(&context.to_current(), plan, &request.to_current())?;
        let fleet = match &request.here {
            Some(labels) => Fleet::new(&[], Platform::host(), labels),
            None => Fleet::new(&context.config.file.runner, Platform::host(), &[]),
        };
        Ok(Self {
            request,
            plan,
            fleet,
            items: items(&night),
            sources: BTreeMap::new(),
        })
    }

    /// Learns from the store what is left to do. Unless `pin_all`, a source is fetched only where it decides that.
    pub fn decide(
        &mut self,
        context: &Context,
        snapshot: &Snapshot,
        pin_all: bool,
    ) -> Result<(), Error> {
        let context = context.to_current();
        let pinning = if pin_all {
            Pinning::All
        } else {
            Pinning::WhereItDecides
        };
        let mut night = ops::select(&context, self.plan, &self.request.to_current())?;
        night.consult(&context, snapshot, pinning)?;
        // The caller may have removed or reordered items.
        for decided in items(&night) {
            if let Some(item) = self
                .items
                .iter_mut()
                .find(|item| item.job.id == decided.job.id)
            {
                *item = decided;
            }
        }
        self.sources = night.sources;
        Ok(())
    }
}

fn items<'a>(night: &Planning<'a>) -> Vec<Item<'a>> {
    let jobs = night.selection.chosen.iter().zip(&night.agenda.jobs);
    jobs.map(|(job, planned)| Item {
        job,
        action: match &planned.decision {
            Decision::Skip { outcome, .. } => Action::Leave(*outcome),
            Decision::Run {
                reason: Reason::Unchanged(night),
                ..
            } => Action::Reuse(*night),
            Decision::Run { .. } | Decision::Unpinned => Action::Build,
            Decision::Fail(obstacle) => Action::Fail(describe(obstacle)),
        },
        reason: planned.reason(),
        runners: planned.runners.iter().map(|id| id.0).collect(),
        inputs: planned.key,
        seconds: planned.expected_seconds,
    })
    .collect()
}

/// How one job ended. [`crate::JobReport`] is its successor.
#[derive(Debug, Clone, Serialize)]
pub struct JobReport {
    pub id: JobId,
    pub outcome: Outcome,
    pub ran: bool,
    pub retried: bool,
    pub seconds: f64,
    pub tests: Vec<TestRecord>,
    pub files: Vec<FileName>,
    pub error: Option<String>,
    pub tail: Vec<String>,
    pub log: Option<Key>,
}

/// What one run did. [`NightReport`] is its successor.
#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    pub date: Night,
    pub ok: bool,
    pub jobs: Vec<JobReport>,
}

impl Summary {
    pub(super) fn of(report: NightReport) -> Self {
        let jobs = report.jobs.into_iter().map(|job| JobReport {
            id: job.id,
            outcome: job.outcome,
            ran: job.ran,
            retried: job.retried,
            seconds: job.seconds,
            tests: job.tests,
            files: job.files,
            error: job.error,
            tail: job.tail,
            log: job.log,
        });
        Self {
            date: report.date,
            ok: report.ok,
            jobs: jobs.collect(),
        }
    }
}

/// Files to publish. [`UploadRequest`] is its successor.
#[derive(Debug, Clone)]
pub struct Upload {
    pub paths: Vec<PathBuf>,
    pub stamp: Stamp,
    pub name: Option<Name>,
    pub version: Option<Version>,
    pub force: bool,
}

/// A file that the channel has after an upload. [`crate::UploadedFile`] is its successor.
#[derive(Debug, Clone, Serialize)]
pub struct Uploaded {
    pub name: FileName,
    pub date: Night,
    pub path: Key,
    pub sha256: Digest,
    pub size: u64,
    pub new: bool,
}

pub fn upload(context: &Context, upload: &Upload) -> Result<Vec<Uploaded>, Error> {
    let request = UploadRequest {
        stamp: upload.stamp.clone(),
        name: upload.name.clone(),
        version: upload.version.clone(),
        force: upload.force,
        ..UploadRequest::new(upload.stamp.night, &upload.paths)
    };
    let files = ops::upload(&context.to_current(), &request)?.files;
    let files = files.into_iter().map(|file| Uploaded {
        name: file.name,
        date: file.date,
        path: file.path,
        sha256: file.sha256,
        size: file.size,
        new: file.new,
    });
    Ok(files.collect())
}
