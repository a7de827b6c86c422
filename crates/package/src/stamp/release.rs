//! What differs when a published nightly is written again as a release.

use crate::archive::Headers;

/// Adds what `twine check --strict` asks for: a description, and its format.
pub(super) fn complete_description(metadata: &mut Headers) {
    const FORMAT: &str = "Description-Content-Type";
    let has_description = metadata.has_body() || metadata.get("Description").is_some();
    if !has_description {
        let text = metadata.get("Summary").or_else(|| metadata.get("Name"));
        metadata.set_body(&text.unwrap_or_default());
    }
    // The field came with version 2.1 of the metadata.
    let knows_format = metadata
        .get("Metadata-Version")
        .is_some_and(|version| version.as_str() >= "2.1");
    if knows_format && (metadata.get(FORMAT).is_none() || !has_description) {
        // A description that states no format is taken for reStructuredText.
        let format = if has_description {
            "text/x-rst"
        } else {
            "text/plain"
        };
        metadata.set(FORMAT, &[format.to_owned()]);
    }
}
