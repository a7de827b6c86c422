use super::output::table;
use super::{Done, Session, github, options, plan, shutdown};
use crate::model::{Night, Outcome, Span, TestOutcome};
use crate::ops::{self, Context, JobReport, Request, Summary};
use crate::planner::Plan;

#[derive(clap::Args)]
#[command(mut_arg("date", |date| date.help("2026-12-20, 20261220, 2026/12/20, today, yesterday, or a range such as 2026-12-01..2026-12-07. Default: today, in the schedule's time zone")))]
pub(super) struct Args {
    #[command(flatten)]
    date: options::Date,
    #[command(flatten)]
    jobs: options::Jobs,
    /// Build finished jobs again. Different bytes get the next build number
    #[arg(long)]
    force: bool,
    /// Show what would be done, and write nothing to the store
    #[arg(long)]
    dry_run: bool,
    /// Build nothing, and mark the jobs that never reported as failed. For the last step of a CI workflow
    #[arg(long, conflicts_with_all = ["force", "patterns", "dry_run"])]
    close: bool,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let context = session.context()?;
    let nights = Night::resolve_range(args.date.text(), ops::today(&context.config))?;
    session.signals.stop_gracefully()?;
    let (mut ok, mut results) = (true, Vec::new());
    for &night in nights.iter().take_while(|_| !session.cancel.is_cancelled()) {
        let request = Request {
            force: args.force,
            close: args.close,
            spare: nights.clone(),
            ..args.jobs.request(night)?
        };
        let mut deadline = session.cancel.with_deadline(time_limit(&context));
        let done = ops::load_plan(&context.config, night, &deadline).and_then(|plan| {
            if !args.dry_run {
                deadline = session.cancel.with_deadline(time_limit(&context));
                let summary = within_deadline(&context, &plan, &request)?;
                return Ok((
                    summary.ok,
                    serde_json::json!(summary),
                    describe(session, &summary),
                ));
            }
            let mut agenda = ops::Agenda::new(&context, &plan, &request)?;
            let snapshot = context.channel.snapshot()?;
            context.check_settings(&snapshot.ledger, plan.variants())?;
            agenda.decide(&context, &snapshot, true)?;
            Ok((true, plan::json(&agenda), plan::lines(&agenda)))
        });
        match done {
            Ok((succeeded, value, lines)) => {
                ok &= succeeded;
                if !session.out.json || nights.len() == 1 {
                    session.out.result(&value, succeeded, || lines);
                }
                results.push(value);
            }
            Err(error) => {
                if !args.dry_run {
                    ops::announce_error_until(&context, night, &error, &deadline);
                }
                if deadline.deadline_passed() {
                    session.events.error("the night's deadline passed");
                }
                if nights.len() == 1 || (error.is_usage() && results.is_empty()) {
                    return Err(error.into());
                }
                session.events.error(crate::model::describe(&error));
                ok = false;
            }
        }
    }
    if session.out.json && nights.len() > 1 {
        session.out.result(&results, ok, Vec::new);
    }
    Ok(ok && !session.cancel.is_cancelled())
}

fn time_limit(context: &Context) -> Option<std::time::Duration> {
    context.config.file.schedule.deadline.map(Span::duration)
}

pub(super) fn within_deadline(
    context: &Context,
    plan: &Plan,
    request: &Request,
) -> Result<Summary, ops::Error> {
    shutdown::enforcing_deadline(time_limit(context), &context.events, || {
        ops::publish(context, plan, request)
    })
}

pub(super) fn row(job: &JobReport) -> [String; 5] {
    let count = |outcome| {
        job.tests
            .iter()
            .filter(|test| test.outcome == outcome)
            .count()
    };
    let outcomes = [
        TestOutcome::Passed,
        TestOutcome::Failed,
        TestOutcome::NotTested,
    ]
    .into_iter()
    .filter(|outcome| count(*outcome) > 0);
    let tests: Vec<_> = outcomes
        .map(|outcome| format!("{} {outcome}", count(outcome)))
        .collect();
    let outcome = format!(
        "{}{}{}",
        job.outcome,
        if job.retried { " on retry" } else { "" },
        if job.ran { "" } else { " (earlier)" }
    );
    [
        job.id.to_string(),
        outcome,
        Span::rounded(job.seconds),
        job.files.len().to_string(),
        if tests.is_empty() {
            "-".into()
        } else {
            tests.join(", ")
        },
    ]
}

/// Reports each failure, and gives the closing table.
pub(super) fn describe(session: &Session, summary: &Summary) -> Vec<String> {
    for job in summary
        .jobs
        .iter()
        .filter(|job| job.outcome == Outcome::Failed)
    {
        let error = job.error.as_deref().unwrap_or_default();
        let (what, hint) = error
            .split_once("\n\nhint: ")
            .map_or((error, None), |(what, hint)| (what, Some(hint.to_owned())));
        let tail: String = job.tail.iter().flat_map(|line| ["\n  | ", line]).collect();
        let hint = hint.or_else(|| {
            job.log.as_ref().map(|_| {
                format!(
                    "`nightwheel logs {} --date {}` prints the whole log",
                    job.id, summary.date
                )
            })
        });
        session.events.error(format!(
            "`{}` failed: {what}{tail}{}\n",
            job.id,
            hint.map(|hint| format!("\n\nhint: {hint}"))
                .unwrap_or_default()
        ));
    }
    github::report(session, summary);
    let mut lines = table(
        ["job", "outcome", "time", "files", "tests"],
        summary.jobs.iter().map(row),
    );
    let good = summary
        .jobs
        .iter()
        .filter(|job| job.outcome.is_success())
        .count();
    lines.push(format!(
        "{}: {good} of {} jobs succeeded",
        summary.date,
        summary.jobs.len()
    ));
    lines
}
