//! The settings that shape the pages. They belong to the channel: a config changes only those that it states.

use super::{Channel, Error};
use crate::model::{Site, Variant};

impl Channel {
    /// The channel's settings as this run wants them, given the stored ones.
    pub(crate) fn wanted_site(&self, stored: &Site) -> Site {
        let mut site = self
            .site
            .clone()
            .unwrap_or_else(|| self.settings.applied_to(stored));
        if site.title.is_empty() {
            site.title = Site::DEFAULT_TITLE.into();
        }
        site
    }

    /// Commits a change to the settings, even if the new default variant takes wheels out of `simple/`.
    pub(crate) fn set_site(&self, change: impl Fn(Site) -> Site) -> Result<(), Error> {
        self.commit(|transaction| {
            transaction.ledger.site = self.wanted_site(&change(transaction.ledger.site.clone()));
            transaction.may_empty_index = true;
            Ok(())
        })
    }
}

/// Returns `wanted`, unless the change from `current` would empty a project's page in `indexes`.
pub(super) fn safe_default(
    indexes: &crate::model::Indexes,
    current: Option<&Variant>,
    wanted: Option<&Variant>,
) -> Option<Variant> {
    if indexes.emptied_by(current, wanted).is_empty() {
        wanted.cloned()
    } else {
        current.cloned()
    }
}
