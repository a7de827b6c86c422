//! `nightwheel import`

use std::collections::BTreeSet;

use nightwheel_core::{Night, Pattern};
use nightwheel_ops::{self as ops, ImportReport, ImportRequest};

use crate::cli::report::text::{count, table};
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The URL of an index, of a page of links or of another channel; a folder; or `s3://bucket/prefix`
    #[arg(required_unless_present = "in_place")]
    source: Option<String>,
    /// Adopt the index that lies in the store's own folder or prefix. Its files stay where they are
    #[arg(long, conflicts_with_all = ["source", "projects", "since"])]
    in_place: bool,
    /// Take only the projects that match
    #[arg(long = "project", value_name = "GLOB")]
    projects: Vec<Pattern>,
    /// Take only the files of this night and later ones
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// List what would be taken, and download and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(session: &Session, args: Args) -> CommandResult {
    let context = session.context()?;
    let request = ImportRequest {
        source: args.source,
        projects: args.projects,
        since: args
            .since
            .map(|date| Night::resolve(&date, context.today()))
            .transpose()?,
        dry_run: args.dry_run,
    };
    let report = ops::import(&context, &request)?;
    let ok = report.failed.is_empty();
    session
        .out
        .outcome(&report, ok, || lines(&report, args.dry_run));
    Ok(Exit::success_if(ok))
}

fn lines(report: &ImportReport, dry_run: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if dry_run && !report.imported.is_empty() {
        lines = table(
            ["night", "file"],
            report
                .imported
                .iter()
                .map(|file| [file.date.to_string(), file.name.to_string()]),
        );
    }
    let nights: BTreeSet<Night> = report.imported.iter().map(|file| file.date).collect();
    let verb = if dry_run { "would import" } else { "imported" };
    lines.push(format!(
        "{verb} {} of {}",
        count(report.imported.len(), "file"),
        count(nights.len(), "night")
    ));
    for (number, what) in [
        (report.known, "in the channel already"),
        (report.yanked.len(), "newly yanked, as in the source"),
        (report.unyanked.len(), "no longer yanked, as in the source"),
        (
            report.expired,
            "left out, because `[retention]` would delete them at once or has done so",
        ),
    ] {
        lines.extend((number > 0).then(|| format!("{}: {what}", count(number, "file"))));
    }
    if !report.taken_over.is_empty() {
        let verb = if dry_run {
            "would take over"
        } else {
            "took over"
        };
        lines.push(format!("{verb} {}", count(report.taken_over.len(), "page")));
    }
    if !report.failed.is_empty() {
        lines.push(format!(
            "not taken, for the reasons above: {}",
            report.failed.len()
        ));
    }
    lines
}
