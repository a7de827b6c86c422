//! Keeps many publishers from getting in each other's way. None of this is needed for correctness.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nightwheel_store::ETag;

use crate::format::Ledger;
use crate::read::handle::LastLedger;
use crate::{Channel, Error, Snapshot};

/// For how long a ledger that was read or written is still used where an older one does no harm.
const RECENT: Duration = Duration::from_secs(1);
/// A writer waits up to this many tries' time after a conflict. More would leave the store idle, and fewer would waste requests.
const USUAL_SLOTS: u32 = 5;
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// How often a writer looks whether a later one has rendered its pages, and how often it must find no progress to give up on that one.
const MAX_LOOKS: u32 = 30;
const MAX_IDLE_LOOKS: u32 = 4;

/// Returns a random pause, which grows for a writer that keeps losing. `try_time` is how long the try took that met the last conflict.
pub(crate) fn pause_after(conflicts: u32, try_time: Duration) -> Duration {
    let slots = conflicts.max(USUAL_SLOTS);
    (try_time.max(Duration::from_millis(10)) * slots)
        .min(MAX_PAUSE)
        .mul_f32(fastrand::f32())
}

impl Channel {
    pub(crate) fn remember(&self, ledger: &Ledger) {
        let mut last = self.last_ledger.lock();
        if last.as_ref().is_none_or(|it| {
            (it.ledger.generation, it.ledger.rendered) <= (ledger.generation, ledger.rendered)
        }) {
            *last = Some(LastLedger {
                ledger: ledger.clone(),
                time: Instant::now(),
            });
        }
    }

    /// Like [`Self::snapshot`], but with no request if this process has just read or written the ledger. No commit may build on it.
    pub fn recent_snapshot(&self) -> Result<Snapshot<'_>, Error> {
        if let Some(last) = self
            .last_ledger
            .lock()
            .as_ref()
            .filter(|it| it.time.elapsed() < RECENT)
        {
            return Ok(Snapshot {
                channel: self,
                ledger: last.ledger.clone(),
                // No object has this one, so a commit that did use it would meet a conflict.
                etag: Some(ETag("\"recent\"".into())),
            });
        }
        self.snapshot()
    }

    /// Like [`Self::open_for_writing`], for a caller that only plans its writes.
    pub(crate) fn recently_opened(&self) -> Result<Snapshot<'_>, Error> {
        match self.writable.get() {
            Some(()) => self.recent_snapshot(),
            None => self.open_for_writing(),
        }
    }

    /// If this process has met other writers, waits for one that has committed later to render `generation`, as that one must anyway.
    pub(crate) fn let_a_later_writer_render(&self, generation: u64) -> Result<(), Error> {
        let pause = Duration::from_millis(self.conflict_millis.swap(0, Ordering::Relaxed))
            .saturating_mul(2)
            .min(MAX_PAUSE);
        if pause.is_zero() {
            return Ok(());
        }
        let (mut newest, mut idle_looks) = (generation, 0);
        for _ in 0..MAX_LOOKS {
            self.clock.sleep(pause);
            let ledger = self.snapshot()?.ledger;
            idle_looks = if ledger.generation == newest {
                idle_looks + 1
            } else {
                0
            };
            newest = ledger.generation;
            if ledger.rendered >= generation || newest == generation || idle_looks == MAX_IDLE_LOOKS
            {
                break;
            }
        }
        Ok(())
    }
}
