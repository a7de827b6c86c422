//! Where things live in a store, and the headers that they are served with.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Area, Digest, FileName, JobId, Night, ParseError};

/// All but the unreserved characters. S3 reads a bare `+` in a path as a space.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'/');

/// An object's path below the store's root. It cannot leave the root.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Key(pub(super) String);

impl Key {
    pub(crate) const PROBES: &str = "probes/";
    pub(crate) const RECORDS: &str = "records/";
    pub(crate) const CHECKPOINTS: &str = "records/ledgers/";

    /// Returns the folder at the store's root that holds this key, unless that is a pip index.
    pub(crate) fn area(&self) -> Option<Area> {
        Area::of(&self.0)
    }

    /// The folder of all records.
    pub(crate) fn records() -> Self {
        Self(Self::RECORDS.into())
    }

    /// The copy of the ledger as of a generation.
    pub(crate) fn checkpoint(generation: u64) -> Self {
        Self(format!("{}{generation}.json", Self::CHECKPOINTS))
    }

    pub(crate) fn checkpoint_generation(&self) -> Option<u64> {
        self.0
            .strip_prefix(Self::CHECKPOINTS)?
            .strip_suffix(".json")?
            .parse()
            .ok()
    }

    /// The digest in a record's key.
    pub(crate) fn record_digest(&self) -> Option<Digest> {
        self.0
            .strip_prefix(Self::RECORDS)?
            .strip_suffix(".json")?
            .parse()
            .ok()
    }

    /// Which config publishes which recipes.
    pub(crate) fn rosters() -> Self {
        Self("records/recipes.json".into())
    }

    pub fn ledger() -> Self {
        Self("ledger.json".into())
    }

    pub fn record(digest: Digest) -> Self {
        Self(format!("records/{digest}.json"))
    }

    pub fn file(night: Night, digest: Digest, name: &FileName) -> Self {
        Self(format!("files/{night}/{}/{name}", digest.short()))
    }

    pub fn log(night: Night, job: &JobId, digest: Digest) -> Self {
        Self(format!("nights/{night}/logs/{job}.{}.log", digest.short()))
    }

    pub fn lease(night: Night, job: &JobId) -> Self {
        Self(format!("leases/{night}/{job}.json"))
    }

    pub fn probe(id: u128) -> Self {
        Self(format!("probes/{id:032x}/index.html"))
    }

    /// A build's output, kept so that it need not be built again. No page lists it.
    pub fn staged(inputs: Digest, name: &str) -> Self {
        Self(format!("staging/{inputs}/{name}"))
    }

    pub fn mirrored(digest: Digest) -> Self {
        Self(format!("mirror/{digest}"))
    }

    pub fn signature(&self) -> Self {
        Self(format!("{}.minisig", self.0))
    }

    pub fn checksum(&self) -> Self {
        Self(format!("{}.sha256", self.0))
    }

    pub fn metadata(&self) -> Self {
        Self(format!("{}.metadata", self.0))
    }

    pub fn provenance(&self) -> Self {
        Self(format!("{}.intoto.json", self.0))
    }

    /// For `simple/p/index.html`, the key `simple/p/`.
    pub fn directory(&self) -> Option<Self> {
        let folder = self.0.strip_suffix("index.html")?;
        (folder.is_empty() || folder.ends_with('/')).then(|| Self(folder.to_owned()))
    }

    pub fn is_directory(&self) -> bool {
        self.0.is_empty() || self.0.ends_with('/')
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn encoded(&self) -> String {
        utf8_percent_encode(&self.0, ESCAPED).to_string()
    }

    /// The relative, percent-encoded link to this key from the page at `page`.
    pub fn link_from(&self, page: &Self) -> String {
        let (mut from, mut to) = (page.0.as_str(), self.0.as_str());
        while let (Some((left, from_rest)), Some((right, to_rest))) =
            (from.split_once('/'), to.split_once('/'))
        {
            if left != right {
                break;
            }
            (from, to) = (from_rest, to_rest);
        }
        format!(
            "{}{}",
            "../".repeat(from.matches('/').count()),
            utf8_percent_encode(to, ESCAPED)
        )
    }

    /// The key that a relative link on this page leads to, if it stays in the store.
    pub fn follow(&self, link: &str) -> Option<Self> {
        let path = link.split(['#', '?']).next()?;
        if path.is_empty() {
            return Some(self.clone());
        }
        let mut parts: Vec<&str> = self.0.split('/').collect();
        parts.pop();
        let decoded = percent_encoding::percent_decode_str(path)
            .decode_utf8()
            .ok()?;
        for part in decoded.split('/') {
            match part {
                ".." => drop(parts.pop()?),
                "." => {}
                _ => parts.push(part),
            }
        }
        parts.join("/").parse().ok()
    }

    pub fn content_type(&self) -> &'static str {
        if self.is_directory() {
            return "text/html; charset=utf-8";
        }
        match self.0.rsplit(['.', '/']).next() {
            Some("html") => "text/html; charset=utf-8",
            Some("json") => "application/json",
            Some("xml") => "application/atom+xml",
            Some("svg") => "image/svg+xml",
            Some("gz") => "application/gzip",
            Some("zst") => "application/zstd",
            Some("zip" | "whl") => "application/zip",
            Some("log" | "sha256" | "metadata" | "minisig" | "SHA256SUMS") => {
                "text/plain; charset=utf-8"
            }
            _ => "application/octet-stream",
        }
    }

    /// Whether the key names the same bytes for ever. A signature is replaced when the key is.
    pub fn is_immutable(&self) -> bool {
        let mut parts = self.0.split('/');
        match parts.next() {
            Some("files" | "mirror") => true,
            Some("records") => {
                self.content_type() == "application/json" && *self != Self::rosters()
            }
            Some("nights") => parts.nth(1) == Some("logs"),
            _ => false,
        }
    }

    pub fn cache_control(&self) -> &'static str {
        if self.is_immutable() {
            "public, max-age=31536000, immutable"
        } else {
            "no-cache"
        }
    }
}

impl FromStr for Key {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let plain = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && !part.contains(|c: char| c.is_control() || "\\:".contains(c))
        };
        if text.is_empty() || text.strip_suffix('/').unwrap_or(text).split('/').all(plain) {
            return Ok(Self(text.to_owned()));
        }
        Err(ParseError::new(
            text,
            "a path in a store",
            "it must stay below the store's root",
        ))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
