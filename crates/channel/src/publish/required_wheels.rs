//! Finds the channel's wheels that a job's own require, so that its suites can install them.

use std::collections::{BTreeSet, HashSet};

use nightwheel_core::{Artifact, Night, Platform, ProjectName, Requirement, Variant, date_in};
use nightwheel_package::archive::Headers;

use super::siblings::UpcomingSiblings;
use crate::answers::{Awaited, Python, Records};
use crate::error::Error;
use crate::format::Listed;
use crate::read::snapshot::Snapshot;

/// The wheels that are to be installed, and where.
pub struct Installing<'a> {
    pub wheels: Vec<&'a Artifact>,
    pub night: Night,
    /// The platform of the machine, if it is known.
    pub platform: Option<Platform>,
    pub variant: Option<&'a Variant>,
}

/// What the channel has of the wheels that others require, directly or not.
#[derive(Default)]
pub struct RequiredWheels {
    pub published: Vec<Listed>,
    /// The requirements on siblings that have not arrived, unless one of `published` fits the installing Python.
    pub awaited: BTreeSet<String>,
}

impl Installing<'_> {
    pub fn requirements(&self) -> Vec<Requirement> {
        let metadata = self.wheels.iter().filter_map(|it| it.metadata.as_ref());
        let fields = metadata.flat_map(|bytes| Headers::parse(bytes).all("Requires-Dist"));
        let mut requirements = Vec::from_iter(fields.flat_map(|it| Requirement::parse(&it)));
        requirements.retain(|it| it.marker().evaluate_extras(&[]));
        requirements
    }

    fn includes(&self, project: &ProjectName) -> bool {
        self.wheels.iter().any(|it| it.name.project() == *project)
    }

    /// Returns the Pythons that the wheels were built for one by one.
    fn pythons(&self) -> Vec<Python> {
        let pythons = self
            .wheels
            .iter()
            .flat_map(|wheel| match wheel.name.wheel() {
                Some(name) => Python::named_by(name),
                None => Vec::new(),
            });
        pythons.collect()
    }

    /// Whether `file` may install beside these wheels and their `pythons`. Only the installer can tell for certain.
    fn may_use(&self, file: &Listed, pythons: &[Python]) -> bool {
        file.name.is_wheel()
            && file.is_offered()
            && file.date <= self.night
            && self.platform.is_none_or(|platform| file.runs_on(platform))
            && (self.variant.is_none() || file.is_in_index_of(self.variant))
            && (pythons.is_empty() || pythons.iter().any(|python| python.can_use(file)))
    }
}

impl Snapshot<'_> {
    pub fn required_wheels(
        &self,
        installing: &Installing,
        upcoming: &UpcomingSiblings,
    ) -> Result<RequiredWheels, Error> {
        let to_come = self.projects_to_come(installing.night, upcoming)?;
        let default_variant = self.ledger.site.default_variant.as_ref();
        let pythons = installing.pythons();
        let mut required = RequiredWheels::default();
        let mut visited = HashSet::new();
        let mut unvisited = installing.requirements();
        while let Some(requirement) = unvisited.pop() {
            let project = &requirement.project;
            let is_published = self.ledger.projects.contains_key(project);
            if !(is_published || to_come.contains(project))
                || installing.includes(project)
                || !visited.insert(requirement.to_string())
            {
                continue;
            }
            let mut wheels = self.list_where(project, |file| installing.may_use(file, &pythons))?;
            let is_awaited = match requirement.exact() {
                Some(version) => {
                    let mut promised = upcoming.wheels.iter().filter(|it| it.project == *project);
                    date_in(version) == Some(installing.night)
                        || promised.any(|it| requirement.allows(&it.stamped))
                }
                None => wheels.is_empty() && to_come.contains(project),
            };
            if is_awaited {
                required.awaited.insert(requirement.to_string());
            }

            wheels.retain(|file| requirement.allows(file.name.version()));
            let rank = |file: &Listed| {
                let is_default = file.is_in_index_of(installing.variant.or(default_variant));
                (is_default, file.name.version().clone())
            };
            let best = wheels.iter().map(rank).max();
            for wheel in wheels.into_iter().filter(|it| Some(rank(it)) == best) {
                let manifest = self.manifest_or_empty(wheel.date)?;
                let own = self.requirements_of(&wheel, &manifest)?.into_iter();
                unvisited.extend(own.filter(|it| it.marker().evaluate_extras(&requirement.extras)));
                if !required.published.contains(&wheel) {
                    required.published.push(wheel);
                }
            }
        }
        Ok(required)
    }

    /// Returns the projects that the night's recipes and expectations say it is going to have.
    fn projects_to_come(
        &self,
        night: Night,
        upcoming: &UpcomingSiblings,
    ) -> Result<BTreeSet<ProjectName>, Error> {
        let record = self.manifest_or_empty(night)?;
        let expectations = &record.expectations;
        let awaited = Awaited::of(&record, expectations);
        let promised = upcoming.wheels.iter().map(|it| &it.project);
        let announced = upcoming.announced.iter().map(|it| &it.project);
        let projects = awaited.projects().chain(promised).chain(announced);
        Ok(projects.cloned().collect())
    }
}
