//! Tells an operator what a yank or a removal has done to the channel's nights.

use nightwheel_channel::format::{Ledger, NightState};
use nightwheel_core::Night;

use crate::warning::Warning;
use crate::{Context, Error};

/// Warns of each night that was complete in `before` and is not now, other than the `obvious` ones.
pub(super) fn warn_of_broken_nights(
    context: &Context,
    before: &Ledger,
    obvious: &[Night],
) -> Result<(), Error> {
    let snapshot = context.channel.recent_snapshot()?;
    for (night, entry) in snapshot
        .ledger
        .listed_nights()
        .filter(|(night, _)| !obvious.contains(night))
    {
        let was_complete = before
            .nights
            .get(&night)
            .is_some_and(|it| it.state == NightState::Complete);
        if was_complete
            && entry.state != NightState::Complete
            && let Some(gap) = snapshot.manifest_or_empty(night)?.gaps.first()
        {
            let why = gap.message.clone();
            context
                .events
                .warn_about(&Warning::NoLongerComplete { night, why });
        }
    }
    Ok(())
}
