//! How a nightly version is made from a base version, such as `{base}.dev{date}` or `{base}.dev{distance}+g{commit}`.

use std::fmt;
use std::str::FromStr;

use pep440_rs::LocalSegment;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::version::{as_date, bumped, date_in, parse_version, with_variant, without_fix};
use crate::{Bump, Night, ParseError, Revision, Variant, Version};

const BASE: &str = "{base}";
const DATE: &str = "{date}";
const DISTANCE: &str = "{distance}";
const COMMIT: &str = "{commit}";
/// How many digits of a commit's hash a version has.
const COMMIT_DIGITS: usize = 7;

/// A template that gives a version of PEP 440 for any values of its fields.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct VersionFormat(String);

impl Default for VersionFormat {
    fn default() -> Self {
        Self(format!("{BASE}.dev{DATE}"))
    }
}

/// A format, with the values that it takes from the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VersionScheme {
    format: VersionFormat,
    distance: u64,
    commit: String,
}

impl VersionFormat {
    pub fn has_date(&self) -> bool {
        self.0.contains(DATE)
    }

    pub fn has_distance(&self) -> bool {
        self.0.contains(DISTANCE)
    }

    pub fn has_commit(&self) -> bool {
        self.0.contains(COMMIT)
    }

    /// Returns this format with the commit's hash in its local part, unless it has that already.
    pub fn with_commit(&self) -> Self {
        if self.has_commit() {
            return self.clone();
        }
        let separator = if self.0.contains('+') { '.' } else { '+' };
        Self(format!("{}{separator}g{COMMIT}", self.0))
    }

    /// Whether two commits of one night get different versions.
    pub fn depends_on_commit(&self) -> bool {
        self.has_commit() || self.has_distance()
    }

    /// Fills in what the source says. Fails if the format has a field that is not given.
    pub fn with_source(
        &self,
        distance: Option<u64>,
        commit: Option<&Revision>,
    ) -> Result<VersionScheme, UnknownField> {
        let commit = match commit {
            Some(Revision::Commit(hash)) => hash.get(..COMMIT_DIGITS),
            _ => None,
        };
        if self.has_commit() && commit.is_none() {
            return Err(UnknownField::Commit);
        }
        let scheme = VersionScheme {
            format: self.clone(),
            distance: distance.unwrap_or(0),
            commit: commit.unwrap_or_default().to_owned(),
        };
        if self.has_distance() && (distance.is_none() || scheme.additions(LAST_DATE).is_err()) {
            return Err(UnknownField::Distance);
        }
        Ok(scheme)
    }

    /// Returns a version that a requirement can name for the night's build of `base`, before its source is known.
    /// It has no local part if that would hold a hash. With a `{distance}`, there is no telling.
    pub fn foresee(&self, base: &Version, bump: Bump, night: Night) -> Option<Version> {
        if self.has_distance() {
            return None;
        }
        let version = self.sample().version(base, bump, night, None);
        if !self.has_commit() {
            return Some(version);
        }
        Some(version.without_local()).filter(|public| date_in(public).is_some())
    }

    /// Returns the format that `version` seems to have, or `None` if it does not look like a nightly's.
    pub fn of(version: &Version) -> Option<Self> {
        let date = date_in(version).map(|night| night.number().to_string());
        let is_date = |number: u64| Some(number.to_string()) == date;
        // A time of day after the date becomes zeros, so that the number stays as long.
        let field = |number: u64| match as_date(number) {
            Some(_) => format!("{DATE}{}", "0".repeat(number.to_string().len() - 8)),
            None => DISTANCE.to_owned(),
        };
        let local = Vec::from_iter(without_fix(version).local().iter().map(|part| {
            match part {
                LocalSegment::String(text) if is_git_hash(text) => format!("g{COMMIT}"),
                _ => date
                    .iter()
                    .fold(part.to_string(), |text, date| text.replace(date, DATE)),
            }
        }));
        let is_dated_locally = local.iter().any(|part| part.contains(DATE));
        let public = match (version.dev(), version.post(), version.pre()) {
            _ if version.release().iter().skip(1).any(|it| is_date(*it)) => format!(".{DATE}"),
            (_, _, Some(pre)) if is_date(pre.number) => format!("{}{DATE}", pre.kind),
            (_, Some(number), _) if is_date(number) => format!(".post{DATE}"),
            (Some(number), ..) if is_date(number) => format!(".dev{DATE}"),
            _ if is_dated_locally => String::new(),
            (Some(number), ..) => format!(".dev{}", field(number)),
            (_, Some(number), _) => format!(".post{}", field(number)),
            (_, _, Some(pre)) => format!("{}{DISTANCE}", pre.kind),
            _ => String::new(),
        };
        // Any other word is the variant, unless it is part of a dated one, as in `+rocm7.13.0a20261220`.
        let local = Vec::from_iter(
            local
                .into_iter()
                .filter(|part| is_dated_locally || part.contains(COMMIT)),
        );
        let plus = if local.is_empty() { "" } else { "+" };
        format!("{BASE}{public}{plus}{}", local.join("."))
            .parse()
            .ok()
    }

    /// Returns the scheme of a made-up commit that has this distance, or the distance 1 if that is too large for the format.
    pub fn with_distance(&self, distance: u64) -> VersionScheme {
        let scheme = VersionScheme {
            distance,
            ..self.sample()
        };
        if scheme.additions(LAST_DATE).is_ok() {
            scheme
        } else {
            self.sample()
        }
    }

    fn sample(&self) -> VersionScheme {
        VersionScheme {
            format: self.clone(),
            distance: 1,
            // No spelling of a version has these letters before its `+`.
            commit: "ffffff0".to_owned(),
        }
    }
}

/// The highest number that a date can have.
const LAST_DATE: u64 = 9999_1231;

fn is_git_hash(part: &str) -> bool {
    let hash = part.strip_prefix('g').unwrap_or_default();
    hash.len() >= COMMIT_DIGITS && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A field of a format whose value is not known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum UnknownField {
    #[error(
        "the version's format has `{{distance}}`, and the number of commits since the last tag is not known"
    )]
    Distance,
    #[error(
        "the version's format has `{{commit}}`, and the first seven digits of the commit are not known"
    )]
    Commit,
}

impl VersionScheme {
    pub fn format(&self) -> &VersionFormat {
        &self.format
    }

    /// Returns this scheme with the hash of `commit` in its local part, or `None` if that is not known.
    pub fn with_commit(&self, commit: Option<&Revision>) -> Option<Self> {
        let format = self.format.with_commit();
        format.with_source(Some(self.distance), commit).ok()
    }

    /// Returns what the format makes of the base version `0`.
    fn additions(&self, date: u64) -> Result<Version, ParseError> {
        let text = self
            .format
            .0
            .replace(BASE, "0")
            .replace(DATE, &date.to_string());
        parse_version(
            &text
                .replace(DISTANCE, &self.distance.to_string())
                .replace(COMMIT, &self.commit),
        )
    }

    /// Returns the version that a build of `base` gets on `night`: `0.3.0.dev20261220+cpu`.
    ///
    /// A part that the format writes takes the place of the base's own, so `{base}a{date}` makes `2.0a20261220` of `2.0a0`.
    pub fn version(
        &self,
        base: &Version,
        bump: Bump,
        night: Night,
        variant: Option<&Variant>,
    ) -> Version {
        let added = self
            .additions(night.number())
            .expect("the format has been tried with the longest date");
        let mut local = added.local().to_vec();
        local.extend_from_slice(with_variant(Version::new([0]), variant).local());
        if !self.format.0.starts_with(BASE) {
            return added.with_local(local);
        }
        let base = bumped(base, bump);
        let further = &added.release()[1..];
        let is_own = |(index, number): &(usize, &u64)| {
            further.is_empty() || *index == 0 || as_date(**number).is_none()
        };
        let numbers = base.release().iter().enumerate().take_while(is_own);
        let numbers = Vec::from_iter(numbers.map(|(_, it)| *it).chain(further.iter().copied()));
        let adds_only_local =
            added.clone().without_local() == Version::new([0]) && further.is_empty();
        Version::new(numbers)
            .with_epoch(base.epoch())
            .with_pre(added.pre().or(base.pre()))
            .with_post(
                added
                    .post()
                    .or(base.post().filter(|_| added.pre().is_none())),
            )
            .with_dev(added.dev().or(base.dev().filter(|_| adds_only_local)))
            .with_local(local)
    }
}

impl FromStr for VersionFormat {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |why: &str| Err(ParseError::new(text, "a version's format", why));
        let format = Self(text.trim().to_owned());
        let rest = format.0.strip_prefix(BASE);
        let fields = [BASE, DATE, DISTANCE, COMMIT];
        let words = fields
            .iter()
            .fold(format.0.clone(), |text, field| text.replace(field, ""));
        if words.contains(['{', '}']) {
            return refuse("its fields are `{base}`, `{date}`, `{distance}` and `{commit}`");
        }
        if rest.unwrap_or(&format.0).contains(BASE) {
            return refuse("`{base}` can only come first");
        }
        if rest
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || "{!".contains(c)))
        {
            return refuse("follow `{base}` with `.dev`, `a`, `.post`, `.` or `+`");
        }
        if !(format.has_date() || format.has_distance() || format.has_commit()) {
            return refuse("every night would have the same version; add `{date}` or `{distance}`");
        }
        if format
            .0
            .split('+')
            .next()
            .is_some_and(|public| public.contains(COMMIT))
        {
            return refuse(
                "PEP 440 allows a hash only after a `+`, as in `{base}.dev{distance}+g{commit}`",
            );
        }
        if format.sample().additions(LAST_DATE).is_err() {
            return refuse(
                "it gives no version that PEP 440 allows; write one like `{base}a{date}`",
            );
        }
        Ok(format)
    }
}

impl fmt::Display for VersionFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Returns `version` without the commit's hash in its local part: `1.0.dev5+cpu` for `1.0.dev5+gdbc3d99.cpu`.
pub fn without_hash(version: &Version) -> Version {
    let is_hash = |part: &&LocalSegment| {
        let text = part.to_string();
        let is_bare = text.len() >= COMMIT_DIGITS && text.bytes().all(|it| it.is_ascii_hexdigit());
        is_git_hash(&text) || (is_bare && !text.parse().is_ok_and(|it| as_date(it).is_some()))
    };
    let local = version.local().iter().filter(|part| !is_hash(part));
    version.clone().with_local(local.cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamped(format: &str, base: &str, variant: Option<&str>) -> String {
        let format: VersionFormat = format.parse().unwrap();
        let scheme = format.with_source(Some(278), "dbc3d9991a".parse().ok().as_ref());
        let variant = variant.map(|it| it.parse().unwrap());
        let night = "2026-12-20".parse().unwrap();
        let version =
            scheme
                .unwrap()
                .version(&base.parse().unwrap(), Bump::None, night, variant.as_ref());
        version.to_string()
    }

    #[test]
    fn the_variant_comes_last_and_the_format_replaces_the_bases_own_parts() {
        for (format, base, variant, expected) in [
            (
                "{base}.dev{date}",
                "2.0a0.dev1+x",
                Some("cpu"),
                "2.0a0.dev20261220+cpu",
            ),
            ("{base}a{date}", "10.1.0a0", None, "10.1.0a20261220"),
            ("{base}.{date}", "1.2.20261219", None, "1.2.20261220"),
            (
                "{base}.post{distance}",
                "1!1.2rc1",
                None,
                "1!1.2rc1.post278",
            ),
            (
                "{base}.dev{distance}+g{commit}",
                "0.11.2",
                Some("cu130"),
                "0.11.2.dev278+gdbc3d99.cu130",
            ),
            (
                "{base}+rocm7.13.0a{date}",
                "2.11.0.dev0",
                None,
                "2.11.0.dev0+rocm7.13.0a20261220",
            ),
            ("0.0.{date}", "5", Some("cpu"), "0.0.20261220+cpu"),
        ] {
            assert_eq!(stamped(format, base, variant), expected);
        }
    }

    #[test]
    fn a_format_is_recognised_in_a_version() {
        for (version, format) in [
            ("2.11.0a0.dev20261220+cu126", Some("{base}.dev{date}")),
            ("10.1.0a20261220", Some("{base}a{date}")),
            ("0.20.dev537", Some("{base}.dev{distance}")),
            (
                "0.11.1rc8.dev14+gaa384b3c0.cu130",
                Some("{base}.dev{distance}+g{commit}"),
            ),
            (
                "2.11.0+rocm7.13.0a20260502",
                Some("{base}+rocm7.13.0a{date}"),
            ),
            ("25.12.00a62", Some("{base}a{distance}")),
            ("1.2.20261220", Some("{base}.{date}")),
            ("1.0.dev202612201530", Some("{base}.dev{date}0000")),
            ("1.2.0+cpu", None),
        ] {
            let found = VersionFormat::of(&version.parse().unwrap());
            assert_eq!(found.map(|it| it.0).as_deref(), format, "{version}");
        }
    }

    #[test]
    fn a_format_that_gives_no_version_is_refused_with_the_reason() {
        for (text, reason) in [
            ("{base}.dev{day}", "its fields are"),
            ("{date}.{base}", "can only come first"),
            ("{base}{date}", "follow `{base}` with"),
            ("{base}.dev0", "the same version"),
            ("{base}.dev{commit}", "only after a `+`"),
            ("{base}-nightly-{date}", "PEP 440"),
            ("{base}.dev{date}{date}{date}", "PEP 440"),
        ] {
            let error = crate::describe(&text.parse::<VersionFormat>().unwrap_err());
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
