//! Refuses a signed ledger that is older than one which this user has already seen.
//!
//! An old ledger still has a valid signature, so only a reader who remembers a later one, in a local file, can tell.

use super::seen::Generations;
use std::sync::atomic::Ordering;

use nightwheel_core::Key;

use super::ledger_file::LedgerFile;
use crate::{Channel, Error};

impl Channel {
    /// Returns what this user has seen of the channel so far.
    pub(crate) fn seen_generations(&self) -> Generations {
        let Some(seen) = &self.seen else {
            return Generations::new();
        };
        seen.read().unwrap_or_else(|error| {
            self.warn_of_no_rollback_protection(&error);
            Generations::new()
        })
    }

    /// Refuses a ledger that is unsigned or older where `seen` has a signed one, and remembers a
    /// newer one.
    pub(crate) fn check_rollback(
        &self,
        file: &LedgerFile,
        mut seen: Generations,
    ) -> Result<(), Error> {
        let Some(memory) = &self.seen else {
            return Ok(());
        };
        let generation = file.ledger.generation;
        let signing_key = match &self.trusted {
            Some(trusted) => Some(trusted.to_string()),
            None => file.ledger.public_key.clone(),
        };
        let keys = self
            .held_keys()
            .map(ToString::to_string)
            .chain(signing_key.clone());
        if let Some(newest) = keys.filter_map(|key| seen.get(&key).copied()).max()
            && (!file.is_signed || generation < newest)
        {
            let unsigned = if file.is_signed {
                ""
            } else {
                " and no signature"
            };
            let cause = format!(
                "it was rolled back: it has generation {generation}{unsigned}, \
                 and this user has seen a signed ledger of generation {newest}. \
                 If the channel was started afresh, delete `{}`",
                memory.path.display()
            );
            return Err(Error::damaged(Key::ledger(), &cause));
        }
        if file.is_signed
            && let Some(key) = signing_key
            && seen.get(&key) != Some(&generation)
        {
            seen.insert(key, generation);
            if let Err(error) = memory.write(&seen) {
                self.warn_of_no_rollback_protection(&error);
            }
        }
        Ok(())
    }

    /// Forgets any earlier channel at this address, when a new one is started there.
    pub(crate) fn forget_seen_ledgers(&self) -> Result<(), Error> {
        if let Some(memory) = &self.seen
            && memory.path.exists()
        {
            memory.write(&Generations::new())?;
        }
        Ok(())
    }

    fn warn_of_no_rollback_protection(&self, error: &std::io::Error) {
        if !self.warned_about_seen.swap(true, Ordering::Relaxed) {
            self.events.warn(format!(
                "cannot remember signed ledgers, so a rollback would go unnoticed: {error}\n\n\
                 hint: set `XDG_STATE_HOME` to a folder that this user can write"
            ));
        }
    }
}
