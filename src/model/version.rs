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

pub fn parse_version(text: &str) -> Result<Version, ParseError> {
    let invalid = || {
        ParseError::new(
            text,
            "a version",
            "write one that PEP 440 allows, like `1.2.0` or `2.0.0rc1`",
        )
    };
    // The comparison code in `pep440_rs` adds one to some numbers.
    if text.len() > 128 || text.contains(&u64::MAX.to_string()) {
        return Err(invalid());
    }
    text.parse().map_err(|_| invalid())
}

pub fn nightly_version(
    base: &Version,
    bump: Bump,
    night: Night,
    variant: Option<&Variant>,
) -> Version {
    let place = match bump {
        Bump::None => None,
        Bump::Major => Some(0),
        Bump::Minor => Some(1),
        Bump::Patch => Some(2),
    };
    let base = match place {
        None => base.clone().without_local(),
        Some(place) => {
            let mut release = base.release().to_vec();
            release.resize(release.len().max(place + 1), 0);
            release[place] = release[place].saturating_add(1);
            release[place + 1..].fill(0);
            Version::new(release).with_epoch(base.epoch())
        }
    };
    let version = base.with_dev(Some(night.number()));
    let local =
        variant.and_then(|variant| format!("0+{}", variant.local()).parse::<Version>().ok());
    match local {
        Some(local) => version.with_local(local.local().to_vec()),
        None => version,
    }
}

/// The variant in a version's local part, less version-control marks: `+gabc123.cu126` is `cu126`.
pub fn variant_of(version: &Version) -> Result<Option<Variant>, ParseError> {
    let hex = |text: &str| text.len() >= 6 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_mark = |part: &str| {
        matches!(part, "git" | "hg" | "dirty")
            || (hex(part) && part.len() >= 7)
            || ["git", "g", "hg", "h"]
                .iter()
                .any(|prefix| part.strip_prefix(prefix).is_some_and(hex))
    };
    let parts: Vec<_> = version
        .local()
        .iter()
        .map(ToString::to_string)
        .filter(|part| !is_mark(part))
        .collect();
    if parts.is_empty() {
        return Ok(None);
    }
    parts.join(".").parse().map(Some)
}
