//! The settings that shape the pages.
//!
//! They are stored in the channel, and a config changes only those that it states.

use crate::format::Site;
use crate::{Channel, Error};

impl Channel {
    /// Returns the settings that this run would commit, given the stored ones.
    pub fn wanted_site(&self, stored: &Site) -> Site {
        let mut site = self.settings.applied_to(stored);
        if site.title.is_empty() {
            site.title = Site::DEFAULT_TITLE.into();
        }
        site
    }

    /// Commits a change to the settings, even if a new default variant empties part of `simple/`.
    pub fn set_site(&self, change: impl Fn(Site) -> Site) -> Result<(), Error> {
        self.commit(|transaction| {
            transaction.ledger.site = self.wanted_site(&change(transaction.ledger.site.clone()));
            transaction.may_empty_index = true;
            Ok(())
        })
    }
}
