//! A file that an import's source has, and how it is fetched.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nightwheel_channel::format::Listed;
use nightwheel_core::{Cancel, Digest, Key, Timestamp, http, text};
use nightwheel_package::archive::base_name;
use nightwheel_store::{self as store, Store};

use crate::error::Error;
use crate::index::{self, FileHead, IndexClient, Link};

pub(super) enum Offer {
    Link(Arc<IndexClient>, Box<Link>),
    Object(Box<StoredFile>),
}

/// A file in a folder or a bucket.
pub(super) struct StoredFile {
    pub(super) store: Arc<dyn Store>,
    pub(super) key: Key,
    pub(super) modified: Timestamp,
    /// Whether a `.sha256` file lies beside it.
    pub(super) has_checksum: bool,
    /// Its path, if the store is a folder.
    pub(super) local: Option<PathBuf>,
    /// What a page in the same store says of it.
    pub(super) link: Option<Link>,
}

/// A file that is on this machine now.
pub(super) struct Fetched {
    pub(super) path: PathBuf,
    pub(super) uploaded: Option<Timestamp>,
}

impl Offer {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Link(_, link) => &link.name,
            Self::Object(file) => base_name(file.key.as_str()),
        }
    }

    pub(super) fn link(&self) -> Option<&Link> {
        match self {
            Self::Link(_, link) => Some(link),
            Self::Object(file) => file.link.as_ref(),
        }
    }

    /// Returns a text that tells it from the source's other files, even those of the same name.
    pub(super) fn address(&self) -> String {
        match self {
            Self::Link(_, link) => http::redact(&link.url),
            Self::Object(file) => format!(
                "{}/{}",
                file.store.to_string().trim_end_matches('/'),
                file.key
            ),
        }
    }

    /// Returns where it is, for its provenance. A path on this machine is nobody else's business.
    pub(super) fn uri(&self) -> Option<String> {
        let is_local = match self {
            Self::Link(_, link) => link.url.scheme() == "file",
            Self::Object(file) => file.local.is_some(),
        };
        (!is_local).then(|| self.address())
    }

    /// Returns its upload time, if the listing has said it.
    fn uploaded(&self) -> Option<Timestamp> {
        let stated = self.link().and_then(|link| link.uploaded);
        match self {
            Self::Link(..) => stated,
            Self::Object(file) => stated.or(Some(file.modified)),
        }
    }

    /// Like [`Self::uploaded`], but asks the server if need be.
    pub(super) fn ask_uploaded(&self) -> Result<Option<Timestamp>, Error> {
        match self.uploaded() {
            None => Ok(self.head()?.modified),
            known => Ok(known),
        }
    }

    fn head(&self) -> Result<FileHead, Error> {
        match self {
            Self::Link(client, link) => Ok(client.head(link)?),
            Self::Object(file) => Ok(FileHead {
                size: file.store.head(&file.key)?.map(|head| head.size),
                modified: Some(file.modified),
            }),
        }
    }

    /// Whether it has the bytes of `own`, as far as its size and its time tell. Without a SHA-256, nothing else can.
    pub(super) fn looks_like(&self, own: &Listed) -> Result<Option<bool>, Error> {
        let head = match self.head() {
            // The source may list files that it has deleted since. The channel's copy is no worse for that.
            Err(Error::Index(error)) if error.is_not_found() => return Ok(Some(true)),
            other => other?,
        };
        if head.size.is_some_and(|size| size != own.size) {
            return Ok(Some(false));
        }
        let has_same_time = self.uploaded().or(head.modified) == Some(own.uploaded);
        Ok(has_same_time.then_some(true))
    }

    /// Downloads it into `folder` unless it is on this machine, and checks any hash that the source states.
    pub(super) fn fetch(&self, folder: &Path, cancel: &Cancel) -> Result<Fetched, Error> {
        // Two links may have one name, and a partial download must be found again by the next run.
        let sha256 = self.link().and_then(|link| link.hashes.sha256());
        let place = Digest::of(format!("{} {sha256:?}", self.address())).short();
        let path = folder.join(format!("{place}-{}", base_name(self.name())));
        match self {
            Self::Link(client, link) => {
                let modified = client.download(link, &path)?;
                let uploaded = link.uploaded.or(modified);
                Ok(Fetched { path, uploaded })
            }
            Self::Object(file) => Ok(Fetched {
                path: file.fetch(path, cancel)?,
                uploaded: self.uploaded(),
            }),
        }
    }

    /// Returns the digest of its bytes, and keeps no copy.
    pub(super) fn digest(&self, folder: &Path, cancel: &Cancel) -> Result<Digest, Error> {
        fs_err::create_dir_all(folder)?;
        let scratch = tempfile::tempdir_in(folder)?;
        Ok(Digest::of_file(&self.fetch(scratch.path(), cancel)?.path)?.0)
    }
}

impl StoredFile {
    fn fetch(&self, mut path: PathBuf, cancel: &Cancel) -> Result<PathBuf, Error> {
        let Self { store, key, .. } = self;
        let (origin, sha256) = (format!("`{key}`"), self.stated_sha256()?);
        if let Some(local) = &self.local {
            path.clone_from(local);
            if let Some(expected) = sha256
                && let (actual, _) = Digest::of_file(local)?
                && actual != expected
            {
                return Err(index::Error::WrongSha256(origin).into());
            }
        } else {
            let open = |offset| {
                store
                    .open(key, offset)?
                    .ok_or_else(|| store::Error::missing(key))
            };
            let expected = http::Expected {
                sha256,
                max_size: u64::MAX,
            };
            http::download_if_matching(&path, expected, &origin, cancel, open)?;
        }
        if let Some(link) = &self.link {
            link.check_other_hashes(&path)?;
        }
        Ok(path)
    }

    /// Returns the digest that its link states, or else the `.sha256` file beside it.
    fn stated_sha256(&self) -> Result<Option<Digest>, Error> {
        let of_link = self.link.as_ref().and_then(|link| link.hashes.sha256());
        if of_link.is_some() || !self.has_checksum {
            return Ok(of_link);
        }
        let key = self.key.checksum();
        let line = self.store.get_required(&key)?;
        // `sha256sum` puts the digest first, and `shasum --tag` last.
        let digest = text::decode(&line)
            .split_whitespace()
            .find_map(|word| word.to_ascii_lowercase().parse().ok());
        digest.map(Some).ok_or(Error::NotAChecksum(key))
    }
}
