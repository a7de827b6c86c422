//! `nightwheel remove`

use serde_json::json;

use crate::cli::session::{CommandResult, Exit, Session};
use crate::inspect::archive::base_name;
use crate::model::Pattern;
use crate::ops;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// File names, or patterns for them
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Why, which the night's page shows
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: String,
}

pub(in crate::cli) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.maintenance_context()?;
    let patterns = args.names.iter().map(|name| base_name(name).parse());
    let patterns: Vec<Pattern> = patterns.collect::<Result<_, _>>()?;
    let removed = ops::remove(&context, &patterns, &args.reason)?;
    session
        .out
        .outcome(&json!({ "removed": removed }), true, || {
            removed
                .iter()
                .map(|name| format!("removed {name}"))
                .collect()
        });
    Ok(Exit::Success)
}
