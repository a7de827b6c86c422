//! What a run is asked to do, and whether the recipes allow that.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use nightwheel_core::{JobId, Name, Night, Pattern, Platform, Timestamp};

use super::{Job, Plan};
use crate::config::{Recipe, nearest};

/// Which night to plan or publish, and how. By default, every job that is due and not yet done.
#[derive(Debug, Clone)]
pub struct PublishRequest {
    #[doc(hidden)]
    pub night: Night,
    /// If this is empty, every job that is due is chosen.
    #[doc(hidden)]
    pub jobs: Vec<Pattern>,
    #[doc(hidden)]
    pub commits: Vec<CommitChoice>,
    #[doc(hidden)]
    pub force: bool,
    /// The jobs that are built again without `force`, because a preview has them from another commit.
    #[doc(hidden)]
    pub outdated: BTreeSet<JobId>,
    /// The number of the fix that the forced jobs publish.
    #[doc(hidden)]
    pub fix: Option<NonZeroU32>,
    /// If set, everything runs on this machine, which has these labels, whatever runners the config lists.
    #[doc(hidden)]
    pub here: Option<Vec<String>>,
    /// The one check, job or night test to run. Whatever it waits for has been run elsewhere.
    #[doc(hidden)]
    pub only: Option<String>,
    /// Build nothing, and mark the jobs that never reported as failed.
    #[doc(hidden)]
    pub close: bool,
    /// Set by the daemon: run only the recipes whose schedules have fired by this time.
    #[doc(hidden)]
    pub fired_by: Option<Timestamp>,
    #[doc(hidden)]
    pub retry_failed: bool,
    /// Nights that this run does not prune, even if they have expired.
    #[doc(hidden)]
    pub spare: Vec<Night>,
}

/// `--commit [RECIPE=]REVISION`
#[derive(Debug, Clone)]
pub struct CommitChoice {
    /// If this is absent, it applies to every recipe that has a git source.
    pub recipe: Option<Name>,
    pub revision: String,
}

/// Why a request does not fit the recipes.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RequestError {
    #[error("`--job {pattern}` matches no job")]
    NoSuchJob {
        pattern: Pattern,
        #[help]
        hint: String,
    },
    #[error("`--only {id}` names no check, job or night test")]
    NoSuchPart {
        id: String,
        #[help]
        hint: String,
    },
    #[error("`{id}` is for {platform}, and this machine is {host}")]
    #[diagnostic(help(
        "run it on a machine of its own platform, or cross-compile it with `--job`"
    ))]
    WrongMachine {
        id: String,
        platform: Platform,
        host: Platform,
    },
    #[error("`--commit` names the recipe `{0}`, and there is none")]
    #[diagnostic(help("`nightwheel plan` lists the recipes"))]
    NoSuchRecipe(Name),
    #[error("`--commit` needs a recipe with a `git` source")]
    #[diagnostic(help("drop it: a folder is built as it stands"))]
    NoRepository,
    #[error("the recipes build from several repositories")]
    #[diagnostic(help("say which one with `--commit RECIPE={revision}`"))]
    SeveralRepositories { revision: String },
}

impl PublishRequest {
    /// Asks for every job that is due on `night` and not yet done.
    pub fn new(night: Night) -> Self {
        Self {
            night,
            jobs: Vec::new(),
            commits: Vec::new(),
            force: false,
            outdated: BTreeSet::new(),
            fix: None,
            here: None,
            only: None,
            close: false,
            fired_by: None,
            retry_failed: true,
            spare: vec![night],
        }
    }

    /// Limits the run to the jobs whose ids match, and those that they need. Patterns add up.
    pub fn job(mut self, pattern: Pattern) -> Self {
        self.jobs.push(pattern);
        self
    }

    /// Builds `recipe` from this commit, branch or tag, and pins the night to it.
    pub fn commit(mut self, recipe: Name, revision: impl Into<String>) -> Self {
        self.commits.push(CommitChoice {
            recipe: Some(recipe),
            revision: revision.into(),
        });
        self
    }

    /// Builds finished jobs again. Files whose bytes differ get the next build number.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    #[doc(hidden)]
    pub fn names(&self, job: &Job) -> bool {
        let matches = |pattern: &Pattern| pattern.matches(job.id.as_str());
        self.includes(job.id.as_str()) && (self.jobs.is_empty() || self.jobs.iter().any(matches))
    }

    /// Whether the check, job or night test of this id may run.
    #[doc(hidden)]
    pub fn includes(&self, id: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only == id)
    }

    /// Whether the rest of the night is left to other runs.
    #[doc(hidden)]
    pub fn is_partial(&self) -> bool {
        !self.jobs.is_empty() || self.only.is_some()
    }

    /// Force applies to the jobs that were named, and not to those that they need.
    #[doc(hidden)]
    pub fn forces(&self, job: &Job) -> bool {
        (self.force && self.names(job)) || self.outdated.contains(&job.id)
    }

    #[doc(hidden)]
    pub fn fix_for(&self, job: &Job) -> Option<NonZeroU32> {
        self.fix.filter(|_| self.names(job))
    }

    /// Returns the revision that was asked for, for this recipe. The last one given wins.
    #[doc(hidden)]
    pub fn revision_for(&self, recipe: &Recipe) -> Option<&str> {
        let applies = |choice: &&CommitChoice| match &choice.recipe {
            Some(name) => *name == recipe.name,
            None => recipe.base.source.git.is_some(),
        };
        Some(&self.commits.iter().rfind(applies)?.revision)
    }

    pub(super) fn check(&self, plan: &Plan) -> Result<(), RequestError> {
        let ids = || plan.jobs.iter().map(|job| job.id.as_str());
        for pattern in &self.jobs {
            if !ids().any(|id| pattern.matches(id)) {
                let hint = match nearest(pattern.as_str(), ids()) {
                    Some(id) => format!("did you mean `{id}`?"),
                    None => "`nightwheel plan` lists the jobs".to_owned(),
                };
                let pattern = pattern.clone();
                return Err(RequestError::NoSuchJob { pattern, hint });
            }
        }
        let named_jobs = plan.select(|job| self.only.is_some() || self.names(job));
        let repositories: BTreeSet<&String> = named_jobs
            .iter()
            .filter_map(|job| job.recipe.base.source.git.as_ref())
            .collect();
        for CommitChoice { recipe, revision } in &self.commits {
            match recipe {
                Some(name) if plan.recipes.iter().all(|recipe| recipe.name != *name) => {
                    return Err(RequestError::NoSuchRecipe(name.clone()));
                }
                None if repositories.is_empty() => return Err(RequestError::NoRepository),
                None if repositories.len() > 1 => {
                    let revision = revision.clone();
                    return Err(RequestError::SeveralRepositories { revision });
                }
                _ => {}
            }
        }
        Ok(())
    }
}
