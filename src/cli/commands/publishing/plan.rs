//! `nightwheel plan`

use nightwheel_build::config::PublishFile;
use nightwheel_build::plan::Agenda;
use nightwheel_ops::{self as ops, Pinning};

use crate::api::Error;
use crate::cli::report::night::agenda_lines;
use crate::cli::session::{CommandResult, Exit, Session};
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

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.context()?;
    let mut request = args.jobs.request(args.date.night(&context.config)?)?;
    let plan = ops::load_plan(&context.config, request.night, &session.cancel)?;

    if args.format == Format::Github {
        // The workflow finds a machine for each job, so any label counts as available.
        let labels = plan
            .jobs
            .iter()
            .flat_map(|job| job.settings.build.labels.to_vec());
        request.here = Some(labels.collect());
        let mut night = ops::select(&context, &plan, &request)?;
        night.consult(&context, &context.channel.snapshot()?, Pinning::All)?;
        return print_for_github(session, &context.config.file, &night.agenda, args.stages);
    }
    if args.stages.is_some() {
        return Err(Error::usage(
            "only a GitHub workflow has stages",
            "add `--format github`, or drop `--stages`",
        ));
    }

    let mut night = ops::select(&context, &plan, &request)?;
    let mut consult = || {
        night.consult(
            &context,
            &context.channel.snapshot()?,
            Pinning::WhereItDecides,
        )
    };
    if !args.offline
        && let Err(error) = consult()
    {
        session
            .events
            .warn(format!("the plan takes no account of the store: {error}"));
    }
    for warning in &plan.warnings() {
        session.events.warn(warning);
    }
    if args.format == Format::Json {
        session.out.write_json(&night.agenda);
    } else {
        session
            .out
            .answer(&night.agenda, || agenda_lines(&night.agenda));
    }
    Ok(Exit::Success)
}

fn print_for_github(
    session: &Session,
    config: &PublishFile,
    agenda: &Agenda,
    stages: Option<usize>,
) -> CommandResult {
    let mut warnings = github::limit_warnings(
        config,
        &Vec::from_iter(agenda.jobs.iter().map(|planned| &planned.job)),
    );
    let lines = if let Some(count) = stages {
        github::stage_outputs(config, agenda, count)?
    } else {
        let (matrix, warning) = github::one_matrix(config, agenda)?;
        warnings.extend(warning);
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
