//! Keeps two machines from running the same job at the same time.

use std::time::Duration;

use nightwheel_channel::format::Manifest;
use nightwheel_channel::{Claim, Lease, SharedNight};
use nightwheel_core::JobId;

use super::{JobError, NightRun};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(20);

/// Waits until no other machine holds the lease on `id`, and takes it.
///
/// Returns `None` if `is_done` finds in the night's manifest that the work has been done by then.
/// `before_waiting` is called once, if there is any waiting to do. Until then the manifest may come from `shared`.
pub(super) fn claim(
    run: &NightRun,
    mut shared: Option<&SharedNight>,
    id: &JobId,
    is_done: Option<&dyn Fn(&Manifest) -> bool>,
    before_waiting: impl FnOnce(),
) -> Result<Option<Lease>, JobError> {
    let mut before_waiting = Some(before_waiting);
    let mut pause = FIRST_PAUSE;
    loop {
        let claim = run
            .channel
            .claim(run.night(), id, run.config.file.store.lease)?;
        if let Some(is_done) = is_done
            && let Some(manifest) = match shared.take() {
                Some(shared) => shared.snapshot()?.manifest(run.night())?,
                None => run.channel.snapshot()?.manifest(run.night())?,
            }
            && is_done(&manifest)
        {
            return Ok(None);
        }
        let host = match claim {
            Claim::Ours(lease) => return Ok(Some(lease)),
            Claim::Taken(host) => host,
        };
        if let Some(before_waiting) = before_waiting.take() {
            run.events
                .note(format!("{id} is being built on {host}; waiting for it"));
            before_waiting();
        }
        run.sleep(pause)?;
        pause = pause.mul_f32(1.2).min(MAX_PAUSE);
    }
}
