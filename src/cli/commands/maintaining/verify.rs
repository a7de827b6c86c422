//! `nightwheel verify`

use nightwheel_channel::sign::PublicKey;
use nightwheel_channel::verify::{Problem, Verdict, verify};
use nightwheel_core::{Area, IndexScope, Key, Page};
use nightwheel_package::audit::Severity;
use nightwheel_store as store;
use serde_json::json;

use crate::api::Error;
use crate::cli::options::{self, Opened};
use crate::cli::report::reference::severity_word;
use crate::cli::session::{CommandResult, Session};
use crate::cli::tracks::{self, Printout};

const RECOVER_HINT: &str =
    "hint: `nightwheel recover --dry-run` shows how the channel can be repaired";
const RESTORE_HINT: &str = "hint: restore a file from a backup; \
    or `upload --force` its input again, with the same date and options; or `yank` it";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Check the channel at this URL, as its users see it
    #[arg(value_name = "URL")]
    url: Option<String>,
    /// Also read and hash every file
    #[arg(long)]
    deep: bool,
    /// First correct the record of any night that does not install, and render every page again
    #[arg(long, conflicts_with_all = ["url", "channel"])]
    repair: bool,
    #[command(flatten)]
    reading: options::Reading,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let source = args.reading.source(session, args.url.as_ref())?;
    let all = tracks::all(session, source.config.as_ref());
    tracks::each(session, &all, |track| {
        let opened = args.reading.open_track(session, &source, track)?;
        if tracks::is_new(track, &opened.channel)? {
            return Ok(Printout::of_new_track(true));
        }
        if let Some(config) = source.config.as_ref().filter(|_| args.repair) {
            let channel = session.open_for_maintenance(config, track)?.channel;
            channel.correct_completeness()?;
            channel.repair()?;
        }
        verify_channel(opened, args.deep)
    })
}

fn verify_channel(opened: Opened, deep: bool) -> Result<Printout, Error> {
    let Opened {
        mut channel,
        location,
        ..
    } = opened;
    // The ledger's own key proves nothing about an intruder, but it does reveal lost signatures.
    if !channel.trusts_a_key() {
        let named_key = channel.existing()?.ledger.public_key;
        if let Some(key) = named_key {
            channel = channel.trusting(PublicKey::from_base64(&key)?);
        }
    }
    let mut verdict = verify(&channel, deep)?;
    if let Some(url) = location.site() {
        let needs_other_index = channel.recent_snapshot()?.dependencies().is_none();
        for obstacle in store::obstacles_to_installing(url, needs_other_index) {
            verdict.problems.insert(Problem {
                severity: Severity::Warning,
                path: Page::index_root(IndexScope::All).key(),
                message: format!(
                    "does not suit every installer: {}; {}",
                    obstacle.what,
                    obstacle.hint.unwrap_or_default()
                ),
            });
        }
    }
    Ok(Printout::outcome(
        verdict.ok,
        json!(verdict),
        lines(&verdict),
    ))
}

fn lines(verdict: &Verdict) -> Vec<String> {
    let mut lines = Vec::new();
    for problem in &verdict.problems {
        let severity = severity_word(problem.severity);
        lines.push(format!(
            "{severity}: `{}` {}",
            problem.path, problem.message
        ));
    }
    let paths = || verdict.problems.iter().map(|problem| &problem.path);
    if paths().any(|path| path.area() == Some(Area::Files)) {
        lines.push(RESTORE_HINT.into());
    }
    if !verdict.ok && paths().any(|path| *path == Key::ledger() || path.record_digest().is_some()) {
        lines.push(RECOVER_HINT.into());
    }
    let Verdict {
        nights,
        files,
        pages,
        ..
    } = verdict;
    let word = if verdict.ok { "ok" } else { "NOT OK" };
    lines.push(format!(
        "{word}: {nights} nights, {files} files, {pages} pages"
    ));
    lines
}
