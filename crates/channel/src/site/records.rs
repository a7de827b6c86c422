//! Which records each page is rendered from.

use std::collections::BTreeMap;
use std::sync::Arc;

use nightwheel_core::{Key, Night, Page};
use nightwheel_store::Links;

use crate::answers::aliases::{AliasPages, AliasScope};
use crate::answers::offers::Offers;
use crate::format::{History, Ledger, Manifest};

/// The number of nights whose files the front page shows. It is fixed so that the cost of a commit
/// does not grow with the channel.
const RECENT_NIGHTS: usize = 3;

/// The records that some pages are rendered from. [`needs`] says which ones to load.
#[derive(Debug, Clone, Default)]
pub(crate) struct PageRecords {
    /// The manifests, by night.
    pub manifests: BTreeMap<Night, Arc<Manifest>>,
    /// The summary of recent nights, for the front page.
    pub history: Arc<History>,
    /// What a night's page offers, and with no night, what the front page does.
    pub offers: BTreeMap<Option<Night>, Offers>,
    /// What the aliases' pages show.
    pub aliases: AliasPages,
    /// Where the files and logs are.
    pub links: Links,
}

/// Makes the links of one page.
pub(crate) struct Linker<'a> {
    pub(crate) page: Key,
    pub(crate) links: &'a Links,
}

impl Linker<'_> {
    /// Returns the link to an object. It is relative, unless the object is a release asset.
    pub(crate) fn to(&self, key: &Key) -> String {
        let url = self.links.url(key);
        url.map_or_else(|| key.link_from(&self.page), str::to_owned)
    }
}

impl PageRecords {
    pub(crate) fn linker(&self, page: &Page) -> Linker<'_> {
        Linker {
            page: page.key(),
            links: &self.links,
        }
    }
}

/// A record that a page is rendered from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// The manifest of a night.
    Manifest(Night),
    /// The summary of recent nights.
    History,
    /// The files that a night's page offers, or the front page.
    Offers(Option<Night>),
    /// What the aliases' pages of this scope show.
    Aliases(AliasScope),
}

/// Returns the records that must be loaded to render `page`. A project's file list is streamed instead.
pub(crate) fn needs(page: &Page, ledger: &Ledger) -> Vec<Need> {
    if let Page::Alias(key) = page {
        AliasScope::of_key(key, ledger)
            .into_iter()
            .map(Need::Aliases)
            .collect()
    } else if let Page::Night(night) = page {
        vec![Need::Manifest(*night), Need::Offers(Some(*night))]
    } else if let Some(night) = page.night() {
        vec![Need::Manifest(night)]
    } else if *page == Page::Front {
        let manifests = recent_nights(ledger).map(Need::Manifest);
        manifests
            .chain([Need::History, Need::Offers(None)])
            .collect()
    } else if matches!(page, Page::Feed | Page::Plots) {
        vec![Need::History]
    } else {
        Vec::new()
    }
}

/// Returns the few newest nights that have files, newest first.
pub(super) fn recent_nights(ledger: &Ledger) -> impl Iterator<Item = Night> {
    ledger
        .listed_nights()
        .rev()
        .filter(|(_, entry)| entry.files > 0)
        .map(|(night, _)| night)
        .take(RECENT_NIGHTS)
}
