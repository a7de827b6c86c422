//! `nightwheel prune`

use nightwheel_channel::format::Retention;
use nightwheel_channel::{self as channel, Pruned};
use nightwheel_core::{ByteSize, Span};
use nightwheel_ops::{self as ops, Context};
use serde_json::json;

use crate::api::Error;
use crate::cli::report::text::table;
use crate::cli::session::{CommandResult, Session};
use crate::cli::tracks::{self, Printout};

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
    let config = session.config()?;
    tracks::each(session, &tracks::all(session, Some(&config)), |track| {
        let context = session.open_for_maintenance(&config, track)?;
        if !context.config.is_preview() && tracks::is_new(track, &context.channel)? {
            return Ok(Printout::of_new_track(true));
        }
        prune(&context, args)
    })
}

fn prune(context: &Context, args: &Args) -> Result<Printout, Error> {
    let mut policy = context.config.file.retention.clone().unwrap_or_default();
    policy.grace = args.grace.unwrap_or(policy.grace);
    let page_delay = context.channel.store.page_delay();
    policy.grace = policy.grace.max(Span::seconds(page_delay.as_secs()));
    let previews = ops::delete_expired_previews(context, args.dry_run);
    let verb = if args.dry_run { "would be" } else { "were" };
    let is_gone = context.config.is_preview() && previews.as_ref().is_ok_and(|it| !it.is_empty());
    let (mut value, mut lines) = if is_gone {
        (json!(Pruned::default()), Vec::new())
    } else {
        let pruned = match context.channel.prune(&policy, &[], args.dry_run) {
            // A store may have nothing but previews.
            Err(channel::Error::NoLedger(_)) if context.has_only_previews()? => Pruned::default(),
            other => other?,
        };
        (json!(pruned), lines(&pruned, &policy, verb))
    };
    let previews = previews?;
    if !previews.is_empty() {
        value["previews"] = json!(previews);
        let names = Vec::from_iter(previews.iter().map(ToString::to_string));
        let names = names.join(", ");
        lines.push(if page_delay.is_zero() {
            format!("these previews have expired, and {verb} deleted: {names}")
        } else {
            format!(
                "these previews have expired, and their pages {verb} deleted: {names}; their files go in the first run that is {} later",
                Span::seconds(page_delay.as_secs()).in_words()
            )
        });
    }
    Ok(Printout::outcome(true, value, lines))
}

fn lines(pruned: &Pruned, policy: &Retention, verb: &str) -> Vec<String> {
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
}
