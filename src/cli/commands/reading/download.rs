//! `nightwheel download`

use std::path::PathBuf;

use nightwheel_channel as channel;
use nightwheel_channel::format::Listed;
use nightwheel_core::{Platform, Requirement, Revision};
use nightwheel_ops::client;

use crate::api::Error;
use crate::cli::options::{self, Opened};
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    choosing: options::Choosing,
    /// This night, or else the newest before it that has the file. Default: the newest
    #[arg(long)]
    date: Option<String>,
    /// The file that was built from this commit
    #[arg(long, value_name = "REV", conflicts_with = "date")]
    commit: Option<Revision>,
    /// The platform. Default: this machine's
    #[arg(long)]
    platform: Option<Platform>,
    /// Also unpack it
    #[arg(long)]
    extract: bool,
    /// Where to put it
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    #[command(flatten)]
    reading: options::Reading,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let opened = args.reading.open(session)?;
    let file = &match &args.commit {
        Some(commit) => file_of_commit(session, args, &opened, commit)?,
        None => file_of_night(session, args, &opened)?,
    };
    let mut path = client::fetch(&opened.channel, file, &args.out, &session.cancel)?;
    if args.extract {
        path = client::unpack(&path, &file.name)?;
    }
    let shown = path.to_string_lossy();
    let value = serde_json::json!({
        "path": shown,
        "name": file.name,
        "date": file.date,
        "sha256": file.sha256,
        "size": file.size,
        "commit": file.commit,
    });
    session.out.answer(&value, || vec![shown.to_string()]);
    Ok(Exit::Success)
}

fn file_of_commit(
    session: &Session,
    args: &Args,
    opened: &Opened,
    commit: &Revision,
) -> Result<Listed, Error> {
    let mut wanted = args.choosing.wanted(args.platform)?;
    let range = args.choosing.project.as_ref();
    let file = wanted.file_of_commit(&opened.channel.existing()?, range, commit)?;
    if args.platform.is_none() && client::depends_on_python(&file) {
        args.choosing.check_python_is_known(&wanted)?;
    }
    if let Some(reason) = &file.yanked {
        let warning = format!("`{}` is yanked: {reason}", file.name);
        session.events.warn(warning.trim_end_matches([':', ' ']));
    }
    Ok(file)
}

fn file_of_night(session: &Session, args: &Args, opened: &Opened) -> Result<Listed, Error> {
    let snapshot = opened.channel.existing()?;
    let night = match &args.date {
        Some(date) => Some(opened.night(date)?),
        None => snapshot
            .ledger
            .listed_nights()
            .next_back()
            .map(|(newest, _)| newest),
    };
    let mut wanted = args.choosing.wanted(args.platform)?;
    let files = wanted.settle(&snapshot, args.choosing.project.as_ref())?;
    if args.platform.is_none() && files.iter().any(client::depends_on_python) {
        args.choosing.check_python_is_known(&wanted)?;
    }
    let file = wanted.choose(&snapshot, &files, night.filter(|_| args.date.is_some()))?;
    let file = file.ok_or_else(|| {
        channel::Error::NoSuch(format!(
            "such file on that date or before; the first is of {}",
            files[files.len() - 1].date
        ))
    })?;
    // Whoever names an older version does not expect the newest night.
    let names_version = args
        .choosing
        .project
        .as_ref()
        .is_some_and(Requirement::has_range);
    if let Some(night) =
        night.filter(|night| *night != file.date && (args.date.is_some() || !names_version))
    {
        let lack = if files.iter().any(|it| it.date == night) {
            "has only a lower version, or one that does not install"
        } else {
            "has no such file"
        };
        session
            .events
            .warn(format!("{night} {lack}; taking that of {}", file.date));
    }
    Ok(file.clone())
}
