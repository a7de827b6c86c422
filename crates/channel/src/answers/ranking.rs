//! Notices a nightly that installers would pass over, because the channel has a higher version, or `simple/` does not list it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use nightwheel_core::{
    Artifact, FileName, Night, ProjectName, Variant, Version, VersionLine, public_version,
};

use crate::Error;
use crate::format::{Ledger, Listed, Manifest, NightState};

/// Why `pip install -U` would not move to a new file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum OutrankedBy {
    #[error(
        "`{project}` {version} sorts below the release {release}, which installers will prefer"
    )]
    #[diagnostic(help(
        "set `bump = \"patch\"` in the recipe, or give `upload` the option `--bump patch`"
    ))]
    Release {
        project: ProjectName,
        version: Version,
        release: Version,
    },
    #[error("`{project}` {version} sorts below {earlier} of {night}, which installers will prefer")]
    #[diagnostic(help(
        "raise the version or its `bump`, or `yank` the earlier files if theirs was a mistake"
    ))]
    EarlierNight {
        project: ProjectName,
        version: Version,
        earlier: Version,
        night: Night,
    },
    #[error(
        "the recipe's version makes `{project}` {version}, but the build says that it is {own}"
    )]
    #[diagnostic(help(
        "update `version` in the recipe, or let it follow the source, as `version = {{ tag = \"v*\" }}` does"
    ))]
    OwnVersion {
        project: ProjectName,
        version: Version,
        own: Version,
    },
}

/// The versions of one project that a new nightly is compared with.
#[derive(Default)]
pub(crate) struct Rivals {
    /// The highest final release of each line.
    releases: HashMap<VersionLine, Version>,
    highest_nightly: Option<Version>,
    /// The last earlier night, and its lowest version. Another branch's nightlies may well be higher.
    last_night: Option<(Night, Reverse<Version>)>,
}

impl Rivals {
    /// Takes account of one of the project's files. `night` is the one being published.
    pub(crate) fn add(&mut self, file: &Listed, night: Night) {
        if !file.is_offered() || file.date > night {
            return;
        }
        let version = public_version(file.name.version());
        if file.is_release() && !version.any_prerelease() {
            let line = self.releases.entry(VersionLine::of(&version));
            let highest = line.or_insert_with(|| version.clone());
            *highest = version.max(highest.clone());
        } else {
            self.highest_nightly = self.highest_nightly.take().max(Some(version.clone()));
            if file.date < night {
                self.last_night = self
                    .last_night
                    .take()
                    .max(Some((file.date, Reverse(version))));
            }
        }
    }

    pub(crate) fn outrank(&self, file: &FileName) -> Option<OutrankedBy> {
        let (project, version) = (file.project(), public_version(file.version()));
        // A nightly of an old branch is expected to sort below a later line, if that has nightlies of its own.
        let is_rival = |release: &&Version| {
            **release > version
                && (VersionLine::of(release) == VersionLine::of(&version)
                    || self.highest_nightly.as_ref() < Some(release))
        };
        if let Some(release) = self.releases.values().filter(is_rival).max().cloned() {
            return Some(OutrankedBy::Release {
                project,
                version,
                release,
            });
        }
        let (night, Reverse(earlier)) = self.last_night.clone()?;
        (earlier > version).then_some(OutrankedBy::EarlierNight {
            project,
            version,
            earlier,
            night,
        })
    }
}

/// Whether installers would prefer `known` to `new` for no other reason than the hash in its version.
pub(crate) fn wins_by_hash(known: &Listed, new: &Artifact) -> bool {
    let (theirs, ours) = (known.name.version(), new.name.version());
    theirs.release() == ours.release()
        && known.is_offered()
        && known.commit != new.commit
        && (known.platform, &known.variant) == (new.platform, &new.variant)
        && known.name.flavor() == new.name.flavor()
        && known.name.project() == new.name.project()
        && public_version(theirs) == public_version(ours)
        && theirs > ours
}

/// A project that has gained variants, so that the addresses with no variant get nothing new.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error(
    "`{project}` now has variants and the channel has no `default_variant`, so `simple/` and `latest/` stay on its last files that have none"
)]
#[diagnostic(help(
    "set `default_variant = \"{example}\"` in publish.toml, or another of its variants"
))]
pub struct StaleDefaultIndex {
    project: ProjectName,
    example: Variant,
}

/// Returns the projects that this night has only in variants, and that the addresses with no variant still offer.
/// `offers_plain` says whether a project's list has an offered wheel or archive with no variant.
pub(crate) fn stale_default_index(
    ledger: &Ledger,
    manifest: &Manifest,
    offers_plain: impl Fn(&ProjectName) -> Result<bool, Error>,
) -> Result<Vec<StaleDefaultIndex>, Error> {
    // On a night that lacks something, the files with no variant may be what it lacks.
    if ledger.site.default_variant.is_some() || manifest.state() != NightState::Complete {
        return Ok(Vec::new());
    }
    let mut lowest_variants: BTreeMap<ProjectName, Option<&Variant>> = BTreeMap::new();
    for file in manifest
        .own_and_borrowed()
        .filter(|it| it.name.file_kind().installation().is_some())
    {
        let variant = file.variant.as_ref();
        let lowest = lowest_variants
            .entry(file.name.project())
            .or_insert(variant);
        *lowest = variant.min(*lowest);
    }
    let mut stale = Vec::new();
    for (project, variant) in lowest_variants {
        if let Some(example) = variant.cloned()
            && offers_plain(&project)?
        {
            stale.push(StaleDefaultIndex { project, example });
        }
    }
    Ok(stale)
}
