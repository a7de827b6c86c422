//! `nightwheel publish`

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::num::NonZeroU32;

use nightwheel_build::plan::PublishRequest;
use nightwheel_core::{Night, TrackName};
use nightwheel_ops::{self as ops, Context};
use serde_json::json;

use crate::api::{Error, ErrorKind};
use crate::cli::options;
use crate::cli::report::night::{agenda_lines, preview_lines, report_lines};
use crate::cli::report::text::gaps;
use crate::cli::session::{CommandResult, Exit, Session};
use crate::cli::shutdown::publish_within_deadline;
use crate::cli::tracks::{self, Printout};

const DATE_HELP: &str = "The night: 2026-12-20, 20261220, 2026/12/20, today, yesterday, or a range \
                         such as 2026-12-01..2026-12-07. Default: today, in the schedule's time zone";

#[derive(clap::Args)]
#[command(mut_arg("date", |date| date.help(DATE_HELP)))]
pub(crate) struct Args {
    #[command(flatten)]
    date: options::Date,
    #[command(flatten)]
    jobs: options::Jobs,
    #[command(flatten)]
    expiry: options::Expiry,
    /// Build finished jobs again. Files whose bytes differ get the next build number
    #[arg(long)]
    force: bool,
    /// Like `--force`, under a version that `pip install -U` moves to: the night's, with `+fix.N`
    #[arg(long, value_name = "N")]
    fix: Option<NonZeroU32>,
    /// Show what would be done, and write nothing to the store
    #[arg(long)]
    dry_run: bool,
    /// With --here: run one job, RECIPE.CHECK or night.TEST, and nothing that it waits for, except an unpublished build that it lacks. For a CI machine of its platform. A track's is TRACK/ID
    #[arg(long, value_name = "ID", requires = "here", conflicts_with_all = ["patterns", "close"])]
    only: Option<String>,
    /// Build nothing, and mark the jobs that never reported as failed. For the last step of a CI workflow
    #[arg(long, conflicts_with_all = ["force", "fix", "patterns", "dry_run"])]
    close: bool,
}

impl Args {
    /// Returns the track that `--only` names, if it does, and the id of what it is to run.
    fn only(&self, session: &Session) -> Result<(Option<TrackName>, Option<String>), Error> {
        let Some((track, id)) = self.only.as_ref().and_then(|it| it.split_once('/')) else {
            return Ok((None, self.only.clone()));
        };
        let track: TrackName = track.parse()?;
        if session.track.as_ref().is_some_and(|named| *named != track) {
            return Err(Error::usage(
                "`--only` and `--track` name different tracks",
                "leave `--track` out",
            ));
        }
        Ok((Some(track), Some(id.to_owned())))
    }

    /// Whether the options speak of one channel's commit or files, so that they must not reach another.
    fn is_for_one_channel(&self) -> bool {
        self.jobs.names_commit()
            || self.force
            || self.fix.is_some()
            || self.only.is_some()
            || self.expiry.is_given()
    }
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let config = session.config()?;
    let nights = Night::resolve_range(args.date.text(), ops::today(&config))?;
    let (track_of_only, only) = args.only(session)?;
    let one_track = args
        .is_for_one_channel()
        .then(|| track_of_only.unwrap_or_else(|| session.chosen_track()));
    let has_left_tracks = session.track.is_none() && !config.file.track.is_empty();
    if one_track.is_some() && only.is_none() && has_left_tracks {
        session
            .events
            .note("with these options only the main channel is published; `--track` names another");
    }
    session.signals.stop_gracefully()?;

    let mut contexts = BTreeMap::new();
    let mut ok = true;
    let mut results = Vec::new();
    for &night in nights.iter().take_while(|_| !session.cancel.is_cancelled()) {
        let request = PublishRequest {
            force: args.force || args.fix.is_some(),
            fix: args.fix,
            only: only.clone(),
            close: args.close,
            spare: nights.clone(),
            ..args.jobs.request(night)?
        };
        let tracks = match &one_track {
            Some(track) => vec![track.clone()],
            None => tracks::due(session, &config, night),
        };
        let summary = tracks::summarise(session, &tracks, |track| {
            let context = match contexts.entry(track.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    slot.insert(session.open(&config, track, args.expiry.lifetime())?)
                }
            };
            if tracks.len() > 1 && !track.is_main() && !args.dry_run {
                session.events.note(format!("starting the track `{track}`"));
            }
            let result = run_night(session, context, &request, args.dry_run);
            Ok(tracks::unless_job_is_elsewhere(result, session, track)?)
        });
        match summary {
            Ok(summary) if nights.len() == 1 => {
                let exit = summary.finish(session);
                let was_stopped = session.cancel.is_cancelled();
                return Ok(if was_stopped { Exit::Failure } else { exit });
            }
            Ok(summary) if summary.exit == Exit::Refused && results.is_empty() => {
                return Ok(Exit::Refused);
            }
            Ok(summary) => {
                ok &= summary.exit == Exit::Success;
                results.push(summary.json);
            }
            Err(error)
                if nights.len() == 1
                    || (error.kind() == ErrorKind::Usage && results.is_empty()) =>
            {
                return Err(error);
            }
            // One bad night does not stop the rest of a range.
            Err(error) => {
                session.report(&error, tracks.first());
                ok = false;
            }
        }
    }
    // The JSON of a range is one array.
    if session.out.json && nights.len() > 1 {
        session.out.write_json(&results);
    }
    Ok(Exit::success_if(ok && !session.cancel.is_cancelled()))
}

fn run_night(
    session: &Session,
    context: &Context,
    request: &PublishRequest,
    dry_run: bool,
) -> Result<Printout, ops::Error> {
    // Loading the recipes and running the night each have the whole time limit.
    let mut deadline = session.cancel.with_deadline(context.deadline());
    let result = ops::load_plan(&context.config, request.night, &deadline).and_then(|plan| {
        if dry_run {
            let agenda = ops::dry_run(context, &plan, request)?;
            return Ok(Printout::outcome(
                true,
                json!(agenda),
                agenda_lines(&agenda),
            ));
        }
        deadline = session.cancel.with_deadline(context.deadline());
        let report = publish_within_deadline(context, &plan, request)?;
        session.show_failures(&report);
        let is_check_or_night_test = request.only.is_some() && report.jobs.is_empty();
        let table = if is_check_or_night_test {
            Vec::new()
        } else {
            report_lines(&report)
        };
        let mut lines = [table, gaps(report.date, &report.gaps)].concat();
        lines.extend(report.preview.iter().flat_map(preview_lines));
        Ok(Printout::outcome(report.ok, json!(report), lines))
    });
    if let Err(error) = &result {
        if !dry_run && error.needs_notice() {
            ops::announce_error(context, request.night, error, &deadline);
        }
        if deadline.deadline_passed() {
            session.events.error("the night's deadline passed");
        }
    }
    result
}
