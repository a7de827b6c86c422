//! The mutable objects of a store, all of which derive from the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Key, Night, ParseError, ProjectName, Variant};

#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub enum Page {
    /// `cpu/simple/tinyinfer/index.html`, or with no project, `cpu/simple/index.html`
    Index {
        night: Option<Night>,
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
    /// `status.json`
    Status,
    /// `feed.xml`
    Feed,
    /// `badge.svg`
    Badge,
    /// `index.html`
    Front,
}

impl Page {
    /// The pages that sum up the whole channel, and so change with every commit.
    pub const SUMMARIES: [Self; 4] = [Self::Status, Self::Feed, Self::Badge, Self::Front];

    pub fn key(&self) -> Key {
        Key(self.to_string())
    }

    pub fn night(&self) -> Option<Night> {
        match self {
            Self::Index { night, .. } | Self::Pointer { night, .. } => *night,
            Self::Manifest(night) | Self::Sums(night) | Self::Night(night) => Some(*night),
            _ => None,
        }
    }

    /// For the index page that lists a project's wheels of all nights, that project.
    pub fn whole_project(&self) -> Option<&ProjectName> {
        if let Self::Index {
            night: None,
            project,
            ..
        } = self
        {
            project.as_ref()
        } else {
            None
        }
    }

    /// A page links only to pages of a lower level, which are written first.
    pub fn level(&self) -> u8 {
        match self {
            Self::Index { project: None, .. } => 1,
            Self::Night(_) => 2,
            Self::Status | Self::Feed | Self::Badge => 3,
            Self::Front => 4,
            _ => 0,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let parts: Vec<_> = text.split('/').collect();
        let (night, rest) = match &parts[..] {
            ["nights", date, rest @ ..] => (Some(date.parse().ok()?), rest),
            rest => (None, rest),
        };
        let index = |variant: Option<&str>, project: Option<&str>| {
            let variant = variant.map(str::parse).transpose().ok()?;
            Some(Self::Index {
                night,
                variant,
                project: project.map(str::parse).transpose().ok()?,
            })
        };
        let pointer = |name: &str| {
            Some(Self::Pointer {
                night,
                slot: name.strip_suffix(".json")?.to_owned(),
            })
        };
        match (night, rest) {
            (_, ["simple", "index.html"]) => index(None, None),
            (_, ["simple", project, "index.html"]) => index(None, Some(project)),
            (_, [variant, "simple", "index.html"]) => index(Some(variant), None),
            (_, [variant, "simple", project, "index.html"]) => index(Some(variant), Some(project)),
            (None, ["latest", name]) => {
                pointer(name).or_else(|| Some(Self::Latest((*name).to_owned())))
            }
            (None, _) => Self::SUMMARIES
                .into_iter()
                .find(|page| page.to_string() == text),
            (Some(night), ["manifest.json"]) => Some(Self::Manifest(night)),
            (Some(night), ["SHA256SUMS"]) => Some(Self::Sums(night)),
            (Some(night), ["index.html"]) => Some(Self::Night(night)),
            (Some(_), [name]) => pointer(name),
            _ => None,
        }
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
        if let Some(night) = self.night() {
            write!(f, "nights/{night}/")?;
        }
        match self {
            Self::Index {
                variant, project, ..
            } => {
                if let Some(variant) = variant {
                    write!(f, "{variant}/")?;
                }
                match project {
                    Some(project) => write!(f, "simple/{project}/index.html"),
                    None => f.write_str("simple/index.html"),
                }
            }
            Self::Latest(name) => write!(f, "latest/{name}"),
            Self::Pointer { night: None, slot } => write!(f, "latest/{slot}.json"),
            Self::Pointer { slot, .. } => write!(f, "{slot}.json"),
            Self::Manifest(_) => f.write_str("manifest.json"),
            Self::Sums(_) => f.write_str("SHA256SUMS"),
            Self::Night(_) | Self::Front => f.write_str("index.html"),
            Self::Status => f.write_str("status.json"),
            Self::Feed => f.write_str("feed.xml"),
            Self::Badge => f.write_str("badge.svg"),
        }
    }
}

/// The variants in which each project has had wheels. It only grows, so an index page is emptied, never lost.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indexes(BTreeMap<ProjectName, BTreeSet<Option<Variant>>>);

impl Indexes {
    /// Whether the index of `index` lists a wheel of `variant`.
    pub fn shows(
        index: Option<&Variant>,
        default: Option<&Variant>,
        variant: Option<&Variant>,
    ) -> bool {
        match (variant, index) {
            (None, _) => true,
            (Some(variant), Some(index)) => variant == index,
            (Some(variant), None) => default.is_some_and(|default| default.same_as(variant)),
        }
    }

    pub fn add(&mut self, project: ProjectName, variant: Option<Variant>) -> bool {
        self.0.entry(project).or_default().insert(variant)
    }

    pub fn variants(&self) -> BTreeSet<&Variant> {
        self.0.values().flatten().flatten().collect()
    }

    /// The variants in which a project has had wheels.
    pub fn variants_of(&self, project: &ProjectName) -> impl Iterator<Item = &Variant> {
        self.0.get(project).into_iter().flatten().flatten()
    }

    /// The projects that an index lists.
    pub fn projects(
        &self,
        index: Option<&Variant>,
        default: Option<&Variant>,
    ) -> Vec<&ProjectName> {
        let shown = |variants: &BTreeSet<Option<Variant>>| {
            variants
                .iter()
                .any(|v| Self::shows(index, default, v.as_ref()))
        };
        self.0
            .iter()
            .filter(|(_, variants)| shown(variants))
            .map(|(project, _)| project)
            .collect()
    }

    /// The projects whose wheels would leave `simple/`, with none to replace them, if its variant changed.
    pub(crate) fn emptied_by(
        &self,
        current: Option<&Variant>,
        wanted: Option<&Variant>,
    ) -> Vec<&ProjectName> {
        let has = |project: &ProjectName, default: Option<&Variant>| {
            default.is_some_and(|default| {
                self.variants_of(project)
                    .any(|variant| variant.same_as(default))
            })
        };
        self.0
            .keys()
            .filter(|project| has(project, current) && !has(project, wanted))
            .collect()
    }

    /// Every index page. The default index has a page for each project, so that changing the default deletes none.
    pub fn pages(&self, night: Option<Night>) -> Vec<Page> {
        let page = |variant: Option<&Variant>, project: Option<&ProjectName>| Page::Index {
            night,
            variant: variant.cloned(),
            project: project.cloned(),
        };
        let mut pages = vec![page(None, None)];
        pages.extend(self.0.keys().map(|project| page(None, Some(project))));
        for variant in self.variants() {
            pages.push(page(Some(variant), None));
            pages.extend(
                self.projects(Some(variant), None)
                    .into_iter()
                    .map(|project| page(Some(variant), Some(project))),
            );
        }
        pages
    }
}
