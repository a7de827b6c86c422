//! The changes that one config makes to the settings that a channel stores.

use super::{Site, Variant};

/// The settings that one config states. Those that it leaves out stay as the channel has them.
#[derive(Debug, Clone, Default)]
pub(crate) struct SiteSettings {
    pub(crate) title: Option<String>,
    pub(crate) default_variant: Option<Variant>,
    pub(crate) public_url: Option<String>,
    /// Whether the config has a `[retention]` table. A table without `nights` keeps everything.
    pub(crate) states_retention: bool,
    pub(crate) retention: Option<u32>,
}

impl SiteSettings {
    /// Returns the `stored` settings with these in their place.
    pub(crate) fn applied_to(&self, stored: &Site) -> Site {
        Site {
            title: self.title.clone().unwrap_or_else(|| stored.title.clone()),
            default_variant: self
                .default_variant
                .clone()
                .or_else(|| stored.default_variant.clone()),
            public_url: self
                .public_url
                .clone()
                .or_else(|| stored.public_url.clone()),
            retention: if self.states_retention {
                self.retention
            } else {
                stored.retention
            },
        }
    }
}
