//! The plan: every job of a project, in an order in which they can run, and the credentials that their recipes hold.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use nightwheel_core::process::{Secrets, looks_secret, secrets_in_urls};
use nightwheel_core::{JobId, Name, Platform, Variant};

use super::job::Job;
use super::{mistakes, recipe_jobs};
use crate::config::{Error, Matrix, Recipe, RecipeSettings, Steps, TestSettings, nearest};

/// Every job of a project.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// The recipes. Each comes after the recipes that it needs.
    pub recipes: Vec<Arc<Recipe>>,
    /// The jobs. Each comes after the jobs that it needs.
    pub jobs: Vec<Job>,
    /// A warning for each matrix that has no cells, and each table that matches none.
    pub unused_parts: Vec<String>,
}

impl Plan {
    /// Plans the jobs of `recipes`. A cell that names no platform builds for `host`.
    ///
    /// Each recipe comes with its complete matrix, which includes the output of `matrix.command`.
    pub fn new(mut recipes: Vec<(Recipe, Matrix)>, host: Platform) -> Result<Self, Error> {
        let mut plan = Self::default();
        while let Some((recipe, matrix)) = take_next(&mut recipes, &plan.names())? {
            plan.add(Arc::new(recipe), &matrix, host)?;
        }
        mistakes::check_collisions(&plan.jobs)?;
        Ok(plan)
    }

    /// Returns the same plan for a preview. Each version then has its commit's hash, so that no installer takes
    /// one commit's build for another's, or for the nightly of that date.
    pub fn for_preview(mut self) -> Self {
        let is_from_git = |job: &&mut Job| job.recipe.base.source.git.is_some();
        // Jobs that have shared their settings still do.
        let mut changed = HashMap::new();
        for job in self.jobs.iter_mut().filter(is_from_git) {
            let settings = changed.entry(Arc::as_ptr(&job.settings));
            job.settings = Arc::clone(settings.or_insert_with(|| {
                let mut settings = RecipeSettings::clone(&job.settings);
                settings.version_format = settings.version_format.with_commit();
                Arc::new(settings)
            }));
        }
        self
    }

    /// Returns the likely mistakes in the recipes that do not stop a night.
    pub fn warnings(&self) -> Vec<String> {
        [
            self.unused_parts.clone(),
            mistakes::warnings_about_wheels(&self.jobs),
        ]
        .concat()
    }

    fn names(&self) -> Vec<&Name> {
        self.recipes.iter().map(|recipe| &recipe.name).collect()
    }

    fn add(&mut self, recipe: Arc<Recipe>, matrix: &Matrix, host: Platform) -> Result<(), Error> {
        let planned = recipe_jobs::jobs_of(&recipe, matrix, host, &self.jobs)?;
        let warnings = mistakes::warnings_about_recipe(&recipe, &planned);
        self.unused_parts.extend(warnings);
        self.jobs.extend(planned.jobs);
        self.recipes.push(recipe);
        Ok(())
    }

    /// Whether a recipe has keys, but no step, no output, no `needs` and no `publish = false`.
    pub fn is_idle(&self, recipe: &Recipe) -> bool {
        let mut jobs = self
            .jobs
            .iter()
            .filter(|job| job.recipe.name == recipe.name)
            .peekable();
        jobs.peek().is_some()
            && !recipe.is_blank()
            && recipe.base.check.is_empty()
            && jobs.all(Job::is_idle)
    }

    /// Returns the variant of each job that publishes files and has one.
    pub fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.jobs
            .iter()
            .filter(|job| job.publishes())
            .filter_map(|job| job.variant.as_ref())
    }

    /// Returns the credentials that the recipes contain.
    pub fn secrets(&self) -> Secrets {
        secrets_in_jobs(&self.jobs)
    }

    /// Returns the jobs that `chosen` accepts and all the jobs that they need, in the plan's order.
    pub fn select(&self, chosen: impl Fn(&Job) -> bool) -> Vec<&Job> {
        let mut selected: BTreeSet<&JobId> = BTreeSet::new();
        // In reverse, a job is visited after every job that needs it.
        for job in self.jobs.iter().rev() {
            if chosen(job) || selected.contains(&job.id) {
                selected.insert(&job.id);
                selected.extend(&job.needs);
            }
        }
        self.jobs
            .iter()
            .filter(|job| selected.contains(&job.id))
            .collect()
    }
}

/// Removes and returns the first waiting recipe whose needs are all among `planned`.
///
/// Returns `None` once no recipe is waiting, and an error if some are but none is ready.
fn take_next(
    waiting: &mut Vec<(Recipe, Matrix)>,
    planned: &[&Name],
) -> Result<Option<(Recipe, Matrix)>, Error> {
    let recipes: Vec<&Recipe> = waiting.iter().map(|(recipe, _)| recipe).collect();
    let is_ready = |recipe: &&Recipe| recipe.base.needs.iter().all(|name| planned.contains(&name));
    if let Some(index) = recipes.iter().position(is_ready) {
        return Ok(Some(waiting.remove(index)));
    }
    let Some(first) = recipes.first() else {
        return Ok(None);
    };
    check_needs_exist(&recipes, planned)?;
    let names: Vec<&str> = recipes.iter().map(|recipe| recipe.name.as_str()).collect();
    Err(first.error_at(
        "needs",
        format!("`{}` need each other in a circle", names.join("`, `")),
        "remove one of the needs",
    ))
}

/// Refuses a recipe whose `needs` names a recipe that does not exist.
fn check_needs_exist(waiting: &[&Recipe], planned: &[&Name]) -> Result<(), Error> {
    let mut names: Vec<&str> = waiting.iter().map(|recipe| recipe.name.as_str()).collect();
    names.extend(planned.iter().map(|name| name.as_str()));
    for recipe in waiting {
        for needed in &recipe.base.needs {
            if names.contains(&needed.as_str()) {
                continue;
            }
            let hint = match nearest(needed.as_str(), names) {
                Some(name) => format!("did you mean `{name}`?"),
                None => "name a folder of `recipes`".to_owned(),
            };
            return Err(recipe.error_at("needs", format!("there is no recipe `{needed}`"), hint));
        }
    }
    Ok(())
}

/// Returns the credentials in every URL of the jobs' settings and cells, and the values whose names look secret.
fn secrets_in_jobs(jobs: &[Job]) -> Secrets {
    let mut found = SecretFinder::default();
    for job in jobs {
        let settings = &job.settings;
        found.add_steps(settings.build.steps());
        for check in &settings.check {
            found.add_steps(check.steps());
        }
        for suite in &job.suites {
            found.add_steps(suite.settings.steps());
            found.variables.extend(suite.cell.variables());
        }
        found.variables.extend(job.cell.variables());
        let repairs = job.wheels().flat_map(|wheel| &wheel.repair);
        found
            .texts
            .extend(repairs.chain(&settings.source.git).cloned());
        let urls = settings.fetch.iter().flat_map(|fetch| &fetch.url);
        found.texts.extend(urls.map(ToString::to_string));
    }
    found.into_secrets()
}

/// The same for the `[[test]]` tables of publish.toml.
pub fn secrets_in_night_tests(tests: &[TestSettings]) -> Secrets {
    let mut found = SecretFinder::default();
    for test in tests {
        found.add_steps(test.steps());
    }
    found.into_secrets()
}

#[derive(Default)]
struct SecretFinder {
    /// What may hold URLs.
    texts: BTreeSet<String>,
    /// Names and values.
    variables: BTreeSet<(String, String)>,
}

impl SecretFinder {
    fn add_steps(&mut self, steps: Steps) {
        self.texts.extend(steps.run);
        self.variables.extend(steps.env);
    }

    fn into_secrets(mut self) -> Secrets {
        let values = self.variables.iter().map(|(_, value)| value);
        let in_urls = self
            .texts
            .iter()
            .chain(values)
            .flat_map(|it| secrets_in_urls(it));
        // `$TOKEN` in a command is the name of a variable, not a secret.
        let secrets = Secrets::new(in_urls.filter(|secret| !secret.contains('$')));
        self.variables
            .retain(|(name, value)| looks_secret(name, value));
        secrets.and(&Secrets::of_variables(self.variables))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plans recipes, each given as its name and its text.
    fn plan(recipes: &[(&str, &str)]) -> Result<Plan, Error> {
        let recipes = recipes.iter().map(|(name, text)| {
            let recipe = Recipe::from_text(name, text);
            let matrix = recipe.base.matrix.clone();
            (recipe, matrix)
        });
        Plan::new(recipes.collect(), Platform::Any)
    }

    fn ids<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Vec<&'a str> {
        jobs.into_iter().map(|job| job.id.as_str()).collect()
    }

    fn assert_refused(recipes: &[(&str, &str)], expected: &str) {
        let error = plan(recipes).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }

    #[test]
    fn a_suite_that_matches_no_cell_gets_a_warning() {
        let text = "matrix.variant = ['cpu']
            test = [{ run = 'a', when.variant = 'c*' }, { run = 'b', when.variant = 'cpuu' }]";
        assert_eq!(
            plan(&[("a", text)]).unwrap().warnings(),
            ["test 2 of the recipe `a` matches no cell"]
        );
    }

    #[test]
    fn a_job_comes_after_the_jobs_that_agree_with_it_and_selects_them_too() {
        let plan = plan(&[
            ("app", "needs = 'core'\nmatrix.variant = ['cpu', 'gpu']"),
            ("core", "needs = 'data'\nmatrix.variant = ['cpu', 'gpu']"),
            ("data", ""),
        ])
        .unwrap();
        assert_eq!(
            ids(&plan.jobs),
            [
                "data-any",
                "core-any-cpu",
                "core-any-gpu",
                "app-any-cpu",
                "app-any-gpu"
            ]
        );
        assert_eq!(
            ids(plan.select(|job| job.id.as_str() == "app-any-gpu")),
            ["data-any", "core-any-gpu", "app-any-gpu"]
        );
    }

    #[test]
    fn needs_that_cannot_be_met_are_refused() {
        assert_refused(&[("a", "needs = 'b'")], "there is no recipe `b`");
        assert_refused(
            &[("a", "needs = 'b'"), ("b", "needs = 'a'")],
            "`a`, `b` need each other",
        );
        assert_refused(
            &[
                ("a", "needs = 'b'\nmatrix.sm = 80"),
                ("b", "matrix.sm = 90"),
            ],
            "`a-any-80` needs `b`, which has no job",
        );
    }

    #[test]
    fn jobs_and_files_with_the_same_name_are_refused() {
        assert_refused(
            &[("a", "matrix.cc = ['gcc', 'GCC']")],
            "two cells have the id",
        );
        assert_refused(
            &[("a", "matrix.variant = ['a-b', 'a_b']")],
            "both are `+a.b`",
        );
        let archive = "version = '1'\narchive = [{ name = 'sdk', dir = 'out' }]";
        assert_refused(
            &[("a", archive), ("b", archive)],
            "`a-any` and `b-any` would both publish the `.tar.gz` archive `sdk` for any",
        );
        let unpublished = format!("publish = false\n{archive}");
        assert!(plan(&[("a", archive), ("b", &unpublished)]).is_ok());
    }

    #[test]
    fn each_combination_of_a_tests_matrix_is_a_suite() {
        let recipe = r#"
test = [
    { run = "x", when.platform = "windows-*" },
    { run = "x", matrix.std = ["c++17", "c++20"] },
]
"#;
        let plan = plan(&[("a", recipe)]).unwrap();
        let names = Vec::from_iter(plan.jobs[0].suites.iter().map(|suite| &suite.name));
        assert_eq!(names, ["test-2-cxx17", "test-2-cxx20"]);
    }

    #[test]
    fn built_wheels_that_may_collide_get_a_warning() {
        let warnings = |axis: &str| {
            let recipe = format!("matrix.{axis} = [1, 2]\nwheel = [{{ files = '*.whl' }}]");
            plan(&[("a", &recipe)]).unwrap().warnings()
        };
        assert!(warnings("cc")[0].starts_with("`a-any-1` and `a-any-2` have the same platform"));
        assert_eq!(warnings("python").len(), 0);
    }

    #[test]
    fn a_password_in_a_url_is_a_secret_and_a_variable_is_not() {
        let recipe = r#"
source.git = "https://user:correct-horse@example.org/a.git"
build.run = "curl https://user:$PASSWORD_VARIABLE@example.org"
"#;
        let secrets = plan(&[("a", recipe)]).unwrap().secrets();
        assert_eq!(
            secrets.mask("correct-horse $PASSWORD_VARIABLE"),
            "*** $PASSWORD_VARIABLE"
        );
    }
}
