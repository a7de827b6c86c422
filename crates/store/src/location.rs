//! Where a store is, and how it is opened with its layers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;

use crate::backend::Backend;
use crate::cloud::CloudLocation;
use crate::error::Error;
use crate::interface::Store;
use crate::layers::{Layer, Retrying, Traced};
use crate::s3::S3Location;

/// Where a store is.
#[derive(Debug, Clone)]
pub enum Location {
    /// A folder on this machine.
    Folder(PathBuf),
    /// A prefix in an S3 bucket.
    S3(S3Location),
    /// The URL of a published channel, which can only be read; or `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`, with an optional `?endpoint=URL`.
    Web(Url),
}

impl Location {
    /// Parses a channel's address: `https://…`, `file://…` or the path of a folder.
    pub fn of_channel(address: &str) -> Self {
        match Url::parse(address) {
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Self::Web(url),
            Ok(url) if url.scheme() == "file" => {
                Self::Folder(url.to_file_path().unwrap_or_else(|()| address.into()))
            }
            _ => Self::Folder(address.into()),
        }
    }

    /// The only place that tells the kinds of store apart.
    pub(super) fn backend(&self) -> Box<dyn Backend> {
        match self.clone() {
            Self::Folder(path) => Box::new(path),
            Self::S3(location) => Box::new(location),
            Self::Web(url) => match CloudLocation::of_url(&url) {
                Some(location) => Box::new(location),
                None => Box::new(url),
            },
        }
    }

    /// Returns the URL, if this is a site that is read as its users read it.
    pub fn site(&self) -> Option<&Url> {
        match self {
            Self::Web(url) if CloudLocation::of_url(url).is_none() => Some(url),
            _ => None,
        }
    }

    /// Opens the store. Its requests are traced, and retried after a transient failure.
    pub fn open(&self) -> Result<Arc<dyn Store>, Error> {
        let backend = self.backend();
        let mut store = backend.open()?;
        if !backend.retries_itself() {
            store = Retrying::default().wrap(store);
        }
        Ok(crate::WriteTracker::default().wrap(Traced.wrap(store)))
    }

    /// Returns a name that tells this store from every other, whatever the working folder is.
    pub fn address(&self) -> String {
        self.backend().address()
    }

    /// Returns the folder that holds the store's files, if they are on this machine.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Folder(path) => Some(path),
            Self::S3(_) | Self::Web(_) => None,
        }
    }

    /// Returns the prefixes of the environment variables that may hold credentials for this store.
    pub fn credential_prefixes(&self) -> Vec<&'static str> {
        self.backend().credential_prefixes()
    }

    /// Whether conditional writes and checksums are left to a server, which may lack them.
    pub fn relies_on_server_features(&self) -> bool {
        self.backend().relies_on_server_features()
    }
}
