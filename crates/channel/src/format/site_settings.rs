//! The changes that one config makes to the settings that a channel stores.

use nightwheel_core::Variant;

use super::Site;

/// The settings that one config states. Those that it leaves out stay as the channel has them.
#[derive(Debug, Clone, Default)]
pub struct SiteSettings {
    pub title: Option<String>,
    pub default_variant: Option<Variant>,
    pub public_url: Option<String>,
    /// Whether the config has a `[retention]` table. A table without `nights` keeps everything.
    pub states_retention: bool,
    pub retention: Option<u32>,
}

impl SiteSettings {
    /// Returns the `stored` settings with these in their place.
    pub fn applied_to(&self, stored: &Site) -> Site {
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
