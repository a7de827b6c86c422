//! Where a store is. This is the only file that tells the kinds of store apart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_core::{Events, Key, TrackName};
use url::Url;

use crate::bucket::{BucketLocation, CloudStore, Provider, S3Store, ServerSettings};
use crate::error::Error;
use crate::folder::FolderStore;
use crate::github::{self, GitHubLocation, GitHubStore};
use crate::retry::Retry;
use crate::store::Store;
use crate::web::WebStore;
use crate::wrapper::Wrapper;

/// Where a store is.
#[derive(Debug, Clone)]
pub enum Location {
    /// A folder on this machine.
    Folder(PathBuf),
    /// `s3://BUCKET/PREFIX`, on AWS or on a compatible server.
    S3(BucketLocation),
    /// `gs://BUCKET/PREFIX`, on Google Cloud Storage.
    Gcs(BucketLocation),
    /// `az://CONTAINER/PREFIX`, on Azure Blob Storage.
    Azure(BucketLocation),
    /// `github://OWNER/REPO/PREFIX`: releases and a branch, on GitHub or on a server with the same API.
    GitHub(GitHubLocation),
    /// The URL of a published channel, which can only be read.
    Web(Url),
}

impl Location {
    /// Parses the config's `store.url`. A relative path starts from `folder`. An error is the reason.
    pub fn parse(url: &str, folder: &Path, server: ServerSettings) -> Result<Self, String> {
        let url = url.trim();
        let Some((scheme, rest)) = url.split_once("://") else {
            return parse_path(url, folder).map(Self::Folder);
        };
        match scheme.to_ascii_lowercase().as_str() {
            "file" => Ok(Self::of_channel(url)),
            "s3" => BucketLocation::parse(rest, server).map(Self::S3),
            "gs" => BucketLocation::parse(rest, server).map(Self::Gcs),
            "az" => BucketLocation::parse(rest, server).map(Self::Azure),
            "github" => GitHubLocation::parse(rest, server).map(Self::GitHub),
            _ => Err(format!("a store cannot be at a `{scheme}://` URL")),
        }
    }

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

    /// Returns where the channel that is here has its track of this name.
    pub fn track(&self, name: &TrackName) -> Self {
        if name.is_main() {
            return self.clone();
        }
        let root = Key::track(name);
        let below = |bucket: &BucketLocation| BucketLocation {
            prefix: format!("{}{root}", bucket.prefix),
            ..bucket.clone()
        };
        match self {
            Self::Folder(path) => Self::Folder(path.join(root.as_str()).components().collect()),
            Self::S3(bucket) => Self::S3(below(bucket)),
            Self::Gcs(bucket) => Self::Gcs(below(bucket)),
            Self::Azure(bucket) => Self::Azure(below(bucket)),
            Self::GitHub(site) => Self::GitHub(site.below(&root)),
            Self::Web(url) => Self::Web(WebStore::below(url, &root)),
        }
    }

    /// Opens the store, and sends no request yet. Its requests are traced, and retried after a transient failure.
    pub fn open(&self) -> Result<Arc<dyn Store>, Error> {
        self.open_reporting_to(Events::default())
    }

    /// Like [`Self::open`]. `events` is told when a request has to wait for long.
    pub fn open_reporting_to(&self, events: Events) -> Result<Arc<dyn Store>, Error> {
        let store: Arc<dyn Store> = match self {
            Self::Folder(path) => Arc::new(FolderStore::new(path)),
            Self::S3(bucket) => Arc::new(S3Store::connect(bucket)?),
            Self::Gcs(bucket) => Arc::new(CloudStore::connect(Provider::Google, bucket)?),
            Self::Azure(bucket) => Arc::new(CloudStore::connect(Provider::Azure, bucket)?),
            Self::GitHub(site) => Arc::new(GitHubStore::connect(site)?),
            Self::Web(url) => Arc::new(WebStore::new(url)?),
        };
        Ok(Arc::new(Wrapper::new(store, Retry::reporting_to(events))))
    }

    /// Returns a name that tells this store from every other. It has no credentials, and does not
    /// depend on the working folder.
    pub fn address(&self) -> String {
        match self {
            Self::Folder(path) => FolderStore::address(path),
            Self::S3(bucket) => S3Store::address(bucket),
            Self::Gcs(bucket) => Provider::Google.address(bucket),
            Self::Azure(bucket) => Provider::Azure.address(bucket),
            Self::GitHub(site) => site.address(),
            Self::Web(url) => WebStore::address(url),
        }
    }

    /// Returns the prefixes of the environment variables that may hold credentials for this store.
    pub fn credential_prefixes(&self) -> Vec<&'static str> {
        match self {
            Self::Folder(_) | Self::Web(_) => Vec::new(),
            Self::S3(bucket) => S3Store::credential_prefixes(bucket),
            Self::Gcs(_) => Provider::Google.credential_prefixes(),
            Self::Azure(_) => Provider::Azure.credential_prefixes(),
            Self::GitHub(_) => github::TOKEN_VARIABLES.to_vec(),
        }
    }

    /// Returns where the store's own server would serve its objects to anyone, if there is such a place.
    pub(crate) fn own_url(&self) -> Result<Option<Url>, Error> {
        Ok(match self {
            Self::Folder(_) | Self::Web(_) => None,
            // The endpoint and the region may come from the environment or a profile.
            Self::S3(bucket) => S3Store::connect(bucket)?.own_url(),
            Self::Gcs(bucket) => Provider::Google.own_url(bucket),
            Self::Azure(bucket) => Provider::Azure.own_url(bucket),
            Self::GitHub(site) => site.pages_url(),
        })
    }

    /// Returns the URL that relative links in the store start from. That of a folder or a bucket ends in `/`.
    pub fn url(&self) -> Result<Url, Error> {
        let url = match self {
            Self::Web(url) => return Ok(url.clone()),
            Self::Folder(path) => Url::from_file_path(std::path::absolute(path)?).ok(),
            _ => self.own_url()?,
        };
        let mut url = url
            .or_else(|| self.address().parse().ok())
            .ok_or_else(|| std::io::Error::other(format!("`{}` has no URL", self.address())))?;
        if !self.folder().is_some_and(Path::is_file) {
            url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        }
        Ok(url)
    }

    /// Returns the folder that holds the store's files, if they are on this machine.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Folder(path) => Some(path),
            _ => None,
        }
    }

    /// Returns the repository, if the store is in one.
    pub fn github(&self) -> Option<&GitHubLocation> {
        match self {
            Self::GitHub(site) => Some(site),
            _ => None,
        }
    }

    /// Returns the URL, if this is a site that is read as its users read it.
    pub fn site(&self) -> Option<&Url> {
        match self {
            Self::Web(url) => Some(url),
            _ => None,
        }
    }
}

fn parse_path(path: &str, folder: &Path) -> Result<PathBuf, String> {
    if path.is_empty() || path.starts_with('~') {
        return Err("`store.url` is empty or starts with `~`, which is not expanded".into());
    }
    // One letter before a colon is a Windows drive.
    if path.split_once(':').is_some_and(|(scheme, _)| {
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric())
    }) {
        return Err("`store.url` starts like a URL, but has no `://`".into());
    }
    Ok(folder.join(path.replace('\\', "/")).components().collect())
}
