//! The metadata that stamping adds: `nightly.json`, with the night, the commit and what was changed, and the
//! description of a release.

use nightwheel_core::{Digest, FileName, Night, Revision, Variant, Version};
use serde::{Deserialize, Serialize};

use super::build_info;
use crate::archive::Headers;
use crate::facts::Facts;

pub(super) const FILE_NAME: &str = "nightly.json";

#[derive(Serialize)]
pub(super) struct BuildInfo<'a> {
    pub(super) version: &'a Version,
    /// The version before stamping.
    pub(super) original: &'a Version,
    pub(super) date: Night,
    pub(super) commit: Option<&'a Revision>,
    pub(super) variant: Option<&'a Variant>,
    pub(super) requirements: Vec<Rewrite>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) promoted_from: Option<&'a Nightly>,
}

/// The published file that a release is made from.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Nightly {
    pub(super) name: FileName,
    pub(super) sha256: Digest,
}

/// A requirement that stamping changed.
#[derive(Serialize, Deserialize)]
pub(super) struct Rewrite {
    pub(super) built: String,
    pub(super) published: String,
}

/// The part of the file that is read back.
#[derive(Default, Deserialize)]
struct Rewrites {
    requirements: Vec<Rewrite>,
}

impl BuildInfo<'_> {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        format!("{:#}\n", serde_json::json!(self)).into_bytes()
    }
}

/// Returns a wheel's requirements as its build wrote them, so that stamping it again starts from those.
pub(super) fn requirements_as_built(facts: &Facts) -> Vec<String> {
    let info = facts.dist_file(FILE_NAME).unwrap_or_default();
    let rewrites: Rewrites = serde_json::from_slice(info).unwrap_or_default();
    let mut rewrites = rewrites.requirements.into_iter().peekable();
    let metadata = facts.dist_headers("METADATA");
    let mut fields = metadata.map_or(Vec::new(), |it| it.all("Requires-Dist"));
    for field in &mut fields {
        // A line break would start another field of `METADATA`.
        let undoes = |it: &Rewrite| it.published == *field && !it.built.contains(['\r', '\n']);
        if let Some(rewrite) = rewrites.next_if(undoes) {
            *field = rewrite.built;
        }
    }
    fields
}

/// The file in an archive's top folder that describes the build.
pub(super) const DESCRIPTION_FILE: &str = "nightly.json";

/// The files in `.dist-info` that are never copied. Three are written anew, and two would sign the old `RECORD`.
const NOT_COPIED: [&str; 5] = ["METADATA", "WHEEL", "RECORD", "RECORD.jws", "RECORD.p7s"];

/// Whether stamping a wheel writes or drops this member.
pub(super) fn is_written_by_stamping(member: &str) -> bool {
    member.split_once('/').is_some_and(|(top, file)| {
        top.ends_with(".dist-info") && (NOT_COPIED.contains(&file) || file == build_info::FILE_NAME)
    })
}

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
