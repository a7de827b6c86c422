//! What must be true of a store's objects, checked without nightwheel's own `verify`.

use std::collections::BTreeMap;
use std::path::Path;

use nightwheel_core::{Digest, Key, Timestamp};

use super::memory_store::{Object, Objects};

/// Reads a store that is a folder, except for its records.
pub(crate) fn objects_in(root: &Path) -> Objects {
    let mut objects = Objects::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder)
            .unwrap()
            .map(|it| it.unwrap().path())
        {
            let key = path.strip_prefix(root).unwrap().to_str().unwrap();
            if path.is_file() {
                let (bytes, modified) = (std::fs::read(&path).unwrap(), Timestamp::default());
                objects.insert(key.parse().unwrap(), Object { bytes, modified });
            } else if !path.ends_with(".nightwheel") && !path.ends_with("records") {
                folders.push(path);
            }
        }
    }
    objects
}

/// Asserts that each link on each page leads to an object, with the hash that the link states.
///
/// `context` says in a failure what had happened to the store.
pub(crate) fn assert_links_resolve(objects: &Objects, context: &str) {
    for (page, object) in objects {
        // A copy of a replaced page keeps the links of its old address.
        let is_copy = page.as_str().starts_with(Key::REPLACED);
        if page.is_immutable() || page.as_str() == "ledger.json" || is_copy {
            continue;
        }
        let base = url::Url::parse(&format!("http://store/{page}")).unwrap();
        for link in links(&String::from_utf8_lossy(&object.bytes)) {
            let url = base.join(&link).unwrap();
            let mut path = url.path()[1..].replace("%2B", "+");
            if url.path().ends_with('/') {
                path += "index.html";
            }
            let Some(target) = objects.get(&path.parse().unwrap()) else {
                panic!("{context}: {page} links to {path}, which is missing");
            };
            if let Some(hash) = url.fragment().and_then(|text| text.strip_prefix("sha256=")) {
                let actual = Digest::of(&target.bytes).to_string();
                assert_eq!(hash, actual, "{context}: {link}");
            }
        }
    }
}

/// Returns the links of an HTML page, or the one link of a JSON pointer such as those in `latest/`.
fn links(page: &str) -> Vec<String> {
    let mut links: Vec<String> = page
        .split(r#"href=""#)
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap().to_owned())
        .filter(|link| !link.starts_with("data:"))
        .collect();
    if let Ok(json) = serde_json::from_str::<serde_json::Value>(page)
        && let Some(url) = json["url"].as_str()
        && let Some(sha256) = json["sha256"].as_str()
    {
        links.push(format!("{url}#sha256={sha256}"));
    }
    links
}

/// Returns what users can see, by key: the digest of a file, the links of an index page, and for
/// any other page only that it exists.
pub(crate) fn visible_state(objects: &Objects) -> BTreeMap<String, String> {
    let mut state = BTreeMap::new();
    for (key, object) in objects {
        let key = key.as_str();
        let is_internal = ["records/", "leases/", "staging/", "probes/"]
            .iter()
            .any(|folder| key.starts_with(folder));
        if is_internal || key.contains("/logs/") {
            continue;
        }
        let summary = if key.contains("simple/") {
            let text = String::from_utf8_lossy(&object.bytes);
            text.lines().filter(|line| line.starts_with("<a")).collect()
        } else if ["whl", "zip", "SUMS"].iter().any(|end| key.ends_with(end)) {
            Digest::of(&object.bytes).to_string()
        } else {
            String::new()
        };
        state.insert(key.to_owned(), summary);
    }
    state
}
