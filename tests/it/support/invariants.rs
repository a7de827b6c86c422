//! What must hold of a store's objects, checked without nightwheel's own `verify`.

use std::collections::BTreeMap;

use nightwheel::model::{Digest, Key};

use super::memory::Objects;

/// Each link resolves, to bytes with the hash that it states.
pub(crate) fn assert_links_hold(objects: &Objects, when: &str) {
    for (page, (bytes, _)) in objects
        .iter()
        .filter(|(key, _)| !key.is_immutable() && key.as_str() != "ledger.json")
    {
        let text = String::from_utf8_lossy(bytes);
        let pointer = serde_json::from_str::<serde_json::Value>(&text)
            .ok()
            .and_then(|json| {
                Some(format!(
                    "{}#sha256={}",
                    json["url"].as_str()?,
                    json["sha256"].as_str()?
                ))
            });
        for link in text
            .split("href=\"")
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap())
            .filter(|link| !link.starts_with("data:"))
            .chain(pointer.as_deref())
        {
            let url = url::Url::parse(&format!("http://store/{page}"))
                .unwrap()
                .join(link)
                .unwrap();
            let path = format!(
                "{}{}",
                &url.path()[1..].replace("%2B", "+"),
                if url.path().ends_with('/') {
                    "index.html"
                } else {
                    ""
                }
            );
            let (target, _) = objects
                .get(&path.parse().unwrap())
                .unwrap_or_else(|| panic!("{when}: {page} links to {path}, which is missing"));
            assert!(
                url.fragment()
                    .and_then(|hash| hash.strip_prefix("sha256="))
                    .is_none_or(|hash| hash == Digest::of(target).to_string()),
                "{when}: {link}"
            );
        }
    }
}

/// What users can get: the files, `latest/`, and each index page's links.
pub(crate) fn visible(objects: &Objects) -> BTreeMap<String, String> {
    let seen = objects.iter().filter(|(key, _)| {
        !["records/", "leases/", "staging/", "probes/"]
            .iter()
            .any(|folder| key.as_str().starts_with(folder))
            && !key.as_str().contains("/logs/")
    });
    let essence = |key: &Key, bytes: &[u8]| match key.as_str() {
        name if name.contains("simple/") => String::from_utf8_lossy(bytes)
            .lines()
            .filter(|line| line.starts_with("<a"))
            .collect(),
        name if name.ends_with("whl") || name.ends_with("zip") || name.ends_with("SUMS") => {
            Digest::of(bytes).to_string()
        }
        _ => String::new(),
    };
    seen.map(|(key, (bytes, _))| (key.to_string(), essence(key, bytes)))
        .collect()
}
