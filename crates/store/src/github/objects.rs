//! A channel's objects in a repository: files on the branch, assets of releases, and the catalogs that tie them together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use nightwheel_core::{Area, Key, Night, Timestamp};
use parking_lot::Mutex;

use super::branch::{Branch, Tree};
use super::git::{Blob, Edits};
use super::location::GitHubLocation;
use super::releases::{MIN_LEFTOVER_AGE, Releases, Upload, Uploaded};
use crate::catalog::{Asset, Catalog, Links};
use crate::error::Error;
use crate::spool::Spool;
use crate::store::{Entry, Written};
use crate::web;

/// Looking at a release takes requests, so leftovers are looked for only in nights that have been written this recently.
const MAX_AGE_TO_SWEEP: TimeDelta = TimeDelta::days(7);

/// Writes that are to go in one push.
#[derive(Clone, Default)]
pub(super) struct Changes {
    /// The new contents of objects on the branch. `None` deletes one.
    pub(super) files: BTreeMap<Key, Option<(Blob, Spool)>>,
    pub(super) deleted_assets: BTreeMap<Key, Asset>,
    /// What the objects that were written on a condition must still be. `None` means absent.
    pub(super) expected: BTreeMap<Key, Option<Blob>>,
}

/// A catalog, and the file that it was read from.
type ParsedCatalog = (Blob, Arc<Catalog>);

pub(super) struct Objects {
    pub(super) location: GitHubLocation,
    pub(super) branch: Arc<Branch>,
    pub(super) releases: Releases,
    /// The assets that this process has uploaded and has yet to add to their catalogs. A log goes with the next push, and a file with its checksum.
    unpushed: Mutex<BTreeMap<Key, Asset>>,
    /// Each night's catalog as it was last parsed.
    parsed: Mutex<HashMap<Option<Night>, ParsedCatalog>>,
}

impl Objects {
    pub(super) fn new(location: &GitHubLocation) -> Result<Self, Error> {
        let branch = Branch::shared(location)?;
        Ok(Self {
            location: location.clone(),
            releases: Releases::new(branch.clone(), location.clone()),
            branch,
            unpushed: Mutex::default(),
            parsed: Mutex::default(),
        })
    }

    pub(super) fn blob<'a>(&self, tree: &'a Tree, key: &Key) -> Option<&'a Blob> {
        tree.files.get(&self.location.path(key))
    }

    pub(super) fn read(&self, blob: &Blob) -> Result<Spool, Error> {
        Ok(self.branch.local()?.read(&blob.id)?.1)
    }

    /// Returns a night's catalog as it is on the branch.
    fn catalog(&self, tree: &Tree, night: Option<Night>) -> Result<Arc<Catalog>, Error> {
        let key = Key::catalog(night);
        let Some(blob) = self.blob(tree, &key) else {
            return Ok(Arc::default());
        };
        if let Some((_, catalog)) = self.parsed.lock().get(&night).filter(|(it, _)| it == blob) {
            return Ok(catalog.clone());
        }
        let catalog: Arc<Catalog> =
            serde_json::from_slice(&self.read(blob)?.to_vec()?).map_err(|error| {
                Error::unsuitable(
                    format!(
                        "`{}` on the branch is damaged: {error}",
                        self.location.path(&key)
                    ),
                    "undo the commit that has changed it",
                )
            })?;
        self.parsed
            .lock()
            .insert(night, (blob.clone(), catalog.clone()));
        Ok(catalog)
    }

    /// Like [`Self::catalog`], with the assets that have yet to be pushed.
    fn whole_catalog(&self, tree: &Tree, night: Night) -> Result<Arc<Catalog>, Error> {
        let mut catalog = self.catalog(tree, Some(night))?;
        for (key, asset) in self
            .unpushed
            .lock()
            .iter()
            .filter(|(key, _)| key.night() == Some(night))
        {
            Arc::make_mut(&mut catalog)
                .assets
                .insert(key.clone(), asset.clone());
        }
        Ok(catalog)
    }

    /// Returns the nights that have a catalog.
    fn nights(&self, tree: &Tree) -> BTreeSet<Night> {
        let folder = self.location.path(Key::CATALOGS);
        let keys = tree
            .below(&folder)
            .map(|(name, _)| Key(format!("{}{name}", Key::CATALOGS)));
        keys.filter_map(|key| key.night_of_catalog()).collect()
    }

    pub(super) fn asset(&self, tree: &Tree, key: &Key) -> Result<Option<Asset>, Error> {
        if let Some(asset) = self.unpushed.lock().get(key) {
            return Ok(Some(asset.clone()));
        }
        Ok(self.catalog(tree, key.night())?.assets.get(key).cloned())
    }

    /// Whether users can download an asset. Anyone who may write to the repository can have deleted or replaced it.
    pub(super) fn is_served(&self, asset: &Asset) -> Result<bool, Error> {
        let served = web::head_url(&self.branch.api.http, &asset.url)?;
        Ok(served.is_some_and(|size| size.is_none_or(|size| size == asset.size)))
    }

    pub(super) fn links(&self, tree: &Tree, nights: &[Night]) -> Result<Links, Error> {
        let catalogs = nights
            .iter()
            .map(|night| Ok((*night, self.whole_catalog(tree, *night)?)));
        Ok(Links::to_assets(catalogs.collect::<Result<_, Error>>()?))
    }

    /// Returns the objects below `folder`. Those of the channel's tracks that are assets are left out.
    pub(super) fn entries(&self, tree: &Tree, folder: &str) -> Result<BTreeMap<Key, Entry>, Error> {
        let mut entries = BTreeMap::new();
        let mut add = |key: Key, modified| entries.insert(key.clone(), Entry { key, modified });
        let last_push = tree.commit.as_ref().map(|it| it.time).unwrap_or_default();
        for (name, _) in tree.below(&self.location.path(folder)) {
            if let Ok(key) = format!("{folder}{name}").parse::<Key>()
                && !key.as_str().contains(Key::CATALOGS)
            {
                let written = self.catalog(tree, key.night())?.written.get(&key).copied();
                add(key, written.unwrap_or(last_push));
            }
        }
        let overlaps =
            |area: Area| folder.starts_with(area.prefix()) || area.prefix().starts_with(folder);
        if overlaps(Area::Files) || overlaps(Area::Nights) {
            for night in self.nights(tree) {
                let catalog = self.whole_catalog(tree, night)?;
                for (key, asset) in catalog
                    .assets
                    .iter()
                    .filter(|(key, _)| key.as_str().starts_with(folder))
                {
                    add(key.clone(), asset.written);
                }
            }
        }
        Ok(entries)
    }

    /// Uploads an asset, unless the channel has it.
    pub(super) fn put_asset(&self, tree: &Tree, upload: &Upload) -> Result<(), Error> {
        let known = self.asset(tree, upload.key)?;
        if let Some(known) = &known {
            if known.sha256 == upload.sha256 && self.is_served(known)? {
                return Ok(());
            }
            self.delete_assets(
                tree,
                &BTreeMap::from([(upload.key.clone(), known.clone())]),
                false,
            )?;
        } else if self.blob(tree, &Key::catalog(Some(upload.night))).is_none() {
            self.start_catalog(upload.night)?;
        }
        // Pages may link to where a lost asset was, and installers look for a wheel's metadata beside it.
        let wheel = upload
            .key
            .wheel_of_metadata()
            .map(|wheel| self.asset(tree, &wheel));
        let beside = known.clone().or(wheel.transpose()?.flatten());
        let asset = self.releases.upload(upload, beside.map(|it| it.release))?;
        self.unpushed.lock().insert(upload.key.clone(), asset);
        if known.is_some() {
            // No commit need follow the repair of a file that is listed already.
            self.push(&Changes::default())?;
        }
        Ok(())
    }

    /// Gives a night a catalog before it gets a release, so that `prune` finds what an interrupted upload leaves there.
    fn start_catalog(&self, night: Night) -> Result<(), Error> {
        let path = self.location.path(Key::catalog(Some(night)));
        let empty = encode(&Catalog::default())?;
        let plan = |tree: &Tree| {
            let is_missing = !tree.files.contains_key(&path);
            Ok(Some(Edits::from_iter(
                is_missing.then(|| (path.clone(), Some(empty.clone()))),
            )))
        };
        self.branch.update(plan).map(drop)
    }

    /// Makes all `changes` in one push, which also adds the unpushed assets to their catalogs.
    pub(super) fn push(&self, changes: &Changes) -> Result<Written, Error> {
        if !changes.deleted_assets.is_empty() {
            // If the run ends after this, the catalogs still name what a later run has to delete.
            self.delete_assets(&*self.branch.newest()?, &changes.deleted_assets, true)?;
            self.unpushed
                .lock()
                .retain(|key, _| !changes.deleted_assets.contains_key(key));
        }
        let mut assets = self.unpushed.lock().clone();
        // Garbage collection knows a file by its checksum. One that never gets that must stay out of the catalog, so that it is swept.
        let tree = self.branch.recent(Duration::MAX)?;
        assets.retain(|key, _| {
            let checksum = key.file_of_companion().checksum();
            key.is_log()
                || changes.files.contains_key(&checksum)
                || self.blob(&tree, &checksum).is_some()
        });
        let written = self
            .branch
            .update(|tree| self.plan(tree, changes, &assets))?;
        if written == Written::Done {
            self.unpushed
                .lock()
                .retain(|key, asset| assets.get(key) != Some(asset));
        }
        Ok(written)
    }

    /// Returns the edits that make `changes` in `tree` and add `assets`, or `None` if a condition does not hold there.
    fn plan(
        &self,
        tree: &Tree,
        changes: &Changes,
        assets: &BTreeMap<Key, Asset>,
    ) -> Result<Option<Edits>, Error> {
        if changes
            .expected
            .iter()
            .any(|(key, blob)| self.blob(tree, key) != blob.as_ref())
        {
            return Ok(None);
        }
        let keys = changes
            .files
            .keys()
            .chain(changes.deleted_assets.keys())
            .chain(assets.keys());
        let mut catalogs = BTreeMap::new();
        for night in BTreeSet::from_iter(keys.map(Key::night)) {
            catalogs.insert(night, Catalog::clone(&*self.catalog(tree, night)?));
        }

        let mut edits = Edits::new();
        for (night, catalog) in &mut catalogs {
            let is_its = |key: &Key| key.night() == *night;
            for (key, contents) in changes.files.iter().filter(|(key, _)| is_its(key)) {
                let path = self.location.path(key);
                if let Some((_, spool)) = contents {
                    if tree.has_no_place_for(&path) {
                        return Err(Error::rejected(
                            key,
                            "a folder on the branch is in its place, or a file in that of its folder",
                        ));
                    }
                    catalog.written.insert(key.clone(), Utc::now());
                    edits.insert(path, Some(spool.clone()));
                } else if catalog.written.remove(key).is_some() | tree.files.contains_key(&path) {
                    edits.insert(path, None);
                }
            }
            catalog.assets.retain(|key, asset| {
                changes
                    .deleted_assets
                    .get(key)
                    .is_none_or(|it| it.id != asset.id)
            });
            for (key, asset) in assets.iter().filter(|(key, _)| is_its(key)) {
                // If two runs have uploaded the same object, pages may link to that of the first. Only a lost one is replaced.
                let first = catalog
                    .assets
                    .get(key)
                    .filter(|it| it.url != asset.url && it.sha256 == asset.sha256);
                if !first.map_or(Ok(false), |it| self.is_served(it))? {
                    catalog.assets.insert(key.clone(), asset.clone());
                }
            }
            if *catalog != *self.catalog(tree, *night)? {
                let contents = (*catalog != Catalog::default()).then(|| encode(catalog));
                edits.insert(
                    self.location.path(Key::catalog(*night)),
                    contents.transpose()?,
                );
            }
        }
        Ok(Some(edits))
    }

    /// Deletes assets from their releases, and not yet from their catalogs.
    fn delete_assets(
        &self,
        tree: &Tree,
        doomed: &BTreeMap<Key, Asset>,
        deletes_releases: bool,
    ) -> Result<(), Error> {
        let nights = BTreeSet::from_iter(doomed.keys().filter_map(Key::night));
        self.delete_unneeded(
            tree,
            &nights,
            doomed,
            Utc::now() - MIN_LEFTOVER_AGE,
            deletes_releases,
        )
        .map(drop)
    }

    /// Deletes the `doomed` assets of some nights, and those from before `time` that no catalog names. Returns their number.
    fn delete_unneeded(
        &self,
        tree: &Tree,
        nights: &BTreeSet<Night>,
        doomed: &BTreeMap<Key, Asset>,
        time: Timestamp,
        deletes_releases: bool,
    ) -> Result<usize, Error> {
        if nights.is_empty() {
            return Ok(0);
        }
        let mut needed = HashSet::new();
        for night in nights {
            let catalog = self.whole_catalog(tree, *night)?;
            let kept = catalog
                .assets
                .iter()
                .filter(|(key, asset)| doomed.get(key).is_none_or(|it| it.id != asset.id));
            needed.extend(kept.map(|(_, asset)| asset.id));
        }
        let tags = self
            .releases
            .tags()?
            .into_iter()
            .filter(|(night, _)| nights.contains(night));
        let is_garbage = |it: &Uploaded| {
            !needed.contains(&it.id)
                && (it.created_at < time
                    || doomed.iter().any(|(key, asset)| it.is_copy_of(key, asset)))
        };
        self.releases.delete_where(
            &Vec::from_iter(tags.map(|(_, tag)| tag)),
            deletes_releases,
            is_garbage,
        )
    }

    /// Deletes the assets from before `time` that no catalog names, and returns their number.
    pub(super) fn sweep(&self, time: Timestamp) -> Result<usize, Error> {
        let tree = self.branch.newest()?;
        let mut nights = BTreeSet::new();
        for night in self.nights(&tree) {
            let catalog = self.catalog(&tree, Some(night))?;
            let last_write = catalog.written.values().max();
            if last_write.is_none_or(|it| *it + MAX_AGE_TO_SWEEP > Utc::now()) {
                nights.insert(night);
            }
        }
        self.delete_unneeded(&tree, &nights, &BTreeMap::new(), time, false)
    }

    /// Deletes the channel's releases and catalogs.
    pub(super) fn delete_all(&self) -> Result<(), Error> {
        let tags = Vec::from_iter(self.releases.tags()?.into_iter().map(|(_, tag)| tag));
        self.releases.delete_where(&tags, true, |_| true)?;
        let folder = self.location.path(Key::CATALOGS);
        let plan = |tree: &Tree| {
            Ok(Some(
                tree.below(&folder)
                    .map(|(name, _)| (format!("{folder}{name}"), None))
                    .collect(),
            ))
        };
        self.branch.update(plan).map(drop)
    }
}

fn encode(catalog: &Catalog) -> Result<Spool, Error> {
    Spool::fill(|out| Ok(serde_json::to_writer_pretty(out, catalog).map_err(std::io::Error::from)?))
}
