//! `nightwheel publish`

use std::num::NonZeroU32;

use nightwheel_build::plan::PublishRequest;
use nightwheel_core::{Night, describe};
use nightwheel_ops::{self as ops, Context};
use serde_json::{Value, json};

use crate::cli::options;
use crate::cli::report::night::{agenda_lines, report_lines};
use crate::cli::report::text::gaps;
use crate::cli::session::{CommandResult, Exit, Session};
use crate::cli::shutdown::publish_within_deadline;

const DATE_HELP: &str = "The night: 2026-12-20, 20261220, 2026/12/20, today, yesterday, or a range \
                         such as 2026-12-01..2026-12-07. Default: today, in the schedule's time zone";

#[derive(clap::Args)]
#[command(mut_arg("date", |date| date.help(DATE_HELP)))]
pub(crate) struct Args {
    #[command(flatten)]
    date: options::Date,
    #[command(flatten)]
    jobs: options::Jobs,
    /// Build finished jobs again. Files whose bytes differ get the next build number
    #[arg(long)]
    force: bool,
    /// Like `--force`, under a version that `pip install -U` moves to: the night's, with `+fix.N`
    #[arg(long, value_name = "N")]
    fix: Option<NonZeroU32>,
    /// Show what would be done, and write nothing to the store
    #[arg(long)]
    dry_run: bool,
    /// With --here: run one job, RECIPE.CHECK or night.TEST, and nothing that it waits for. For a CI machine of its platform
    #[arg(long, value_name = "ID", requires = "here", conflicts_with_all = ["patterns", "close"])]
    only: Option<String>,
    /// Build nothing, and mark the jobs that never reported as failed. For the last step of a CI workflow
    #[arg(long, conflicts_with_all = ["force", "fix", "patterns", "dry_run"])]
    close: bool,
}

/// What to print for one night.
struct Printout {
    ok: bool,
    json: Value,
    lines: Vec<String>,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.context()?;
    let nights = Night::resolve_range(args.date.text(), context.today())?;
    session.signals.stop_gracefully()?;
    // The JSON of a range is one array, which is printed at the end.
    let prints_array = session.out.json && nights.len() > 1;
    let mut ok = true;
    let mut results = Vec::new();
    for &night in nights.iter().take_while(|_| !session.cancel.is_cancelled()) {
        let request = PublishRequest {
            force: args.force || args.fix.is_some(),
            fix: args.fix,
            only: args.only.clone(),
            close: args.close,
            spare: nights.clone(),
            ..args.jobs.request(night)?
        };
        match run_night(session, &context, &request, args.dry_run) {
            Ok(printout) => {
                ok &= printout.ok;
                if !prints_array {
                    session
                        .out
                        .outcome(&printout.json, printout.ok, || printout.lines);
                }
                results.push(printout.json);
            }
            Err(error) if nights.len() == 1 || (error.is_usage() && results.is_empty()) => {
                return Err(error.into());
            }
            // One bad night does not stop the rest of a range.
            Err(error) => {
                session.events.error(describe(&error));
                ok = false;
            }
        }
    }
    if prints_array {
        session.out.write_json(&results);
    }
    Ok(Exit::success_if(ok && !session.cancel.is_cancelled()))
}

fn run_night(
    session: &Session,
    context: &Context,
    request: &PublishRequest,
    dry_run: bool,
) -> Result<Printout, ops::Error> {
    // Loading the recipes and running the night each have the whole time limit.
    let mut deadline = session.cancel.with_deadline(context.deadline());
    let result = ops::load_plan(&context.config, request.night, &deadline).and_then(|plan| {
        if dry_run {
            let agenda = ops::dry_run(context, &plan, request)?;
            return Ok(Printout {
                ok: true,
                json: json!(agenda),
                lines: agenda_lines(&agenda),
            });
        }
        deadline = session.cancel.with_deadline(context.deadline());
        let report = publish_within_deadline(context, &plan, request)?;
        session.show_failures(&report);
        let is_check_or_night_test = request.only.is_some() && report.jobs.is_empty();
        let table = if is_check_or_night_test {
            Vec::new()
        } else {
            report_lines(&report)
        };
        Ok(Printout {
            ok: report.ok,
            json: json!(report),
            lines: [table, gaps(report.date, &report.gaps)].concat(),
        })
    });
    if let Err(error) = &result {
        if !dry_run && error.needs_notice() {
            ops::announce_error(context, request.night, error, &deadline);
        }
        if deadline.deadline_passed() {
            session.events.error("the night's deadline passed");
        }
    }
    result
}
