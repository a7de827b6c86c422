use std::collections::BTreeSet;

use super::{Done, Session};
use crate::channel::Error;
use crate::model::{Listed, Night, Pattern};
use crate::ops;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Dates, file names, or patterns for file names. With both, the files of those dates that match
    #[arg(required_unless_present = "date", value_name = "DATE|FILE")]
    what: Vec<String>,
    /// The same as a date among the arguments
    #[arg(long)]
    date: Option<String>,
    /// Why, for installers and the night's page to show
    #[arg(long, conflicts_with = "undo")]
    reason: Option<String>,
    /// Take the yank back
    #[arg(long)]
    undo: bool,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let context = session.writer()?;
    let today = ops::today(&context.config);
    let is_date = |text: &&String| {
        ["today", "yesterday"].contains(&text.as_str())
            || text.chars().all(|c| c.is_ascii_digit() || "-/".contains(c))
    };
    let (dates, names): (Vec<_>, Vec<_>) = args.what.iter().partition(is_date);
    let nights = dates
        .into_iter()
        .chain(&args.date)
        .map(|date| Night::resolve(date, today))
        .collect::<Result<Vec<_>, _>>()?;
    let patterns = names
        .iter()
        .map(|name| crate::inspect::archive::base_name(name).parse())
        .collect::<Result<Vec<Pattern>, _>>()?;

    context.channel.existing()?;
    let snapshot = context.channel.open_for_writing()?;
    let matches = |pattern: &Pattern, file: &Listed| pattern.matches(&file.name.to_string());
    let (mut files, mut dates) = (Vec::new(), BTreeSet::new());
    for project in snapshot.ledger.projects.keys() {
        files.extend(snapshot.list_where(project, |file| {
            let in_nights = !file.pruned && (nights.is_empty() || nights.contains(&file.date));
            dates.extend(in_nights.then_some(file.date));
            in_nights
                && (patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern, file)))
        })?);
    }
    let unmatched = patterns
        .iter()
        .find(|pattern| !files.iter().any(|file| matches(pattern, file)))
        .map(|pattern| format!("file `{pattern}`"));
    if let Some(what) = unmatched.or_else(|| {
        nights
            .iter()
            .find(|night| !dates.contains(night))
            .map(|night| format!("files of {night}"))
    }) {
        return Err(Error::NoSuch(what).into());
    }
    let reason = (!args.undo).then(|| args.reason.as_deref().unwrap_or_default());
    let changed = context.channel.yank(
        &Vec::from_iter(files.into_iter().map(|file| (file.date, file.name))),
        reason,
    )?;
    context.channel.render()?;
    session.out.result(
        &serde_json::json!({ "yanked": !args.undo, "files": changed }),
        true,
        || {
            let verb = if args.undo { "restored" } else { "yanked" };
            changed
                .iter()
                .map(|name| format!("{verb} {name}"))
                .chain(changed.is_empty().then(|| "nothing changed".into()))
                .collect()
        },
    );
    Ok(true)
}
