//! Notices a nightly that installers would pass over, because the channel has a higher version.

use std::cmp::Reverse;
use std::collections::HashMap;

use nightwheel_core::{FileName, Night, ProjectName, Version, VersionLine};

use crate::format::Listed;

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

fn public(version: &Version) -> Version {
    version.clone().without_local()
}

impl Rivals {
    /// Takes account of one of the project's files. `night` is the one being published.
    pub(crate) fn add(&mut self, file: &Listed, night: Night) {
        if !file.is_offered() || file.date > night {
            return;
        }
        let version = public(file.name.version());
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
        let (project, version) = (file.project(), public(file.version()));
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
