//! The hashes that an index states for a file. pip enforces any of these six, so an import does too.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use nightwheel_core::Digest;
use sha2::{Sha224, Sha256, Sha384, Sha512};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

impl Algorithm {
    fn hash_file(self, path: &Path) -> io::Result<String> {
        match self {
            Self::Md5 => hash_file::<md5::Md5>(path),
            Self::Sha1 => hash_file::<sha1::Sha1>(path),
            Self::Sha224 => hash_file::<Sha224>(path),
            Self::Sha256 => hash_file::<Sha256>(path),
            Self::Sha384 => hash_file::<Sha384>(path),
            Self::Sha512 => hash_file::<Sha512>(path),
        }
    }
}

/// Each value is in lower case. One that is not a hash at all matches no file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Hashes(Vec<(Algorithm, String)>);

impl Hashes {
    /// Reads a URL's fragment, such as `egg=demo&sha256=e3b0…`.
    pub(super) fn in_fragment(fragment: &str) -> Self {
        Self::of_pairs(fragment.split('&').filter_map(|it| it.split_once('=')))
    }

    /// Reads the `hashes` of a JSON page.
    pub(super) fn in_map(map: &BTreeMap<String, String>) -> Self {
        Self::of_pairs(map.iter().map(|(name, hex)| (name.as_str(), hex.as_str())))
    }

    fn of_pairs<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let known = pairs
            .filter(|(_, hex)| !hex.is_empty())
            .filter_map(|(name, hex)| Some((name.parse().ok()?, hex.to_ascii_lowercase())));
        let mut hashes = Vec::from_iter(known);
        hashes.shrink_to_fit();
        Self(hashes)
    }

    pub(super) fn memory(&self) -> usize {
        let each = self.0.iter().map(|it| size_of_val(it) + it.1.len());
        each.sum()
    }

    pub(crate) fn sha256(&self) -> Option<Digest> {
        let (_, hex) = self.0.iter().find(|(it, _)| *it == Algorithm::Sha256)?;
        hex.parse().ok()
    }

    /// Returns the algorithm of a hash that the file does not have. A valid SHA-256 is left to the download.
    pub(super) fn other_mismatch(&self, path: &Path) -> io::Result<Option<Algorithm>> {
        if self.sha256().is_some() {
            return Ok(None);
        }
        for (algorithm, expected) in &self.0 {
            if algorithm.hash_file(path)? != *expected {
                return Ok(Some(*algorithm));
            }
        }
        Ok(None)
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
