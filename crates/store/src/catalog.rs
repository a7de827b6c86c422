//! What a store on GitHub knows about its objects that git does not: when each was written, and which are release assets.
//!
//! Each night has a catalog on the branch, and one more is for the objects of no night. Pages serves them, so
//! a reader who has only the channel's URL finds the assets too.

use std::collections::BTreeMap;
use std::sync::Arc;

use nightwheel_core::{Area, Digest, Key, Night, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    /// When each object on the branch was written.
    pub(crate) written: BTreeMap<Key, Timestamp>,
    pub(crate) assets: BTreeMap<Key, Asset>,
}

/// An object that is kept as an asset of a release.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Asset {
    /// Where anyone can download it.
    pub(crate) url: String,
    /// Which of its night's releases has it, counting from 1.
    pub(crate) release: u32,
    /// The server's number for it.
    pub(crate) id: u64,
    pub(crate) size: u64,
    pub(crate) sha256: Digest,
    pub(crate) written: Timestamp,
}

/// Returns the night in whose releases the object at `key` belongs, or `None` if it belongs on the branch.
///
/// Logs are assets, because `remove` could not take one out of a branch's history. Checksums and provenance are
/// not, because each asset takes a request, and GitHub allows few.
pub(crate) fn night_of_asset(key: &Key) -> Option<Night> {
    let is_file = key.area() == Some(Area::Files)
        && !key.is_directory()
        && key.checksummed_file().is_none()
        && !key.is_provenance();
    key.night().filter(|_| is_file || key.is_log())
}

/// Where users get a channel's files and logs. By default, each is at its key.
#[derive(Debug, Clone, Default)]
pub struct Links {
    /// `None` unless the store keeps them as assets.
    catalogs: Option<Arc<BTreeMap<Night, Arc<Catalog>>>>,
}

impl Links {
    pub(crate) fn to_assets(catalogs: BTreeMap<Night, Arc<Catalog>>) -> Self {
        Self {
            catalogs: Some(Arc::new(catalogs)),
        }
    }

    /// Whether files are at their keys. If not, none can have a copy at a fixed address either.
    pub fn are_at_keys(&self) -> bool {
        self.catalogs.is_none()
    }

    /// Returns the absolute URL of an object that is not at its key.
    pub fn url(&self, key: &Key) -> Option<&str> {
        let catalog = self.catalogs.as_ref()?.get(&key.night()?)?;
        catalog.assets.get(key).map(|asset| asset.url.as_str())
    }

    /// Returns the absolute URL of `key` in a channel whose own URL is `root`, with no final `/`.
    pub fn below(&self, root: &str, key: &Key) -> String {
        self.url(key)
            .map_or_else(|| format!("{root}/{}", key.encoded()), str::to_owned)
    }

    /// Whether a wheel's metadata is at the wheel's URL and `.metadata`, where installers look for it.
    pub fn has_metadata_beside(&self, wheel: &Key) -> bool {
        let beside = self.url(wheel).map(|url| Key(url.to_owned()).metadata());
        beside.is_none_or(|beside| self.url(&wheel.metadata()) == Some(beside.as_str()))
    }

    /// Returns each URL that [`Self::url`] knows, with its key.
    pub fn all(&self) -> impl Iterator<Item = (&str, &Key)> {
        let catalogs = self.catalogs.iter().flat_map(|it| it.values());
        let assets = catalogs.flat_map(|catalog| &catalog.assets);
        assets.map(|(key, asset)| (asset.url.as_str(), key))
    }
}
