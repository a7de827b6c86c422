//! Bytes by key: in a folder, in an S3 bucket, or read-only at a URL.

mod folder;
mod layer;
mod probe;
mod s3;
mod spool;
mod web;

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use folder::FolderStore;
pub(crate) use layer::{Cancellable, Layer, WriteTracker};
pub(crate) use probe::accepts_directory_keys;
pub use probe::{Probe, honours_conditions, probe};
pub use s3::{S3Location, S3Store};
pub use spool::Spool;
pub use web::WebStore;

use crate::model::{Cancel, Digest, Key, Timestamp};
use crate::support::http;
pub use crate::support::parallel::in_parallel;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{0}")]
    #[diagnostic(help(
        "check the store folder's permissions and free space, then run the command again"
    ))]
    Io(#[from] io::Error),
    #[error("the bucket `{bucket}` does not exist")]
    #[diagnostic(help("create it, or correct `store.url` and `store.endpoint`"))]
    NoBucket { bucket: String },
    #[error("the store refused the credentials for `{key}`: {cause}")]
    #[diagnostic(help(
        "check `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY` or `AWS_PROFILE`, and that they may list, read and write the prefix"
    ))]
    Denied { key: String, cause: String },
    #[error("the store turned down a request for `{key}`: {cause}")]
    #[diagnostic(help(
        "`nightwheel check` says what this store supports, and which settings suit it"
    ))]
    Rejected { key: String, cause: String },
    #[error("cannot reach the store for `{key}`: {cause}")]
    #[diagnostic(help("check `store.endpoint` and the network, then run the command again"))]
    Unreachable { key: String, cause: String },
    #[error("`{key}` did not arrive whole: {cause}")]
    #[diagnostic(help("run the command again; nothing lists the object"))]
    Damaged { key: String, cause: String },
    #[error("`{key}` is missing from the store")]
    #[diagnostic(help(
        "`nightwheel verify` lists all that is missing, and `nightwheel recover` mends the channel"
    ))]
    Missing { key: String },
    #[error("a channel's URL can only be read")]
    #[diagnostic(help("use the config of the channel, with `--config`"))]
    ReadOnly,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Http(#[from] http::Error),
}

impl Error {
    /// Whether the store has run out of space, or its user out of quota.
    pub(crate) fn is_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded))
    }
}

/// Changes whenever the object does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tag(pub String);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Always,
    Absent,
    Unchanged(Tag),
}

impl Condition {
    /// That the object is still as it was seen.
    pub fn still(seen: Option<Tag>) -> Self {
        seen.map_or(Self::Absent, Self::Unchanged)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Written {
    /// The object has these bytes, whoever wrote them.
    Done,
    /// The condition failed, and the object has other bytes.
    Conflict,
}

#[derive(Debug, Clone)]
pub struct Head {
    pub tag: Tag,
    pub size: u64,
    /// The content type and cache control, where the store keeps them.
    pub headers: Option<(String, String)>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Key,
    pub modified: Timestamp,
}

/// Every write is atomic, and sets the headers that its key calls for.
pub trait Store: Send + Sync + fmt::Display {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error>;
    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, Tag)>, Error>;
    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error>;
    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error>;
    /// Like `put`, for bytes of any length. It may report a conflict with its own first try, whose answer was lost.
    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        self.put(key, &spool.to_vec()?, condition)
    }
    /// Streams a file. The object appears only if the file has this digest.
    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error>;
    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error>;
    /// Deleting what is not there succeeds.
    fn delete(&self, key: &Key) -> Result<(), Error>;
    /// Every object below a folder, or an error: never a part of them.
    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error>;
    /// Those of them that `keep` accepts, without holding the rest in memory.
    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        Ok(self.list(folder)?.into_iter().filter(keep).collect())
    }
    /// Drops what writes that began before `time` and never ended left behind. Gives their number.
    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error>;

    /// Frees any space that the store keeps in reserve, so that pruning can commit on a full disk.
    fn release_reserve(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether an index page is also written under the key that ends in `/`.
    fn has_directory_keys(&self) -> bool {
        false
    }

    /// Whether the server might ignore the conditions on a write, and so must be tried first.
    fn must_be_probed(&self) -> bool {
        false
    }
}

/// What a store can do, and what it needs from its callers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// See [`Store::has_directory_keys`].
    pub(crate) directory_keys: bool,
    /// See [`Store::must_be_probed`].
    pub(crate) must_be_probed: bool,
}

impl dyn Store {
    /// Returns what this store can do.
    #[allow(dead_code)]
    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities {
            directory_keys: self.has_directory_keys(),
            must_be_probed: self.must_be_probed(),
        }
    }

    /// Writes an object whatever was there before.
    pub(crate) fn overwrite(&self, key: &Key, bytes: impl Into<Spool>) -> Result<(), Error> {
        match self.put_spool(key, &bytes.into(), &Condition::Always)? {
            Written::Done => Ok(()),
            Written::Conflict => Err(Error::Damaged {
                key: key.to_string(),
                cause: "the store reported a conflict for a write with no condition".into(),
            }),
        }
    }

    pub(crate) fn get_required(&self, key: &Key) -> Result<Vec<u8>, Error> {
        self.get(key)?
            .map(|(bytes, _)| bytes)
            .ok_or_else(|| Error::Missing {
                key: key.to_string(),
            })
    }

    /// Reads an object of any length. One whose stream breaks off is read whole, with the retries of `get`.
    pub fn get_spool(&self, key: &Key) -> Result<Option<Spool>, Error> {
        let Some(mut reader) = self.open(key, 0)? else {
            return Ok(None);
        };
        match Spool::fill(|out| io::copy(&mut reader, out).map(drop)) {
            Ok(spool) => Ok(Some(spool)),
            Err(_) => Ok(self.get(key)?.map(|(bytes, _)| bytes.into())),
        }
    }

    /// Copies an object to `path`, resuming if it can, and checks its digest.
    pub fn download(
        &self,
        key: &Key,
        digest: Digest,
        path: &Path,
        cancel: &Cancel,
    ) -> Result<(), Error> {
        http::download(path, digest, &format!("`{key}`"), cancel, |offset| {
            self.open(key, offset)?.ok_or_else(|| Error::Missing {
                key: key.to_string(),
            })
        })
    }

    /// Uploads a file under a key that names its digest, unless it is there.
    pub fn ensure_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let size = fs_err::metadata(path)?.len();
        if self.head(key)?.is_some_and(|head| head.size == size) {
            return Ok(());
        }
        self.put_file(key, path, digest)
    }
}

#[derive(Debug, Clone)]
pub enum Location {
    Folder(PathBuf),
    S3(S3Location),
    Web(url::Url),
}

impl Location {
    /// A folder or a URL never builds an AWS client, which could wait seconds for instance metadata.
    pub fn open(&self) -> Result<Arc<dyn Store>, Error> {
        Ok(match self {
            Self::Folder(path) => Arc::new(FolderStore::new(path)),
            Self::S3(location) => Arc::new(S3Store::connect(location)?),
            Self::Web(url) => Arc::new(WebStore::new(url)?),
        })
    }

    /// Returns the folder that holds the store's files, if they are on this machine.
    #[allow(dead_code)]
    pub(crate) fn folder(&self) -> Option<&Path> {
        match self {
            Self::Folder(path) => Some(path),
            Self::S3(_) | Self::Web(_) => None,
        }
    }

    /// Whether conditional writes and checksums are left to a server, which may lack them.
    #[allow(dead_code)]
    pub(crate) fn relies_on_server_features(&self) -> bool {
        matches!(self, Self::S3(_))
    }

    /// Returns the prefixes of the environment variables that may hold credentials for this store.
    pub(crate) fn credential_prefixes(&self) -> Vec<&'static str> {
        match self {
            Self::S3(location) => s3::credentials::prefixes(location.endpoint.as_deref()),
            Self::Folder(_) | Self::Web(_) => Vec::new(),
        }
    }

    /// Tells this store from every other, whatever the working folder.
    pub(crate) fn address(&self) -> String {
        match self {
            // A path that cannot be made absolute is still the same on the next run.
            Self::Folder(path) => std::path::absolute(path)
                .as_ref()
                .unwrap_or(path)
                .components()
                .as_path()
                .display()
                .to_string(),
            Self::S3(s3) => format!(
                "{}/{}/{}",
                s3.endpoint.as_deref().unwrap_or("s3:/"),
                s3.bucket,
                s3.prefix
            ),
            Self::Web(url) => http::redact(url)
                .trim_end_matches("index.html")
                .trim_end_matches('/')
                .to_owned(),
        }
    }

    /// Reads a channel's address: `https://…`, `file://…` or a folder.
    pub fn of_channel(address: &str) -> Self {
        match url::Url::parse(address) {
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Self::Web(url),
            Ok(url) if url.scheme() == "file" => {
                Self::Folder(url.to_file_path().unwrap_or_else(|()| address.into()))
            }
            _ => Self::Folder(address.into()),
        }
    }
}
