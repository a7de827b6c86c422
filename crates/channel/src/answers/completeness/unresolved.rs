//! Finds the wheels that cannot be installed somewhere that the night was built for. It does no I/O.

use crate::answers::current::current;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use nightwheel_core::{Arch, Libc, MacArch, Night, Platform, ProjectName, Variant};

use super::environment::{Environment, Python};
use super::resolver::{Resolver, Unmet, Wheel};
use crate::format::{Gap, GapKind, Listed};

/// The versions of Python 3 that are tried for wheels which name none.
const COMMON_PYTHONS: RangeInclusive<u16> = 9..=14;
/// The machines that are tried for wheels which are all pure.
const COMMON_MACHINES: [Platform; 3] = [
    Platform::Linux(Arch::X86_64, Libc::Glibc),
    Platform::Windows(Arch::X86_64),
    Platform::MacOs(MacArch::Arm64),
];

/// The wheels that one requirement keeps from being installed, and where it does.
#[derive(Default)]
struct Casualties {
    wheels: BTreeSet<String>,
    environments: BTreeSet<Environment>,
}

/// Returns a gap for each requirement that some wheel of `night` cannot meet.
/// `to_come` are the projects that are still expected, with their platforms.
pub(crate) fn gaps(
    family: &[Wheel],
    night: Night,
    to_come: &[(ProjectName, Option<Platform>)],
) -> Vec<Gap> {
    let is_root = |wheel: &&Wheel| wheel.listed.date == night && !wheel.dependencies.is_empty();
    let mut roots: BTreeMap<Environment, Vec<&Wheel>> = BTreeMap::new();
    for root in current(family).into_iter().filter(is_root) {
        for environment in environments(root, family, to_come) {
            roots.entry(environment).or_default().push(root);
        }
    }

    let mut unmet: BTreeMap<(&ProjectName, &str), Casualties> = BTreeMap::new();
    for (environment, roots) in roots {
        let Some(resolver) = Resolver::new(family, &environment) else {
            continue;
        };
        for root in roots {
            if let Err(Unmet { wheel, requirement }) = resolver.resolve(root) {
                let casualties = unmet.entry((&wheel.project, requirement.summary()));
                let casualties = casualties.or_default();
                casualties
                    .wheels
                    .insert(root.listed.name.normalised().to_string());
                casualties.environments.insert(environment.clone());
            }
        }
    }
    unmet
        .into_iter()
        .map(|((project, requirement), casualties)| Gap {
            kind: GapKind::Unresolved,
            message: format!(
                "`{project}` requires `{requirement}`, which the night cannot supply for {}",
                describe(&casualties.environments)
            ),
            wheels: casualties.wheels,
        })
        .collect()
}

fn describe(environments: &BTreeSet<Environment>) -> String {
    let first = environments.first().map(ToString::to_string);
    let first = first.unwrap_or_default();
    match environments.len() {
        0 | 1 => first,
        count => format!("{first}, nor for {} other combinations", count - 1),
    }
}

/// Returns the projects that `root` requires, directly or not, under any marker.
fn required_projects<'a>(root: &'a Wheel, family: &'a [Wheel]) -> BTreeSet<&'a ProjectName> {
    let mut projects = BTreeSet::new();
    let mut unvisited = vec![root];
    while let Some(wheel) = unvisited.pop() {
        for dependency in &wheel.dependencies {
            let project = &dependency.requirement.project;
            if *project != root.project && projects.insert(project) {
                unvisited.extend(family.iter().filter(|other| other.project == *project));
            }
        }
    }
    projects
}

/// Returns where `root` has to install. What its own tags leave open, the wheels that it requires
/// decide: a pure wheel need not install on a platform that its native sibling is not built for.
fn environments(
    root: &Wheel,
    family: &[Wheel],
    to_come: &[(ProjectName, Option<Platform>)],
) -> Vec<Environment> {
    let projects = required_projects(root, family);
    let required = family.iter().filter(|it| projects.contains(&it.project));
    let required: Vec<&Listed> = required.map(|wheel| &wheel.listed).collect();
    let to_come = to_come.iter().filter(|(it, _)| projects.contains(it));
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
    let machines_of = |platform| match platform {
        Platform::Any => Vec::new(),
        Platform::MacOs(MacArch::Universal2) => [MacArch::Arm64, MacArch::X86_64]
            .map(Platform::MacOs)
            .into(),
        one => vec![one],
    };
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
    let common = || COMMON_PYTHONS.map(Python::cpython);
    let choices: [Vec<Python>; 4] = [
        named_by(root),
        required.iter().flat_map(|wheel| named_by(wheel)).collect(),
        common().filter(suits_every_project).collect(),
        common().collect(),
    ];
    choices
        .into_iter()
        .map(|pythons| BTreeSet::from_iter(pythons.into_iter().filter(|it| it.can_use(root))))
        .find(|pythons| !pythons.is_empty())
        .unwrap_or_default()
}
