//! `nightwheel logs`

use std::num::NonZeroUsize;

use nightwheel_build::config::nearest;
use nightwheel_channel::format::{Attempt, Ledger, Manifest};
use nightwheel_channel::{self as channel, Channel};
use nightwheel_core::Pattern;
use nightwheel_ops::RunningLog;
use serde_json::json;

use crate::api::Error;
use crate::cli::options;
use crate::cli::output::printable;
use crate::cli::report::text::count;
use crate::cli::session::{CommandResult, Exit, Session};

/// How many of the newest nights are searched when no date is given.
const MAX_NIGHTS_BACK: usize = 31;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The job's id, a check as RECIPE.CHECK, a night test as night.NAME, or a pattern that matches exactly one
    job: Pattern,
    /// The night. Default: the newest on which the job ran
    #[arg(long)]
    date: Option<String>,
    /// Which of the night's attempts, from 1. Default: the last
    #[arg(long, value_name = "N")]
    attempt: Option<NonZeroUsize>,
    /// Print the log of a job that is running from this work folder, until it ends
    #[arg(long, short, conflicts_with_all = ["attempt", "date"])]
    follow: bool,
    #[command(flatten)]
    reading: options::Reading,
}

/// The last attempt of a job or a check.
struct LastAttempt<'a> {
    id: String,
    attempt: &'a Attempt,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    if args.follow
        && let Some(running) = RunningLog::find(&session.context()?.config, &args.job)?
    {
        running.follow(|line| {
            let text = format!("{}\n", printable(&plain_lines(line).concat()));
            session.out.raw(text.as_bytes());
        })?;
        return Ok(Exit::Success);
    }
    let opened = args.reading.open(session)?;
    let snapshot = opened.channel.existing()?;
    let newest = snapshot.ledger.listed_nights().rev().take(MAX_NIGHTS_BACK);
    let nights: Vec<_> = match &args.date {
        Some(date) => vec![opened.night(date)?],
        None => newest.map(|(night, _)| night).collect(),
    };
    for night in nights {
        let manifest = snapshot.listed_manifest(night)?;
        let Some(LastAttempt { id, attempt }) = find(&manifest, &args.job)? else {
            continue;
        };
        let attempt = match (
            args.attempt,
            manifest.jobs.iter().find(|job| job.id.as_str() == id),
        ) {
            (None, _) => attempt,
            (Some(number), job) => {
                let attempts = job.map_or(std::slice::from_ref(attempt), |job| &job.attempts);
                attempts.get(number.get() - 1).ok_or_else(|| {
                    Error::usage(
                        format!(
                            "`{id}` has only {} on {night}",
                            count(attempts.len(), "attempt")
                        ),
                        "give a lower `--attempt`",
                    )
                })?
            }
        };
        let text = read_log(&opened.channel, attempt)?;
        let value = json!({ "job": id, "date": night, "outcome": attempt.outcome, "log": text });
        session.out.answer(&value, || plain_lines(&text));
        return Ok(Exit::Success);
    }
    Err(not_found(&snapshot.ledger, &args.job).into())
}

fn find<'a>(manifest: &'a Manifest, pattern: &Pattern) -> Result<Option<LastAttempt<'a>>, Error> {
    let jobs = manifest.jobs.iter().filter_map(|job| {
        Some(LastAttempt {
            id: job.id.to_string(),
            attempt: job.attempts.last()?,
        })
    });
    let checks = manifest.checks.iter().map(|check| LastAttempt {
        id: check.id(),
        attempt: &check.attempt,
    });
    let mut found: Vec<_> = jobs
        .chain(checks)
        .filter(|last| pattern.matches(&last.id))
        .collect();
    if found.len() > 1 {
        let ids: Vec<_> = found.into_iter().map(|last| last.id).collect();
        return Err(Error::usage(
            format!("`{pattern}` matches several jobs"),
            format!("name one of {}", ids.join(", ")),
        ));
    }
    Ok(found.pop())
}

/// An attempt that never started has only its error.
fn read_log(channel: &Channel, attempt: &Attempt) -> Result<String, Error> {
    Ok(match &attempt.log {
        Some(key) => String::from_utf8_lossy(&channel.store.get_required(key)?).into_owned(),
        None => format!("{}\n", attempt.error.as_deref().unwrap_or("it has no log")),
    })
}

/// Drops colours, and keeps only the last state of a line that a progress bar redrew.
fn plain_lines(log: &str) -> Vec<String> {
    let text = console::strip_ansi_codes(log);
    let last_state = |line: &str| line.rsplit('\r').next().unwrap_or(line).to_owned();
    text.lines().map(last_state).collect()
}

fn not_found(ledger: &Ledger, job: &Pattern) -> channel::Error {
    let ids = || ledger.targets.keys().map(String::as_str);
    let similar =
        nearest(job.as_str(), ids()).or_else(|| ids().find(|id| id.contains(job.as_str())));
    channel::Error::NoSuch(match similar {
        Some(id) if id != job.as_str() => format!("log of `{job}`; did you mean `{id}`?"),
        _ => format!("log of `{job}`"),
    })
}
