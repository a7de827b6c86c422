//! Turns records into the bytes of pages. The same records always give the same bytes.

mod chart;
mod feed;
mod front;
mod index;
mod night;
mod status;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

pub use index::{IndexFormat, IndexWriter, index_json};
use minijinja::Environment;
use minijinja::value::{Serde, Value};
use serde::Serialize;
pub use status::Status;

use crate::model::{
    ByteSize, History, Key, Ledger, Listed, Manifest, Night, NightState, Page, Pointer,
    ProjectName, Span,
};

/// The records that a set of pages needs. [`needs`] says which.
#[derive(Debug, Clone, Default)]
pub struct Records {
    pub manifests: BTreeMap<Night, Arc<Manifest>>,
    pub lists: BTreeMap<ProjectName, Arc<Vec<Listed>>>,
    pub history: Arc<History>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    Bytes(Vec<u8>),
    /// The same bytes as this object.
    CopyOf(Key),
    /// The same bytes as this record.
    Record(crate::model::Digest),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Manifest(Night),
    List(ProjectName),
    History,
}

/// The nights whose files the front page offers. Their number is fixed, so a commit's cost does not grow with the channel.
fn recent(ledger: &Ledger) -> impl Iterator<Item = Night> {
    ledger
        .listed_nights()
        .rev()
        .filter(|(_, entry)| entry.files > 0)
        .map(|(night, _)| night)
        .take(3)
}

pub fn needs(page: &Page, ledger: &Ledger) -> Vec<Need> {
    match (page, page.night()) {
        (_, Some(night)) => vec![Need::Manifest(night)],
        (
            Page::Index {
                project: Some(project),
                ..
            },
            _,
        ) => vec![Need::List(project.clone())],
        (Page::Front, _) => recent(ledger)
            .map(Need::Manifest)
            .chain([Need::History])
            .collect(),
        _ => Vec::new(),
    }
}

/// `None` if the page should not exist. `generation` is the one that last affected it.
pub fn render(
    page: &Page,
    generation: u64,
    ledger: &Ledger,
    records: &Records,
) -> Result<Option<Content>, minijinja::Error> {
    let manifest = match page.night() {
        Some(night) if !records.manifests.contains_key(&night) => return Ok(None),
        night => night.map(|night| &*records.manifests[&night]),
    };
    let text = match (page, manifest) {
        (Page::Index { project: None, .. }, _) => {
            index::root(&index::projects_of(page, ledger, records), generation)
        }
        (Page::Index { .. }, _) => {
            return Ok(Some(Content::Bytes(index::project(
                page,
                IndexFormat::Html,
                generation,
                ledger,
                records,
            ))));
        }
        (Page::Latest(name), _) => {
            return Ok(ledger
                .latest
                .get(name)
                .map(|file| Content::CopyOf(file.key())));
        }
        (Page::Pointer { slot, .. }, _) => {
            let file = manifest.map_or_else(
                || Listed::pointed_at(ledger.latest.values(), slot),
                |night| Listed::pointed_at(night.listed(), slot),
            );
            let Some(file) = file else { return Ok(None) };
            let (url, version, commit) = (
                file.key().link_from(&page.key()),
                file.name.version().clone(),
                file.commit.clone(),
            );
            json(&Pointer {
                generation,
                url,
                sha256: file.sha256,
                size: file.size,
                date: file.date,
                commit,
                version,
            })
        }
        (Page::Manifest(night), _) => {
            return Ok(ledger
                .nights
                .get(night)
                .and_then(|entry| entry.manifest)
                .map(Content::Record));
        }
        (Page::Sums(_), Some(manifest)) => manifest.listed().map(checksum_line).collect(),
        (Page::Night(_), Some(manifest)) => night::render(manifest, ledger, generation)?,
        (Page::Status, _) => json(&Status::of(ledger, generation)),
        (Page::Feed, _) => feed::atom(ledger, generation)?,
        (Page::Badge, _) => feed::badge(ledger, generation)?,
        (Page::Front, _) => front::render(ledger, records, generation)?,
        (Page::Sums(_) | Page::Night(_), None) => return Ok(None),
    };
    Ok(Some(Content::Bytes(text.into_bytes())))
}

/// What `sha256sum -c` reads.
pub fn checksum_line(file: &Listed) -> String {
    format!("{}  {}\n", file.sha256, file.name)
}

/// The generation that a page states near its start.
pub fn generation_of(page: &[u8]) -> Option<u64> {
    let start = String::from_utf8_lossy(&page[..page.len().min(300)]);
    let rest = start
        .split_once("generation")?
        .1
        .trim_start_matches(['"', ':', ' ']);
    rest[..rest.find(|c: char| !c.is_ascii_digit())?]
        .parse()
        .ok()
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every map has string keys") + "\n"
}

/// The word and the sign for a state, so that none is told by colour alone.
fn sign(state: NightState) -> &'static str {
    match state {
        NightState::Complete => "✓",
        NightState::Failed => "✕",
        NightState::Unfinished => "…",
        NightState::Missed => "–",
        NightState::Trimmed | NightState::Pruned => "∅",
    }
}

fn fill(template: &str, context: &impl Serialize) -> Result<String, minijinja::Error> {
    static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
        let mut templates = Environment::new();
        templates.set_loader(|name| {
            Ok(Some(
                match name {
                    "base.html" => include_str!("templates/base.html"),
                    "front.html" => include_str!("templates/front.html"),
                    "night.html" => include_str!("templates/night.html"),
                    "style.css" => include_str!("templates/style.css"),
                    "picker.js" => include_str!("templates/picker.js"),
                    "feed.xml" => include_str!("templates/feed.xml"),
                    _ => include_str!("templates/badge.svg"),
                }
                .to_owned(),
            ))
        });
        // Every value is escaped in every template. The default would also escape `/`, which no plain reader of links undoes.
        templates.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
        templates.set_formatter(|out, _, value| {
            Ok(out.write_str(&if value.is_none() {
                String::new()
            } else {
                index::escape(&value.to_string())
            })?)
        });
        templates.add_filter("size", |bytes: u64| ByteSize(bytes).to_string());
        templates.add_filter("span", Span::rounded);
        templates
    });
    TEMPLATES
        .get_template(template)?
        .render(Value::from(Serde(context)))
}
