//! `nightwheel status`

use chrono::TimeDelta;
use serde::Serialize;

use crate::channel::site::Status;
use crate::cli::options;
use crate::cli::report::text::{or_dash, table};
use crate::cli::session::{CommandResult, Exit, Session};
use crate::model::{Clock, Ledger, Night, Pattern, Span, SystemClock};
use crate::project::schedule::Zone;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Exit with 1 if any job's last good night is older than this, such as 36h
    #[arg(long, value_name = "TIME")]
    max_age: Option<Span>,
    /// Show only the jobs whose ids match
    #[arg(long = "job", value_name = "GLOB")]
    jobs: Vec<Pattern>,
    #[command(flatten)]
    reading: options::Reading,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    status: Status,
    ok: bool,
    /// The jobs whose last good night is older than `--max-age`.
    stale: Vec<String>,
}

pub(in crate::cli) fn run(session: &Session, args: &Args) -> CommandResult {
    let opened = args.reading.open(session, None)?;
    let ledger = opened.channel.existing()?.ledger;
    let mut status = Status::of(&ledger, ledger.generation);
    if !args.jobs.is_empty() {
        status
            .targets
            .retain(|target| args.jobs.iter().any(|pattern| pattern.matches(&target.id)));
    }
    let mut stale = Vec::new();
    let mut ok = true;
    if let Some(limit) = args.max_age {
        let is_too_old = |night| age(&ledger, opened.zone(), night) > limit.delta();
        let too_old = status
            .targets
            .iter()
            .filter(|target| target.last_good.is_none_or(is_too_old));
        stale.extend(too_old.map(|target| target.id.clone()));
        // A monitor that watches nothing must not report that all is well.
        ok = stale.is_empty() && !status.targets.is_empty();
    }
    let report = Report { status, ok, stale };
    session
        .out
        .outcome(&report, ok, || lines(&report, &ledger, opened.zone()));
    Ok(Exit::success_if(ok))
}

/// A night is as old as its last change, but a backfill does not make an old night young.
fn age(ledger: &Ledger, zone: Zone, night: Night) -> TimeDelta {
    let end = zone.end_of(night);
    let entry = ledger.nights.get(&night);
    SystemClock.now() - entry.map_or(end, |entry| entry.updated.min(end))
}

fn lines(report: &Report, ledger: &Ledger, zone: Zone) -> Vec<String> {
    let status = &report.status;
    let rows = status.targets.iter().map(|target| {
        let hours = target
            .last_good
            .map(|night| age(ledger, zone, night).num_hours().max(0));
        let mark = if report.stale.contains(&target.id) {
            "too old"
        } else {
            ""
        };
        [
            target.id.clone(),
            or_dash(target.last_good),
            or_dash(hours.map(|hours| format!("{hours}h"))),
            mark.to_owned(),
        ]
    });
    let mut lines = table(["job", "last good night", "age", ""], rows);
    if let Some(newest) = status.nights.first() {
        let line = format!("newest night: {}, {}", newest.date, newest.state);
        lines.push(match ledger.nights[&newest.date].yanked {
            0 => line,
            yanked => format!("{line}, with {yanked} yanked"),
        });
    }
    lines.push(format!(
        "last complete night: {}",
        or_dash(status.last_complete)
    ));
    lines
}
