//! `nightwheel status`

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use nightwheel_build::config::schedule::Zone;
use nightwheel_channel::Snapshot;
use nightwheel_channel::format::{
    ChangesSinceSuccess, JobRecord, Ledger, Manifest, NightState, Previews,
};
use nightwheel_channel::site::Status;
use nightwheel_core::{
    Clock, Explanation, JobId, Night, Pattern, Span, SystemClock, Timestamp, TrackName,
};
use nightwheel_ops as ops;
use serde::Serialize;
use serde_json::json;

use crate::api::Error;
use crate::cli::options::{self, Opened};
use crate::cli::report::text::{count, or_dash, table};
use crate::cli::session::{CommandResult, Session};
use crate::cli::tracks::{self, Printout};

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
    /// What keeps the newest night from being complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<String>,
    /// The jobs whose newest result is a failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    previews: Vec<PreviewStatus>,
}

#[derive(Serialize)]
struct PreviewStatus {
    name: TrackName,
    expires: Timestamp,
}

#[derive(Serialize)]
struct Failure {
    id: JobId,
    date: Night,
    error: String,
    /// The last lines of its log.
    tail: Vec<String>,
    #[serde(flatten)]
    changes: ChangesSinceSuccess,
    /// The commands that print its log, that run it again, and that build the newest commit of its branch.
    commands: Vec<String>,
}

/// How many commits and lines of the log are shown for one failure.
const MAX_SHOWN: usize = 5;
const MAX_GAPS: usize = 30;

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let source = args.reading.source(session, None)?;
    let all = tracks::all(session, source.config.as_ref());
    tracks::each(session, &all, |track| {
        let opened = args.reading.open_track(session, &source, track)?;
        if tracks::is_new(track, &opened.channel)? {
            return Ok(Printout::of_new_track(args.max_age.is_none()));
        }
        match status_of(session, args, &opened, &all) {
            Err(error) if track.is_main() => of_previews_alone(session, args, &opened).ok_or(error),
            other => other,
        }
    })
}

/// Returns `None` unless the store has previews, and nothing has been published to its main channel.
fn of_previews_alone(session: &Session, args: &Args, opened: &Opened) -> Option<Printout> {
    let channel = &opened.channel;
    if channel.snapshot().ok()?.has_ledger() || channel.has_traces_of_a_ledger() {
        return None;
    }
    let previews = Some(previews_of(session, opened)).filter(|it| !it.is_empty())?;
    let mut printout = Printout::of_new_track(args.max_age.is_none());
    printout.json["previews"] = json!(previews);
    printout
        .lines
        .extend(preview_lines(&previews, session.out.verbose));
    Some(printout)
}

/// `covered` are the channels that this command reports on.
fn status_of(
    session: &Session,
    args: &Args,
    opened: &Opened,
    covered: &[TrackName],
) -> Result<Printout, Error> {
    let snapshot = opened.channel.existing()?;
    let ledger = snapshot.ledger.clone();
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
        // A track, though, need not have the jobs that `--job` names.
        let may_be_empty =
            !args.jobs.is_empty() && covered.len() > 1 && ledger.site.track.is_some();
        ok = stale.is_empty() && (may_be_empty || !status.targets.is_empty());
    }
    let gaps = match status.nights.first() {
        Some(newest) if newest.state != NightState::Complete => {
            shortfall(&*snapshot.manifest_or_empty(newest.date)?)
        }
        _ => Vec::new(),
    };
    if let Some(night) = status.last_complete {
        for warning in snapshot.stale_default_index(night)? {
            session.events.warn_about(&warning);
        }
    }
    let mut failures = Vec::new();
    let failing = snapshot.history()?.failing(&ledger);
    for night in BTreeSet::from_iter(failing.values()) {
        let of_night = failures_on(&snapshot, *night)?.into_iter();
        failures.extend(of_night.filter(|it| failing.get(it.id.as_str()) == Some(night)));
    }
    failures.retain(|it| {
        args.jobs.is_empty()
            || args
                .jobs
                .iter()
                .any(|pattern| pattern.matches(it.id.as_str()))
    });
    let previews = if ledger.site.track.is_none() {
        previews_of(session, opened)
    } else {
        Vec::new()
    };
    let report = Report {
        status,
        ok,
        stale,
        gaps,
        failures,
        previews,
    };
    let mut lines = lines(&report, &ledger, opened.zone());
    let others = ledger.site.tracks.iter().filter(|it| !covered.contains(it));
    let others = Vec::from_iter(others.map(TrackName::as_str));
    if !others.is_empty() {
        lines.push(format!(
            "other tracks, which `--track` shows: {}",
            others.join(", ")
        ));
    }
    lines.extend(preview_lines(&report.previews, session.out.verbose));
    Ok(Printout::outcome(ok, json!(report), lines))
}

/// Returns a main channel's previews, the last to expire first. Nobody expects them, so they cannot fail the command.
fn previews_of(session: &Session, opened: &Opened) -> Vec<PreviewStatus> {
    let previews = opened.channel.previews().unwrap_or_else(|error| {
        session.events.warn_about(&error);
        Previews::new()
    });
    let mut previews = Vec::from_iter(previews.into_iter().map(|(name, entry)| PreviewStatus {
        name,
        expires: entry.expires,
    }));
    previews.sort_by_key(|it| Reverse(it.expires));
    previews
}

fn preview_lines(previews: &[PreviewStatus], shows_all: bool) -> Vec<String> {
    let shown = if shows_all { usize::MAX } else { MAX_SHOWN };
    let mut lines = Vec::from_iter(previews.iter().take(shown).map(|it| {
        let time = it.expires.format("%Y-%m-%d %H:%M UTC");
        format!("preview {}, until {time}", it.name)
    }));
    if let Some(more @ 1..) = previews.len().checked_sub(shown) {
        lines.push(format!("and {more} more previews, which -v lists"));
    }
    lines
}

fn failures_on(snapshot: &Snapshot, date: Night) -> Result<Vec<Failure>, Error> {
    let record = snapshot.manifest_or_empty(date)?;
    let mut failures = Vec::new();
    for (id, changes) in ops::changes_since_success(snapshot, &record, &BTreeMap::new())? {
        let job = record.job(&id);
        let attempt = job.and_then(JobRecord::result);
        let site = &snapshot.ledger.site;
        let track = site.track_option();
        let mut commands = vec![format!("nightwheel logs{track} {id} --date {date}")];
        if let Some(retry) = job.and_then(|job| record.retry_commands(job, site)) {
            commands.push(retry.as_pinned);
            commands.extend(retry.with_fix);
        }
        failures.push(Failure {
            error: attempt.and_then(|it| it.error.clone()).unwrap_or_default(),
            tail: attempt.map(|it| it.tail.clone()).unwrap_or_default(),
            id,
            date,
            changes,
            commands,
        });
    }
    Ok(failures)
}

fn failure_lines(failure: &Failure) -> Vec<String> {
    let Failure {
        id, changes, tail, ..
    } = failure;
    let error = Explanation::from_record(&failure.error);
    let mut lines = vec![
        String::new(),
        format!("{id} has failed since {}: {}", changes.since, error.what),
    ];
    lines.extend(
        tail[tail.len().saturating_sub(MAX_SHOWN)..]
            .iter()
            .map(|line| format!("  | {line}")),
    );
    if let Some(night) = changes.last_good {
        let commits = count(changes.commit_count, "commit");
        lines.push(if changes.lacks_commits {
            format!("  the channel does not record every commit since its last good night, {night}; it has {commits}")
        } else {
            format!("  {commits} since its last good night, {night}")
        });
        // The first commits are the likeliest cause.
        let shown = changes.commits.iter().rev().take(MAX_SHOWN);
        lines.extend(
            shown.map(|it| format!("    {} {} ({})", it.commit.short(), it.subject, it.author)),
        );
        if changes.commit_count > MAX_SHOWN {
            lines.push(format!("    and {} more", changes.commit_count - MAX_SHOWN));
        }
        lines.extend(changes.tools.iter().map(|changes| match &changes[..] {
            [] => "  no tool has changed".to_owned(),
            changes => format!("  changed tools: {}", changes.join(", ")),
        }));
    }
    lines.extend(error.hint.map(|hint| format!("  hint: {hint}")));
    lines.extend(
        failure
            .commands
            .iter()
            .map(|command| format!("  $ {command}")),
    );
    lines
}

/// Returns a sentence for each job that has not succeeded, and for each of the night's gaps.
fn shortfall(night: &Manifest) -> Vec<String> {
    let jobs = night.jobs.iter().filter(|job| !job.outcome.is_success());
    let jobs = jobs.map(|job| format!("`{}` is recorded as {}", job.id, job.outcome));
    let gaps = night.gaps.iter().map(|gap| gap.message.clone());
    jobs.chain(gaps).collect()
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
        let state = ledger.nights[&newest.date].label();
        lines.push(format!("newest night: {}, {state}", newest.date));
        lines.extend(
            report
                .gaps
                .iter()
                .take(MAX_GAPS)
                .map(|gap| format!("  {gap}")),
        );
        if let Some(more @ 1..) = report.gaps.len().checked_sub(MAX_GAPS) {
            lines.push(format!("  and {more} more"));
        }
    }
    lines.push(format!(
        "last complete night: {}",
        or_dash(status.last_complete)
    ));
    lines.extend(report.failures.iter().flat_map(failure_lines));
    lines
}
