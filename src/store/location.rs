//! Where a store is, and how it is opened with its layers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;

use super::backend::Backend;
use super::error::Error;
use super::interface::Store;
use super::layers::{Layer, Retrying, Traced};
use super::s3::S3Location;

/// Where a store is.
#[derive(Debug, Clone)]
pub enum Location {
    /// A folder on this machine.
    Folder(PathBuf),
    /// A prefix in an S3 bucket.
    S3(S3Location),
    /// The URL of a published channel, which can only be read.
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
    pub(super) fn backend(&self) -> &dyn Backend {
        match self {
            Self::Folder(path) => path,
            Self::S3(location) => location,
            Self::Web(url) => url,
        }
    }

    /// Opens the store. Its requests are traced, and retried after a transient failure.
    pub fn open(&self) -> Result<Arc<dyn Store>, Error> {
        let backend = self.backend();
        let mut store = backend.open()?;
        if !backend.retries_itself() {
            store = Retrying::default().wrap(store);
        }
        Ok(Traced.wrap(store))
    }

    /// Returns a name that tells this store from every other, whatever the working folder is.
    pub(crate) fn address(&self) -> String {
        self.backend().address()
    }

    /// Returns the folder that holds the store's files, if they are on this machine.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.backend().folder()
    }

    /// Returns the prefixes of the environment variables that may hold credentials for this store.
    pub(crate) fn credential_prefixes(&self) -> Vec<&'static str> {
        self.backend().credential_prefixes()
    }

    /// Whether conditional writes and checksums are left to a server, which may lack them.
    pub(crate) fn relies_on_server_features(&self) -> bool {
        self.backend().relies_on_server_features()
    }
}
