//! The [`Store`] interface to a channel's objects on GitHub. A write outside a batch is a batch of one.

use std::fmt;
use std::io::{self, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nightwheel_core::{Area, Digest, Key, Night, Timestamp};
use parking_lot::Mutex;

use super::branch::Tree;
use super::git::Blob;
use super::location::GitHubLocation;
use super::objects::{Changes, Objects};
use super::pages;
use super::releases::{Source, Upload};
use super::suitability::{check_site_has_room, check_writable};
use crate::catalog::{Asset, Links, night_of_asset};
use crate::error::Error;
use crate::spool::Spool;
use crate::store::{
    Body, Capabilities, Condition, ETag, Entry, Head, Listing, ListingPage, Probing, Store,
    Urgency, Written,
};
use crate::web;

/// For how long reads do without asking whether the branch has moved, unless writers depend on the answer.
const MAX_AGE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct GitHubStore {
    objects: Arc<Objects>,
    batch: Option<Arc<Batch>>,
    /// Whether the store has been opened for writing. A run that finds nothing to write still
    /// has the pages deployed, because the run that wrote them may have been interrupted.
    is_writer: Arc<AtomicBool>,
}

struct Batch {
    /// The branch when the batch began.
    tree: Arc<Tree>,
    changes: Mutex<Changes>,
}

enum Object {
    /// A file on the branch, with its bytes if they are only in a batch.
    File(Blob, Option<Spool>),
    Asset(Asset),
}

impl Object {
    fn head(&self) -> Head {
        let (tag, size) = match self {
            Self::File(blob, _) => (blob.id.clone(), blob.size),
            Self::Asset(asset) => (asset.sha256.to_string(), asset.size),
        };
        Head {
            tag: ETag(tag),
            size,
            headers: None,
            shows_token: false,
        }
    }
}

impl GitHubStore {
    pub(crate) fn connect(location: &GitHubLocation) -> Result<Self, Error> {
        Ok(Self {
            objects: Arc::new(Objects::new(location)?),
            batch: None,
            is_writer: Arc::default(),
        })
    }

    fn tree(&self) -> Result<Arc<Tree>, Error> {
        match &self.batch {
            Some(batch) => Ok(batch.tree.clone()),
            None => self.objects.branch.recent(MAX_AGE),
        }
    }

    /// Like [`Self::tree`], for a read of `key`. Any other object is found through one of those that are read afresh.
    fn tree_for(&self, key: &Key) -> Result<Arc<Tree>, Error> {
        let is_shared = [Key::ledger(), Key::previews(), Key::config_recipes()].contains(key)
            || key.area() == Some(Area::Leases);
        if is_shared && self.batch.is_none() {
            return self.objects.branch.newest();
        }
        self.tree()
    }

    fn find(&self, key: &Key) -> Result<Option<Object>, Error> {
        if let Some(batch) = &self.batch {
            let changes = batch.changes.lock();
            if let Some(contents) = changes.files.get(key) {
                return Ok(contents
                    .clone()
                    .map(|(blob, spool)| Object::File(blob, Some(spool))));
            }
            if changes.deleted_assets.contains_key(key) {
                return Ok(None);
            }
        }
        let tree = self.tree_for(key)?;
        if night_of_asset(key).is_some()
            && let Some(asset) = self.objects.asset(&tree, key)?
        {
            return Ok(Some(Object::Asset(asset)));
        }
        Ok(self
            .objects
            .blob(&tree, key)
            .map(|blob| Object::File(blob.clone(), None)))
    }

    fn open_object(&self, object: &Object, offset: u64) -> Result<Option<Body>, Error> {
        let spool = match object {
            Object::Asset(asset) => {
                return web::open_url(&self.objects.branch.api.http, &asset.url, offset);
            }
            Object::File(_, Some(spool)) => spool.clone(),
            Object::File(blob, None) => self.objects.read(blob)?,
        };
        let mut reader = spool.reader();
        reader.seek(SeekFrom::Start(offset))?;
        Ok(Some(Box::new(reader)))
    }

    fn begin(&self) -> Result<Self, Error> {
        let batch = Batch {
            tree: self.objects.branch.newest()?,
            changes: Mutex::default(),
        };
        Ok(Self {
            batch: Some(Arc::new(batch)),
            ..self.clone()
        })
    }

    /// Makes a write in this batch, or else in one of its own.
    fn write(
        &self,
        write: impl FnOnce(&Self, &Batch) -> Result<Written, Error>,
    ) -> Result<Written, Error> {
        if let Some(batch) = &self.batch {
            return write(self, batch);
        }
        let own = self.begin()?;
        match own.write(write)? {
            Written::Done => own.finish_batch(),
            Written::Conflict => Ok(Written::Conflict),
        }
    }

    /// Uploads an object as an asset if it belongs in a release, and returns whether it does.
    fn put_if_asset(
        &self,
        key: &Key,
        source: Source,
        size: u64,
        sha256: Digest,
    ) -> Result<bool, Error> {
        // GitHub takes no empty asset.
        let Some(night) = night_of_asset(key).filter(|_| size > 0) else {
            return Ok(false);
        };
        self.objects.branch.api.require_token()?;
        let upload = Upload {
            key,
            night,
            source,
            size,
            sha256,
        };
        self.objects.put_asset(&*self.tree()?, &upload)?;
        Ok(true)
    }
}

impl Store for GitHubStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        match self.find(key)? {
            Some(Object::Asset(asset)) => {
                let served = web::head_url(&self.objects.branch.api.http, &asset.url)?;
                Ok(served.map(|size| Head {
                    size: size.unwrap_or(asset.size),
                    ..Object::Asset(asset).head()
                }))
            }
            object => Ok(object.as_ref().map(Object::head)),
        }
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        let Some(object) = self.find(key)? else {
            return Ok(None);
        };
        let body = self.open_object(&object, 0)?;
        body.map(|body| Ok((web::read_whole(key, body)?, object.head().tag)))
            .transpose()
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        self.find(key)?
            .map_or(Ok(None), |object| self.open_object(&object, offset))
    }

    /// The condition on an asset is checked before its upload, and not with it. An asset's key has the digest of its file.
    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        check_writable(key, spool.size)?;
        if night_of_asset(key).is_some() && !condition.holds(|| self.head(key))? {
            return Ok(Written::Conflict);
        }
        if self.put_if_asset(key, Source::Spool(spool), spool.size, spool.digest)? {
            return Ok(Written::Done);
        }
        let blob = Blob::of(spool)?;
        self.write(|store, batch| {
            let mut changes = batch.changes.lock();
            let pushed = store.objects.blob(&batch.tree, key).cloned();
            let current = match changes.files.get(key) {
                Some(contents) => contents.as_ref().map(|(blob, _)| blob.clone()),
                None => pushed.clone(),
            };
            let head = current.map(|blob| Object::File(blob, None).head());
            if !condition.holds(|| Ok::<_, Error>(head))? {
                return Ok(Written::Conflict);
            }
            if *condition != Condition::Always {
                changes.expected.insert(key.clone(), pushed);
            }
            changes
                .files
                .insert(key.clone(), Some((blob, spool.clone())));
            Ok(Written::Done)
        })
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let size = fs_err::metadata(path)?.len();
        check_writable(key, size)?;
        if Digest::of_file(path)? != (digest, size) {
            return Err(Error::file_changed(key, path));
        }
        if self.put_if_asset(key, Source::File(path), size, digest)? {
            return Ok(());
        }
        let spool = Spool::fill(|out| io::copy(&mut fs_err::File::open(path)?, out).map(drop))?;
        self.put_spool(key, &spool, &Condition::Always).map(drop)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let mut body = self.open(from, 0)?.ok_or_else(|| Error::missing(from))?;
        let spool = Spool::fill(|out| io::copy(&mut body, out).map(drop))?;
        self.put_spool(to, &spool, condition)
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        let deleted = self.write(|store, batch| {
            match store.find(key)? {
                Some(Object::Asset(asset)) => {
                    batch
                        .changes
                        .lock()
                        .deleted_assets
                        .insert(key.clone(), asset);
                }
                Some(Object::File(..)) => {
                    batch.changes.lock().files.insert(key.clone(), None);
                }
                None => {}
            }
            Ok(Written::Done)
        });
        deleted.map(drop)
    }

    fn listing(&self, folder: &str) -> Listing {
        let (store, folder) = (self.clone(), folder.to_owned());
        Box::new(move || {
            let mut entries = store.objects.entries(&*store.tree()?, &folder)?;
            if let Some(batch) = &store.batch {
                let changes = batch.changes.lock();
                entries.retain(|key, _| {
                    !changes.deleted_assets.contains_key(key) && !changes.files.contains_key(key)
                });
                let written = changes.files.iter().filter(|(key, contents)| {
                    contents.is_some() && key.as_str().starts_with(&folder)
                });
                let modified = chrono::Utc::now();
                entries.extend(written.map(|(key, _)| {
                    (
                        key.clone(),
                        Entry {
                            key: key.clone(),
                            modified,
                        },
                    )
                }));
            }
            Ok(ListingPage {
                entries: entries.into_values().collect(),
                is_last: true,
            })
        })
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        self.objects.sweep(time)
    }

    fn remove_root(&self) -> Result<(), Error> {
        self.objects.delete_all()
    }

    fn capabilities(&self, probing: Probing) -> Result<Capabilities, Error> {
        if probing != Probing::Never {
            self.objects
                .check_repository(&*self.tree()?, probing == Probing::Always)?;
            self.is_writer
                .fetch_or(probing == Probing::IfNeeded, Ordering::SeqCst);
        }
        Ok(Capabilities {
            checksums: probing != Probing::Always || self.objects.has_digests()?,
            ..Capabilities::FULL
        })
    }

    fn prefers_batches(&self) -> bool {
        self.batch.is_none()
    }

    fn batch(&self) -> Result<Arc<dyn Store>, Error> {
        Ok(Arc::new(self.begin()?))
    }

    fn finish_batch(&self) -> Result<Written, Error> {
        let changes = self
            .batch
            .as_ref()
            .map(|batch| batch.changes.lock().clone());
        match changes.filter(|it| !it.files.is_empty() || !it.deleted_assets.is_empty()) {
            Some(changes) => {
                let written = self.objects.push(&changes)?;
                self.is_writer.store(true, Ordering::SeqCst);
                Ok(written)
            }
            None => Ok(Written::Done),
        }
    }

    fn check_fits(&self, key: &Key, size: u64) -> Result<(), Error> {
        check_writable(key, size)?;
        check_site_has_room(&*self.tree()?, &self.objects.location.branch)
    }

    fn links(&self, nights: &[Night]) -> Result<Links, Error> {
        self.objects.links(&*self.tree()?, nights)
    }

    fn page_delay(&self) -> Duration {
        pages::DELAY
    }

    fn deploy_pages(&self, urgency: Urgency) -> Result<(), Error> {
        if !self.is_writer.load(Ordering::SeqCst) {
            return Ok(());
        }
        pages::deploy(&self.objects.branch, &self.objects.location, urgency)
    }
}

impl fmt::Display for GitHubStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.objects.location.fmt(f)
    }
}
