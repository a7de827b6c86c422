//! `nightwheel bisect`

use nightwheel_ops::client::{self, Bisect};

use crate::cli::options;
use crate::cli::report::text::commits;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    choosing: options::Choosing,
    /// A night on which the command succeeds, or the hash of such a commit
    #[arg(long, value_name = "DATE|REV")]
    good: String,
    /// A later night or commit on which it fails
    #[arg(long, value_name = "DATE|REV")]
    bad: String,
    /// Also install this with each wheel, such as pytest
    #[arg(long, value_name = "REQUIREMENT")]
    with: Vec<String>,
    /// Run the command on those two nights first. Otherwise each is run last, if the result rests on it
    #[arg(long)]
    check_ends: bool,
    #[command(flatten)]
    reading: options::Reading,
    /// The command to try. It exits with 0 on a good night, 125 to skip one, and anything else on a bad one
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let opened = args.reading.open(session)?;
    let mut wanted = args.choosing.wanted(None)?;
    // Unlike `download`, this takes a wheel where there is one.
    let wheel = client::Wanted {
        wheel: Some(true),
        ..wanted.clone()
    }
    .settle(&opened.channel.existing()?, None);
    wanted.wheel = wanted
        .wheel
        .or(Some(!matches!(wheel, Err(client::Error::Failed { .. }))));
    args.choosing.check_python_is_known(&wanted)?;
    let good = opened.point(&args.good)?;
    let bad = opened.point(&args.bad)?;
    session.signals.stop_gracefully()?;
    let request = Bisect {
        good,
        bad,
        wanted,
        python: &args.choosing.python,
        command: &args.command,
        versions: args.choosing.project.as_ref(),
        with: &args.with,
        check_ends: args.check_ends,
    };
    let found = client::bisect(&opened.channel, &request, &session.cancel)?;
    session.out.answer(&found, || {
        let mut lines = vec![
            format!("first bad night: {}", found.first_bad),
            format!("last good night: {}", found.last_good),
        ];
        let mut skipped = Vec::from_iter(found.skipped.iter().map(ToString::to_string));
        if let (true, Some(good), Some(bad)) =
            (found.by_commit, &found.good_commit, &found.bad_commit)
        {
            lines = vec![
                format!("first bad commit: {bad}, of {}", found.first_bad),
                format!("last good commit: {good}, of {}", found.last_good),
            ];
            skipped = found
                .skipped_commits
                .iter()
                .map(ToString::to_string)
                .collect();
        }
        lines.extend(
            skipped
                .iter()
                .map(|it| format!("skipped between them: {it}")),
        );
        if let (Some(good), Some(bad)) = (&found.good_commit, &found.bad_commit) {
            lines.push(format!("commits: {good}..{bad}"));
        }
        lines.extend(commits(&found.history));
        lines
    });
    Ok(Exit::Success)
}
