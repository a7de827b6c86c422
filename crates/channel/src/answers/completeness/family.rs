//! Gathers a night's *family*: its wheels, with the requirements that they have on each other.

use std::collections::BTreeSet;

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{ProjectName, Requirement, Version, date_in};

use super::expected::Awaited;
use super::resolver::{Dependency, Wheel};
use crate::answers::records::{Records, own_and_carried_files, pinned_files};
use crate::error::Error;
use crate::format::Manifest;

/// How many wheels' requirements are looked up at a time.
const MAX_LOOKUPS: usize = 8;

/// Returns the wheels that installers may choose on this night. A requirement on any other
/// project is left out, because another index meets it.
pub(crate) fn family(
    records: &dyn Records,
    manifest: &Manifest,
    awaited: &Awaited,
) -> Result<Vec<Wheel>, Error> {
    let mut files = own_and_carried_files(records, manifest)?;
    files.retain(|file| file.listed.name.is_wheel());
    let mut projects = BTreeSet::from_iter(files.iter().map(|file| file.listed.name.project()));
    projects.extend(awaited.likely_wheels().into_iter().map(|(it, _)| it));
    projects.extend(manifest.removed.iter().map(|file| file.name.project()));

    // Only this channel can have a nightly of one of its own projects.
    let names_a_nightly = |project: &ProjectName, version: &Version| {
        date_in(version).is_some() && records.ledger().projects.contains_key(project)
    };
    let mut pins = files.iter().flat_map(|file| &file.pins);
    if projects.len() < 2 && !pins.any(|pin| names_a_nightly(&pin.project, &pin.version)) {
        return Ok(Vec::new());
    }
    files.extend(pinned_files(records, manifest)?);
    files.retain(|file| file.listed.is_offered());

    let is_on_family = |requirement: &Requirement| {
        let project = &requirement.project;
        projects.contains(project)
            || requirement
                .exact()
                .is_some_and(|it| names_a_nightly(project, it))
    };
    in_parallel(&files, MAX_LOOKUPS, |file| {
        let mut requirements = records.requirements_of(&file.listed, manifest)?;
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
