//! `nightwheel plan`

use crate::cli::options;
use crate::cli::report::github;
use crate::cli::report::night::agenda_lines;
use crate::cli::session::{CommandResult, Exit, Session};
use crate::ops::{self, Pinning};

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
    /// Read neither the store nor the sources
    #[arg(long, conflicts_with = "format")]
    offline: bool,
}

pub(in crate::cli) fn run(session: &Session, args: &Args) -> CommandResult {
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
        session
            .out
            .raw(format!("{}\n", github::matrix(&night.agenda)).as_bytes());
        return Ok(Exit::Success);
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
    for warning in &plan.warnings {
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
