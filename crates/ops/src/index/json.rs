//! Reads a page in the JSON form of PEP 691, with the keys of PEP 700.

use std::collections::BTreeMap;

use nightwheel_core::ProjectName;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::link::Link;

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    projects: Vec<Project>,
    #[serde(default)]
    files: Vec<File>,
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

pub(super) fn links(url: &Url, text: &str) -> serde_json::Result<Vec<Link>> {
    let page: Page = serde_json::from_str(text)?;
    let projects = page
        .projects
        .iter()
        .flat_map(|project| project.name.parse::<ProjectName>());
    let projects = projects.filter_map(|name| Link::new(url, &format!("{name}/")));
    Ok(projects
        .chain(page.files.into_iter().filter_map(|file| link_of(url, file)))
        .collect())
}

fn link_of(page: &Url, file: File) -> Option<Link> {
    Some(Link {
        name: file.filename,
        hashes: file.hashes,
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
        ..Link::new(page, &file.url)?
    })
}
