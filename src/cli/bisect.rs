use super::output::commits;
use super::{Done, Session, options};
use crate::ops::client::{self, Bisect};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    choosing: options::Choosing,
    /// A night on which the command succeeds
    #[arg(long, value_name = "DATE")]
    good: String,
    /// A later night on which it fails
    #[arg(long, value_name = "DATE")]
    bad: String,
    /// First run the command on those two nights as well
    #[arg(long)]
    check_ends: bool,
    #[command(flatten)]
    reading: options::Reading,
    /// Exits with 0 on a good night, 125 to skip one, and anything else on a bad one
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let opened = args.reading.open(session, None)?;
    let mut wanted = args.choosing.wanted(None)?;
    // Unlike `download`, this takes a wheel where there is one.
    let wheel = client::Wanted {
        wheel: Some(true),
        ..wanted.clone()
    }
    .settle(&opened.channel.existing()?);
    wanted.wheel = wanted
        .wheel
        .or(Some(!matches!(wheel, Err(client::Error::Failed { .. }))));
    args.choosing.check_python_is_known(&wanted)?;
    let (good, bad) = (opened.night(&args.good)?, opened.night(&args.bad)?);
    session.signals.stop_gracefully()?;
    let request = Bisect {
        good,
        bad,
        wanted,
        python: &args.choosing.python,
        command: &args.command,
        check_ends: args.check_ends,
    };
    let found = client::bisect(&opened.channel, &request, &session.cancel)?;
    session.out.result(&found, false, || {
        let mut lines = vec![
            format!("first bad night: {}", found.first_bad),
            format!("last good night: {}", found.last_good),
        ];
        lines.extend(
            found
                .skipped
                .iter()
                .map(|night| format!("skipped between them: {night}")),
        );
        lines.extend(
            found
                .good_commit
                .as_ref()
                .zip(found.bad_commit.as_ref())
                .map(|(good, bad)| format!("commits: {good}..{bad}")),
        );
        lines.extend(commits(&found.commits));
        lines
    });
    Ok(true)
}
