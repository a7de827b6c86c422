//! The report of `nightwheel check` on what a store supports.

use nightwheel_core::Key;
use serde::Serialize;
use url::Url;

use crate::error::Error;
use crate::features::{has_test_page, with_probe_key};
use crate::location::Location;

/// What a store was found to support.
#[derive(Debug, Clone, Serialize)]
pub struct ProbeReport {
    /// Whether the store refuses a write whose condition does not hold.
    pub conditional_writes: bool,
    /// Whether the server refuses bytes that do not match their checksum.
    pub checksums: bool,
    /// Whether `simple/p/` can hold a page. `None` for a folder, where the web server decides.
    pub directory_keys: Option<bool>,
    /// Whether a page can be read without credentials. `None` if there is no URL to try.
    pub anonymous_reads: Option<bool>,
    /// The URL at which anyone can read the store, if there is one.
    #[serde(skip)]
    pub open_url: Option<Url>,
}

/// Tests every feature, even one that the config turns off, and deletes what it wrote.
pub fn probe(location: &Location, public_url: Option<&Url>) -> Result<ProbeReport, Error> {
    let store = location.open()?;
    // A wrong address or wrong credentials are reported before anything is written.
    store.get(&Key::ledger())?;
    with_probe_key(&*store, |page| {
        let features = location.backend().probe(&*store, page)?;
        let url = match public_url {
            Some(url) => Some(url.clone()),
            None => location.backend().url()?,
        };
        let anonymous_reads = url.clone().map(|url| is_public(url, page));
        Ok(ProbeReport {
            conditional_writes: features.conditional_writes,
            checksums: features.checksums,
            directory_keys: features.directory_keys,
            anonymous_reads,
            open_url: url.filter(|_| anonymous_reads == Some(true)),
        })
    })
}

/// Whether the test page can be read below `url`. Any failure means that users cannot read it.
fn is_public(url: Url, page: &Key) -> bool {
    let result = Location::Web(url)
        .open()
        .and_then(|web| has_test_page(&*web, page));
    matches!(result, Ok(true))
}
