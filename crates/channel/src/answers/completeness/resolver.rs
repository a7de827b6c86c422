//! Resolves one wheel's requirements among a family of wheels, as an installer would. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{ProjectName, Requirement, Variant};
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
    /// Whether it is another night's, and here only because a wheel pins it.
    pub(crate) is_only_pinned: bool,
}

/// Wheels by project, and then by the [local part](Variant::local) of their variant. Each list has the newest first.
pub(super) type Wheels = BTreeMap<ProjectName, BTreeMap<Option<String>, Vec<Wheel>>>;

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
pub(crate) struct Resolver<'a, 'e> {
    wheels: &'a Wheels,
    environment: &'e Environment,
    markers: MarkerEnvironment,
    /// Whether an exact requirement may be met by a wheel that is yanked or replaced, as pip has it.
    admits_withdrawn: bool,
}

impl<'a, 'e> Resolver<'a, 'e> {
    /// Returns `None` if the environment is no real machine.
    pub(super) fn new(wheels: &'a Wheels, environment: &'e Environment) -> Option<Self> {
        Some(Self {
            wheels,
            environment,
            markers: environment.markers()?,
            admits_withdrawn: false,
        })
    }

    pub(super) fn admitting_withdrawn(self) -> Self {
        Self {
            admits_withdrawn: true,
            ..self
        }
    }

    /// Returns the wheel that an installer would take of each version that `requirement` allows, newest first.
    fn candidates(&self, requirement: &Requirement) -> Vec<&'a Wheel> {
        let variant = self.environment.variant.as_ref().map(Variant::local);
        let admits_withdrawn = self.admits_withdrawn && requirement.exact().is_some();
        let mut wheels: Vec<&Wheel> = Vec::new();
        for key in BTreeSet::from([None, variant]) {
            let group = self
                .wheels
                .get(&requirement.project)
                .and_then(|it| it.get(&key));
            wheels.extend(group.into_iter().flatten().filter(|Wheel { listed, .. }| {
                (listed.is_offered() || admits_withdrawn)
                    && requirement.allows(listed.name.version())
                    && self.environment.can_run(listed)
            }));
        }
        // The sort is stable, so the best tag of each version stays first.
        wheels.sort_by(|a, b| b.listed.name.version().cmp(a.listed.name.version()));
        wheels.dedup_by(|a, b| a.listed.name.version() == b.listed.name.version());
        wheels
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
        let mut first_failure = None;
        for wheel in self.candidates(open.requirement) {
            if *tries >= MAX_TRIES {
                break;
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
