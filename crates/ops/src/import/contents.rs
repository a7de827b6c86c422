//! The packages in a folder or a bucket, and what the pages beside them say of them.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Events, FileName, Key, Timestamp, TrackName};
use nightwheel_package::archive::base_name;
use nightwheel_store::Store;
use percent_encoding::percent_decode_str;
use url::Url;

use super::offer::{Offer, StoredFile};
use super::request::ImportReport;
use crate::error::Error;
use crate::index::{IndexClient, Link, MAX_REQUESTS, is_package, parse_page};

/// A listing of a store that is no channel, or not yet.
pub(super) struct Contents {
    store: Arc<dyn Store>,
    /// The store's folder, if it is one.
    folder: Option<PathBuf>,
    /// Fetches what the pages link to outside the store. Its root is the store's URL, which ends in `/`.
    client: Arc<IndexClient>,
    /// When each object was last written.
    objects: BTreeMap<Key, Timestamp>,
    /// The keys of the packages, by their file names.
    packages: HashMap<String, Vec<Key>>,
}

/// Where a link leads.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Object(Key),
    Outside(Url),
}

impl Contents {
    /// Leaves out the folders of `tracks`, and of any other track that has a ledger.
    pub(super) fn list(
        store: Arc<dyn Store>,
        folder: Option<PathBuf>,
        client: IndexClient,
        mut tracks: Vec<TrackName>,
    ) -> Result<Self, Error> {
        let mut objects =
            BTreeMap::from_iter(store.list("")?.into_iter().map(|it| (it.key, it.modified)));
        // Nothing crosses from a track into its main channel.
        tracks.extend(objects.keys().filter_map(Key::track_of_ledger));
        objects.retain(|key, _| {
            key.in_track()
                .is_none_or(|(name, _)| !tracks.contains(&name))
        });
        let mut packages: HashMap<String, Vec<Key>> = HashMap::new();
        for key in objects.keys().filter(|key| is_package(key.as_str())) {
            let name = base_name(key.as_str()).to_owned();
            packages.entry(name).or_default().push(key.clone());
        }
        Ok(Self {
            store,
            folder,
            client: Arc::new(client),
            objects,
            packages,
        })
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.objects.keys()
    }

    /// Returns the links to packages on the page at `key`, or `None` if there is no such object.
    pub(super) fn links_on(&self, key: &Key) -> Result<Option<Vec<Link>>, Error> {
        let Some(body) = self.store.open(key, 0)? else {
            return Ok(None);
        };
        let listing = parse_page(self.url_of(key), body, &|_| false)?;
        self.client.count_memory(&listing)?;
        Ok(Some(listing.files))
    }

    fn url_of(&self, key: &Key) -> Url {
        let mut url = self.client.root.clone();
        url.set_path(&format!("{}{}", self.client.root.path(), key.encoded()));
        url
    }

    /// Returns the links that a web server shows for each folder that has packages and no `index.html`, by the key of that page.
    /// A bucket shows none.
    pub(super) fn directory_listings(&self) -> BTreeMap<Key, Vec<(Target, Link)>> {
        let mut listings: BTreeMap<Key, Vec<_>> = BTreeMap::new();
        let is_listed = |key: &&Key| self.folder.is_some() && is_package(key.as_str());
        for key in self.keys().filter(is_listed) {
            let folder = key.as_str().trim_end_matches(|it| it != '/');
            let page = Key(format!("{folder}index.html"));
            if !self.objects.contains_key(&page)
                && let Some(link) = Link::new(&self.url_of(key), "")
            {
                let links = listings.entry(page).or_default();
                links.push((Target::Object(key.clone()), link));
            }
        }
        listings
    }

    /// A link may reach the store by a host or a prefix that is not known here, so the longest key that ends its path wins.
    pub(super) fn target_of(&self, link: &Link) -> Target {
        let path = percent_decode_str(link.url.path()).decode_utf8_lossy();
        let ends_path = |key: &&Key| {
            path.strip_suffix(key.as_str())
                .is_some_and(|it| it.ends_with('/'))
        };
        let named = self.packages.get(&link.name).into_iter().flatten();
        match named.filter(ends_path).max_by_key(|key| key.as_str().len()) {
            Some(key) => Target::Object(key.clone()),
            None => Target::Outside(link.url.clone()),
        }
    }

    /// Returns the key that the link leads to, if its URL is below the store's.
    pub(super) fn key_of(&self, link: &Link) -> Option<Key> {
        let root = &self.client.root;
        let path = link.url.path().strip_prefix(root.path())?;
        let is_same_server = (link.url.host(), link.url.port()) == (root.host(), root.port());
        // A bucket may read a bare `+` as a space.
        Key(String::new())
            .follow(path)
            .filter(|_| is_same_server && (self.folder.is_some() || !path.contains('+')))
    }

    /// Whether its server says that there is no such file.
    pub(super) fn is_gone(&self, link: &Link) -> bool {
        self.client
            .head(link)
            .is_err_and(|error| error.is_not_found())
    }

    /// Returns `None` for what lies outside and has no link.
    pub(super) fn offer(&self, target: Target, link: Option<Link>) -> Option<Offer> {
        let Target::Object(key) = target else {
            return Some(Offer::Link(self.client.clone(), Box::new(link?)));
        };
        Some(Offer::Object(Box::new(StoredFile {
            store: self.store.clone(),
            modified: *self.objects.get(&key)?,
            has_checksum: self.objects.contains_key(&key.checksum()),
            local: self.folder.as_ref().map(|folder| folder.join(key.as_str())),
            key,
            link,
        })))
    }

    /// Returns every package in the store, and those outside it that its index lists.
    pub(super) fn all_offers(&self, report: &mut ImportReport, events: &Events) -> Vec<Offer> {
        let pages = Vec::from_iter(self.keys().filter(|key| key.is_html()));
        let Ok(answers) = in_parallel(&pages, MAX_REQUESTS, |key| {
            Ok::<_, Infallible>(self.links_on(key))
        });
        let stored = self.packages.values().flatten();
        let mut links: BTreeMap<Target, Option<Link>> = stored
            .map(|key| (Target::Object(key.clone()), None))
            .collect();
        for (page, answer) in pages.into_iter().zip(answers) {
            let on_page = answer.unwrap_or_else(|error| {
                report.fail(page, &error, events);
                None
            });
            for link in on_page.into_iter().flatten() {
                let target = self.target_of(&link);
                // A manual beside the packages may link to anything.
                if matches!(target, Target::Object(_))
                    || self.packages.is_empty()
                    || is_listed_by(page, &link)
                {
                    merge_link(links.entry(target).or_default(), link);
                }
            }
        }
        let offers = links
            .into_iter()
            .filter_map(|(target, link)| self.offer(target, link));
        offers.collect()
    }
}

/// Of several links to one file, keeps the first, with the yank of any.
pub(super) fn merge_link(known: &mut Option<Link>, link: Link) {
    match known {
        Some(known) => known.yanked = known.yanked.take().or(link.yanked),
        None => *known = Some(link),
    }
}

/// Whether `page` is the page of the link's project in an index.
pub(super) fn is_listed_by(page: &Key, link: &Link) -> bool {
    let folder = page
        .as_str()
        .rsplit('/')
        .nth(1)
        .and_then(|it| it.parse().ok());
    link.name
        .parse()
        .is_ok_and(|file: FileName| Some(file.project()) == folder)
}
