//! Where builds are kept that are not published: those that await or have failed a test, and those with `publish = false`.
//!
//! A channel's users must not get them. So they go into the store, where any machine finds them, only if strangers
//! have been shown not to read them there. Otherwise they stay in the work folder.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::channel::{self, Channel};
use crate::model::{Area, Key};
use crate::project::Config;
use crate::store::{self, Exposure, FolderStore, Location, Store};

/// The part of the work folder that is a store for staged builds.
const IN_WORK_FOLDER: &str = "unpublished";

/// Chooses the store for staged builds, once.
#[derive(Clone)]
pub(crate) struct Staging {
    local: Arc<dyn Store>,
    /// Where the channel's store is, or `None` if that is not to be used.
    location: Option<Location>,
    exposure: Arc<Mutex<Option<Exposure>>>,
}

impl Staging {
    /// The folder of the work folder that has an entry for each build that is staged there.
    pub(crate) const LOCAL_BUILDS: &str = "unpublished/staging";

    /// Returns the staging for a channel in the config's own store.
    pub(crate) fn of(config: &Config) -> Self {
        Self {
            location: Some(config.store.clone()),
            ..Self::in_work_folder(config)
        }
    }

    pub(crate) fn in_work_folder(config: &Config) -> Self {
        Self {
            local: Arc::new(FolderStore::new(&config.work.join(IN_WORK_FOLDER))),
            location: None,
            exposure: Arc::default(),
        }
    }

    fn exposure(&self, channel: &Channel) -> Result<Exposure, channel::Error> {
        let Some(location) = &self.location else {
            return Ok(Exposure::Unknown);
        };
        let mut known = self.exposure.lock();
        if let Some(exposure) = *known {
            return Ok(exposure);
        }
        let site = channel.wanted_site(&channel.snapshot()?.ledger.site);
        let public_url = site.public_url.and_then(|url| url.parse().ok());
        let exposure = store::staging_exposure(location, &*channel.store, public_url)?;
        Ok(*known.insert(exposure))
    }

    /// Returns the store in which to stage a build.
    pub(super) fn store<'a>(
        &'a self,
        channel: &'a Channel,
    ) -> Result<&'a Arc<dyn Store>, channel::Error> {
        Ok(match self.exposure(channel)? {
            Exposure::Private => &channel.store,
            Exposure::Unknown | Exposure::Readable => &self.local,
        })
    }

    /// Returns the stores in which a build may have been staged.
    pub(crate) fn stores<'a>(&'a self, channel: &'a Channel) -> [&'a Arc<dyn Store>; 2] {
        [&self.local, &channel.store]
    }

    /// Deletes whatever is staged in the channel's store if strangers can read it, as after the bucket was made public.
    pub(crate) fn delete_exposed(&self, channel: &Channel) -> Result<(), channel::Error> {
        let entries = channel.store.list(Area::Staging.prefix())?.into_iter();
        let staged = Vec::from_iter(entries.map(|entry| entry.key).filter(Key::is_temporary));
        if !staged.is_empty() && self.exposure(channel)? == Exposure::Readable {
            channel.delete_all(&staged)?;
        }
        Ok(())
    }
}
