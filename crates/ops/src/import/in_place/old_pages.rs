//! Reads the pages that someone else has written to the store.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::Path;

use nightwheel_channel::Channel;
use nightwheel_channel::format::{Alias, AliasForm, AliasRole};
use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{FileName, Key, Page, PathValues, is_release};

use crate::error::Error;
use crate::import::contents::{Contents, Target, is_listed_by};
use crate::index::{Link, MAX_REQUESTS};

/// A page of the old index.
pub(super) struct OldPage {
    /// For a folder's page, the key of its `index.html`, even if only the key that ends in `/` is stored.
    pub(super) key: Key,
    pub(super) links: Vec<(Target, Link)>,
    /// What its address says of its files, for each alias that fits it.
    pub(super) values: Vec<PathValues>,
    /// Whether the channel or an alias may come to have its address.
    pub(super) is_at_our_address: bool,
}

impl OldPage {
    fn new(key: Key, links: Vec<(Target, Link)>, aliases: &[Alias]) -> Self {
        let mut values = Vec::new();
        let mut is_index_root = false;
        for alias in aliases {
            for (role, of_path) in alias.roles_of(&key) {
                // `nightly/torch/` fits the root of `nightly/{variant}` too, but a root lists no files, so it says nothing of them.
                if role == AliasRole::Projects {
                    is_index_root = true;
                } else {
                    values.push(PathValues {
                        variant: of_path.variant.or(alias.variant.clone()),
                        ..of_path
                    });
                }
            }
        }
        if let Ok(Page::Index { variant, .. }) = key.as_str().parse() {
            values.push(PathValues {
                variant,
                ..PathValues::default()
            });
        }
        Self {
            is_at_our_address: is_index_root || !values.is_empty() || key == Page::Front.key(),
            key,
            links,
            values,
        }
    }

    /// Whether it is the page of a dependency, which only passes users on to another index.
    pub(super) fn is_of_dependency(&self) -> bool {
        let is_release_elsewhere = |(target, link): &(Target, Link)| {
            matches!(target, Target::Outside(_))
                && link
                    .name
                    .parse()
                    .ok()
                    .is_none_or(|it: FileName| is_release(it.version()))
        };
        self.links
            .iter()
            .any(|(_, link)| is_listed_by(&self.key, link))
            && self.links.iter().all(is_release_elsewhere)
    }

    /// Whether it is where users get the newest files, and not the page of one date or commit.
    pub(super) fn is_current(&self) -> bool {
        self.values
            .iter()
            .all(|it| it.date.is_none() && it.commit.is_none())
    }
}

/// Returns the store's pages that are not among the channel's `own`. One that cannot be read is an error, because it may hold yanks.
pub(super) fn read(
    contents: &Contents,
    aliases: &[Alias],
    own: &BTreeSet<Key>,
) -> Result<Vec<OldPage>, Error> {
    let mut stored: BTreeMap<Key, Vec<&Key>> = BTreeMap::new();
    for key in contents.keys().filter(|key| key.area().is_none()) {
        let page = key.clone().or_index_page();
        if (key.is_html() || is_links_page(key, aliases)) && !own.contains(&page) {
            stored.entry(page).or_default().push(key);
        }
    }
    in_parallel(&Vec::from_iter(stored), MAX_REQUESTS, |(page, keys)| {
        let mut links = Vec::new();
        for key in keys {
            let on_page = contents.links_on(key)?.unwrap_or_default();
            links.extend(
                on_page
                    .into_iter()
                    .map(|link| (contents.target_of(&link), link)),
            );
        }
        Ok(OldPage::new(page.clone(), links, aliases))
    })
}

/// Returns the pages that a web server makes up for the folders at our addresses. A page of the channel would hide them.
pub(super) fn of_directories(
    contents: &Contents,
    aliases: &[Alias],
    own: &BTreeSet<Key>,
) -> Vec<OldPage> {
    let mut pages = Vec::new();
    for (key, mut links) in contents.directory_listings() {
        if !is_links_page(&key, aliases) {
            links.retain(|(_, link)| is_listed_by(&key, link));
        }
        if !links.is_empty() && key.area().is_none() && !own.contains(&key) {
            pages.push(OldPage::new(key, links, aliases));
        }
    }
    pages.retain(|page| !page.values.is_empty());
    pages
}

fn is_links_page(key: &Key, aliases: &[Alias]) -> bool {
    aliases
        .iter()
        .any(|it| it.form == AliasForm::Links && !it.roles_of(key).is_empty())
}

/// Takes the links out of `pages` that lead nowhere, and returns them. No old command depends on those.
pub(super) fn drop_dead_links(
    pages: &mut [OldPage],
    contents: &Contents,
    channel: &Channel,
) -> Vec<String> {
    let links = pages
        .iter()
        .filter(|it| !it.is_of_dependency())
        .flat_map(|page| &page.links);
    let outside = links.filter(|(target, _)| matches!(target, Target::Outside(_)));
    let outside = Vec::from_iter(outside.cloned().collect::<BTreeMap<_, _>>());
    let Ok(answers) = in_parallel(&outside, MAX_REQUESTS, |(_, link)| {
        Ok::<_, Infallible>(match contents.key_of(link) {
            Some(key) => channel.store.head(&key).is_ok_and(|head| head.is_none()),
            None => contents.is_gone(link),
        })
    });
    let dead = outside
        .into_iter()
        .zip(answers)
        .filter_map(|(it, is_dead)| is_dead.then_some(it));
    let dead: BTreeMap<Target, Link> = dead.collect();
    for page in pages {
        page.links.retain(|(target, _)| !dead.contains_key(target));
    }
    dead.into_values().map(|link| link.name).collect()
}

/// Returns the old objects that an alias may overwrite once it has something for them: the archives at its addresses,
/// and the pages that list nothing, or only a dependency.
pub(super) fn claimed(
    pages: &[OldPage],
    contents: &Contents,
    aliases: &[Alias],
    own: &BTreeSet<Key>,
) -> BTreeSet<Key> {
    let is_archive_of_alias = |key: &&Key| {
        let mut roles = aliases.iter().flat_map(|it| it.roles_of(key));
        !own.contains(key) && roles.any(|(role, _)| role == AliasRole::Archive)
    };
    let is_spare = |page: &&OldPage| {
        let is_of_alias = aliases.iter().any(|it| !it.roles_of(&page.key).is_empty());
        is_of_alias && (page.links.is_empty() || page.is_of_dependency())
    };
    let pages = pages.iter().filter(is_spare).map(|page| &page.key);
    contents
        .keys()
        .filter(is_archive_of_alias)
        .chain(pages)
        .cloned()
        .collect()
}

/// Returns the addresses of `latest` aliases that are symbolic links, which a listing of a folder leaves out.
pub(super) fn linked_archives(
    pages: &[OldPage],
    aliases: &[Alias],
    folder: &Path,
) -> BTreeSet<Key> {
    let no_values = PathValues::default();
    let values = pages
        .iter()
        .flat_map(|page| &page.values)
        .chain([&no_values]);
    let latest = aliases.iter().filter(|it| it.form == AliasForm::Latest);
    let mut keys = BTreeSet::from_iter(
        latest.flat_map(|alias| values.clone().map(|it| alias.path.filled(it))),
    );
    keys.retain(|key| folder.join(key.as_str()).is_symlink());
    keys
}
