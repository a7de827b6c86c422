//! `nightwheel yank`

use nightwheel_core::Night;
use nightwheel_ops::{self as ops, YankRequest};
use nightwheel_package::archive::base_name;
use serde_json::json;

use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Dates, file names, or patterns for file names. With both, the files of those dates that match
    #[arg(required_unless_present = "date", value_name = "DATE|FILE")]
    what: Vec<String>,
    /// The same as a date among the arguments
    #[arg(long)]
    date: Option<String>,
    /// The reason, which installers and the night's page show
    #[arg(long, conflicts_with = "undo")]
    reason: Option<String>,
    /// Take the yank back
    #[arg(long)]
    undo: bool,
}

fn looks_like_a_date(text: &str) -> bool {
    ["today", "yesterday"].contains(&text)
        || text.chars().all(|c| c.is_ascii_digit() || "-/".contains(c))
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.maintenance_context()?;
    let mut request = YankRequest {
        nights: Vec::new(),
        patterns: Vec::new(),
        reason: (!args.undo).then(|| args.reason.clone().unwrap_or_default()),
    };
    let (dates, names): (Vec<_>, Vec<_>) =
        args.what.iter().partition(|text| looks_like_a_date(text));
    for date in dates.into_iter().chain(&args.date) {
        request.nights.push(Night::resolve(date, context.today())?);
    }
    for name in names {
        request.patterns.push(base_name(name).parse()?);
    }
    let changed = ops::yank(&context, &request)?;

    let value = json!({ "yanked": !args.undo, "files": changed });
    session.out.outcome(&value, true, || {
        if changed.is_empty() {
            return vec!["nothing changed".into()];
        }
        let verb = if args.undo { "restored" } else { "yanked" };
        changed
            .iter()
            .map(|name| format!("{verb} {name}"))
            .collect()
    });
    Ok(Exit::Success)
}
