//! Runs a command on the main channel and then on every `[[track]]`, so that one's failure does not stop another.

use nightwheel_build::config::Config;
use nightwheel_build::plan::RequestError;
use nightwheel_channel::Channel;
use nightwheel_core::{Night, TrackName};
use nightwheel_ops as ops;
use serde_json::{Value, json};

use super::session::{CommandResult, Exit, Session};
use crate::api::Error;

/// What a command has to say about one channel.
pub(super) struct Printout {
    pub(super) ok: bool,
    pub(super) json: Value,
    pub(super) lines: Vec<String>,
    /// Whether the lines are what the user asked to see, so that `-q` does not drop them.
    pub(super) is_answer: bool,
}

impl Printout {
    /// Says how some work went.
    pub(super) fn outcome(ok: bool, json: Value, lines: Vec<String>) -> Self {
        Self {
            ok,
            json,
            lines,
            is_answer: false,
        }
    }

    /// Stands for a channel that has no ledger yet.
    pub(super) fn of_new_track(ok: bool) -> Self {
        let lines = vec!["nothing has been published to this channel yet".to_owned()];
        Self::outcome(ok, json!({ "ok": ok, "published": false }), lines)
    }
}

/// How a command went on all its channels.
pub(super) struct Summary {
    pub(super) exit: Exit,
    /// The main channel's result, with those of the tracks in the list `tracks`.
    pub(super) json: Value,
}

impl Summary {
    /// Prints the JSON, if that is asked for. The text has been printed already.
    pub(super) fn finish(self, session: &Session) -> Exit {
        if session.out.json && self.exit != Exit::Refused {
            session.out.write_json(&self.json);
        }
        self.exit
    }
}

/// Returns the channels that a command is for: that of `--track`, or else the main one and every `[[track]]`.
pub(super) fn all(session: &Session, config: Option<&Config>) -> Vec<TrackName> {
    let others = config.filter(|_| session.track.is_none());
    let mut tracks = vec![session.chosen_track()];
    tracks.extend(others.into_iter().flat_map(Config::track_names).cloned());
    tracks
}

/// Like [`all`], for a command that builds. Unless it is named, a track must be due on `night`.
pub(super) fn due(session: &Session, config: &Config, night: Night) -> Vec<TrackName> {
    let is_due = |name: &TrackName| {
        config.track_table(name).is_none_or(|table| {
            let cron = table.schedule.cron.as_ref();
            table.is_built() && cron.is_none_or(|cron| cron.fires_on(night))
        })
    };
    let mut tracks = all(session, Some(config));
    tracks.retain(|name| session.track.is_some() || is_due(name));
    tracks
}

/// Whether `channel` is that of a `[[track]]` to which nothing has been published yet.
pub(super) fn is_new(track: &TrackName, channel: &Channel) -> Result<bool, Error> {
    Ok(!track.is_main() && !channel.snapshot()?.has_ledger() && !channel.has_traces_of_a_ledger())
}

/// A track with recipes of its own need not have the jobs that `--job` names, unless `--track` names it too.
pub(super) fn unless_job_is_elsewhere(
    result: Result<Printout, ops::Error>,
    session: &Session,
    track: &TrackName,
) -> Result<Printout, ops::Error> {
    match result {
        Err(error @ ops::Error::Request(RequestError::NoSuchJob { .. }))
            if session.track.is_none() && !track.is_main() =>
        {
            let lines = vec![error.to_string()];
            Ok(Printout::outcome(true, json!({ "jobs": [] }), lines))
        }
        other => other,
    }
}

/// Calls `work` for each of the `tracks`, and prints its text at once. With only one, an error ends the command as it would with none.
pub(super) fn summarise(
    session: &Session,
    tracks: &[TrackName],
    mut work: impl FnMut(&TrackName) -> Result<Printout, Error>,
) -> Result<Summary, Error> {
    let mut exits = Vec::new();
    let mut results = Vec::new();
    for track in tracks {
        if !results.is_empty() && session.cancel.is_cancelled() {
            break;
        }
        let is_listed = !results.is_empty();
        let mut json = match work(track) {
            Ok(printout) => {
                exits.push(Exit::success_if(printout.ok));
                let heading = [String::new(), format!("track {track}:")];
                let heading = heading.into_iter().filter(|_| is_listed);
                let is_dispensable = printout.ok && !printout.is_answer;
                session
                    .out
                    .text(is_dispensable, heading.chain(printout.lines));
                printout.json
            }
            Err(error) if tracks.len() == 1 => return Err(error),
            Err(error) => {
                exits.push(session.report(&error, Some(track)));
                json!({ "ok": false, "error": error.explain().to_text() })
            }
        };
        if is_listed {
            json["name"] = json!(track);
        }
        results.push(json);
    }

    let exit = match exits[..] {
        [first, ..] if exits.iter().all(|exit| *exit == first) => first,
        _ => Exit::Failure,
    };
    let mut results = results.into_iter();
    let mut json = results.next().unwrap_or_default();
    if tracks.len() > 1 {
        json["ok"] = (exit == Exit::Success).into();
        json["tracks"] = results.collect();
    }
    Ok(Summary { exit, json })
}

/// Like [`summarise`], for a command that then has nothing more to do.
pub(super) fn each(
    session: &Session,
    tracks: &[TrackName],
    work: impl FnMut(&TrackName) -> Result<Printout, Error>,
) -> CommandResult {
    Ok(summarise(session, tracks, work)?.finish(session))
}
