//! Turns one recipe into its jobs, and names those and their suites. The names also appear in file names.

use std::sync::Arc;

use nightwheel_core::{JobId, Name, ParseError, Platform};

use super::job::{Job, Suite};
use super::matrix::{self, ExpandedCell};
use crate::config::{Cell, Error, Matrix, PublishFile, Recipe, RecipeSettings, TestSettings};

/// What one recipe adds to a plan.
pub(super) struct RecipeJobs {
    pub(super) jobs: Vec<Job>,
    /// The indexes of the recipe's overrides that match no cell.
    pub(super) unused_overrides: Vec<usize>,
}

/// Returns one job for each cell of `matrix`. `planned` has the jobs of the recipes that it needs.
pub(super) fn jobs_of(
    recipe: &Arc<Recipe>,
    matrix: &Matrix,
    host: Platform,
    planned: &[Job],
) -> Result<RecipeJobs, Error> {
    let invalid_matrix =
        |error: ParseError| recipe.error_at("matrix", error.to_string(), "correct the matrix");
    let expanded = matrix::expand(matrix, host).map_err(invalid_matrix)?;
    let cells: Vec<&Cell> = expanded.iter().map(|expanded| &expanded.cell).collect();
    let applied = recipe.apply_overrides(matrix, &cells)?;

    let mut jobs = Vec::new();
    for (expanded, settings) in expanded.into_iter().zip(applied.per_cell) {
        let mut job = new_job(recipe, expanded, settings).map_err(invalid_matrix)?;
        job.needs = needed_jobs(&job, planned)?;
        check_has_version(&job)?;
        jobs.push(job);
    }
    Ok(RecipeJobs {
        jobs,
        unused_overrides: applied.unused_overrides,
    })
}

/// Returns the job of a cell, with its `needs` still empty.
fn new_job(
    recipe: &Arc<Recipe>,
    expanded: ExpandedCell,
    settings: Arc<RecipeSettings>,
) -> Result<Job, ParseError> {
    let id = job_id(&recipe.name, &expanded)?;
    let cell = expanded.cell;
    Ok(Job {
        id,
        recipe: Arc::clone(recipe),
        platform: cell.text("platform").unwrap_or_default().parse()?,
        variant: match cell.text("variant") {
            None | Some("") => None,
            Some(variant) => Some(variant.parse()?),
        },
        suites: suites(&settings.test, &cell)?,
        cell,
        settings,
        needs: Vec::new(),
    })
}

/// Returns the suites of the `[[test]]` tables that apply to a job's cell.
fn suites(tests: &[TestSettings], job_cell: &Cell) -> Result<Vec<Suite>, ParseError> {
    let mut suites: Vec<Suite> = Vec::new();
    for (index, test) in tests.iter().enumerate() {
        if !test.when.matches(job_cell) {
            continue;
        }
        let test_name = numbered(test.name.as_ref(), "test", index, tests.len());
        for cell in matrix::product(&test.matrix)? {
            let name = suite_name(&test_name, &cell);
            if suites.iter().any(|suite| suite.name == name) {
                return Err(ParseError::new(
                    &name,
                    "a unique suite name",
                    "two suites of the same cell have it",
                ));
            }
            suites.push(Suite {
                name,
                cell,
                settings: test.clone(),
            });
        }
    }
    Ok(suites)
}

/// Returns the suites of the `[[test]]` tables in publish.toml, by their names.
pub fn night_suites(config: &PublishFile) -> Result<Vec<(Name, Suite)>, ParseError> {
    let mut named = Vec::new();
    for suite in suites(&config.test, &Cell::default())? {
        suite
            .cell
            .text("platform")
            .map(str::parse::<Platform>)
            .transpose()?;
        named.push((suite.name.parse()?, suite));
    }
    Ok(named)
}

/// Returns the jobs whose files `job` builds from. Each recipe in `needs` must have at least one.
fn needed_jobs(job: &Job, planned: &[Job]) -> Result<Vec<JobId>, Error> {
    let mut needed = Vec::new();
    for recipe in &job.recipe.base.needs {
        let usable: Vec<JobId> = planned
            .iter()
            .filter(|other| other.recipe.name == *recipe && can_use_files_of(job, other))
            .map(|other| other.id.clone())
            .collect();
        if usable.is_empty() {
            let message = format!(
                "`{}` needs `{recipe}`, which has no job for its platform and variant",
                job.id
            );
            let hint = "give both recipes that cell";
            return Err(job.recipe.error_at("needs", message, hint));
        }
        needed.extend(usable);
    }
    Ok(needed)
}

/// Whether the two jobs agree on every key that both have.
///
/// An empty value in `other` agrees with every value, and so does the platform `any` in either job.
fn can_use_files_of(job: &Job, other: &Job) -> bool {
    let any_platform = job.platform == Platform::Any || other.platform == Platform::Any;
    other.cell.entries().all(|(key, value)| {
        job.cell.text(key).is_none_or(|own| own == value.name)
            || value.name.is_empty()
            || (key == "platform" && any_platform)
    })
}

/// Refuses a job that makes an archive and has neither a `version` nor a wheel to take one from.
fn check_has_version(job: &Job) -> Result<(), Error> {
    let has_archives = job.archives().next().is_some();
    if has_archives && !job.settings.has_version() && !job.has_wheels() {
        return Err(job.recipe.error_at(
            "archive",
            format!("`{}` has no wheel to take a version from", job.id),
            "set `version` at the top of the recipe",
        ));
    }
    Ok(())
}

/// Returns the name of the table at `index` among `count` tables, such as a recipe's `[[test]]`s.
///
/// A table without a `name` is called `default` if it is the only one, and otherwise `default-1`,
/// `default-2` and so on.
pub fn numbered(name: Option<&Name>, default: &str, index: usize, count: usize) -> String {
    match name {
        Some(name) => name.to_string(),
        None if count == 1 => default.to_owned(),
        None => format!("{default}-{}", index + 1),
    }
}

/// Returns `RECIPE-PLATFORM[-VARIANT][-OTHER AXES]`.
fn job_id(recipe: &Name, expanded: &ExpandedCell) -> Result<JobId, ParseError> {
    let other_keys = expanded.id_keys.iter().map(String::as_str);
    let mut parts = vec![sanitize(recipe.as_str())];
    for key in ["platform", "variant"].into_iter().chain(other_keys) {
        let value = expanded.cell.text(key).unwrap_or_default();
        if !value.is_empty() {
            parts.push(sanitize(value));
        }
    }
    parts.join("-").parse()
}

/// Returns the name of a test followed by the values of one cell of the test's own matrix.
fn suite_name(test_name: &str, cell: &Cell) -> String {
    let mut parts = vec![test_name.to_owned()];
    parts.extend(cell.values().map(|value| sanitize(&value.name)));
    parts.join("-")
}

/// Makes a value safe to use in a file name: `c++17` becomes `cxx17`.
fn sanitize(text: &str) -> String {
    let is_unsafe = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
    text.replace('+', "x")
        .replace(is_unsafe, "_")
        .trim_matches(|c: char| !c.is_ascii_alphanumeric())
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unnamed_table_gets_a_number_only_if_there_are_several() {
        assert_eq!(numbered(None, "test", 0, 1), "test");
        assert_eq!(numbered(None, "test", 0, 2), "test-1");
        assert_eq!(numbered(Some(&"gpu".parse().unwrap()), "test", 1, 2), "gpu");
    }

    #[test]
    fn values_become_safe_parts_of_a_file_name() {
        assert_eq!(sanitize("c++17"), "cxx17");
        assert_eq!(sanitize("../gcc 13/"), "gcc_13");
    }
}
