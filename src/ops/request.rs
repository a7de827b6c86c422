//! What a run was asked to do, and whether the recipes allow that.

use std::sync::Arc;

use super::{CommitChoice, Context, Error};
use crate::model::{Night, Pattern, Timestamp};
use crate::planner::{Job, Plan};
use crate::project::{Recipe, nearest};

#[derive(Debug, Clone)]
pub struct Request {
    pub night: Night,
    /// Empty: every job that is due.
    pub jobs: Vec<Pattern>,
    pub commits: Vec<CommitChoice>,
    pub force: bool,
    /// Run on this machine with these labels, whatever runners the config lists.
    pub here: Option<Vec<String>>,
    /// Build nothing, and mark the jobs that never reported as failed.
    pub close: bool,
    /// From the daemon: run only the recipes whose schedules have fired by this time.
    pub fired_by: Option<Timestamp>,
    pub retry_failed: bool,
    /// Nights that this run's pruning leaves alone.
    pub spare: Vec<Night>,
}

impl Request {
    pub(super) fn names(&self, job: &Job) -> bool {
        self.jobs.is_empty()
            || self
                .jobs
                .iter()
                .any(|pattern| pattern.matches(job.id.as_str()))
    }

    /// `--force` is for the jobs that were named, and not for those that they need.
    pub(super) fn forces(&self, job: &Job) -> bool {
        self.force && self.names(job)
    }

    pub fn new(night: Night) -> Self {
        Self {
            night,
            jobs: Vec::new(),
            commits: Vec::new(),
            force: false,
            here: None,
            close: false,
            fired_by: None,
            retry_failed: true,
            spare: vec![night],
        }
    }
}

pub(super) fn check_request(
    context: &Context,
    plan: &Plan,
    request: &Request,
) -> Result<(), Error> {
    if plan.recipes.is_empty() {
        let what = format!(
            "there is no `NAME/recipe.toml` in `{}`",
            context.config.recipes_folder().display()
        );
        return Err(Error::usage(
            what,
            "`nightwheel init` writes a recipe; `nightwheel upload` publishes files that were built elsewhere",
        ));
    }
    let ids = || plan.jobs.iter().map(|job| job.id.as_str());
    if let Some(pattern) = request
        .jobs
        .iter()
        .find(|pattern| !ids().any(|id| pattern.matches(id)))
    {
        let hint = nearest(pattern.as_str(), ids()).map_or_else(
            || "`nightwheel plan` lists the jobs".into(),
            |id| format!("did you mean `{id}`?"),
        );
        return Err(Error::usage(
            format!("`--job {pattern}` matches no job"),
            hint,
        ));
    }
    let chosen = plan.select(|job| request.names(job));
    let in_git = |recipe: &&Arc<Recipe>| {
        recipe.base.source.git.is_some() && chosen.iter().any(|job| job.recipe.name == recipe.name)
    };
    let repositories: std::collections::BTreeSet<_> = plan
        .recipes
        .iter()
        .filter(in_git)
        .map(|recipe| &recipe.base.source.git)
        .collect();
    for (name, revision) in &request.commits {
        match name {
            Some(name) if plan.recipes.iter().all(|recipe| recipe.name != *name) => {
                return Err(Error::usage(
                    format!("`--commit` names the recipe `{name}`, and there is none"),
                    "`nightwheel plan` lists the recipes",
                ));
            }
            None if repositories.is_empty() => {
                return Err(Error::usage(
                    "`--commit` needs a recipe with a `git` source",
                    "drop it: a folder is built as it stands",
                ));
            }
            None if repositories.len() > 1 => {
                return Err(Error::usage(
                    "the recipes build from several repositories",
                    format!("say which one with `--commit RECIPE={revision}`"),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}
