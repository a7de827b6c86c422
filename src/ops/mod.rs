//! Drives a night: plan, source, checks, and then each job's build, package, test and upload, side by side.

mod agenda;
mod attempt;
mod checks;
pub mod client;
pub mod daemon;
mod housekeeping;
mod job;
mod night;
pub mod notify;
mod numbered;
mod outputs;
mod report;
mod request;
mod reuse;
mod scheduler;
pub mod serve;
mod settings;
mod steps;
mod suites;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use agenda::{Action, Agenda, Item};
pub(crate) use report::announce_error_until;
pub use report::{JobReport, Summary, announce_error};
pub use request::Request;
pub(crate) use settings::index_loss;
pub use upload::{Upload, Uploaded, upload};

use crate::channel::sign::Signer;
use crate::channel::{self, Channel, SeenLedgers};
use crate::model::{Cancel, Clock, Events, Name, Night, Platform, SystemClock, describe};
use crate::package;
use crate::planner::Plan;
use crate::project::{self, Config, Matrix, Recipe};
use crate::runners::Surroundings;
use crate::source;
use crate::store::{Cancellable, Location, Store};
use crate::support::process::{self, Limit, Secrets};

/// After a signal or the deadline, how long the store has to record how the night ended.
const TIME_TO_RECORD: Duration = Duration::from_millis(3500);
const SCRATCH_PREFIX: &str = ".nightwheel-scratch-";

pub(crate) const EMPTY_RECIPE: &str = "its recipe is empty\n\nhint: a save may have failed; if the recipe is meant to do nothing, write `publish = false`";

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
    fn usage(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Usage {
            what: what.into(),
            hint: hint.into(),
        }
    }

    /// Whether the command line, the config or an input is at fault, so that nothing was touched.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Channel(error) => error.is_setup(),
            Self::Work(_) | Self::Input(package::Error::Io(_)) => false,
            _ => true,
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
        let store = config.store.open().map_err(channel::Error::from)?;
        let mut context = Self::with_store(config, store, events, cancel);
        context.channel.seen = SeenLedgers::of_channel(&context.config.store.address());
        context.channel.signer = Signer::from_environment().map_err(channel::Error::from)?;
        Ok(context)
    }

    /// With another store than the config's, and no signing key.
    pub fn with_store(
        config: Config,
        store: Arc<dyn Store>,
        events: Events,
        cancel: Cancel,
    ) -> Self {
        let mut channel = Channel::new(store, Arc::new(SystemClock), events.clone());
        channel.settings = config.site_settings();
        Self {
            secrets: config.secrets(),
            config,
            channel,
            events,
            cancel,
            announces: true,
        }
    }

    /// The context of one night: it ends at the deadline, and also masks the secrets in the recipes.
    fn for_night(&self, plan: &Plan) -> Self {
        let cancel = self.cancel.with_deadline(
            self.config
                .file
                .schedule
                .deadline
                .map(crate::model::Span::duration),
        );
        Self {
            config: self.config.clone(),
            channel: self
                .channel
                .with_layer(Cancellable(cancel.delayed(TIME_TO_RECORD))),
            events: self.events.clone(),
            cancel,
            secrets: self.secrets.and(plan.secrets()),
            announces: self.announces,
        }
    }

    /// Whether a signal, and not the deadline, has told the run to stop.
    fn is_interrupted(&self) -> bool {
        self.cancel.is_cancelled() && !self.cancel.deadline_passed()
    }

    /// A new folder that goes when the result is dropped.
    pub fn scratch(&self) -> std::io::Result<tempfile::TempDir> {
        scratch(&self.config)
    }

    /// By the channel's clock, in the schedule's time zone.
    fn today(&self) -> Night {
        self.config
            .file
            .schedule
            .timezone
            .night_at(self.channel.clock.now())
    }

    pub fn source_cache(&self, cancel: &Cancel) -> source::Cache {
        let store = if let Location::Folder(folder) = &self.config.store {
            Some(folder.clone())
        } else {
            None
        };
        source::Cache {
            work: self.config.work.clone(),
            store,
            cancel: cancel.clone(),
        }
    }

    fn work(&self, part: &str) -> PathBuf {
        self.config.work.join(part)
    }
}

pub fn scratch(config: &Config) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(SCRATCH_PREFIX)
        .tempdir_in(project::work_folder::create(&config.work)?)
}

pub fn today(config: &Config) -> Night {
    config.file.schedule.timezone.night_at(SystemClock.now())
}

pub fn surroundings(config: &Config) -> Surroundings {
    let (caches, config) = (config.work.join("cache"), config.clone());
    Surroundings {
        caches,
        withheld: Arc::new(move |name| config.withholds(name)),
    }
}

/// Reads the recipes, runs the commands that print matrices, and plans every job.
pub fn load_plan(config: &Config, night: Night, cancel: &Cancel) -> Result<Plan, Error> {
    let with_matrix =
        |recipe: Recipe| Ok((printed_matrix(config, &recipe, night, cancel)?, recipe));
    let recipes = config
        .recipes()?
        .into_iter()
        .map(with_matrix)
        .collect::<Result<Vec<_>, project::Error>>()?;
    Ok(Plan::new(
        recipes
            .into_iter()
            .map(|(matrix, recipe)| (recipe, matrix))
            .collect(),
        Platform::host(),
    )?)
}

fn printed_matrix(
    config: &Config,
    recipe: &Recipe,
    night: Night,
    cancel: &Cancel,
) -> Result<Matrix, project::Error> {
    let matrix = recipe.base.matrix.clone();
    let Some(line) = matrix.command.clone() else {
        return Ok(matrix);
    };
    let failed = |why: String| {
        recipe.error_at(
            "matrix.command",
            why,
            "it runs in the recipe's folder, and must print a JSON list of cells or a table of axes",
        )
    };
    let [shell, flag] = if cfg!(windows) {
        ["cmd", "/C"]
    } else {
        ["sh", "-ec"]
    };
    let mut command = surroundings(config).command(shell);
    command
        .args([flag, &line])
        .current_dir(&recipe.folder)
        .env("NIGHTLY_DATE", night.to_string())
        .env("RECIPE_DIR", &recipe.folder);
    let printed = process::capture(command, &Limit::new(Duration::from_mins(5), cancel))
        .map_err(|error| failed(format!("cannot run the command: {error}")))?;
    if !printed.exit.is_success() {
        return Err(failed(format!(
            "the command {}: {}",
            printed.exit,
            config.secrets().mask(&printed.stderr)
        )));
    }
    matrix
        .with_printed(&printed.stdout)
        .map_err(|error| failed(format!("the command printed no matrix: {error}")))
}

/// Builds, proves, tests and publishes what a night still lacks.
pub fn publish(context: &Context, plan: &Plan, request: &Request) -> Result<Summary, Error> {
    let context = &context.for_night(plan);
    let mut agenda = Agenda::new(context, plan, request)?;
    let before = context.channel.open_for_writing()?;
    context.check_settings(&before.ledger, plan.variants())?;
    agenda.decide(context, &before, true)?;
    agenda.begin(context)?;

    let run = night::NightRun::new(context, &agenda);
    let jobs = scheduler::run_jobs(&run, &checks::run_checks(&run));
    if request.close {
        context.channel.close(
            request.night,
            "it never reported: its machine was lost, or its CI job did not start",
        )?;
    }
    context.channel.render()?;

    let summary = Summary::new(context, request, jobs)?;
    if before.ledger.site != context.channel.wanted_site(&before.ledger.site) {
        context.warn_of_deferred_settings(&context.channel.snapshot()?.ledger);
    }
    report::announce(context, request, &summary, &before.ledger);
    housekeeping::after_night(context, request);
    Ok(summary)
}

/// `--commit [RECIPE=]REV`
pub type CommitChoice = (Option<Name>, String);

/// Why a job or a step of it failed, in words for its record.
#[derive(Debug, Clone)]
enum Failure {
    Cancelled,
    /// The runner went away, which says nothing about the build.
    Lost(String),
    Error(String),
}

impl Failure {
    fn hinted(what: impl std::fmt::Display, hint: &str) -> Self {
        Self::Error(format!("{what}\n\nhint: {hint}"))
    }

    #[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
    fn of(error: impl miette::Diagnostic) -> Self {
        Self::Error(describe(&error))
    }
}

/// Runs `work`, and turns a panic into a failure. A bug must cost one job, and not the night.
fn catch_panic<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Failure::hinted(
            "nightwheel itself failed",
            "please report this, with the message above",
        ))
    })
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::of(Error::Work(error))
    }
}

macro_rules! failure_from {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::of(error)
            }
        }
    )*};
}
failure_from!(
    channel::Error,
    package::Error,
    source::Error,
    crate::inspect::archive::Error,
    crate::source::fetch::Error,
    crate::store::Error
);
