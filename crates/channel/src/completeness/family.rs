//! Gathers a night's *family*: its wheels, with the requirements that they have on each other.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{Digest, Night, Pin, ProjectName, Requirement, Version, date_in};
use nightwheel_package::archive::Headers;

use super::expected::Awaited;
use super::resolver::{Dependency, Wheel};
use crate::error::Error;
use crate::format::{FileRecord, Listed, Manifest};
use crate::handle::MAX_REQUESTS;
use crate::snapshot::Snapshot;

impl Snapshot<'_> {
    /// Returns a wheel's `Requires-Dist` fields. A wheel from an earlier release has none in its
    /// night's record, so its `.metadata` is read.
    pub fn requirements_of(
        &self,
        wheel: &Listed,
        manifest: &Manifest,
    ) -> Result<Vec<Requirement>, Error> {
        let fields = match manifest.requirements_of(wheel) {
            Some(fields) => fields.to_vec(),
            None => match self.channel.store.get(&wheel.key().metadata())? {
                Some((bytes, _)) if Some(Digest::of(&bytes)) == wheel.metadata => {
                    Headers::parse(&bytes).all("Requires-Dist")
                }
                // `verify` reports the damage.
                _ => Vec::new(),
            },
        };
        let parsed = fields.iter().map(|field| Requirement::parse(field));
        Ok(parsed.flatten().collect())
    }

    /// Returns the files that stand in for those of the night's jobs which were unchanged and published nothing.
    pub fn carried_files(&self, manifest: &Manifest) -> Result<Vec<FileRecord>, Error> {
        let mut carried = Vec::new();
        for job in &manifest.jobs {
            let is_its = |file: &&FileRecord| file.job.as_ref() == Some(&job.id);
            if let Some(earlier) = job.result().and_then(|attempt| attempt.reused)
                && !manifest.files.iter().any(|file| is_its(&file))
                && let Some(holder) = self.manifest(earlier)?
            {
                carried.extend(holder.files.iter().filter(is_its).cloned());
            }
        }
        Ok(carried)
    }

    /// Returns the wheels of earlier nights that this night's wheels name by their exact versions.
    pub fn pinned_files(&self, manifest: &Manifest) -> Result<Vec<FileRecord>, Error> {
        let mut pins: BTreeMap<Night, Vec<&Pin>> = BTreeMap::new();
        for pin in manifest.files.iter().flat_map(|file| &file.pins) {
            if let Some(night) = date_in(&pin.version).filter(|night| *night != manifest.date) {
                pins.entry(night).or_default().push(pin);
            }
        }
        let mut files = Vec::new();
        for (night, pins) in pins {
            let is_pinned =
                |file: &&FileRecord| pins.iter().any(|pin| pin.matches(&file.listed.name));
            if let Some(earlier) = self.manifest(night)? {
                files.extend(earlier.files.iter().filter(is_pinned).cloned());
            }
        }
        Ok(files)
    }

    /// Returns the wheels that installers may choose on this night. A requirement on any other
    /// project is left out, because another index meets it.
    pub(super) fn family(
        &self,
        manifest: &Manifest,
        awaited: &Awaited,
    ) -> Result<Vec<Wheel>, Error> {
        let mut files = manifest.files.clone();
        files.extend(self.carried_files(manifest)?);
        files.retain(|file| file.listed.name.is_wheel());
        let mut projects = BTreeSet::from_iter(files.iter().map(|file| file.listed.name.project()));
        projects.extend(awaited.likely_wheels().into_iter().map(|(it, _)| it));
        projects.extend(manifest.removed.iter().map(|file| file.name.project()));

        // Only this channel can have a nightly of one of its own projects.
        let names_a_nightly = |project: &ProjectName, version: &Version| {
            date_in(version).is_some() && self.ledger.projects.contains_key(project)
        };
        let mut pins = files.iter().flat_map(|file| &file.pins);
        if projects.len() < 2 && !pins.any(|pin| names_a_nightly(&pin.project, &pin.version)) {
            return Ok(Vec::new());
        }
        files.extend(self.pinned_files(manifest)?);
        files.retain(|file| file.listed.is_offered());

        let is_on_family = |requirement: &Requirement| {
            let project = &requirement.project;
            projects.contains(project)
                || requirement
                    .exact()
                    .is_some_and(|it| names_a_nightly(project, it))
        };
        in_parallel(&files, MAX_REQUESTS, |file| {
            let mut requirements = self.requirements_of(&file.listed, manifest)?;
            requirements.retain(is_on_family);
            let dependencies = requirements.into_iter().map(|requirement| Dependency {
                marker: requirement.marker(),
                requirement,
            });
            Ok(Wheel {
                project: file.listed.name.project(),
                listed: file.listed.clone(),
                dependencies: dependencies.collect(),
            })
        })
    }
}
