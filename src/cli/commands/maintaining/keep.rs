//! `nightwheel keep`

use nightwheel_core::Night;

use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The night
    date: String,
    /// Let the night expire again
    #[arg(long)]
    undo: bool,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.maintenance_context()?;
    let night = Night::resolve(&args.date, context.today())?;
    context.channel.keep(night, !args.undo)?;
    context.channel.render()?;
    let value = serde_json::json!({ "date": night, "kept": !args.undo });
    session.out.outcome(&value, true, || {
        vec![format!(
            "{night} {}",
            if args.undo { "may expire" } else { "is kept" }
        )]
    });
    Ok(Exit::Success)
}
