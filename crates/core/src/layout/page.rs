//! The pages of a store: the mutable objects that are rendered from the ledger.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::names::area::{BADGE, COMPLETE, FEED, INDEX, MANIFEST, PLOTS, SIMPLE, STATUS, SUMS};
use crate::{Area, Key, Night, ParseError, ProjectName, Variant};

/// Which nights a pip index lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IndexScope {
    /// `simple/`: every night.
    All,
    /// `complete/simple/`: the nights that have all their wheels.
    Complete,
    /// `nights/2026-12-20/simple/`
    Night(Night),
}

/// An object that is rendered from the ledger. It displays as its key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Page {
    /// `cpu/simple/tinyinfer/index.html`, or with no project, `cpu/simple/index.html`
    Index {
        scope: IndexScope,
        variant: Option<Variant>,
        project: Option<ProjectName>,
    },
    /// `latest/tinyinfer-linux-x86_64-cpu.tar.gz`
    Latest(String),
    /// `latest/tinyinfer-linux-x86_64-cpu.json`, or the same in a night's folder
    Pointer { night: Option<Night>, slot: String },
    /// `nights/2026-12-20/manifest.json`
    Manifest(Night),
    /// `nights/2026-12-20/SHA256SUMS`
    Sums(Night),
    /// `nights/2026-12-20/index.html`
    Night(Night),
    /// `nights/plots.html`. The policies of existing buckets let anyone read that folder, and only some names at the root
    Plots,
    /// `status.json`
    Status,
    /// `feed.xml`
    Feed,
    /// `badge.svg`
    Badge,
    /// `index.html`
    Front,
    /// A page or an archive of an `[[alias]]`. Its key may be any other, and only the ledger says what it shows.
    Alias(Key),
}

/// What the ledger writes before the key of an alias's page. No key has a `:`.
const ALIAS_PREFIX: &str = "alias:";

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Alias(key) => serializer.collect_str(&format_args!("{ALIAS_PREFIX}{key}")),
            own => serializer.collect_str(own),
        }
    }
}

impl<'de> Deserialize<'de> for Page {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let page = match text.strip_prefix(ALIAS_PREFIX) {
            Some(key) => key.parse().map(Self::Alias),
            None => text.parse(),
        };
        page.map_err(serde::de::Error::custom)
    }
}

impl Page {
    /// The pages that summarise the whole channel, and that a store of every format has.
    pub const SUMMARIES: [Self; 4] = [Self::Status, Self::Feed, Self::Badge, Self::Front];

    /// Returns a page of a pip index: a project's, or else the one that lists the projects.
    ///
    /// An old store may have a variant named `complete`. Its index has the address of the default complete
    /// index, and one address is one page. The ledger says which of the two it is.
    pub fn index(
        scope: IndexScope,
        variant: Option<&Variant>,
        project: Option<&ProjectName>,
    ) -> Self {
        let (scope, variant) = match (scope, variant) {
            (IndexScope::All, Some(name)) if name.as_str() == COMPLETE => {
                (IndexScope::Complete, None)
            }
            other => other,
        };
        Self::Index {
            scope,
            variant: variant.cloned(),
            project: project.cloned(),
        }
    }

    /// Returns the page that lists the projects of the default index.
    pub fn index_root(scope: IndexScope) -> Self {
        Self::index(scope, None, None)
    }

    /// Returns the page's key in the store.
    pub fn key(&self) -> Key {
        Key(self.to_string())
    }

    /// Returns the night whose folder holds the page.
    pub fn night(&self) -> Option<Night> {
        match self {
            Self::Pointer { night, .. } => *night,
            Self::Index {
                scope: IndexScope::Night(night),
                ..
            }
            | Self::Manifest(night)
            | Self::Sums(night)
            | Self::Night(night) => Some(*night),
            _ => None,
        }
    }

    /// Returns the project, if this is an index page that lists its wheels of more than one night.
    pub fn whole_project(&self) -> Option<&ProjectName> {
        match self {
            Self::Index {
                scope: IndexScope::All | IndexScope::Complete,
                project,
                ..
            } => project.as_ref(),
            _ => None,
        }
    }

    /// Returns the page's place in the order of writing. A page links only to pages of a lower
    /// level, which are written first.
    pub fn level(&self) -> u8 {
        match self {
            Self::Index { project: None, .. } => 1,
            Self::Night(_) => 2,
            Self::Plots | Self::Status | Self::Feed | Self::Badge => 3,
            Self::Front => 4,
            // These link only to files, and to pages in deeper folders.
            Self::Alias(key) => {
                let depth = key.as_str().matches('/').count().min(250);
                u8::MAX - u8::try_from(depth).unwrap_or_default()
            }
            _ => 0,
        }
    }

    /// Whether it is a folder's page at the folder's own name, with no final `/`. A web server would redirect, and a bucket does not.
    pub fn is_bare(&self) -> bool {
        matches!(self, Self::Alias(key) if !key.is_html() && key.archive_format().is_none())
    }

    fn parse(text: &str) -> Option<Self> {
        let (night, path) = match text.strip_prefix(Area::Nights.prefix()) {
            Some(PLOTS) => return Some(Self::Plots),
            Some(rest) => {
                let (date, path) = rest.split_once('/')?;
                (Some(date.parse().ok()?), path)
            }
            None => (None, text),
        };
        let segments: Vec<_> = path.split('/').collect();
        let index = match (night, &segments[..]) {
            (Some(night), rest) => Self::parse_index(IndexScope::Night(night), rest),
            (None, [COMPLETE, rest @ ..]) => Self::parse_index(IndexScope::Complete, rest),
            (None, rest) => Self::parse_index(IndexScope::All, rest),
        };
        match (night, &segments[..]) {
            _ if index.is_some() => index,
            (None, [STATUS]) => Some(Self::Status),
            (None, [FEED]) => Some(Self::Feed),
            (None, [BADGE]) => Some(Self::Badge),
            (None, [INDEX]) => Some(Self::Front),
            (None, [folder, name]) if Area::named(folder) == Some(Area::Latest) => {
                Self::parse_pointer(None, name).or_else(|| Some(Self::Latest((*name).to_owned())))
            }
            (Some(night), [MANIFEST]) => Some(Self::Manifest(night)),
            (Some(night), [SUMS]) => Some(Self::Sums(night)),
            (Some(night), [INDEX]) => Some(Self::Night(night)),
            (Some(_), [name]) => Self::parse_pointer(night, name),
            _ => None,
        }
    }

    fn parse_index(scope: IndexScope, segments: &[&str]) -> Option<Self> {
        let (variant, project) = match *segments {
            [SIMPLE, INDEX] => (None, None),
            [SIMPLE, project, INDEX] => (None, Some(project)),
            [variant, SIMPLE, INDEX] => (Some(variant), None),
            [variant, SIMPLE, project, INDEX] => (Some(variant), Some(project)),
            _ => return None,
        };
        Some(Self::Index {
            scope,
            variant: variant.map(str::parse).transpose().ok()?,
            project: project.map(str::parse).transpose().ok()?,
        })
    }

    fn parse_pointer(night: Option<Night>, name: &str) -> Option<Self> {
        let slot = name.strip_suffix(".json")?.to_owned();
        Some(Self::Pointer { night, slot })
    }
}

impl FromStr for Page {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse::<Key>()?;
        Self::parse(text).ok_or_else(|| {
            ParseError::new(text, "a page of a store", "a newer nightwheel may know it")
        })
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let latest = Area::Latest.prefix();
        if let Some(night) = self.night() {
            write!(f, "{}{night}/", Area::Nights.prefix())?;
        }
        match self {
            Self::Index {
                scope,
                variant,
                project,
            } => {
                if *scope == IndexScope::Complete {
                    write!(f, "{COMPLETE}/")?;
                }
                if let Some(variant) = variant {
                    write!(f, "{variant}/")?;
                }
                match project {
                    Some(project) => write!(f, "{SIMPLE}/{project}/{INDEX}"),
                    None => write!(f, "{SIMPLE}/{INDEX}"),
                }
            }
            Self::Latest(name) => write!(f, "{latest}{name}"),
            Self::Pointer { night: None, slot } => write!(f, "{latest}{slot}.json"),
            Self::Pointer { slot, .. } => write!(f, "{slot}.json"),
            Self::Manifest(_) => f.write_str(MANIFEST),
            Self::Sums(_) => f.write_str(SUMS),
            Self::Night(_) | Self::Front => f.write_str(INDEX),
            Self::Plots => write!(f, "{}{PLOTS}", Area::Nights.prefix()),
            Self::Status => f.write_str(STATUS),
            Self::Feed => f.write_str(FEED),
            Self::Badge => f.write_str(BADGE),
            Self::Alias(key) => key.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn night(date: &str) -> Night {
        date.parse().unwrap()
    }

    #[test]
    fn every_kind_of_page_has_the_path_that_the_docs_give() {
        let date = night("2026-12-20");
        let pointer = |night| Page::Pointer {
            night,
            slot: "demo-any".into(),
        };
        let project_index = Page::Index {
            scope: IndexScope::Night(date),
            variant: "cpu".parse().ok(),
            project: "demo".parse().ok(),
        };
        let examples = [
            ("index.html", Page::Front),
            ("status.json", Page::Status),
            ("feed.xml", Page::Feed),
            ("badge.svg", Page::Badge),
            ("simple/index.html", Page::index_root(IndexScope::All)),
            ("nights/plots.html", Page::Plots),
            (
                "complete/simple/index.html",
                Page::index_root(IndexScope::Complete),
            ),
            (
                "complete/simple/index.html",
                Page::index(IndexScope::All, Some(&Variant::named_complete()), None),
            ),
            (
                "complete/cpu/simple/index.html",
                Page::index(IndexScope::Complete, "cpu".parse().ok().as_ref(), None),
            ),
            ("latest/demo-any.zip", Page::Latest("demo-any.zip".into())),
            ("latest/demo-any.json", pointer(None)),
            ("nights/2026-12-20/demo-any.json", pointer(Some(date))),
            ("nights/2026-12-20/index.html", Page::Night(date)),
            ("nights/2026-12-20/manifest.json", Page::Manifest(date)),
            ("nights/2026-12-20/SHA256SUMS", Page::Sums(date)),
            (
                "nights/2026-12-20/cpu/simple/demo/index.html",
                project_index,
            ),
        ];
        for (path, page) in examples {
            assert_eq!(page.to_string(), path);
            assert_eq!(path.parse::<Page>().unwrap(), page);
        }
    }

    #[test]
    fn other_objects_are_not_pages() {
        let paths = [
            "ledger.json",
            "files/simple/index.html",
            "latest/a/b.json",
            "latest/../status.json",
            "nights/someday/index.html",
            "nights/2026-12-20/logs/x.log",
        ];
        for path in paths {
            assert!(path.parse::<Page>().is_err(), "{path}");
        }
    }
}
