//! Finds the wheels that cannot be installed somewhere that the night was built for. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_core::{Platform, ProjectName, Variant, base_version, public_version};

use super::environment::{COMMON_MACHINES, Environment, Python, machines_of};
use super::family::Family;
use super::resolver::{Resolver, Unmet, Wheel};
use super::shortfall::Shortfall;
use crate::answers::current::current;
use crate::format::{Gap, GapKind, Listed, WheelSet};

/// The wheels that one requirement keeps from being installed, and where it does.
#[derive(Default)]
struct Casualties {
    wheels: BTreeSet<String>,
    environments: BTreeSet<Environment>,
}

/// Adds a gap for each requirement that some current wheel of the night cannot meet.
pub(super) fn add_unresolved(shortfall: &mut Shortfall, family: &Family) {
    let mut unmet: BTreeMap<(&ProjectName, &str), Casualties> = BTreeMap::new();
    let roots = family.all().filter(|wheel| !wheel.dependencies.is_empty());
    for root in current(roots.filter(|wheel| !wheel.is_only_pinned)) {
        for environment in environments(root, family) {
            let Some(resolver) = Resolver::new(&family.wheels, &environment) else {
                continue;
            };
            let Err(Unmet { wheel, requirement }) = resolver.resolve(root) else {
                continue;
            };
            if resolver.admitting_withdrawn().resolve(root).is_ok() {
                let index = environment
                    .variant
                    .clone()
                    .filter(|_| root.listed.variant.is_none());
                shortfall
                    .pin_withdrawn
                    .entry(root.listed.name.clone())
                    .or_default()
                    .insert(index);
            }
            if is_overtaken(root, family) {
                continue;
            }
            shortfall.unresolved.insert(WheelSet {
                project: Some(root.project.clone()),
                variant: environment.variant.clone(),
            });
            let casualties = unmet
                .entry((&wheel.project, requirement.summary()))
                .or_default();
            casualties
                .wheels
                .insert(root.listed.name.normalised().to_string());
            casualties.environments.insert(environment);
        }
    }
    for ((project, requirement), casualties) in unmet {
        let message = format!(
            "`{project}` requires `{requirement}`, which the night cannot supply for {}",
            describe(&casualties.environments)
        );
        shortfall.gaps.push(Gap {
            wheels: casualties.wheels,
            ..Gap::new(GapKind::Unresolved, message)
        });
    }
}

/// Whether the night has a later commit of the same wheel. CI often cancels the builds of a commit when the next one comes.
fn is_overtaken(root: &Wheel, family: &Family) -> bool {
    let old = &root.listed;
    let version = old.name.version();
    family.wheels_of(&root.project).any(|wheel| {
        let new = &wheel.listed;
        !wheel.is_only_pinned
            && new.is_offered()
            && new
                .commit
                .as_ref()
                .zip(old.commit.as_ref())
                .is_some_and(|(a, b)| a != b)
            && public_version(new.name.version()) > public_version(version)
            && base_version(new.name.version()) == base_version(version)
            && (&new.variant, new.platform, new.name.flavor())
                == (&old.variant, old.platform, old.name.flavor())
    })
}

fn describe(environments: &BTreeSet<Environment>) -> String {
    let first = environments.first().map(ToString::to_string);
    let first = first.unwrap_or_default();
    match environments.len() {
        0 | 1 => first,
        count => format!("{first}, nor for {} other combinations", count - 1),
    }
}

/// Returns where `root` has to install. What its own tags leave open, the wheels that it requires
/// decide: a pure wheel need not install on a platform that its native sibling is not built for.
fn environments(root: &Wheel, family: &Family) -> Vec<Environment> {
    let projects = family.required_projects(root);
    let required = projects
        .iter()
        .flat_map(|project| family.wheels_of(project));
    let required = required
        .map(|it| &it.listed)
        .filter(|it| it.replaced_by.is_none());
    let gone = family
        .gone
        .iter()
        .filter(|it| projects.contains(&it.name.project()));
    let required = Vec::from_iter(required.chain(gone));
    let to_come = family
        .to_come
        .iter()
        .filter(|(it, _)| projects.contains(it));
    let to_come: Vec<Platform> = to_come.filter_map(|(_, platform)| *platform).collect();

    let mut environments = Vec::new();
    for variant in variants(&root.listed, &required) {
        let mut required = required.clone();
        required.retain(|wheel| wheel.is_in_index_of(variant));
        let platforms = required.iter().map(|wheel| wheel.platform);
        for machine in machines(&root.listed, platforms.chain(to_come.iter().copied())) {
            let mut required = required.clone();
            required.retain(|wheel| wheel.runs_on(machine));
            environments.extend(pythons(&root.listed, &required).into_iter().map(|python| {
                Environment {
                    machine,
                    variant: variant.cloned(),
                    python,
                }
            }));
        }
    }
    environments
}

fn variants<'a>(root: &'a Listed, required: &[&'a Listed]) -> BTreeSet<Option<&'a Variant>> {
    let usable = |wheel: &&&Listed| root.platform == Platform::Any || wheel.runs_on(root.platform);
    let variants = required
        .iter()
        .filter(usable)
        .filter_map(|it| it.variant.as_ref());
    let variants: BTreeSet<_> = variants.map(Some).collect();
    if root.variant.is_some() || variants.is_empty() {
        return [root.variant.as_ref()].into();
    }
    variants
}

fn machines(root: &Listed, required: impl Iterator<Item = Platform>) -> BTreeSet<Platform> {
    let own: BTreeSet<Platform> = machines_of(root.platform).into_iter().collect();
    let built_for: BTreeSet<Platform> = required.flat_map(machines_of).collect();
    let first_known = [own, built_for].into_iter().find(|it| !it.is_empty());
    first_known.unwrap_or(COMMON_MACHINES.into())
}

fn pythons(root: &Listed, required: &[&Listed]) -> BTreeSet<Python> {
    let named_by = |file: &Listed| match file.name.wheel() {
        Some(wheel) => Python::named_by(wheel),
        None => Vec::new(),
    };
    let suits_every_project = |python: &Python| {
        required.iter().all(|wheel| {
            let is_usable =
                |it: &&Listed| it.name.project() == wheel.name.project() && python.can_use(it);
            python.can_use(wheel) || required.iter().any(is_usable)
        })
    };
    let choices: [Vec<Python>; 4] = [
        named_by(root),
        required.iter().flat_map(|wheel| named_by(wheel)).collect(),
        Python::common().filter(suits_every_project).collect(),
        Python::common().collect(),
    ];
    choices
        .into_iter()
        .map(|pythons| BTreeSet::from_iter(pythons.into_iter().filter(|it| it.can_use(root))))
        .find(|pythons| !pythons.is_empty())
        .unwrap_or_default()
}
