//! Narrows the file lists down to the few files that the front page may offer.

use std::collections::{BTreeSet, HashMap};

use nightwheel_core::{Night, Platform, PlatformTag, Variant, VersionLine};

use crate::answers::Family;
use crate::answers::offers::Offers;
use crate::format::{Listed, NightState};
use crate::read::lists::List;
use crate::site::install_commands;
use crate::{Error, Snapshot};

/// How many of a series' newest files are tried, if none of them is from a complete night.
const MAX_CANDIDATES: usize = 60;

/// What the files of one project have in common that fit the same visitors.
#[derive(PartialEq, Eq, Hash)]
struct Series {
    variant: Option<Variant>,
    platform: Platform,
    /// The tags can be wider than the platform, or name one that nightwheel does not know.
    tags: Vec<Result<Platform, PlatformTag>>,
    flavor: String,
    requires_python: Option<String>,
}

impl Series {
    fn of(file: &Listed) -> Self {
        let tags = file.name.platform_tags().iter();
        Self {
            variant: file.variant.clone(),
            platform: file.platform,
            tags: tags
                .map(|tag| tag.platform().ok_or_else(|| tag.clone()))
                .collect(),
            flavor: file.name.flavor(),
            requires_python: file.requires_python.clone(),
        }
    }
}

impl Snapshot<'_> {
    /// Returns the shell commands that install those of a night's current files that `is_wanted` accepts.
    /// `root` is the channel's URL, with no final `/`.
    pub fn install_commands(
        &self,
        night: Night,
        root: &str,
        is_wanted: impl Fn(&Listed) -> bool,
    ) -> Result<Vec<String>, Error> {
        let manifest = self.manifest_or_empty(night)?;
        let (offers, family) = (
            Offers::of_night(self, &manifest)?,
            Family::of(self, &manifest)?,
        );
        Ok(install_commands(
            &offers,
            &family,
            &self.ledger,
            root,
            &self.links()?,
            is_wanted,
        ))
    }

    /// The lists are streamed, so the memory that this takes does not grow with the channel's age.
    pub(crate) fn offers(&self) -> Result<Offers, Error> {
        let mut candidates = Vec::new();
        self.each_list(self.ledger.projects.keys(), |_, list| {
            candidates.extend(self.candidates_in(&list)?);
            Ok(())
        })?;
        if self.ledger.projects.len() > 1 {
            // The offers read these one by one.
            let wheels = candidates.iter().filter(|file| file.name.is_wheel());
            self.each_manifest(BTreeSet::from_iter(wheels.map(|file| file.date)), drop)?;
        }
        Offers::of_channel(self, candidates)
    }

    /// Returns the newest files of each series and version line, as far back as the first of a complete night.
    fn candidates_in(&self, list: &List) -> Result<Vec<Listed>, Error> {
        let is_complete = |file: &Listed| {
            let night = self.ledger.nights.get(&file.date);
            night.is_some_and(|night| night.state == NightState::Complete)
        };
        let mut newest: HashMap<Series, HashMap<VersionLine, Vec<Listed>>> = HashMap::new();
        list.each(&mut |file| {
            if file.is_installable() {
                let lines = newest.entry(Series::of(&file)).or_default();
                let files = lines
                    .entry(VersionLine::of(file.name.version()))
                    .or_default();
                let place = files.partition_point(|other| other.rank() > file.rank());
                files.insert(place, file.into_owned());
                let first_complete = files.iter().position(is_complete);
                files.truncate(first_complete.map_or(MAX_CANDIDATES, |index| index + 1));
            }
            Ok(())
        })?;

        let mut candidates = Vec::new();
        for lines in newest.into_values() {
            let files = Vec::from_iter(lines.into_values().flatten());
            let certain = Vec::from_iter(files.iter().filter(|file| is_complete(file)));
            // A line has ended once a complete night has had a higher one without it.
            let has_ended = |file: &Listed| {
                certain
                    .iter()
                    .any(|it| it.date > file.date && it.rank() > file.rank())
            };
            candidates.extend(files.iter().filter(|file| !has_ended(file)).cloned());
        }
        Ok(candidates)
    }
}
