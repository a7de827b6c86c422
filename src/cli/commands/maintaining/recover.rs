//! `nightwheel recover`

use nightwheel_channel::{Doubt, Fault, Recovery};
use nightwheel_core::TrackName;

use crate::cli::report::text::count;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show what is wrong and what would be restored, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.context()?;
    let policy = context.config.file.retention.clone().unwrap_or_default();
    let recovery = nightwheel_channel::verify::recover(&context.channel, &policy, args.dry_run)?;
    let tracks = nightwheel_ops::recover_tracks(&context, args.dry_run)?;
    let ok = !recovery
        .faults
        .iter()
        .any(|fault| matches!(fault, Fault::FileLost { .. }));
    let mut value = serde_json::json!(recovery);
    value["ok"] = ok.into();
    if !tracks.is_empty() {
        value["tracks"] = serde_json::json!(tracks);
    }
    let is_sound = recovery.faults.is_empty() && tracks.is_empty();
    session
        .out
        .outcome(&value, is_sound, || lines(&recovery, &tracks, args.dry_run));
    Ok(Exit::success_if(ok))
}

fn lines(recovery: &Recovery, tracks: &[TrackName], dry_run: bool) -> Vec<String> {
    let mut lines: Vec<String> = recovery
        .faults
        .iter()
        .map(|fault| format!("found: {}", describe_fault(fault)))
        .collect();
    lines.extend(
        tracks
            .iter()
            .map(|name| format!("found: the channel does not list its track `{name}`")),
    );
    // With no ledger at all, every file is restored, and the total below says so.
    if recovery
        .faults
        .iter()
        .any(|fault| matches!(fault, Fault::LedgerOld { .. } | Fault::FilesForgotten))
    {
        lines.extend(
            recovery
                .restored
                .iter()
                .map(|name| format!("listed again: {name}")),
        );
    }
    lines.extend(
        recovery
            .doubts
            .iter()
            .map(|doubt| format!("could not know: {}", describe_doubt(doubt))),
    );
    let verdict = match (recovery.faults.is_empty() && tracks.is_empty(), dry_run) {
        (true, _) => "nothing to recover",
        (false, true) => "would recover",
        (false, false) => "recovered",
    };
    lines.push(format!(
        "{verdict}: {}, {} ({} yanked), {}",
        count(recovery.nights, "night"),
        count(recovery.files, "file"),
        recovery.yanked,
        count(recovery.reserved, "reserved name"),
    ));
    lines
}

fn describe_fault(fault: &Fault) -> String {
    match fault {
        Fault::LedgerMissing => "`ledger.json` is missing".into(),
        Fault::LedgerDamaged => "`ledger.json` is damaged, or its signature is wrong".into(),
        Fault::LedgerOld {
            generation,
            reached,
        } => {
            format!(
                "`ledger.json` has generation {generation}, and the store has reached {reached}"
            )
        }
        Fault::FilesForgotten => "`ledger.json` lacks files that were published".into(),
        Fault::RecordLost { path } => format!("`{path}` is missing, damaged or unsigned"),
        Fault::FileLost { name, date } => format!(
            "`{name}` is gone, so it cannot stay listed; \
             `nightwheel upload --date {date}` of the same input brings it back"
        ),
        Fault::CompanionLost { path } | Fault::LogLost { path } => format!("`{path}` is missing"),
        Fault::PageWrong { path } => format!("`{path}` is not what the ledger says"),
    }
}

fn describe_doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::LedgerFields { after_generation } => format!(
            "any `keep`, `retire`, missed night or change of settings{}; repeat those that matter",
            if *after_generation == 0 {
                String::new()
            } else {
                format!(" after generation {after_generation}")
            }
        ),
        Doubt::KeptToBeSafe { date } => {
            format!(
                "whether {date} was kept, so it is; `nightwheel keep --undo {date}` lets it expire"
            )
        }
        Doubt::Unconfirmed { name } => {
            format!("whether the run that uploaded `{name}` finished; it is listed")
        }
        Doubt::FileDetails { name } => {
            format!("which job built `{name}`, what it needs, and which wheels it pins")
        }
        Doubt::OtherBytes { name, path } => {
            format!("why `{name}` has a second set of bytes, `{path}`; those stay unlisted")
        }
        Doubt::ReservedNames { project } => {
            format!("whether every pruned name of `{project}` is still reserved")
        }
    }
}
