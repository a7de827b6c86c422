//! `nightwheel diff`

use crate::cli::options;
use crate::cli::report::text::{commits, or_dash};
use crate::cli::session::{CommandResult, Exit, Session};
use crate::model::Pattern;
use crate::ops::client::{self, Difference, FileDifference};

/// How many items of each list are shown without `-v`.
const MAX_SHOWN: usize = 12;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The earlier night
    from: String,
    /// The later night
    to: String,
    /// Download and compare only the files whose names match
    #[arg(long = "file", value_name = "GLOB")]
    files: Vec<Pattern>,
    #[command(flatten)]
    reading: options::Reading,
}

pub(in crate::cli) fn run(session: &Session, args: &Args) -> CommandResult {
    let opened = args.reading.open(session, None)?;
    let from = opened.night(&args.from)?;
    let to = opened.night(&args.to)?;
    let difference = client::diff(&opened.channel, from, to, &args.files, &session.cancel)?;
    let limit = if session.out.verbose {
        usize::MAX
    } else {
        MAX_SHOWN
    };
    session
        .out
        .answer(&difference, || lines(&difference, limit));
    Ok(Exit::Success)
}

fn lines(difference: &Difference, limit: usize) -> Vec<String> {
    let Difference {
        from, to, files, ..
    } = difference;
    let mut lines = vec![format!(
        "{} commits from {from} to {to}",
        difference.commits.len()
    )];
    lines.extend(commits(&difference.commits));
    lines.extend(files.added.iter().map(|name| format!("new:  {name}")));
    lines.extend(files.removed.iter().map(|name| format!("gone: {name}")));
    lines.extend(
        difference
            .changed
            .iter()
            .flat_map(|file| file_lines(file, limit)),
    );
    lines
}

fn file_lines(file: &FileDifference, limit: usize) -> Vec<String> {
    let (size_before, size_after) = file.size;
    let mut lines = vec![format!("{}: {size_before} -> {size_after} bytes", file.to)];
    let mut add_list = |label: &str, items: Vec<String>| {
        lines.extend(
            items
                .iter()
                .take(limit)
                .map(|item| format!("  {label:10} {item}")),
        );
        if items.len() > limit {
            let more = items.len() - limit;
            lines.push(format!("  {label:10} and {more} more, which -v lists"));
        }
    };
    let members = file.members.iter().map(|member| {
        format!(
            "{}: {} -> {} bytes",
            member.name,
            or_dash(member.before),
            or_dash(member.after)
        )
    });
    add_list("member", members.collect());
    for (label, change) in [
        ("tag", &file.tags),
        ("library", &file.libraries),
        ("symbol", &file.symbols),
        ("dependency", &file.dependencies),
    ] {
        let removed = change.removed.iter().map(|item| format!("- {item}"));
        let added = change.added.iter().map(|item| format!("+ {item}"));
        add_list(label, removed.chain(added).collect());
    }
    lines
}
