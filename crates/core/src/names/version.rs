//! The parts of a version: its bump, its variant, its fix and its date. `version_format.rs` puts a nightly's together.

use std::num::NonZeroU32;

use pep440_rs::{LocalSegment, Prerelease};
use serde::{Deserialize, Serialize};

use crate::{Night, ParseError, Variant};

pub use pep440_rs::Version;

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

/// Returns `version` with the variant as its local part, if there is one.
pub fn with_variant(version: Version, variant: Option<&Variant>) -> Version {
    let local =
        variant.and_then(|variant| format!("0+{}", variant.local()).parse::<Version>().ok());
    match local {
        Some(local) => version.with_local(local.local().to_vec()),
        None => version,
    }
}

/// Returns what PEP 440 calls the public version: all but the local part.
pub fn public_version(version: &Version) -> Version {
    version.clone().without_local()
}

/// Returns `base` without its local part, and with the chosen part of its release increased by one.
///
/// A pre-release already leads up to the next release, which nightlies must stay below. So `1.1.0rc1` becomes `1.1.0rc2`,
/// and `1.1.0.dev0` stays, unless the bump asks for more, as a minor one does of `1.1.1rc1`.
pub fn bumped(base: &Version, bump: Bump) -> Version {
    let index = match bump {
        Bump::None => return public_version(base),
        Bump::Major => 0,
        Bump::Minor => 1,
        Bump::Patch => 2,
    };
    let mut release = base.release().to_vec();
    let leads_up_to_it = release.iter().skip(index + 1).all(|part| *part == 0);
    if leads_up_to_it && base.any_prerelease() && !base.is_post() {
        let next = |pre: Prerelease| Prerelease {
            number: pre.number.saturating_add((!base.is_dev()).into()),
            ..pre
        };
        return public_version(base).with_pre(base.pre().map(next));
    }
    release.resize(release.len().max(index + 1), 0);
    release[index] = release[index].saturating_add(1);
    release[index + 1..].fill(0);
    Version::new(release).with_epoch(base.epoch())
}

/// Whether a part of a local version comes from version control, like `gabc123` or `dirty`.
fn is_vcs_marker(part: &str) -> bool {
    let is_hash = |text: &str| text.len() >= 6 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_numbered = |prefix: &&str| {
        part.strip_prefix(prefix)
            .is_some_and(|number| number.parse::<u64>().is_ok())
    };
    matches!(
        part,
        "git"
            | "hg"
            | "svn"
            | "bzr"
            | "sha"
            | "rev"
            | "commit"
            | "dirty"
            | "modified"
            | "untagged"
            | "unknown"
    ) || ["svn", "bzr", "rev"].iter().any(is_numbered)
        // A hash of seven digits has six as a version, if the first is a zero.
        || (is_hash(part) && (part.len() >= 7 || part.parse::<u64>().is_ok()))
        || date_after_letters(part).is_some()
        || ["git", "g", "hg", "h"]
            .iter()
            .any(|prefix| part.strip_prefix(prefix).is_some_and(is_hash))
}

/// Returns the variant in a version's local part. Markers from version control and the number of a
/// fix are left out, so `+gabc123.cu126` is the variant `cu126`.
pub fn variant_of(version: &Version) -> Result<Option<Variant>, ParseError> {
    let all = Vec::from_iter(without_fix(version).local().iter().map(ToString::to_string));
    let is_marker = |index: usize| all.get(index).is_some_and(|part| is_vcs_marker(part));
    // A count of commits stands beside a marker, as in `78.gabc123`. After a word, as in `rocm6.2.gabc123`, it is a version.
    let is_count = |index: usize| {
        let follows_marker = index.checked_sub(1).map_or(is_marker(index + 1), is_marker);
        all[index].parse::<u64>().is_ok() && follows_marker
    };
    let own = (0..all.len()).filter(|index| !is_marker(*index) && !is_count(*index));
    let parts = Vec::from_iter(own.map(|index| all[index].as_str()));
    if parts.is_empty() {
        return Ok(None);
    }
    parts.join(".").parse().map(Some)
}

/// The word in a local part that the number of a fix follows.
const FIX: &str = "fix";
/// The same word, spelled so that it sorts below the names of variants.
const LOW_FIX: &str = "0fix";

/// Returns the version of a night's fix: `1.2.dev20261220+cpu` becomes `1.2.dev20261220+cpu.fix.1`.
///
/// Only the local part grows, so the result sorts above the night's version and below the next night's.
pub fn with_fix(version: &Version, fix: Option<NonZeroU32>) -> Version {
    let Some(number) = fix else {
        return version.clone();
    };
    let mut local = without_fix(version).local().to_vec();
    local.push(LocalSegment::String(FIX.to_owned()));
    local.push(LocalSegment::Number(number.get().into()));
    version.clone().with_local(local)
}

/// Spells the fix of a file with no variant as `+0fix.1`, for a project that also has variants.
///
/// A variant's index lists that file too, and installers would prefer `+fix.1` to `+cpu.fix.1`.
pub fn with_fix_below_variants(version: &Version) -> Version {
    let mut local = version.local().to_vec();
    if let [.., LocalSegment::String(word), LocalSegment::Number(_)] = &mut local[..]
        && word == FIX
    {
        LOW_FIX.clone_into(word);
    }
    version.clone().with_local(local)
}

/// Returns the number of the first fix that sorts above `version`.
pub fn next_fix(version: &Version) -> u64 {
    match version.local() {
        [.., LocalSegment::String(word), LocalSegment::Number(number)]
            if [FIX, LOW_FIX].contains(&word.as_str()) =>
        {
            number.saturating_add(1)
        }
        _ => 1,
    }
}

/// The inverse of [`with_fix`].
pub fn without_fix(version: &Version) -> Version {
    match version.local() {
        [
            rest @ ..,
            LocalSegment::String(word),
            LocalSegment::Number(_),
        ] if [FIX, LOW_FIX].contains(&word.as_str()) => version.clone().with_local(rest.to_vec()),
        _ => version.clone(),
    }
}

/// Removes the parts that a build back end or an earlier night adds: `1.2.0.dev5+gabc` and `1.2.0a20261220` become `1.2.0`.
pub fn base_version(version: &Version) -> Version {
    let is_undated = |number: &u64| as_date(*number).is_none();
    let (first, further) = version.release().split_at(1);
    Version::new(
        first
            .iter()
            .chain(further.iter().take_while(|it| is_undated(it))),
    )
    .with_epoch(version.epoch())
    .with_pre(version.pre().filter(|pre| is_undated(&pre.number)))
    .with_post(version.post().filter(is_undated))
}

/// Reads `20261220` as a date, also if an hour, a minute or a second follows it.
pub(super) fn as_date(number: u64) -> Option<Night> {
    let digits = number.to_string();
    if !digits.starts_with("20") || ![8, 10, 12, 14].contains(&digits.len()) {
        return None;
    }
    digits[..8].parse().ok()
}

/// Reads the date that follows a word in a part of a local version: `0a20261220`, `dev20261220` or `git20261220`.
fn date_after_letters(part: &str) -> Option<Night> {
    let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
    let words = [
        "a", "b", "rc", "dev", "post", "git", "hg", "svn", "d", "date", "nightly",
    ];
    words
        .iter()
        .find_map(|word| as_date(rest.strip_prefix(word)?.parse().ok()?))
}

/// Returns the date in a version such as `1.2.dev20261220`, `1.2.20261220`, `1.2+20261220` or `1.2+rocm7.1.0a20261220`.
pub fn date_in(version: &Version) -> Option<Night> {
    let in_local = |part: &LocalSegment| match part {
        LocalSegment::Number(number) => as_date(*number),
        LocalSegment::String(text) => date_after_letters(text),
    };
    let suffixes = [
        version.dev(),
        version.post(),
        version.pre().map(|pre| pre.number),
    ];
    let numbers = suffixes.into_iter().flatten();
    numbers
        .chain(version.release().iter().copied())
        .find_map(as_date)
        .or_else(|| version.local().iter().find_map(in_local))
}

/// Whether the version is that of a release, or of a candidate for one, such as `2.0rc1`.
///
/// Projects give `a0` to every build of their main branch, so that is none.
pub fn is_release(version: &Version) -> bool {
    let is_main_branch = version.pre().is_some_and(|pre| pre.to_string() == "a0");
    !version.is_dev() && !is_main_branch && date_in(version).is_none()
}

/// What the versions from one release branch have in common: `1.2` for `1.2.3.dev20261220`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VersionLine {
    epoch: u64,
    major: u64,
    minor: u64,
}

impl VersionLine {
    pub fn of(version: &Version) -> Self {
        // A date is no part of the line, or else `1.20261220` would start a new one every night.
        let release = version.release().iter().copied();
        let mut parts = release.take_while(|part| as_date(*part).is_none());
        Self {
            epoch: version.epoch(),
            major: parts.next().unwrap_or(0),
            minor: parts.next().unwrap_or(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn a_bump_keeps_nightlies_between_a_pre_release_and_its_release() {
        for (base, bump, expected) in [
            ("1.1.0", Bump::Patch, "1.1.1.dev20260601"),
            ("1.1.0rc1", Bump::Patch, "1.1.0rc2.dev20260601"),
            ("1.1.0rc1", Bump::Minor, "1.1.0rc2.dev20260601"),
            ("1.1.1rc1", Bump::Minor, "1.2.0.dev20260601"),
            ("1.1.0rc2.dev0", Bump::Patch, "1.1.0rc2.dev20260601"),
            ("2.0.0.dev0", Bump::Major, "2.0.0.dev20260601"),
            ("1.0.post1", Bump::Patch, "1.0.1.dev20260601"),
        ] {
            let night = "2026-06-01".parse().unwrap();
            assert_eq!(
                crate::VersionScheme::default()
                    .version(&version(base), bump, night, None)
                    .to_string(),
                expected
            );
        }
    }

    #[test]
    fn a_date_or_a_hash_in_the_local_part_is_no_variant() {
        let dated = version("2.11.0+rocm7.13.0a20261210");
        assert_eq!(date_in(&dated), "2026-12-10".parse().ok());
        assert_eq!(variant_of(&dated).unwrap(), "rocm7.13".parse().ok());
        assert_eq!(variant_of(&version("2.0+0873615")).unwrap(), None);
    }
}
