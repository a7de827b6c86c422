use std::path::PathBuf;

use super::{Done, Session, options};
use crate::channel::Error;
use crate::model::Platform;
use crate::ops::client;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    choosing: options::Choosing,
    /// This night, or else the newest before it that has the file. Default: the newest
    #[arg(long)]
    date: Option<String>,
    /// Default: this machine's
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

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let opened = args.reading.open(session, None)?;
    let snapshot = opened.channel.existing()?;
    let night = args
        .date
        .as_ref()
        .map(|date| opened.night(date))
        .transpose()?
        .or_else(|| Some(snapshot.ledger.listed_nights().next_back()?.0));
    let mut wanted = args.choosing.wanted(args.platform)?;
    let files = wanted.settle(&snapshot)?;
    let depends_on_python = files.iter().any(|file| !file.name.kind().starts_with("py"));
    if args.platform.is_none() && depends_on_python {
        args.choosing.check_python_is_known(&wanted)?;
    }
    let file = files
        .iter()
        .find(|file| night.is_none_or(|night| file.date <= night));
    let file = file.ok_or_else(|| {
        Error::NoSuch(format!(
            "such file on that date or before; the first is of {}",
            files[files.len() - 1].date
        ))
    })?;
    if let Some(night) = night.filter(|night| *night != file.date) {
        session.events.warn(format!(
            "{night} has no such file; taking that of {}",
            file.date
        ));
    }
    let mut path = client::fetch(&opened.channel, file, &args.out, &session.cancel)?;
    if args.extract {
        path = client::unpack(&path, &file.name)?;
    }
    let shown = path.to_string_lossy();
    let value = serde_json::json!({ "path": shown, "name": file.name, "date": file.date, "sha256": file.sha256, "size": file.size, "commit": file.commit });
    session
        .out
        .result(&value, false, || vec![shown.to_string()]);
    Ok(true)
}
