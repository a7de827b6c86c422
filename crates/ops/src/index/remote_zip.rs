//! Reads a wheel's `METADATA` from a server, without downloading the rest.

use std::io::{self, Read};

use nightwheel_core::http::Http;
use nightwheel_core::ranged::RangedFile;
use url::Url;

pub(super) const MAX_METADATA_BYTES: u64 = 16 << 20;

/// Returns the `METADATA` of the wheel at `url`, which has `size` bytes.
pub(super) fn metadata(http: &Http, url: &Url, size: u64) -> io::Result<Vec<u8>> {
    let open = |offset| http.open(url, offset).map_err(io::Error::other);
    let mut zip = zip::ZipArchive::new(RangedFile::new(&open, size)?)?;
    let is_metadata = |name: &str| {
        name.split_once('/')
            .is_some_and(|(top, rest)| top.ends_with(".dist-info") && rest == "METADATA")
    };
    let name = zip
        .file_names()
        .flatten()
        .find(|name| is_metadata(name))
        .map(String::from);
    let name = name.ok_or_else(|| io::Error::other("it has no `METADATA`"))?;
    let mut bytes = Vec::new();
    zip.by_name(&name)?
        .take(MAX_METADATA_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
