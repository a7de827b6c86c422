//! The last steps of `publish` and of `upload`, which concern the night as a whole.

use nightwheel_build::job::{RunContext, run_night_tests};
use nightwheel_build::plan::PublishRequest;
use nightwheel_channel::format::{Gap, GapKind, NightState};
use nightwheel_channel::{Mended, Publisher, UpcomingSiblings};
use nightwheel_core::describe;

use crate::context::Context;
use crate::dependencies;
use crate::error::Error;

/// How a night stands after a run.
#[derive(Debug, Clone, Default)]
pub struct NightResult {
    /// `None` if the channel does not have the night.
    pub state: Option<NightState>,
    pub gaps: Vec<Gap>,
    /// Whether this run ran a night test.
    pub was_tested: bool,
}

impl NightResult {
    /// Whether the night has failed for another reason than a job's outcome.
    pub(crate) fn has_failed_as_a_whole(&self) -> bool {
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
///
/// `request` is that of a `publish`.
pub(crate) fn finish_night(
    context: &Context,
    run: &RunContext,
    upcoming: &UpcomingSiblings,
    request: Option<&PublishRequest>,
) -> Result<NightResult, Error> {
    let channel = &context.channel;
    let night = run.night;
    let mut was_tested = false;
    if !context.cancel.is_cancelled() {
        let scratch = context.config.work.scratch().map_err(Error::WorkFolder)?;
        let publisher = Publisher::new(channel, night, upcoming, scratch.path().to_owned());
        match publisher.mend() {
            Ok(mended) => {
                for wheel in mended {
                    context.events.note(match wheel {
                        Mended::Version(name) => format!("published {name}, unchanged but for its version, so that the fix has every wheel"),
                        Mended::Requirements(name) => format!("published {name}, whose requirements name the siblings that the night now has"),
                    });
                }
            }
            // The night's gaps say what is left unresolved, and the next run tries again.
            Err(error) => context
                .events
                .warn(format!("a wheel was not mended: {}", describe(&error))),
        }
    }
    // The tests can take hours, and the files are ready now.
    dependencies::refresh_and_render(context, &[night])?;
    if !context.config.file.test.is_empty() && !context.cancel.is_cancelled() {
        was_tested = run_night_tests(run, request, &context.source_context())?;
        channel.render_after_commit()?;
    }
    context.link_tracks();

    let snapshot = channel.recent_snapshot()?;
    for warning in snapshot.stale_default_index(night)? {
        context.events.warn_about(&warning);
    }
    for warning in snapshot.stale_aliases(night)? {
        context.events.warn_about(&warning);
    }
    Ok(NightResult {
        state: snapshot.ledger.nights.get(&night).map(|entry| entry.state),
        gaps: snapshot.manifest_or_empty(night)?.gaps.clone(),
        was_tested,
    })
}
