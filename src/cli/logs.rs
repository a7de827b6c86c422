use super::{Done, Session, Stop, options};
use crate::channel::Error;
use crate::model::{Attempt, Manifest, Pattern};
use crate::project::nearest;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The job's id, a check as RECIPE.CHECK, or a pattern that matches one
    job: Pattern,
    /// Default: the newest night on which the job ran
    #[arg(long)]
    date: Option<String>,
    #[command(flatten)]
    reading: options::Reading,
}

fn last_attempts(manifest: &Manifest) -> impl Iterator<Item = (String, &Attempt)> {
    let checks = manifest
        .checks
        .iter()
        .map(|check| (format!("{}.{}", check.recipe, check.name), &check.attempt));
    manifest
        .jobs
        .iter()
        .filter_map(|job| Some((job.id.to_string(), job.attempts.last()?)))
        .chain(checks)
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let opened = args.reading.open(session, None)?;
    let snapshot = opened.channel.existing()?;
    let nights: Vec<_> = match &args.date {
        Some(date) => vec![opened.night(date)?],
        None => snapshot
            .ledger
            .listed_nights()
            .rev()
            .map(|(night, _)| night)
            .take(31)
            .collect(),
    };
    for night in nights {
        let manifest = snapshot.listed_manifest(night)?;
        let found: Vec<_> = last_attempts(&manifest)
            .filter(|(id, _)| args.job.matches(id))
            .collect();
        let (id, attempt) = match &found[..] {
            [] => continue,
            [one] => one,
            _ => {
                return Err(Stop::usage(
                    format!("`{}` matches several jobs", args.job),
                    &format!(
                        "name one of {}",
                        Vec::from_iter(found.iter().map(|(id, _)| id.as_str())).join(", ")
                    ),
                ));
            }
        };
        let log = attempt
            .log
            .as_ref()
            .map(|key| opened.channel.store.get_required(key))
            .transpose()?;
        let text = log.map_or_else(
            || format!("{}\n", attempt.error.as_deref().unwrap_or("it has no log")),
            |bytes| String::from_utf8_lossy(&bytes).into_owned(),
        );
        let value = serde_json::json!({ "job": id, "date": night, "outcome": attempt.outcome, "log": text });
        session.out.result(&value, false, || {
            console::strip_ansi_codes(&text)
                .lines()
                .map(|line| line.rsplit('\r').next().unwrap_or(line).to_owned())
                .collect()
        });
        return Ok(true);
    }
    let ids = || snapshot.ledger.targets.keys().map(String::as_str);
    let like = nearest(args.job.as_str(), ids())
        .or_else(|| ids().find(|id| id.contains(args.job.as_str())))
        .filter(|id| *id != args.job.as_str());
    Err(Error::NoSuch(format!(
        "log of `{}`{}",
        args.job,
        like.map(|id| format!("; did you mean `{id}`?"))
            .unwrap_or_default()
    ))
    .into())
}
