//! What an index says about a file.

use std::path::Path;

use nightwheel_core::{Digest, FileName, Timestamp, archive_stem, http};
use nightwheel_package::stamp::OtherKind;
use percent_encoding::percent_decode_str;
use url::Url;

use super::error::Error;
use super::hashes::Hashes;

/// Whether a name is that of a package of any kind, even one that a channel cannot hold.
pub(crate) fn is_package(name: &str) -> bool {
    FileName::is_wheel_name(name)
        || archive_stem(name).is_some()
        || OtherKind::by_name(name).is_some()
}

/// A link to a file or to another page.
#[derive(Debug, Clone)]
pub(crate) struct Link {
    /// Without its fragment.
    pub url: Url,
    /// The last part of its path.
    pub name: String,
    pub hashes: Hashes,
    pub requires_python: Option<String>,
    /// The reason why it was yanked, which may be empty.
    pub yanked: Option<String>,
    /// Whether a `.metadata` file lies beside it.
    pub has_metadata: bool,
    pub metadata_sha256: Option<Digest>,
    pub size: Option<u64>,
    pub uploaded: Option<Timestamp>,
}

impl Link {
    /// Follows `href` from the page at `base`. A page on the web may not lead to a file of this machine.
    pub(crate) fn new(base: &Url, href: &str) -> Option<Self> {
        let mut url = base.join(href.trim()).ok()?;
        if !["http", "https", base.scheme()].contains(&url.scheme()) {
            return None;
        }
        let hashes = Hashes::in_fragment(url.fragment().unwrap_or_default());
        url.set_fragment(None);
        let last = url
            .path()
            .trim_end_matches("index.html")
            .trim_end_matches('/')
            .rsplit('/')
            .next()?;
        Some(Self {
            name: percent_decode_str(last).decode_utf8_lossy().into_owned(),
            url,
            hashes,
            requires_python: None,
            yanked: None,
            has_metadata: false,
            metadata_sha256: None,
            size: None,
            uploaded: None,
        })
    }

    /// Returns the link to a file whose absolute URL and digest are known.
    pub(crate) fn to_file(url: &str, name: &str, sha256: Digest) -> Option<Self> {
        Some(Self {
            name: name.to_owned(),
            ..Self::new(&url.parse().ok()?, &format!("#sha256={sha256}"))?
        })
    }

    /// Returns about how many bytes of memory it takes.
    pub(super) fn memory(&self) -> usize {
        let texts = self.requires_python.iter().chain(&self.yanked);
        let texts: usize = texts.chain([&self.name]).map(String::len).sum();
        size_of::<Self>() + self.url.as_str().len() + self.hashes.memory() + texts
    }

    /// Checks a download against the link's hashes, if it has no SHA-256.
    pub(crate) fn check_other_hashes(&self, path: &Path) -> Result<(), Error> {
        match self.hashes.other_mismatch(path)? {
            None => Ok(()),
            Some(algorithm) => Err(Error::WrongHash {
                url: http::redact(&self.url),
                algorithm,
            }),
        }
    }
}
