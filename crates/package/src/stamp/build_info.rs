//! `nightly.json` in a wheel's `.dist-info`: the wheel's night and commit, and what stamping changed.

use nightwheel_core::{Digest, FileName, Night, Revision, Variant, Version};
use serde::{Deserialize, Serialize};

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
