//! Works out what kind of thing an import's source is, and lists its files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_channel::{self as channel, Channel, ChannelOptions};
use nightwheel_core::{Cancel, Digest, Key, Timestamp, http};
use nightwheel_package::archive::base_name;
use nightwheel_store::Store;
use url::Url;

use super::crawl;
use super::request::{ImportReport, ImportRequest};
use crate::context::Context;
use crate::error::Error;
use crate::index::{IndexClient, Link};
use crate::local::inputs;

pub(super) enum ImportSource {
    Channel(Box<Channel>),
    Files(Vec<Offer>),
}

/// A file that the source has.
pub(super) enum Offer {
    Link(Arc<IndexClient>, Box<Link>),
    Object {
        store: Arc<dyn Store>,
        key: Key,
        modified: Timestamp,
        /// Whether a `.sha256` file lies beside it.
        has_checksum: bool,
        /// Its path, if the store is a folder.
        local: Option<PathBuf>,
    },
}

pub(super) fn open(
    context: &Context,
    request: &ImportRequest,
    report: &mut ImportReport,
) -> Result<ImportSource, Error> {
    let text = request.source.trim();
    let location = context.config.other_location(text)?;
    if location.address() == context.config.store.address() {
        return Err(Error::OwnChannel);
    }
    let mut page = location.site().cloned();
    if let Some(path) = location.folder() {
        inputs::check_exists(path)?;
        page = Url::from_file_path(std::path::absolute(path)?).ok();
    }
    let mut offers = Vec::new();
    if location.folder().is_none_or(Path::is_dir) {
        let channel = Channel::new(
            location.open()?,
            ChannelOptions::new(context.events.clone()),
        );
        match channel.existing() {
            Ok(_) => return Ok(ImportSource::Channel(Box::new(channel))),
            Err(channel::Error::NoLedger(_)) => {}
            // A web server may answer anything for a file that it lacks.
            Err(channel::Error::Damaged { .. } | channel::Error::Store(_))
                if location.site().is_some() => {}
            Err(error) => return Err(error.into()),
        }
        if location.site().is_none() {
            offers = objects(&channel.store, location.folder())?;
        }
    }
    // A folder with no packages of its own may hold the pages of an index.
    if let Some(page) = page.filter(|_| offers.is_empty()) {
        let client = Arc::new(IndexClient::new(&page)?);
        let links = crawl::files(&client, request, report, &context.events)?;
        offers.extend(
            links
                .into_iter()
                .map(|link| Offer::Link(client.clone(), Box::new(link))),
        );
    }
    Ok(ImportSource::Files(offers))
}

fn objects(store: &Arc<dyn Store>, folder: Option<&Path>) -> Result<Vec<Offer>, Error> {
    let entries = store.list("")?;
    let checksums: HashSet<Key> = entries
        .iter()
        .filter_map(|entry| entry.key.checksummed_file())
        .collect();
    let packages = entries
        .into_iter()
        .filter(|entry| crawl::is_package(entry.key.as_str()));
    let offers = packages.map(|entry| Offer::Object {
        store: store.clone(),
        modified: entry.modified,
        has_checksum: checksums.contains(&entry.key),
        local: folder.map(|folder| folder.join(entry.key.as_str())),
        key: entry.key,
    });
    Ok(offers.collect())
}

impl Offer {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Link(_, link) => &link.name,
            Self::Object { key, .. } => base_name(key.as_str()),
        }
    }

    pub(super) fn link(&self) -> Option<&Link> {
        match self {
            Self::Link(_, link) => Some(link),
            Self::Object { .. } => None,
        }
    }

    /// Returns where it is, for its provenance. A path on this machine is nobody else's business.
    pub(super) fn uri(&self) -> Option<String> {
        match self {
            Self::Link(_, link) => (link.url.scheme() != "file").then(|| http::redact(&link.url)),
            Self::Object {
                store, key, local, ..
            } => local
                .is_none()
                .then(|| format!("{}/{key}", store.to_string().trim_end_matches('/'))),
        }
    }

    /// Returns its upload time, if the listing has said it.
    pub(super) fn uploaded(&self) -> Option<Timestamp> {
        match self {
            Self::Link(_, link) => link.uploaded,
            Self::Object { modified, .. } => Some(*modified),
        }
    }

    /// Like [`Self::uploaded`], but asks the server if need be.
    pub(super) fn ask_uploaded(&self) -> Result<Option<Timestamp>, Error> {
        match self {
            Self::Link(client, link) if link.uploaded.is_none() => Ok(client.modified(link)?),
            _ => Ok(self.uploaded()),
        }
    }

    /// Downloads it to `path` unless it is on this machine, and checks any hash that the source states.
    /// Returns where it is, and its upload time.
    pub(super) fn fetch(
        &self,
        path: &Path,
        cancel: &Cancel,
    ) -> Result<(PathBuf, Option<Timestamp>), Error> {
        match self {
            Self::Link(client, link) => {
                let modified = client.download(link, path, cancel)?;
                Ok((path.to_owned(), link.uploaded.or(modified)))
            }
            Self::Object {
                local: Some(local),
                has_checksum: false,
                ..
            } => Ok((local.clone(), self.uploaded())),
            Self::Object {
                store,
                key,
                has_checksum,
                ..
            } => {
                let checksum = has_checksum
                    .then(|| store.get_required(&key.checksum()))
                    .transpose()?;
                let stated = checksum.and_then(|line| {
                    nightwheel_core::text::decode(&line)
                        .split_whitespace()
                        .next()?
                        .parse::<Digest>()
                        .ok()
                });
                let open = |offset| {
                    store
                        .open(key, offset)?
                        .ok_or_else(|| nightwheel_store::Error::missing(key))
                };
                http::download_if_matching(path, stated, &format!("`{key}`"), cancel, open)?;
                Ok((path.to_owned(), self.uploaded()))
            }
        }
    }
}
