//! Remembers that a store has had a ledger, so that the daemon does not start a new channel in an empty mount point.

use std::path::PathBuf;

use nightwheel_core::BestEffort;

use crate::context::Context;
use crate::error::Error;

/// A file in the work folder carries this across restarts, as after a reboot that left a volume unmounted.
#[derive(Default)]
pub(super) struct KnownStore {
    /// The marker of the store in which this process last saw a ledger. The work folder may be on the lost volume too.
    seen: parking_lot::Mutex<Option<PathBuf>>,
}

impl KnownStore {
    /// Fails if the store has no ledger, and had one before. Otherwise the context's channel refuses to lose its ledger from here on.
    pub(super) fn check(&self, context: &Context) -> Result<(), Error> {
        let address = context.config.store.address();
        let marker = context.config.work.ledger_marker(&address);
        let mut seen = self.seen.lock();
        let is_known = seen.as_ref() == Some(&marker);
        if context.channel.snapshot()?.ledger.generation > 0 {
            context.channel.require_ledger();
            if !is_known {
                context
                    .config
                    .work
                    .create()
                    .and_then(|()| fs_err::write(&marker, ""))
                    .best_effort("this process remembers it anyway");
                *seen = Some(marker);
            }
        } else if is_known || marker.exists() {
            return Err(Error::LedgerVanished(context.channel.store.to_string()));
        }
        Ok(())
    }
}
