//! `nightwheel diff`

use std::collections::HashSet;

use nightwheel_core::{Night, Pattern, Revision};
use nightwheel_ops::client::{self, Circumstances, Difference, FileDifference};

use crate::cli::options;
use crate::cli::report::text::{commits, count, or_dash};
use crate::cli::session::{CommandResult, Exit, Session};

/// How many items of each list are shown without `-v`.
const MAX_SHOWN: usize = 12;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The earlier night, or a commit's hash
    from: String,
    /// The later night, or a commit's hash
    to: String,
    /// Download and compare only the files whose names match
    #[arg(long = "file", value_name = "GLOB")]
    files: Vec<Pattern>,
    #[command(flatten)]
    reading: options::Reading,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let opened = args.reading.open(session)?;
    let from = opened.point(&args.from)?;
    let to = opened.point(&args.to)?;
    let difference = client::diff(&opened.channel, &from, &to, &args.files, &session.cancel)?;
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
        from,
        to,
        from_commit,
        to_commit,
        files,
        circumstances,
        ..
    } = difference;
    let Circumstances {
        history,
        tools,
        unbuilt,
    } = circumstances;
    let name = |night: &Night, commit: &Option<Revision>| {
        commit.as_ref().map_or(night.to_string(), Revision::short)
    };
    let (from, to) = (&name(from, from_commit), &name(to, to_commit));
    // Only a recipe's night records its commits.
    let heading = if history.count == 0 && (from_commit.is_some() || to_commit.is_some()) {
        format!("from {from} to {to}")
    } else {
        format!("{} from {from} to {to}", count(history.count, "commit"))
    };
    let mut lines = vec![heading];
    lines.extend(commits(history));
    lines.extend(tools.iter().map(|change| format!("tool: {change}")));
    for (label, names, other) in [("new: ", &files.added, from), ("gone:", &files.removed, to)] {
        lines.extend(names.iter().map(|name| match unbuilt.get(name) {
            Some(job) => format!("not compared: {name}, because {job} did not succeed on {other}"),
            None => format!("{label} {name}"),
        }));
    }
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
    let members = file
        .members
        .iter()
        .map(|member| match (member.before, member.after) {
            (Some(before), Some(after)) if before == after => {
                format!("{}: changed, still {after} bytes", member.name)
            }
            (before, after) => format!(
                "{}: {} -> {} bytes",
                member.name,
                or_dash(before),
                or_dash(after)
            ),
        });
    add_list("member", members.collect());
    // All symbols of a library that is new or gone are too, which would hide the changes in the others.
    let whole = file
        .members
        .iter()
        .filter(|member| member.before.is_none() || member.after.is_none());
    let whole: HashSet<&str> = whole.map(|member| member.name.as_str()).collect();
    let is_news = |item: &&String| {
        item.split_once(": ")
            .is_none_or(|(member, _)| !whole.contains(member))
    };
    for (label, change) in [
        ("tag", &file.tags),
        ("library", &file.libraries),
        ("symbol", &file.symbols),
        ("dependency", &file.dependencies),
    ] {
        let removed = change
            .removed
            .iter()
            .filter(|item| label != "symbol" || is_news(item))
            .map(|item| format!("- {item}"));
        let added = change
            .added
            .iter()
            .filter(|item| label != "symbol" || is_news(item))
            .map(|item| format!("+ {item}"));
        add_list(label, removed.chain(added).collect());
    }
    lines
}
