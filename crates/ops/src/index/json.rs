//! Reads a page in the JSON form of PEP 691, with the keys of PEP 700.

use std::collections::BTreeMap;
use std::fmt;

use nightwheel_core::ProjectName;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use super::error::Error;
use super::hashes::Hashes;
use super::link::Link;
use super::listing::Collector;

/// The lists are parsed one entry at a time, because a whole one may not fit in memory.
#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    projects: Option<&'a RawValue>,
    #[serde(borrow)]
    files: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Project {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    filename: String,
    url: String,
    hashes: BTreeMap<String, String>,
    requires_python: Option<String>,
    /// A boolean, or the reason.
    yanked: Value,
    /// A boolean, or hashes.
    core_metadata: Value,
    size: Option<u64>,
    upload_time: Option<String>,
}

pub(super) fn collect(text: &str, collector: &mut Collector) -> Result<(), Error> {
    let url = collector.url().clone();
    let malformed = |error: serde_json::Error| Error::malformed(&url, error);
    let page: Page = serde_json::from_str(text).map_err(malformed)?;
    each_entry(page.projects, |entry| {
        collector.check_length(entry.len())?;
        let Project { name } = serde_json::from_str(entry).map_err(malformed)?;
        let project = name.parse::<ProjectName>().ok();
        let link = project.and_then(|it| Link::new(&url, &format!("{it}/")));
        link.map_or(Ok(()), |link| collector.add(link, &name))
    })
    .map_err(malformed)??;
    each_entry(page.files, |entry| {
        collector.check_length(entry.len())?;
        let link = link_of(&url, serde_json::from_str(entry).map_err(malformed)?);
        link.map_or(Ok(()), |link| collector.add(link, ""))
    })
    .map_err(malformed)?
}

/// Passes the text of each entry of a list to `visit`, until that fails. The outer error is one in the JSON.
fn each_entry(
    list: Option<&RawValue>,
    visit: impl FnMut(&str) -> Result<(), Error>,
) -> serde_json::Result<Result<(), Error>> {
    list.map_or(Ok(Ok(())), |list| list.deserialize_seq(EachEntry(visit)))
}

struct EachEntry<F>(F);

impl<'de, F: FnMut(&str) -> Result<(), Error>> Visitor<'de> for EachEntry<F> {
    type Value = Result<(), Error>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self::Value, A::Error> {
        // The list is read to its end in any case, or serde would report a syntax error.
        let mut result = Ok(());
        while let Some(entry) = entries.next_element::<&RawValue>()? {
            result = result.and_then(|()| self.0(entry.get()));
        }
        Ok(result)
    }
}

fn link_of(page: &Url, file: File) -> Option<Link> {
    let link = Link::new(page, &file.url)?;
    let hashes = Hashes::in_map(&file.hashes);
    Some(Link {
        name: if file.filename.is_empty() {
            link.name
        } else {
            file.filename
        },
        hashes: if hashes == Hashes::default() {
            link.hashes
        } else {
            hashes
        },
        requires_python: file.requires_python.filter(|range| !range.is_empty()),
        yanked: match file.yanked {
            Value::String(reason) => Some(reason),
            other => (other == true).then(String::new),
        },
        has_metadata: file.core_metadata == true || file.core_metadata.is_object(),
        metadata_sha256: file.core_metadata["sha256"]
            .as_str()
            .and_then(|hex| hex.parse().ok()),
        size: file.size,
        uploaded: file.upload_time.and_then(|time| time.parse().ok()),
        url: link.url,
    })
}
