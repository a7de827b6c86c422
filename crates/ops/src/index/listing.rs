//! The links of one page, collected within the limits.

use url::Url;

use super::error::Error;
use super::limits::{MAX_LINK_BYTES, MAX_LINKS, MAX_PAGE_MEMORY, MAX_PAGES};
use super::link::{Link, is_package};

/// The links of one page.
pub(crate) struct Listing {
    /// Where the page is, after any redirects.
    pub url: Url,
    /// The links to packages.
    pub files: Vec<Link>,
    /// The other links. A long list is cut to more than an import would follow.
    pub pages: Vec<PageLink>,
}

/// A link to what may be a project's page or a folder.
#[derive(Clone)]
pub(crate) struct PageLink {
    pub url: Url,
    /// The last part of its path.
    pub name: String,
    /// The text of the link. In an index's list of projects it is the project's name.
    pub text: String,
}

/// Says whether a link is to be followed, by its text or name.
pub(super) type IsWanted<'a> = &'a dyn Fn(&str) -> bool;

pub(super) struct Collector<'a> {
    listing: Listing,
    is_wanted: IsWanted<'a>,
    links: usize,
    memory: usize,
}

impl<'a> Collector<'a> {
    pub(super) fn new(url: Url, is_wanted: IsWanted<'a>) -> Self {
        Self {
            listing: Listing {
                url,
                files: Vec::new(),
                pages: Vec::new(),
            },
            is_wanted,
            links: 0,
            memory: 0,
        }
    }

    pub(super) fn url(&self) -> &Url {
        &self.listing.url
    }

    /// Fails if a link of this many bytes is too long.
    pub(super) fn check_length(&self, bytes: usize) -> Result<(), Error> {
        if bytes > MAX_LINK_BYTES {
            let limit = format!("{} KiB for one link", MAX_LINK_BYTES >> 10);
            return Err(Error::past_limit(self.url(), limit));
        }
        Ok(())
    }

    pub(super) fn add(&mut self, link: Link, text: &str) -> Result<(), Error> {
        self.check_length(link.url.as_str().len())?;
        self.links += 1;
        let pages = &mut self.listing.pages;
        if is_package(&link.name) {
            self.memory += link.memory();
            self.listing.files.push(link);
        } else if pages.len() <= MAX_PAGES
            || (pages.len() <= 2 * MAX_PAGES + 1
                && [text, &link.name].into_iter().any(self.is_wanted))
        {
            self.memory += link.memory() + text.len();
            pages.push(PageLink {
                url: link.url,
                name: link.name,
                text: text.to_owned(),
            });
        }
        if self.links > MAX_LINKS {
            return Err(Error::past_limit(self.url(), format!("{MAX_LINKS} links")));
        }
        if self.memory > MAX_PAGE_MEMORY {
            let limit = format!("{} MiB for the links of one page", MAX_PAGE_MEMORY >> 20);
            return Err(Error::past_limit(self.url(), limit));
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Listing {
        self.listing.files.shrink_to_fit();
        self.listing
    }
}
