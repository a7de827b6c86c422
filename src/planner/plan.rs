//! Turns recipes into jobs. It runs nothing and reads no store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::matrix;
use crate::model::{ArchiveFormat, JobId, JobRecord, Name, Night, Outcome, Platform, Variant};
use crate::project::{
    ArchiveSettings, Cell, Error, FetchSettings, Matrix, Recipe, Settings, TestSettings,
    WheelSettings, nearest,
};

#[derive(Debug, Clone)]
pub struct Job {
    pub id: JobId,
    pub recipe: Arc<Recipe>,
    pub platform: Platform,
    pub variant: Option<Variant>,
    pub cell: Cell,
    /// The recipe's settings, with this cell's overrides.
    pub settings: Arc<Settings>,
    pub suites: Vec<Suite>,
    /// The jobs whose files it builds from.
    pub needs: Vec<JobId>,
}

/// One combination of a `[[test]]`'s own matrix.
#[derive(Debug, Clone)]
pub struct Suite {
    pub name: String,
    pub cell: Cell,
    pub settings: TestSettings,
}

impl Job {
    pub fn wheels(&self) -> impl Iterator<Item = &WheelSettings> {
        self.settings
            .wheel
            .iter()
            .filter(|wheel| wheel.when.matches(&self.cell))
    }

    pub fn archives(&self) -> impl Iterator<Item = (&Name, &ArchiveSettings)> {
        let chosen = self
            .settings
            .archive
            .iter()
            .filter(|archive| archive.when.matches(&self.cell));
        chosen.map(|archive| (archive.name.as_ref().unwrap_or(&self.recipe.name), archive))
    }

    pub fn fetches(&self) -> impl Iterator<Item = &FetchSettings> {
        self.settings
            .fetch
            .iter()
            .filter(|fetch| fetch.when.matches(&self.cell))
    }

    /// Every label that one machine would need to do the whole job.
    pub fn labels(&self) -> BTreeSet<&str> {
        let suites = self.suites.iter().flat_map(|suite| &suite.settings.labels);
        let checks = self
            .recipe
            .base
            .check
            .iter()
            .flat_map(|check| &check.labels);
        self.settings
            .build
            .labels
            .iter()
            .chain(suites)
            .chain(checks)
            .map(String::as_str)
            .collect()
    }

    pub fn has_outputs(&self) -> bool {
        self.wheels().next().is_some() || self.archives().next().is_some()
    }

    fn does_nothing(&self) -> bool {
        self.settings.build.run.is_empty() && !self.has_outputs() && self.suites.is_empty()
    }

    pub fn publishes(&self) -> bool {
        self.has_outputs() && self.settings.publish != Some(false)
    }

    /// A recipe with a schedule of its own is due only on that schedule's days.
    pub fn is_due(&self, night: Night) -> bool {
        self.recipe
            .base
            .schedule
            .cron
            .as_ref()
            .is_none_or(|cron| cron.fires_on(night))
    }

    /// The record of a job that has not run.
    pub fn record(&self) -> JobRecord {
        JobRecord {
            id: self.id.clone(),
            recipe: self.recipe.name.clone(),
            platform: self.platform,
            variant: self.variant.clone(),
            outcome: Outcome::Pending,
            needs: self.needs.clone(),
            earlier_seconds: None,
            attempts: Vec::new(),
        }
    }

    /// Whether `other`'s files suit this job: they agree on every key that both have.
    fn can_use(&self, other: &Self) -> bool {
        let agrees = |(key, value): &(String, crate::project::AxisValue)| {
            self.cell.text(key).is_none_or(|own| own == value.name)
                || value.name.is_empty()
                || (key == "platform" && [self.platform, other.platform].contains(&Platform::Any))
        };
        other.cell.0.iter().all(agrees)
    }
}

/// Every job of a config.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub recipes: Vec<Arc<Recipe>>,
    /// Each comes after the jobs that it needs.
    pub jobs: Vec<Job>,
    pub warnings: Vec<String>,
}

/// `test` if it is the only one, else `test-1`, `test-2`.
pub fn numbered(name: Option<&Name>, usual: &str, at: usize, count: usize) -> String {
    name.map_or_else(
        || {
            if count == 1 {
                usual.to_owned()
            } else {
                format!("{usual}-{}", at + 1)
            }
        },
        Name::to_string,
    )
}

impl Plan {
    /// Each recipe comes with its matrix, including what a command printed of it.
    pub fn new(recipes: Vec<(Recipe, Matrix)>, host: Platform) -> Result<Self, Error> {
        let mut plan = Self::default();
        let mut waiting = recipes;
        while !waiting.is_empty() {
            let is_planned = |name: &Name| plan.recipes.iter().any(|recipe| recipe.name == *name);
            let Some(ready) = waiting
                .iter()
                .position(|(recipe, _)| recipe.base.needs.iter().all(is_planned))
            else {
                return Err(unmet_need(&waiting, &plan.recipes));
            };
            let (recipe, matrix) = waiting.remove(ready);
            plan.add(Arc::new(recipe), &matrix, host)?;
        }
        plan.refuse_collisions()?;
        plan.warn_of_wheels();
        Ok(plan)
    }

    fn add(&mut self, recipe: Arc<Recipe>, matrix: &Matrix, host: Platform) -> Result<(), Error> {
        let invalid = |error: crate::model::ParseError| {
            recipe.error_at("matrix", error.to_string(), "correct the matrix")
        };
        let cells = matrix::expand(matrix, host).map_err(invalid)?;
        let (settings, unused) = recipe.settings(
            matrix,
            &cells
                .iter()
                .map(|expanded| &expanded.cell)
                .collect::<Vec<_>>(),
        )?;
        self.warnings.extend(unused.iter().map(|at| {
            format!(
                "override {} of the recipe `{}` matches no cell",
                at + 1,
                recipe.name
            )
        }));
        if cells.is_empty() {
            self.warnings.push(format!(
                "the matrix of the recipe `{}` has no cells",
                recipe.name
            ));
        }
        for (matrix::Expanded { cell, id_keys }, settings) in cells.into_iter().zip(settings) {
            let parts = ["platform", "variant"]
                .into_iter()
                .chain(id_keys.iter().map(String::as_str))
                .filter_map(|key| cell.text(key));
            let id = [recipe.name.as_str()]
                .into_iter()
                .chain(parts.filter(|part| !part.is_empty()))
                .map(id_part)
                .collect::<Vec<_>>()
                .join("-");
            let mut job = Job {
                id: id.parse().map_err(invalid)?,
                recipe: recipe.clone(),
                platform: cell
                    .text("platform")
                    .unwrap_or_default()
                    .parse()
                    .map_err(invalid)?,
                variant: cell
                    .text("variant")
                    .filter(|variant| !variant.is_empty())
                    .map(str::parse)
                    .transpose()
                    .map_err(invalid)?,
                suites: suites(&settings, &cell).map_err(invalid)?,
                cell,
                settings,
                needs: Vec::new(),
            };
            for needed in &recipe.base.needs {
                let before = job.needs.len();
                let usable: Vec<_> = self
                    .jobs
                    .iter()
                    .filter(|other| other.recipe.name == *needed && job.can_use(other))
                    .map(|other| other.id.clone())
                    .collect();
                job.needs.extend(usable);
                if job.needs.len() == before {
                    let message = format!(
                        "`{}` needs `{needed}`, which has no job for its platform and variant",
                        job.id
                    );
                    return Err(recipe.error_at("needs", message, "give both recipes that cell"));
                }
            }
            if job.archives().next().is_some()
                && job.settings.version.is_none()
                && job.wheels().next().is_none()
            {
                return Err(recipe.error_at(
                    "archive",
                    format!("`{}` has no wheel to take a version from", job.id),
                    "set `version` at the top of the recipe",
                ));
            }
            self.jobs.push(job);
        }
        self.recipes.push(recipe);
        Ok(())
    }

    /// Names are compared as installers and case-blind file systems compare them.
    fn refuse_collisions(&self) -> Result<(), Error> {
        let mut taken: HashMap<String, &Job> = HashMap::new();
        let mut spellings: HashMap<String, &Variant> = HashMap::new();
        for job in &self.jobs {
            let clash =
                |message: String, hint: &str| Err(job.recipe.error_at("matrix", message, hint));
            if let Some(variant) = &job.variant
                && let Some(other) = spellings
                    .insert(variant.local(), variant)
                    .filter(|other| *other != variant)
            {
                return clash(
                    format!(
                        "the variants `{other}` and `{variant}` would give files one name: both are `+{}` in a version",
                        variant.local()
                    ),
                    "use one spelling, or rename one",
                );
            }
            if taken
                .insert(job.id.as_str().to_ascii_lowercase(), job)
                .is_some()
            {
                return clash(
                    format!("two cells have the id `{}`", job.id),
                    "remove one, or tell them apart with a variant or another axis",
                );
            }
            let place = format!(
                "for {}{}",
                job.platform,
                job.variant
                    .as_ref()
                    .map(|variant| format!(" and `{variant}`"))
                    .unwrap_or_default()
            );
            let archives = job.archives().map(|(name, archive)| {
                format!(
                    "the `{}` archive `{}` {place}",
                    archive
                        .format
                        .unwrap_or(ArchiveFormat::usual_for(job.platform))
                        .extension(),
                    name.project()
                )
            });
            let wheels = job
                .wheels()
                .filter(|wheel| wheel.files.is_empty())
                .filter_map(|wheel| {
                    Some(format!(
                        "the `{}` wheel `{}` {place}",
                        wheel.tag.as_deref().unwrap_or("py3-none"),
                        wheel.name.as_ref()?.project()
                    ))
                });
            for name in archives.chain(wheels).filter(|_| job.publishes()) {
                if let Some(other) = taken.insert(name.clone(), job) {
                    return clash(
                        format!("`{}` and `{}` would both publish {name}", other.id, job.id),
                        "give it a `when` that picks one cell, or put what differs in the variant",
                    );
                }
            }
        }
        Ok(())
    }

    /// A built wheel's name is known only after its build, so these can only be warnings.
    fn warn_of_wheels(&mut self) {
        let mut by_recipe: BTreeMap<&Name, Vec<&Job>> = BTreeMap::new();
        for job in self
            .jobs
            .iter()
            .filter(|job| job.publishes() && job.wheels().next().is_some())
        {
            by_recipe.entry(&job.recipe.name).or_default().push(job);
        }
        for (recipe, jobs) in by_recipe {
            if jobs
                .iter()
                .map(|job| job.variant.is_some())
                .collect::<BTreeSet<_>>()
                .len()
                > 1
            {
                self.warnings.push(format!(
                    "`{recipe}` has wheels with a variant and wheels without; a lock file takes one version for all platforms, so it will miss some. Give every cell a variant, or none"
                ));
            }
            let mut seen = HashMap::new();
            for job in jobs
                .iter()
                .filter(|job| job.wheels().any(|wheel| !wheel.files.is_empty()))
            {
                let python: Vec<_> = job
                    .cell
                    .0
                    .iter()
                    .filter(|(key, _)| key.starts_with("py"))
                    .map(|(_, value)| &value.name)
                    .collect();
                if let Some(other) = seen.insert((job.platform, &job.variant, python), &job.id) {
                    self.warnings.push(format!("`{other}` and `{}` differ in no platform, variant or Python; if their wheels get one name, the later is refused", job.id));
                    break;
                }
            }
        }
    }

    /// Whether a recipe has no step, no output and no `needs`, and does not say `publish = false`.
    pub(crate) fn is_idle(&self, recipe: &Recipe) -> bool {
        let mut jobs = self
            .jobs
            .iter()
            .filter(|job| job.recipe.name == recipe.name);
        let is_idle = |job: &Job| {
            job.does_nothing() && job.needs.is_empty() && job.settings.publish != Some(false)
        };
        !recipe.is_blank() && recipe.base.check.is_empty() && jobs.all(is_idle)
    }

    /// The variants of the jobs that publish.
    pub(crate) fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.jobs
            .iter()
            .filter(|job| job.publishes())
            .filter_map(|job| job.variant.as_ref())
    }

    /// The credentials in the URLs that the recipes hold.
    pub(crate) fn secrets(&self) -> BTreeSet<String> {
        let mut texts: BTreeSet<&str> = BTreeSet::new();
        for settings in self.jobs.iter().map(|job| &*job.settings) {
            let tests = settings.test.iter().map(|test| (&test.env, &test.run));
            let checks = settings.check.iter().map(|check| (&check.env, &check.run));
            for (env, commands) in tests
                .chain(checks)
                .chain([(&settings.build.env, &settings.build.run)])
            {
                texts.extend(env.values().chain(commands).map(String::as_str));
            }
            texts.extend(settings.source.git.as_deref());
            texts.extend(
                settings
                    .fetch
                    .iter()
                    .flat_map(|fetch| &fetch.url)
                    .map(|url| url.0.as_str()),
            );
        }
        let values = self
            .jobs
            .iter()
            .flat_map(|job| &job.cell.0)
            .map(|(_, value)| value.name.as_str());
        // `$TOKEN` in a command is a variable's name, and no secret.
        texts
            .into_iter()
            .chain(values)
            .flat_map(crate::support::process::secrets_in_urls)
            .filter(|text| !text.contains('$'))
            .collect()
    }

    /// The jobs that `chosen` accepts, and all that they need.
    pub fn select(&self, chosen: impl Fn(&Job) -> bool) -> Vec<&Job> {
        let mut wanted: BTreeSet<&JobId> = BTreeSet::new();
        for job in self.jobs.iter().rev() {
            if chosen(job) || wanted.contains(&job.id) {
                wanted.insert(&job.id);
                wanted.extend(&job.needs);
            }
        }
        self.jobs
            .iter()
            .filter(|job| wanted.contains(&job.id))
            .collect()
    }
}

/// `c++17` is `cxx17` in an id, which is also a file's name.
fn id_part(text: &str) -> String {
    let plain = text.replace('+', "x").replace(
        |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c),
        "_",
    );
    plain
        .trim_matches(|c: char| !c.is_ascii_alphanumeric())
        .to_owned()
}

fn suites(settings: &Settings, cell: &Cell) -> Result<Vec<Suite>, crate::model::ParseError> {
    let mut suites: Vec<Suite> = Vec::new();
    for (at, test) in settings
        .test
        .iter()
        .enumerate()
        .filter(|(_, test)| test.when.matches(cell))
    {
        for own in matrix::product(&test.matrix)? {
            let values = own.0.iter().map(|(_, value)| id_part(&value.name));
            let name = [numbered(
                test.name.as_ref(),
                "test",
                at,
                settings.test.len(),
            )]
            .into_iter()
            .chain(values)
            .collect::<Vec<_>>()
            .join("-");
            if suites.iter().any(|suite| suite.name == name) {
                return Err(crate::model::ParseError::new(
                    &name,
                    "a suite's own name",
                    "two suites of one cell have it",
                ));
            }
            suites.push(Suite {
                name,
                cell: own,
                settings: test.clone(),
            });
        }
    }
    Ok(suites)
}

fn unmet_need(waiting: &[(Recipe, Matrix)], planned: &[Arc<Recipe>]) -> Error {
    let names: Vec<&str> = waiting
        .iter()
        .map(|(recipe, _)| recipe.name.as_str())
        .chain(planned.iter().map(|recipe| recipe.name.as_str()))
        .collect();
    for (recipe, _) in waiting {
        if let Some(unknown) = recipe
            .base
            .needs
            .iter()
            .find(|name| !names.contains(&name.as_str()))
        {
            let hint = nearest(unknown.as_str(), names.iter().copied()).map_or_else(
                || "name a folder of `recipes`".into(),
                |name| format!("did you mean `{name}`?"),
            );
            return recipe.error_at("needs", format!("there is no recipe `{unknown}`"), hint);
        }
    }
    waiting[0].0.error_at(
        "needs",
        format!(
            "`{}` need each other in a circle",
            names[..waiting.len()].join("`, `")
        ),
        "remove one of the needs",
    )
}
