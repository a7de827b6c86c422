use serde_json::json;

use super::output::{or_dash, table};
use super::{Done, Session, options};
use crate::channel::site::Status;
use crate::model::{Clock, Night, Pattern, Span, SystemClock};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Exit with 1 if a last good night is older than this, such as 36h
    #[arg(long, value_name = "TIME")]
    max_age: Option<Span>,
    /// Only the jobs whose ids match
    #[arg(long = "job", value_name = "GLOB")]
    jobs: Vec<Pattern>,
    #[command(flatten)]
    reading: options::Reading,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let opened = args.reading.open(session, None)?;
    let snapshot = opened.channel.existing()?;
    let mut status = Status::of(&snapshot.ledger, snapshot.ledger.generation);
    status.targets.retain(|target| {
        args.jobs.is_empty() || args.jobs.iter().any(|pattern| pattern.matches(&target.id))
    });
    // A night is as old as its files, but a backfill does not make an old night young.
    let age = |night: Night| {
        let end = opened.zone().end_of(night);
        SystemClock.now()
            - snapshot
                .ledger
                .nights
                .get(&night)
                .map_or(end, |entry| entry.updated.min(end))
    };
    let too_old = |night: Option<Night>| {
        args.max_age
            .is_some_and(|limit| night.is_none_or(|night| age(night) > limit.delta()))
    };
    let stale: Vec<_> = status
        .targets
        .iter()
        .filter(|target| too_old(target.last_good))
        .map(|target| &target.id)
        .collect();
    let ok = stale.is_empty() && !(args.max_age.is_some() && status.targets.is_empty());
    let mut value = json!(status);
    (value["ok"], value["stale"]) = (json!(ok), json!(stale));
    session.out.result(&value, ok, || {
        let rows = status.targets.iter().map(|target| {
            let hours = target
                .last_good
                .map(|night| format!("{}h", age(night).num_hours().max(0)));
            [
                target.id.clone(),
                or_dash(target.last_good),
                or_dash(hours),
                if stale.contains(&&target.id) {
                    "too old".into()
                } else {
                    String::new()
                },
            ]
        });
        let mut lines = table(["job", "last good night", "age", ""], rows);
        lines.extend(status.nights.first().map(|night| {
            let yanked = snapshot.ledger.nights[&night.date].yanked;
            format!(
                "newest night: {}, {}{}",
                night.date,
                night.state,
                if yanked > 0 {
                    format!(", with {yanked} yanked")
                } else {
                    String::new()
                }
            )
        }));
        lines.push(format!(
            "last complete night: {}",
            or_dash(status.last_complete)
        ));
        lines
    });
    Ok(ok)
}
