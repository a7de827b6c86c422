//! Where builds are kept that are not published: those that await or have failed a test, and those with `publish = false`.
//!
//! A channel's users must not get them. So they go into the store, where any machine finds them, only if strangers
//! have been shown not to read them there. Otherwise they stay in the work folder.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use nightwheel_channel::format::Listed;
use nightwheel_channel::{self as channel, Channel};
use nightwheel_core::{Area, Digest, Key};
use nightwheel_package::archive::base_name;
use nightwheel_store::{self as store, Exposure, FolderStore, Location, Store};
use parking_lot::Mutex;

use crate::WorkFolder;
use crate::config::Config;
use crate::runners::remove_tree;

/// An unpublished copy of a build.
pub enum StagedCopy {
    Object(Arc<dyn Store>, Key),
    /// What an interrupted or failed try has left in the work folder.
    Folder(PathBuf),
}

impl StagedCopy {
    pub fn delete(&self) -> Result<(), store::Error> {
        match self {
            Self::Object(store, key) => store.delete(key),
            Self::Folder(path) => Ok(remove_tree(path)?),
        }
    }
}

impl fmt::Display for StagedCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(store, key) => {
                write!(f, "{}/{key}", store.to_string().trim_end_matches('/'))
            }
            Self::Folder(path) => path.display().fmt(f),
        }
    }
}

/// Chooses the store for staged builds, once.
#[derive(Clone)]
pub struct Staging {
    local: Arc<dyn Store>,
    pub(crate) work: WorkFolder,
    /// Where the channel's store is, or `None` if that is not to be used.
    location: Option<Location>,
    exposure: Arc<Mutex<Option<Exposure>>>,
}

impl Staging {
    /// Returns the staging for a channel in the config's own store.
    pub fn of(config: &Config) -> Self {
        Self {
            location: Some(config.store.clone()),
            ..Self::in_work_folder(config)
        }
    }

    pub fn in_work_folder(config: &Config) -> Self {
        Self {
            local: Arc::new(FolderStore::new(&config.work.staging_store())),
            work: config.work.clone(),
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
    pub(crate) fn store<'a>(
        &'a self,
        channel: &'a Channel,
    ) -> Result<&'a Arc<dyn Store>, channel::Error> {
        Ok(match self.exposure(channel)? {
            Exposure::Private => &channel.store,
            Exposure::Unknown | Exposure::Readable => &self.local,
        })
    }

    /// Returns the stores in which a build may have been staged.
    pub fn stores<'a>(&'a self, channel: &'a Channel) -> [&'a Arc<dyn Store>; 2] {
        [&self.local, &channel.store]
    }

    /// Returns the copies of `files`, and of any build that had one of these `inputs`.
    pub fn find_copies(
        &self,
        channel: &Channel,
        inputs: &BTreeSet<Digest>,
        files: &[Listed],
    ) -> Result<Vec<StagedCopy>, store::Error> {
        let digests = files
            .iter()
            .flat_map(|it| it.unnumbered.into_iter().chain([it.sha256]));
        let digests: BTreeSet<String> = digests.map(|digest| digest.to_string()).collect();
        let has_inputs = |name: &str| inputs.iter().any(|it| name.contains(&it.to_string()));
        let is_copy =
            |key: &Key| has_inputs(key.as_str()) || digests.contains(base_name(key.as_str()));
        let mut copies = Vec::new();
        for store in self.stores(channel) {
            let keys = store
                .list(Area::Staging.prefix())?
                .into_iter()
                .map(|it| it.key);
            copies.extend(
                keys.filter(is_copy)
                    .map(|key| StagedCopy::Object(store.clone(), key)),
            );
        }
        for entry in std::fs::read_dir(self.work.tries()).into_iter().flatten() {
            let entry = entry?;
            if has_inputs(&entry.file_name().to_string_lossy()) {
                copies.push(StagedCopy::Folder(entry.path()));
            }
        }
        Ok(copies)
    }

    /// Deletes whatever is staged in the channel's store if strangers can read it, as after the bucket was made public.
    pub fn delete_exposed(&self, channel: &Channel) -> Result<(), channel::Error> {
        let entries = channel.store.list(Area::Staging.prefix())?.into_iter();
        let staged = Vec::from_iter(entries.map(|entry| entry.key).filter(Key::is_temporary));
        if !staged.is_empty() && self.exposure(channel)? == Exposure::Readable {
            channel.delete_all(&staged)?;
        }
        Ok(())
    }
}
