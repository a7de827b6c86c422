//! Finds mistakes that show only once the recipes are expanded: collisions, which are refused, and what deserves a warning.

use std::collections::{BTreeMap, HashMap, HashSet};

use nightwheel_core::{ArchiveFormat, Name, Variant, base_version, bumped};

use super::job::Job;
use super::recipe_jobs::RecipeJobs;
use super::rivals::USE_A_TRACK;
use crate::config::{Error, Recipe, WheelSettings, When};

/// Returns an error for the first job that has the id of an earlier one, or would publish the same file.
///
/// Names are compared in the way that installers and case-insensitive file systems compare them.
pub(super) fn check_collisions(jobs: &[Job]) -> Result<(), Error> {
    let mut taken = Taken::default();
    for job in jobs {
        taken.add_variant(job)?;
        taken.add_id(job)?;
        taken.add_files(job)?;
    }
    Ok(())
}

/// The names that the jobs so far use.
#[derive(Default)]
struct Taken<'a> {
    /// Each variant, by the local version that it becomes.
    variants: HashMap<String, &'a Variant>,
    /// The ids, in lower case.
    ids: HashSet<String>,
    /// The job that publishes each file, by the file's description.
    files: HashMap<String, &'a Job>,
}

impl<'a> Taken<'a> {
    fn add_variant(&mut self, job: &'a Job) -> Result<(), Error> {
        let Some(variant) = &job.variant else {
            return Ok(());
        };
        match self.variants.insert(variant.local(), variant) {
            Some(other) if other != variant => {
                let message = format!(
                    "the variants `{other}` and `{variant}` would give files the same name: \
                     both are `+{}` in a version",
                    variant.local()
                );
                Err(collision(job, message, "use one spelling, or rename one"))
            }
            _ => Ok(()),
        }
    }

    fn add_id(&mut self, job: &Job) -> Result<(), Error> {
        if self.ids.insert(job.id.as_str().to_ascii_lowercase()) {
            return Ok(());
        }
        Err(collision(
            job,
            format!("two cells have the id `{}`", job.id),
            "remove one, or tell them apart with a variant or another axis",
        ))
    }

    fn add_files(&mut self, job: &'a Job) -> Result<(), Error> {
        if !job.publishes() {
            return Ok(());
        }
        for file in known_files(job) {
            if let Some(other) = self.files.insert(file.clone(), job) {
                return Err(collision(
                    job,
                    format!("`{}` and `{}` would both publish {file}", other.id, job.id),
                    if other.recipe.name == job.recipe.name {
                        "give it a `when` that picks one cell, or put what differs in the variant"
                    } else {
                        USE_A_TRACK
                    },
                ));
            }
        }
        Ok(())
    }
}

fn collision(job: &Job, message: String, hint: &str) -> Error {
    job.recipe.error_at("matrix", message, hint)
}

/// Describes the files whose names are known before the build. Equal descriptions mean equal names.
fn known_files(job: &Job) -> Vec<String> {
    let mut target = match &job.variant {
        Some(variant) => format!("for {} and `{variant}`", job.platform),
        None => format!("for {}", job.platform),
    };
    // Two recipes may publish one project from different branches.
    match (job.settings.fixed_version(), job.settings.version_source()) {
        (Some(base), _) => {
            let version = bumped(base, job.settings.bump);
            target = format!("{target}, version {}", base_version(&version));
        }
        (None, Some(_)) => target = format!("of `{}` {target}", job.recipe.name),
        (None, None) => {}
    }
    let default_format = ArchiveFormat::usual_for(job.platform);
    let mut files = Vec::new();
    for (name, archive) in job.archives() {
        let extension = archive.format.unwrap_or(default_format).extension();
        let project = name.project();
        files.push(format!("the `{extension}` archive `{project}` {target}"));
    }
    for wheel in job.wheels().filter(|wheel| wheel.is_from_folders()) {
        if let Some(name) = &wheel.name {
            let tag = wheel.tag_or_default();
            files.push(format!("the `{tag}` wheel `{}` {target}", name.project()));
        }
    }
    files
}

/// Returns warnings about the parts of a recipe that have no effect.
pub(super) fn warnings_about_recipe(recipe: &Recipe, planned: &RecipeJobs) -> Vec<String> {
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
pub(super) fn warnings_about_wheels(jobs: &[Job]) -> Vec<String> {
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
