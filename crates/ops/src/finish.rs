//! The last steps of `publish` and of `upload`, which concern the night as a whole.

use nightwheel_build::job::{NightRun, run_night_tests};
use nightwheel_channel as channel;
use nightwheel_channel::format::{Gap, GapKind, NightState};
use nightwheel_channel::publisher::Publisher;
use nightwheel_core::describe;

use crate::context::{Context, scratch};
use crate::dependencies;
use crate::diagnosis::changes_since_success;
use crate::error::Error;

/// How a night stands after a run.
#[derive(Debug, Clone, Default)]
pub struct NightStatus {
    /// `None` if the channel does not have the night.
    pub state: Option<NightState>,
    pub gaps: Vec<Gap>,
    /// Whether this run ran a night test.
    pub was_tested: bool,
}

impl NightStatus {
    /// Whether the night has failed for another reason than a job's outcome.
    pub fn has_failed_as_a_whole(&self) -> bool {
        self.state == Some(NightState::Failed)
            && self.gaps.iter().any(|gap| gap.kind != GapKind::Missing)
    }

    pub fn has_failed_test(&self) -> bool {
        self.gaps.iter().any(|gap| gap.kind == GapKind::TestFailed)
    }

    pub fn messages(&self) -> Vec<String> {
        self.gaps.iter().map(|gap| gap.message.clone()).collect()
    }
}

/// Mends the wheels' requirements, lists their dependencies, runs the night's tests if the rest is there, and renders the pages.
pub(super) fn finish_night(context: &Context, run: &NightRun) -> Result<NightStatus, Error> {
    let channel = &context.channel;
    let night = run.agenda.night;
    let mut was_tested = false;
    if !context.cancel.is_cancelled() {
        let scratch = scratch(&context.config)?;
        let publisher = Publisher::new(channel, night, run.upcoming, scratch.path().to_owned());
        match publisher.mend() {
            Ok(names) => {
                for name in names {
                    context.events.note(format!(
                        "published {name}, whose requirements name the siblings that the night now has"
                    ));
                }
            }
            // The night's gaps say what is left unresolved, and the next run tries again.
            Err(error) => context.events.warn(format!(
                "a wheel's requirements were not mended: {}",
                describe(&error)
            )),
        }
        if let Err(error) = diagnose(context, run) {
            context.events.warn(format!(
                "the builds' tools and changes were not recorded: {}",
                describe(&error)
            ));
        }
        dependencies::refresh(context, &[night]);
        if !context.config.file.test.is_empty() {
            // The tests can take hours, and the files are ready now.
            channel.render()?;
            was_tested = run_night_tests(run, &context.source_context())?;
        }
    }
    channel.render_after_commit()?;

    let snapshot = channel.recent_snapshot()?;
    Ok(NightStatus {
        state: snapshot.ledger.nights.get(&night).map(|entry| entry.state),
        gaps: snapshot.manifest_or_empty(night)?.gaps.clone(),
        was_tested,
    })
}

/// Records the tools that this run has built with, and what has changed for the night's failed jobs.
fn diagnose(context: &Context, run: &NightRun) -> Result<(), channel::Error> {
    if run.agenda.jobs.is_empty() {
        return Ok(());
    }
    let snapshot = context.channel.snapshot()?;
    let record = snapshot.manifest_or_empty(run.agenda.night)?;
    let tools = run.tools.of_jobs();
    let changes = changes_since_success(&snapshot, &record, &tools)?;
    if tools.is_empty() && changes == record.changes_since_success {
        return Ok(());
    }
    context
        .channel
        .record_diagnosis(run.agenda.night, &tools, &changes)
}
