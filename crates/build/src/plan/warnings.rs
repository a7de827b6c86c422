//! Finds the likely mistakes in recipes that do not stop a night.

use std::collections::{BTreeMap, HashMap};

use nightwheel_core::Name;

use super::job::Job;
use super::recipe_jobs::RecipeJobs;
use crate::config::{Recipe, WheelSettings, When};

/// Returns warnings about the parts of a recipe that have no effect.
pub(super) fn about_recipe(recipe: &Recipe, planned: &RecipeJobs) -> Vec<String> {
    let Recipe { name, base, .. } = recipe;
    if planned.jobs.is_empty() {
        return vec![format!("the matrix of the recipe `{name}` has no cells")];
    }
    let unused = |conditions: Vec<&When>| {
        let is_used = |index: &usize| {
            let mut cells = planned.jobs.iter().map(|job| &job.cell);
            cells.any(|cell| conditions[*index].matches(cell))
        };
        Vec::from_iter((0..conditions.len()).filter(|index| !is_used(index)))
    };
    let tables = [
        ("override", planned.unused_overrides.clone()),
        (
            "wheel",
            unused(base.wheel.iter().map(|it| &it.when).collect()),
        ),
        (
            "archive",
            unused(base.archive.iter().map(|it| &it.when).collect()),
        ),
        (
            "sdist",
            unused(base.sdist.iter().map(|it| &it.when).collect()),
        ),
        (
            "test",
            unused(base.test.iter().map(|it| &it.when).collect()),
        ),
    ];
    let mut warnings = Vec::new();
    for (table, indexes) in tables {
        for number in indexes.iter().map(|index| index + 1) {
            warnings.push(format!(
                "{table} {number} of the recipe `{name}` matches no cell"
            ));
        }
    }
    warnings
}

/// Returns warnings about wheels whose names may cause trouble.
///
/// These cannot be errors, because the name of a built wheel is known only after its build.
pub(super) fn about_wheels(jobs: &[Job]) -> Vec<String> {
    let mut by_recipe: BTreeMap<&Name, Vec<&Job>> = BTreeMap::new();
    for job in jobs {
        if job.publishes() && job.has_wheels() {
            by_recipe.entry(&job.recipe.name).or_default().push(job);
        }
    }
    let mut warnings = Vec::new();
    for (recipe, jobs) in by_recipe {
        warnings.extend(mixed_variants(recipe, &jobs));
        warnings.extend(possible_collision(&jobs));
    }
    warnings
}

/// Warns if some of a recipe's jobs have a variant and some do not.
fn mixed_variants(recipe: &Name, jobs: &[&Job]) -> Option<String> {
    let with_variant = jobs.iter().filter(|job| job.variant.is_some()).count();
    if with_variant == 0 || with_variant == jobs.len() {
        return None;
    }
    Some(format!(
        "`{recipe}` has wheels with a variant and wheels without; a lock file takes one version \
         for all platforms, so it will miss some. Give every cell a variant, or none"
    ))
}

/// Warns of the first two jobs that differ in nothing that a wheel's name would show.
fn possible_collision(jobs: &[&Job]) -> Option<String> {
    let mut seen = HashMap::new();
    for job in jobs {
        if job.wheels().all(WheelSettings::is_from_folders) {
            continue;
        }
        // An axis such as `py` or `python` presumably changes the wheel's Python tag.
        let pythons: Vec<&String> = job
            .cell
            .entries()
            .filter(|(key, _)| key.starts_with("py"))
            .map(|(_, value)| &value.name)
            .collect();
        if let Some(other) = seen.insert((job.platform, &job.variant, pythons), &job.id) {
            return Some(format!(
                "`{other}` and `{}` have the same platform, variant and Python; \
                 if their wheels get the same name, the second one is refused",
                job.id
            ));
        }
    }
    None
}
