//! `nightwheel plan`

use nightwheel_build::config::Config;
use nightwheel_build::plan::{Agenda, PublishRequest};
use nightwheel_core::TrackName;
use nightwheel_ops::{self as ops, Context, Pinning};
use serde_json::json;

use crate::api::Error;
use crate::cli::report::night::agenda_lines;
use crate::cli::session::{CommandResult, Exit, Session};
use crate::cli::tracks::{self, Printout};
use crate::cli::{github, options};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    /// A matrix for GitHub Actions, with the date and commits pinned
    Github,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    date: options::Date,
    #[command(flatten)]
    jobs: options::Jobs,
    #[command(flatten)]
    expiry: options::Expiry,
    /// How to print the jobs
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// With --format github: print a matrix for each stage of a workflow that has N, as lines for `GITHUB_OUTPUT`
    #[arg(long, value_name = "N", requires = "format")]
    stages: Option<usize>,
    /// Read neither the store nor the sources
    #[arg(long, conflicts_with = "format")]
    offline: bool,
}

impl Args {
    /// Whether `--format` asks for what `--json` does.
    pub(crate) fn wants_json(&self) -> bool {
        self.format == Format::Json
    }
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let config = session.config()?;
    let request = args.jobs.request(args.date.night(&config)?)?;
    let tracks = if args.jobs.names_commit() || args.expiry.is_given() {
        vec![session.chosen_track()]
    } else {
        tracks::due(session, &config, request.night)
    };
    let open = |track: &TrackName| {
        if args.offline
            && let Some(own) = config.of_channel(track)
        {
            return Ok(Context::new(
                own,
                session.events.clone(),
                session.cancel.clone(),
            )?);
        }
        session.open(&config, track, args.expiry.lifetime())
    };
    if args.format == Format::Github {
        return plan_for_github(session, &config, &tracks, args, |track| {
            Ok(github_agenda(&open(track)?, request.clone())?)
        });
    }
    if args.stages.is_some() {
        return Err(Error::usage(
            "only a GitHub workflow has stages",
            "add `--format github`, or drop `--stages`",
        ));
    }

    tracks::each(session, &tracks, |track| {
        let printout = agenda(&open(track)?, &request, args.offline).map(|agenda| Printout {
            ok: true,
            json: json!(agenda),
            lines: agenda_lines(&agenda),
            is_answer: true,
        });
        Ok(tracks::unless_job_is_elsewhere(printout, session, track)?)
    })
}

fn agenda(
    context: &Context,
    request: &PublishRequest,
    offline: bool,
) -> Result<Agenda, ops::Error> {
    let plan = ops::load_plan(&context.config, request.night, &context.cancel)?;
    let mut night = ops::select(context, &plan, request)?;
    let mut consult = || {
        night.consult(
            context,
            &context.channel.snapshot()?,
            Pinning::WhereItDecides,
        )
    };
    if !offline && let Err(error) = consult() {
        context
            .events
            .warn(format!("the plan takes no account of the store: {error}"));
    }
    night.check_collisions()?;
    for warning in &plan.warnings() {
        context.events.warn(warning);
    }
    Ok(night.agenda)
}

fn github_agenda(context: &Context, mut request: PublishRequest) -> Result<Agenda, ops::Error> {
    let plan = ops::load_plan(&context.config, request.night, &context.cancel)?;
    // The workflow finds a machine for each job, so any label counts as available.
    let jobs = plan.jobs.iter();
    request.here = Some(
        jobs.flat_map(|job| job.settings.build.labels.to_vec())
            .collect(),
    );
    let mut night = ops::select(context, &plan, &request)?;
    night.consult(context, &context.channel.snapshot()?, Pinning::All)?;
    night.check_collisions()?;
    Ok(night.agenda)
}

/// Prints the jobs of all the tracks together. A failure of this step would stop them all, so a track that cannot be planned
/// is only reported while another has work; `publish --close` then fails for it.
fn plan_for_github(
    session: &Session,
    config: &Config,
    tracks: &[TrackName],
    args: &Args,
    agenda_of: impl Fn(&TrackName) -> Result<Agenda, Error>,
) -> CommandResult {
    let mut agendas = Vec::new();
    let mut exit = Exit::Success;
    for track in tracks {
        match agenda_of(track) {
            Ok(agenda) => agendas.push((track.clone(), agenda)),
            Err(error) => exit = session.report(&error, Some(track)),
        }
    }
    if exit != Exit::Success && !github::has_work(&agendas) {
        return Ok(exit);
    }
    let jobs = agendas.iter().flat_map(|(_, agenda)| &agenda.jobs);
    let jobs = Vec::from_iter(jobs.map(|planned| &planned.job));
    let mut warnings = github::limit_warnings(&config.file, &jobs);
    let lines = if let Some(count) = args.stages {
        github::stage_outputs(&config.file, &agendas, count)?
    } else {
        let (matrix, warning) = github::one_matrix(&config.file, &agendas)?;
        // A preview's jobs each build what they need.
        warnings.extend(warning.filter(|_| !args.expiry.is_given()));
        vec![matrix.to_string()]
    };
    for warning in warnings {
        session.events.warn(warning.to_text());
    }
    for line in lines {
        session.out.raw(format!("{line}\n").as_bytes());
    }
    Ok(Exit::Success)
}
