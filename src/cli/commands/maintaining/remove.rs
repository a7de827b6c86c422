//! `nightwheel remove`

use nightwheel_core::{Night, Pattern};
use nightwheel_ops::{self as ops, RemoveReport, RemoveRequest};
use nightwheel_package::archive::base_name;

use crate::cli::report::text::count;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// File names, or patterns for them
    #[arg(required_unless_present = "log", value_name = "NAME")]
    names: Vec<String>,
    /// Remove the logs of this job or check, or of those that a pattern matches
    #[arg(long, value_name = "JOB")]
    log: Vec<Pattern>,
    /// The night of those logs. Default: every night
    #[arg(long, requires = "log")]
    date: Option<String>,
    /// The reason, which the night's page shows. Required, except in a dry run
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: Option<String>,
    /// Leave other files with the same contents, and allow those contents to be published again
    #[arg(long)]
    only_named: bool,
    /// Show what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.maintenance_context()?;
    let files = args.names.iter().map(|name| base_name(name).parse());
    let date = args.date.as_ref();
    let request = RemoveRequest {
        files: files.collect::<Result<_, _>>()?,
        logs: args.log.clone(),
        date: date
            .map(|date| Night::resolve(date, context.today()))
            .transpose()?,
        only_named: args.only_named,
        reason: args.reason.clone().unwrap_or_default(),
        dry_run: args.dry_run,
    };
    let report = ops::remove(&context, &request)?;
    if context.config.store.github().is_some() && !report.logs.is_empty() {
        session.events.warn(
            "a failed job's last lines were also on the branch, whose earlier commits GitHub still serves; revoke any secret that they showed",
        );
    }
    let site = context.channel.recent_snapshot()?.ledger.site;
    if site.track.is_some() || !site.tracks.is_empty() || !context.channel.previews()?.is_empty() {
        session.events.warn(
            "the store's other tracks were not searched; after a leak, run this for each with `--track`",
        );
    }
    session
        .out
        .outcome(&report, !args.dry_run, || lines(&report, args.dry_run));
    Ok(Exit::Success)
}

fn lines(report: &RemoveReport, dry_run: bool) -> Vec<String> {
    let verb = if dry_run { "would remove" } else { "removed" };
    let mut lines = Vec::new();
    for name in &report.removed {
        let why = if report.copies.contains(name) {
            ", which has the same contents"
        } else {
            ""
        };
        lines.push(format!("{verb} {name}{why}"));
    }
    lines.extend(
        report
            .duplicates
            .iter()
            .map(|key| format!("{verb} the duplicate {key}")),
    );
    lines.extend(
        report
            .logs
            .iter()
            .map(|key| format!("{verb} the log {key}")),
    );
    lines.extend(
        report
            .debug_files
            .iter()
            .map(|key| format!("{verb} the debug file {key}")),
    );
    lines.extend(
        report
            .staged
            .iter()
            .map(|place| format!("{verb} the staged copy {place}")),
    );
    lines.push(match report.cache_seconds {
        Some(seconds) => format!(
            "caches may serve their copies for up to {}; purge any that you can",
            in_words(seconds)
        ),
        None => "caches may serve their copies for as long as your web server allowed them to; purge any that you can".to_owned(),
    });
    lines.push(
        "mirrors follow at their next `import`; what `promote` has released or users have downloaded stays"
            .to_owned(),
    );
    lines
}

fn in_words(seconds: u64) -> String {
    let hours = usize::try_from(seconds.div_ceil(3600)).unwrap_or(usize::MAX);
    if (60..3600).contains(&seconds) {
        count(
            usize::try_from(seconds.div_ceil(60)).unwrap_or(usize::MAX),
            "minute",
        )
    } else if hours < 48 {
        count(hours, "hour")
    } else {
        count(hours.div_ceil(24), "day")
    }
}
