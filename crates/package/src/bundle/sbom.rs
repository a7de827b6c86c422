//! The software bill of materials: a CycloneDX document that lists the bundled libraries.
//!
//! The format is specified in <https://cyclonedx.org/docs/1.6/json/>, and its place in a wheel in
//! <https://peps.python.org/pep-0770/>. It holds no time and no version of the package, so stamping leaves it true.

use std::collections::HashMap;

use nightwheel_core::Digest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::error::Error;
use super::machine::Machine;
use crate::archive::base_name;
use crate::loader::layout::{Layout, ROOT, without_root};

pub(crate) const FILE_NAME: &str = "nightwheel.cdx.json";

/// One bundled library.
pub(super) struct Component<'a> {
    /// Its installed path.
    pub(super) path: String,
    /// The digest of the copy, which differs from the original's if it was relinked.
    pub(super) sha256: Digest,
    pub(super) origin: &'a str,
    pub(super) original_sha256: Digest,
    pub(super) owner: Option<&'a Owner>,
}

pub(super) fn member_name(layout: &Layout) -> String {
    match layout {
        Layout::Wheel { stem } => format!("{stem}.dist-info/sboms/{FILE_NAME}"),
        Layout::Archive { .. } => layout.member(&format!("{ROOT}/{FILE_NAME}")),
    }
}

/// Returns the document. It keeps the components of the `earlier` one, if the package has been bundled before.
pub(super) fn document(
    layout: &Layout,
    name: &str,
    components: &[Component],
    earlier: &[u8],
) -> Vec<u8> {
    let earlier: Value = serde_json::from_slice(earlier).unwrap_or_default();
    let mut all = earlier["components"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    all.retain(|old| {
        components
            .iter()
            .all(|new| old["bom-ref"] != without_root(&new.path))
    });
    all.extend(components.iter().map(describe));

    let mut package = json!({ "type": "library", "bom-ref": "package", "name": name });
    if let Some(project) = layout.project() {
        package["purl"] = format!("pkg:pypi/{}", project.to_lowercase().replace('_', "-")).into();
    }
    let references = Vec::from_iter(all.iter().map(|component| &component["bom-ref"]));
    let document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": package,
            "tools": { "components": [{ "type": "application", "name": "nightwheel" }] },
        },
        "components": all,
        "dependencies": [{ "ref": "package", "dependsOn": references }],
    });
    format!("{document:#}\n").into_bytes()
}

fn describe(component: &Component) -> Value {
    let location = without_root(&component.path);
    let mut value = json!({
        "type": "library",
        "bom-ref": location,
        "name": base_name(component.origin),
        "hashes": [{ "alg": "SHA-256", "content": component.sha256 }],
        "evidence": { "occurrences": [{ "location": location }] },
        "properties": [
            { "name": "nightwheel:origin", "value": component.origin },
            { "name": "nightwheel:original-sha256", "value": component.original_sha256 },
        ],
    });
    if let Some(owner) = component.owner {
        value["name"] = owner.name.as_str().into();
        value["version"] = owner.version.as_str().into();
        value["purl"] = owner.url.as_str().into();
    }
    value
}

/// What a package URL escapes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// A package of Debian, conda, pip or their like.
pub(super) struct Owner {
    pub(super) name: String,
    pub(super) version: String,
    /// As <https://github.com/package-url/purl-spec> specifies it: `pkg:deb/debian/libgomp1@12.2.0-14`.
    pub(super) url: String,
}

/// Returns the owners that are known, by the file's path. A Windows machine knows none.
pub(super) fn owners_of(
    files: &[&str],
    machine: &dyn Machine,
) -> Result<HashMap<String, Owner>, Error> {
    if files.is_empty() || machine.is_windows() {
        return Ok(HashMap::new());
    }
    let lines = machine.shell(include_str!("owners.sh"), files)?;
    Ok(lines.lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<(String, Owner)> {
    let [file, kind, distribution, name, version] = Vec::from_iter(line.split('\t'))[..] else {
        return None;
    };
    let name = if kind == "pypi" {
        name.to_lowercase().replace('_', "-")
    } else {
        name.to_owned()
    };
    let parts = [kind, distribution, &name]
        .into_iter()
        .filter(|part| !part.is_empty());
    let parts = Vec::from_iter(parts.map(|part| utf8_percent_encode(part, ESCAPED).to_string()));
    let owner = Owner {
        url: format!(
            "pkg:{}@{}",
            parts.join("/"),
            utf8_percent_encode(version, ESCAPED)
        ),
        name,
        version: version.to_owned(),
    };
    Some((file.to_owned(), owner))
}
