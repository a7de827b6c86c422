//! Resolves one wheel's requirements among a family of wheels, as an installer would. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{Platform, ProjectName, Requirement, Version};
use pep508_rs::{ExtraName, MarkerEnvironment, MarkerTree};

use super::environment::Environment;
use crate::format::Listed;

/// How many versions are tried for one wheel before it counts as unresolved. A night seldom has more
/// than two versions of a project.
const MAX_TRIES: usize = 10_000;

/// A requirement that the family itself has to meet.
pub(crate) struct Dependency {
    pub(crate) requirement: Requirement,
    pub(crate) marker: MarkerTree,
}

/// A wheel of the family.
pub(crate) struct Wheel {
    pub(crate) listed: Listed,
    pub(crate) project: ProjectName,
    pub(crate) dependencies: Vec<Dependency>,
}

/// A requirement that cannot be met, and the wheel that has it.
#[derive(Clone, Copy)]
pub(crate) struct Unmet<'a> {
    pub(crate) wheel: &'a Wheel,
    pub(crate) requirement: &'a Requirement,
}

/// The wheels that have been chosen so far, and the requirements that are still to be met.
#[derive(Clone, Default)]
struct Partial<'a> {
    chosen: BTreeMap<&'a ProjectName, &'a Wheel>,
    extras: BTreeSet<(&'a ProjectName, &'a ExtraName)>,
    open: Vec<Unmet<'a>>,
}

/// Resolves wheels in one environment.
pub(crate) struct Resolver<'a> {
    /// For each project, the wheel that an installer would take of each version.
    candidates: BTreeMap<&'a ProjectName, BTreeMap<&'a Version, &'a Wheel>>,
    markers: MarkerEnvironment,
}

impl<'a> Resolver<'a> {
    /// Returns `None` if the environment is no real machine.
    pub(crate) fn new(family: &'a [Wheel], environment: &Environment) -> Option<Self> {
        let preference = |wheel: &'a Wheel| {
            let is_native = wheel.listed.platform != Platform::Any;
            (is_native, wheel.listed.name.build())
        };
        let mut candidates: BTreeMap<_, BTreeMap<_, &Wheel>> = BTreeMap::new();
        for wheel in family {
            if environment.can_install(&wheel.listed) {
                let versions = candidates.entry(&wheel.project).or_default();
                let best = versions.entry(wheel.listed.name.version()).or_insert(wheel);
                if preference(wheel) > preference(best) {
                    *best = wheel;
                }
            }
        }
        let markers = environment.markers()?;
        Some(Self {
            candidates,
            markers,
        })
    }

    /// Checks that `root` can be installed, without any of its extras.
    pub(crate) fn resolve(&self, root: &'a Wheel) -> Result<(), Unmet<'a>> {
        let mut partial = Partial::default();
        self.choose(&mut partial, root);
        self.complete(partial, &mut 0)
    }

    fn choose(&self, partial: &mut Partial<'a>, wheel: &'a Wheel) {
        partial.chosen.insert(&wheel.project, wheel);
        self.open_requirements(partial, wheel, &[]);
    }

    fn open_requirements(&self, partial: &mut Partial<'a>, wheel: &'a Wheel, extra: &[ExtraName]) {
        for dependency in &wheel.dependencies {
            if dependency.marker.evaluate(&self.markers, extra) {
                let requirement = &dependency.requirement;
                partial.open.push(Unmet { wheel, requirement });
            }
        }
    }

    /// Meets the open requirements. Where a project has several versions, it tries each in turn.
    fn complete(&self, mut partial: Partial<'a>, tries: &mut usize) -> Result<(), Unmet<'a>> {
        while let Some(open) = partial.open.pop() {
            let requirement = open.requirement;
            let Some(&wheel) = partial.chosen.get(&requirement.project) else {
                partial.open.push(open);
                return self.try_versions(&partial, open, tries);
            };
            if !requirement.allows(wheel.listed.name.version()) {
                return Err(open);
            }
            for extra in &requirement.extras {
                if partial.extras.insert((&wheel.project, extra)) {
                    self.open_requirements(&mut partial, wheel, std::slice::from_ref(extra));
                }
            }
        }
        Ok(())
    }

    fn try_versions(
        &self,
        partial: &Partial<'a>,
        open: Unmet<'a>,
        tries: &mut usize,
    ) -> Result<(), Unmet<'a>> {
        let versions = self.candidates.get(&open.requirement.project);
        let mut first_failure = None;
        for (version, wheel) in versions.into_iter().flatten().rev() {
            if !open.requirement.allows(version) || *tries >= MAX_TRIES {
                continue;
            }
            *tries += 1;
            let mut attempt = partial.clone();
            self.choose(&mut attempt, wheel);
            match self.complete(attempt, tries) {
                Ok(()) => return Ok(()),
                Err(unmet) => first_failure = first_failure.or(Some(unmet)),
            }
        }
        Err(first_failure.unwrap_or(open))
    }
}

impl AsRef<Listed> for Wheel {
    fn as_ref(&self) -> &Listed {
        &self.listed
    }
}
