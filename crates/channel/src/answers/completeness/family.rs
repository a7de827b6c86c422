//! Gathers a night's *family*: its wheels, with the requirements that they have on each other.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nightwheel_core::parallel::in_parallel;
use nightwheel_core::{
    FileName, Night, Platform, ProjectName, Requirement, Variant, Version, date_in,
};

use super::environment::Environment;
use super::expected::Awaited;
use super::losses::makes_up_for;
use super::resolver::{Dependency, Resolver, Wheel, Wheels};
use crate::answers::records::{Borrowed, Records};
use crate::error::Error;
use crate::format::{FileRecord, Ledger, Listed, Manifest, RemovedFile};

/// How many wheels' requirements are looked up at a time.
const MAX_LOOKUPS: usize = 8;

/// The wheels of one night and those that it borrows, withdrawn or not. A requirement on any other
/// project is left out, because another index meets it.
#[derive(Default)]
pub struct Family {
    pub(super) wheels: Wheels,
    /// The projects whose wheels are still to come, with their platforms where those are known.
    pub(super) to_come: Vec<(ProjectName, Option<Platform>)>,
    /// The wheels that were removed or lost, with nothing in their place.
    pub(super) gone: Vec<Listed>,
    /// The place of each wheel among those of its project and variant.
    places: HashMap<FileName, usize>,
}

impl Family {
    /// Whether the wheels of `night` may require one another. If not, there is no need to read its manifest.
    pub fn may_matter(ledger: &Ledger, night: Night) -> bool {
        // The only project's wheels may require one that has never come.
        ledger.projects.len() > 1
            || ledger
                .nights
                .get(&night)
                .is_some_and(|it| !it.held_back.is_empty())
    }

    pub fn of(records: &dyn Records, manifest: &Manifest) -> Result<Self, Error> {
        let awaited = Awaited::of(manifest, &manifest.expectations);
        Self::gather(
            records,
            manifest,
            &Borrowed::of(records, manifest)?,
            &awaited,
        )
    }

    pub(super) fn gather(
        records: &dyn Records,
        manifest: &Manifest,
        borrowed: &Borrowed,
        awaited: &Awaited,
    ) -> Result<Self, Error> {
        // Even the files of a retired job count, because the night's other wheels may pin them.
        let is_member = |file: &&FileRecord| file.listed.name.is_wheel();
        let own = Vec::from_iter(borrowed.own_and_carried(manifest).filter(is_member));
        let to_come = if manifest.pruned {
            Vec::new()
        } else {
            awaited.likely_wheels()
        };
        let is_missed = |gone: &&RemovedFile| {
            let mut files = manifest.files.iter().chain(borrowed.files());
            let target = gone.target();
            gone.name.is_wheel()
                && !gone.was_spare
                && !files.any(|file| makes_up_for(file, gone, &target))
        };
        let gone = manifest
            .removed
            .iter()
            .chain(&borrowed.gone_carried)
            .chain(&borrowed.gone_pinned);
        let gone = Vec::from_iter(
            gone.filter(is_missed)
                .map(|file| file.to_listed(manifest.date)),
        );

        let mut projects = BTreeSet::from_iter(own.iter().map(|file| file.listed.name.project()));
        projects.extend(to_come.iter().map(|(project, _)| project.clone()));
        projects.extend(gone.iter().map(|file| file.name.project()));
        // Only this channel can have a nightly of one of its own projects.
        let names_a_nightly = |project: &ProjectName, version: &Version| {
            let is_own = records.ledger().indexes.has(project)
                || manifest.expectations.pinned_projects.contains(project);
            let pinned = borrowed.pinned.iter().map(|it| &it.listed.name);
            let mut pinned = pinned.chain(borrowed.gone_pinned.iter().map(|it| &it.name));
            is_own && (date_in(version).is_some() || pinned.any(|it| it.project() == *project))
        };
        let mut pins = own.iter().flat_map(|file| &file.pins);
        if projects.len() < 2 && !pins.any(|pin| names_a_nightly(&pin.project, &pin.version)) {
            return Ok(Self::default());
        }

        let is_on_family = |requirement: &Requirement| match requirement.exact() {
            Some(version) => {
                projects.contains(&requirement.project)
                    || names_a_nightly(&requirement.project, version)
            }
            // For what retention has left of a night, newer nights can meet any requirement but an exact one.
            None => projects.contains(&requirement.project) && !manifest.pruned,
        };
        let pinned = borrowed.pinned.iter().map(|file| (&file.listed, true));
        let files = Vec::from_iter(own.iter().map(|file| (&file.listed, false)).chain(pinned));
        let wheels = in_parallel(&files, MAX_LOOKUPS, |&(listed, is_only_pinned)| {
            let holder = if listed.date == manifest.date {
                None
            } else {
                records.manifest(listed.date)?
            };
            let mut requirements =
                records.requirements_of(listed, holder.as_deref().unwrap_or(manifest))?;
            requirements.retain(is_on_family);
            let dependencies = requirements.into_iter().map(|requirement| Dependency {
                marker: requirement.marker(),
                requirement,
            });
            Ok::<_, Error>(Wheel {
                project: listed.name.project(),
                listed: listed.clone(),
                dependencies: dependencies.collect(),
                is_only_pinned,
            })
        })?;
        Ok(Self {
            to_come,
            gone,
            ..Self::from_wheels(wheels)
        })
    }

    fn from_wheels(mut all: Vec<Wheel>) -> Self {
        all.sort_by(|a, b| b.listed.rank().cmp(&a.listed.rank()));
        let (mut wheels, mut places) = (Wheels::new(), HashMap::new());
        for wheel in all {
            let variants: &mut BTreeMap<_, Vec<_>> =
                wheels.entry(wheel.project.clone()).or_default();
            let group = variants
                .entry(wheel.listed.variant.as_ref().map(Variant::local))
                .or_default();
            places.insert(wheel.listed.name.clone(), group.len());
            group.push(wheel);
        }
        Self {
            wheels,
            places,
            ..Self::default()
        }
    }

    fn wheel(&self, file: &Listed) -> Option<&Wheel> {
        let place = *self.places.get(&file.name)?;
        let variants = self.wheels.get(&file.name.project())?;
        variants
            .get(&file.variant.as_ref().map(Variant::local))?
            .get(place)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Wheel> {
        self.wheels.values().flat_map(BTreeMap::values).flatten()
    }

    /// Whether an installer takes the night's wheel `file` there, and the night can meet its requirements.
    pub fn installs(&self, file: &Listed, environment: &Environment) -> bool {
        let root = self
            .wheel(file)
            .filter(|root| !root.dependencies.is_empty());
        file.is_installable_in(environment.variant.as_ref())
            && root.is_none_or(|root| {
                Resolver::new(&self.wheels, environment)
                    .is_none_or(|resolver| resolver.resolve(root).is_ok())
            })
    }

    /// Returns the projects that `root` requires, directly or not, under any marker.
    pub(super) fn required_projects<'a>(&'a self, root: &'a Wheel) -> BTreeSet<&'a ProjectName> {
        let mut projects = BTreeSet::new();
        let mut unvisited = vec![root];
        while let Some(wheel) = unvisited.pop() {
            for dependency in &wheel.dependencies {
                let project = &dependency.requirement.project;
                if *project != root.project && projects.insert(project) {
                    unvisited.extend(self.wheels_of(project));
                }
            }
        }
        projects
    }

    pub(super) fn wheels_of(
        &self,
        project: &ProjectName,
    ) -> impl Iterator<Item = &Wheel> + use<'_> {
        self.wheels
            .get(project)
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten()
    }

    /// Returns what `file` requires of the family, and what those wheels require in turn unless a marker may leave them out.
    pub(crate) fn requirements_of(&self, file: &Listed) -> Vec<&Requirement> {
        let mut found: Vec<&Requirement> = Vec::new();
        let mut unvisited = Vec::from_iter(self.wheel(file));
        while let Some(wheel) = unvisited.pop() {
            for Dependency {
                requirement,
                marker,
            } in &wheel.dependencies
            {
                let project = &requirement.project;
                if *project == file.name.project() || found.iter().any(|it| it.project == *project)
                {
                    continue;
                }
                found.push(requirement);
                if marker.is_true() {
                    unvisited.extend(self.wheels_of(project).filter(|it| it.listed.is_offered()));
                }
            }
        }
        found
    }

    /// Returns the variants of the wheels that `file` requires, directly or not.
    pub fn variants_required_by(&self, file: &Listed) -> BTreeSet<&Variant> {
        let projects = self
            .wheel(file)
            .into_iter()
            .flat_map(|root| self.required_projects(root));
        let wheels = projects.flat_map(|project| self.wheels_of(project));
        wheels
            .filter_map(|wheel| wheel.listed.variant.as_ref())
            .collect()
    }
}
