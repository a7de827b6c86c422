//! `nightwheel prune`

use nightwheel_core::{ByteSize, Span};

use crate::cli::report::text::table;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The grace period for this run. `0s` deletes unlisted files at once, as for a full disk
    #[arg(long, value_name = "TIME")]
    grace: Option<Span>,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.maintenance_context()?;
    let mut policy = context.config.file.retention.clone().unwrap_or_default();
    policy.grace = args.grace.unwrap_or(policy.grace);
    let pruned = context.channel.prune(&policy, &[], args.dry_run)?;
    session.out.outcome(&pruned, true, || {
        let rows = pruned.unlisted.iter().map(|night| {
            [
                night.date.to_string(),
                night.files.len().to_string(),
                ByteSize(night.bytes).to_string(),
                night.spared.len().to_string(),
            ]
        });
        let mut lines = if pruned.unlisted.is_empty() {
            Vec::new()
        } else {
            table(["night", "files unlisted", "size", "files spared"], rows)
        };
        if policy.nights.is_none() {
            lines.push("`retention.nights` is not set, so every night is kept".into());
        }
        let verb = if args.dry_run { "would be" } else { "were" };
        lines.push(format!(
            "{} nights {verb} pruned; their files are deleted after {}",
            pruned.unlisted.len(),
            policy.grace.in_words()
        ));
        lines.push(format!(
            "{} objects past their grace period and {} leftovers {verb} deleted",
            pruned.deleted, pruned.swept
        ));
        lines
    });
    Ok(Exit::Success)
}
