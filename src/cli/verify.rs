use super::{Done, Session, options};
use crate::channel::sign::PublicKey;
use crate::inspect::audit::Severity;
use crate::model::Key;

const RECOVER: &str = "hint: `nightwheel recover --dry-run` shows how the channel can be mended";

const RESTORE: &str = "hint: restore a file from a backup; \
    or `upload --force` its input again, with the same date and options; or `yank` it";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Check the channel at this URL, as its users see it
    #[arg(value_name = "URL")]
    url: Option<String>,
    /// Also read and hash every file
    #[arg(long)]
    deep: bool,
    /// First render every page again from the ledger
    #[arg(long, conflicts_with_all = ["url", "channel"])]
    repair: bool,
    #[command(flatten)]
    reading: options::Reading,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    if args.repair {
        session.writer()?.channel.repair()?;
    }
    let mut channel = args.reading.open(session, args.url.as_ref())?.channel;
    // The ledger's own key proves nothing about an intruder, but it shows lost signatures.
    if channel.trusted.is_none() {
        channel.trusted = channel
            .existing()?
            .ledger
            .public_key
            .as_deref()
            .map(PublicKey::from_base64)
            .transpose()?;
    }
    let verdict = crate::channel::verify::verify(&channel, args.deep)?;
    session.out.result(&verdict, verdict.ok, || {
        let label = |severity| {
            if severity == Severity::Error {
                "error"
            } else {
                "warning"
            }
        };
        let mut lines: Vec<_> = verdict
            .problems
            .iter()
            .map(|problem| {
                format!(
                    "{}: `{}` {}",
                    label(problem.severity),
                    problem.path,
                    problem.message
                )
            })
            .collect();
        if verdict
            .problems
            .iter()
            .any(|problem| problem.path.as_str().starts_with("files/"))
        {
            lines.push(RESTORE.into());
        }
        if !verdict.ok
            && verdict.problems.iter().any(|problem| {
                problem.path == Key::ledger() || problem.path.record_digest().is_some()
            })
        {
            lines.push(RECOVER.into());
        }
        lines.push(format!(
            "{}: {} nights, {} files, {} pages",
            if verdict.ok { "ok" } else { "NOT OK" },
            verdict.nights,
            verdict.files,
            verdict.pages
        ));
        lines
    });
    Ok(verdict.ok)
}
