use super::{Done, Session};
use crate::model::Night;
use crate::ops;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The night
    date: String,
    /// Let the night expire again
    #[arg(long)]
    undo: bool,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let context = session.writer()?;
    let night = Night::resolve(&args.date, ops::today(&context.config))?;
    context.channel.keep(night, !args.undo)?;
    context.channel.render()?;
    let value = serde_json::json!({ "date": night, "kept": !args.undo });
    session.out.result(&value, true, || {
        vec![format!(
            "{night} {}",
            if args.undo { "may expire" } else { "is kept" }
        )]
    });
    Ok(true)
}
