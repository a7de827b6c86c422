//! What an index says about a file.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use nightwheel_core::{Digest, Timestamp, http};
use percent_encoding::percent_decode_str;
use sha2::{Sha384, Sha512};
use url::Url;

use super::error::Error;

/// A link to a file or to another page.
#[derive(Debug, Clone)]
pub(crate) struct Link {
    /// Without its fragment.
    pub url: Url,
    /// The last part of its path.
    pub name: String,
    /// In hex, by the algorithm's name.
    pub(super) hashes: BTreeMap<String, String>,
    pub requires_python: Option<String>,
    /// The reason why it was yanked, which may be empty.
    pub yanked: Option<String>,
    /// Whether a `.metadata` file lies beside it.
    pub(super) has_metadata: bool,
    pub metadata_sha256: Option<Digest>,
    pub size: Option<u64>,
    pub uploaded: Option<Timestamp>,
}

/// The links of one page.
pub(crate) struct Listing {
    /// Where the page is, after any redirects.
    pub url: Url,
    pub links: Vec<Link>,
}

impl Link {
    /// Follows `href` from the page at `base`. A page on the web may not lead to a file of this machine.
    pub(super) fn new(base: &Url, href: &str) -> Option<Self> {
        let mut url = base.join(href.trim()).ok()?;
        if !["http", "https", base.scheme()].contains(&url.scheme()) {
            return None;
        }
        let hash = url.fragment().and_then(|fragment| fragment.split_once('='));
        let hashes = hash
            .map(|(algorithm, hex)| (algorithm.to_owned(), hex.to_owned()))
            .into_iter()
            .collect();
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

    pub(crate) fn sha256(&self) -> Option<Digest> {
        self.hashes.get("sha256")?.parse().ok()
    }

    /// Checks a download against a hash of the link other than SHA-256, which older indexes state.
    pub(super) fn check_other_hash(&self, path: &Path) -> Result<(), Error> {
        for (algorithm, expected) in &self.hashes {
            let actual = match algorithm.as_str() {
                "md5" => hash_file::<md5::Md5>(path)?,
                "sha384" => hash_file::<Sha384>(path)?,
                "sha512" => hash_file::<Sha512>(path)?,
                _ => continue,
            };
            if !actual.eq_ignore_ascii_case(expected) {
                return Err(Error::WrongHash {
                    url: http::redact(&self.url),
                    algorithm: algorithm.clone(),
                });
            }
        }
        Ok(())
    }
}

fn hash_file<H: sha2::Digest>(path: &Path) -> io::Result<String> {
    let mut file = fs_err::File::open(path)?;
    let mut hasher = H::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}
