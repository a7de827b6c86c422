use super::output::{commits, or_dash};
use super::{Done, Session, options};
use crate::model::Pattern;
use crate::ops::client::{self, FileDifference};

/// Of each list, without `-v`.
const MOST_SHOWN: usize = 12;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The earlier night
    from: String,
    /// The later night
    to: String,
    /// Compare, and so download, only the files whose names match
    #[arg(long = "file", value_name = "GLOB")]
    files: Vec<Pattern>,
    #[command(flatten)]
    reading: options::Reading,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let opened = args.reading.open(session, None)?;
    let difference = client::diff(
        &opened.channel,
        opened.night(&args.from)?,
        opened.night(&args.to)?,
        &args.files,
        &session.cancel,
    )?;
    session.out.result(&difference, false, || {
        let mut lines = vec![format!(
            "{} commits from {} to {}",
            difference.commits.len(),
            difference.from,
            difference.to
        )];
        lines.extend(commits(&difference.commits));
        lines.extend(
            difference
                .files
                .added
                .iter()
                .map(|name| format!("new:  {name}")),
        );
        lines.extend(
            difference
                .files
                .removed
                .iter()
                .map(|name| format!("gone: {name}")),
        );
        lines.extend(difference.changed.iter().flat_map(|file| {
            describe(
                file,
                if session.out.verbose {
                    usize::MAX
                } else {
                    MOST_SHOWN
                },
            )
        }));
        lines
    });
    Ok(true)
}

fn describe(file: &FileDifference, most: usize) -> Vec<String> {
    let mut lines = vec![format!(
        "{}: {} -> {} bytes",
        file.to, file.size.0, file.size.1
    )];
    let mut list = |label: &str, items: Vec<String>| {
        lines.extend(
            items
                .iter()
                .take(most)
                .map(|item| format!("  {label:10} {item}")),
        );
        lines.extend((items.len() > most).then(|| {
            format!(
                "  {label:10} and {} more, which -v lists",
                items.len() - most
            )
        }));
    };
    list(
        "member",
        file.members
            .iter()
            .map(|member| {
                format!(
                    "{}: {} -> {} bytes",
                    member.name,
                    or_dash(member.before),
                    or_dash(member.after)
                )
            })
            .collect(),
    );
    for (label, sets) in [
        ("tag", &file.tags),
        ("library", &file.libraries),
        ("symbol", &file.symbols),
        ("dependency", &file.dependencies),
    ] {
        list(
            label,
            sets.removed
                .iter()
                .map(|item| format!("- {item}"))
                .chain(sets.added.iter().map(|item| format!("+ {item}")))
                .collect(),
        );
    }
    lines
}
