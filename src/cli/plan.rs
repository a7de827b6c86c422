use serde_json::{Value, json};

use super::output::table;
use super::{Done, Session, github, options};
use crate::ops::{self, Action, Agenda};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    /// A matrix for GitHub Actions, with the date and commits pinned
    Github,
}

#[derive(clap::Args)]
pub(super) struct Args {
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

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let context = session.context()?;
    let mut request = args.jobs.request(args.date.night(&context.config)?)?;
    let plan = ops::load_plan(&context.config, request.night, &session.cancel)?;
    if args.format == Format::Github {
        request.here = Some(
            plan.jobs
                .iter()
                .flat_map(|job| job.settings.build.labels.to_vec())
                .collect(),
        );
    }
    let mut agenda = Agenda::new(&context, &plan, &request)?;
    if args.format == Format::Github {
        agenda.decide(&context, &context.channel.snapshot()?, true)?;
        session
            .out
            .raw(format!("{}\n", github::matrix(&agenda)).as_bytes());
        return Ok(true);
    }
    if !args.offline
        && let Err(error) = context
            .channel
            .snapshot()
            .map_err(ops::Error::from)
            .and_then(|snapshot| agenda.decide(&context, &snapshot, false))
    {
        session
            .events
            .warn(format!("the plan takes no account of the store: {error}"));
    }
    plan.warnings
        .iter()
        .for_each(|warning| session.events.warn(warning));
    if args.format == Format::Json {
        session
            .out
            .raw(crate::channel::site::json(&json(&agenda)).as_bytes());
    } else {
        session.out.result(&json(&agenda), false, || lines(&agenda));
    }
    Ok(true)
}

fn verb(action: &Action) -> &'static str {
    match action {
        Action::Leave(_) => "skip",
        Action::Build => "build",
        Action::Reuse(_) => "reuse",
        Action::Fail(_) => "fail",
    }
}

pub(super) fn json(agenda: &Agenda) -> Value {
    let jobs = agenda.items.iter().map(|item| {
        let job = item.job;
        json!({
            "id": job.id,
            "recipe": job.recipe.name,
            "platform": job.platform,
            "variant": job.variant,
            "matrix": job.cell.0.iter().map(|(key, value)| (key.clone(), json!(value.name))).collect::<serde_json::Map<_, _>>(),
            "needs": job.needs,
            "suites": job.suites.iter().map(|suite| &suite.name).collect::<Vec<_>>(),
            "publishes": job.publishes(),
            "runners": item.runners.iter().map(|runner| agenda.fleet.runners[*runner].name()).collect::<Vec<_>>(),
            "commit": agenda.sources.get(&job.recipe.name).map(|pinned| &pinned.record.commit),
            "action": verb(&item.action),
            "reason": item.reason,
        })
    });
    json!({ "date": agenda.request.night, "jobs": jobs.collect::<Vec<_>>() })
}

pub(super) fn lines(agenda: &Agenda) -> Vec<String> {
    let mut lines = table(
        ["job", "action", "why"],
        agenda.items.iter().map(|item| {
            [
                item.job.id.to_string(),
                verb(&item.action).into(),
                item.reason.clone(),
            ]
        }),
    );
    lines.extend(
        agenda
            .sources
            .iter()
            .map(|(recipe, pinned)| format!("{recipe} is at {}", pinned.record.commit.short())),
    );
    lines.push(format!(
        "{}: {} jobs",
        agenda.request.night,
        agenda.items.len()
    ));
    lines
}
