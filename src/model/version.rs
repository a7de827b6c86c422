//! Nightly versions: `BASE.devYYYYMMDD[+VARIANT]`.

pub use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::{Night, ParseError, Variant};

/// Which part of the base version goes up, so that nightlies sort above its release.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Bump {
    #[default]
    None,
    Patch,
    Minor,
    Major,
}

/// Parses a PEP 440 version.
pub fn parse_version(text: &str) -> Result<Version, ParseError> {
    let invalid = || {
        ParseError::new(
            text,
            "a version",
            "write one that PEP 440 allows, like `1.2.0` or `2.0.0rc1`",
        )
    };
    // `pep440_rs` adds one to some numbers when it compares versions, which must not overflow.
    if text.len() > 128 || text.contains(&u64::MAX.to_string()) {
        return Err(invalid());
    }
    text.parse().map_err(|_| invalid())
}

/// Returns the version that a build of `base` gets on `night`: `0.3.0.dev20261220+cpu`.
pub fn nightly_version(
    base: &Version,
    bump: Bump,
    night: Night,
    variant: Option<&Variant>,
) -> Version {
    let version = bumped(base, bump).with_dev(Some(night.number()));
    let local =
        variant.and_then(|variant| format!("0+{}", variant.local()).parse::<Version>().ok());
    match local {
        Some(local) => version.with_local(local.local().to_vec()),
        None => version,
    }
}

/// Returns `base` without its local part, and with the chosen part of its release increased by one.
fn bumped(base: &Version, bump: Bump) -> Version {
    let index = match bump {
        Bump::None => return base.clone().without_local(),
        Bump::Major => 0,
        Bump::Minor => 1,
        Bump::Patch => 2,
    };
    let mut release = base.release().to_vec();
    release.resize(release.len().max(index + 1), 0);
    release[index] = release[index].saturating_add(1);
    release[index + 1..].fill(0);
    Version::new(release).with_epoch(base.epoch())
}

/// Whether a part of a local version comes from version control, like `gabc123` or `dirty`.
fn is_vcs_marker(part: &str) -> bool {
    let is_hash = |text: &str| text.len() >= 6 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    matches!(part, "git" | "hg" | "dirty")
        || (is_hash(part) && part.len() >= 7)
        || ["git", "g", "hg", "h"]
            .iter()
            .any(|prefix| part.strip_prefix(prefix).is_some_and(is_hash))
}

/// Returns the variant in a version's local part. Markers from version control are left out, so
/// `+gabc123.cu126` is the variant `cu126`.
pub fn variant_of(version: &Version) -> Result<Option<Variant>, ParseError> {
    let parts: Vec<_> = version
        .local()
        .iter()
        .map(ToString::to_string)
        .filter(|part| !is_vcs_marker(part))
        .collect();
    if parts.is_empty() {
        return Ok(None);
    }
    parts.join(".").parse().map(Some)
}
