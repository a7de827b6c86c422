//! Decides which names are the channel's own, so that no stranger's package is listed under one of them.

use std::collections::{BTreeMap, BTreeSet};

use nightwheel_build::config::ExpectSettings;
use nightwheel_build::plan::{Job, Plan};
use nightwheel_channel::Snapshot;
use nightwheel_core::{Name, ProjectName, Requirement, date_in};

use crate::context::Context;
use crate::recipes::load_plan;

pub(super) struct Ownership {
    /// The names that never come from upstream.
    pub(super) own: BTreeSet<ProjectName>,
    /// The names that may be the channel's own, each with the reason. They get no new list, and keep one that they have.
    doubtful: BTreeMap<ProjectName, &'static str>,
    /// Set while any name may be the channel's own.
    doubt_about_all: Option<String>,
}

impl Ownership {
    /// `awaited` are the projects that the nights of `requirements` expect.
    pub(super) fn of(
        context: &Context,
        snapshot: &Snapshot,
        requirements: &[Requirement],
        awaited: BTreeSet<ProjectName>,
    ) -> Self {
        let ledger = &snapshot.ledger;
        let mut own = own_projects(context, snapshot);
        own.extend(awaited);
        let has_only_archives =
            |it: &ProjectName| ledger.projects.contains_key(it) && !ledger.indexes.has(it);
        let archives = own.extract_if(.., has_only_archives);
        let mut doubtful: BTreeMap<_, _> = archives
            .map(|it| (it, "the channel has archives of that name"))
            .collect();

        // Whoever registers such a name upstream can also choose that version, and no team means to get its nightly from a stranger.
        for requirement in requirements {
            let project = requirement.project.clone();
            match requirement.exact().filter(|it| date_in(it).is_some()) {
                Some(version) if version.is_dev() => drop(own.insert(project)),
                Some(_) => drop(doubtful.insert(
                    project,
                    "it is pinned to a dated version, as a sibling would be",
                )),
                None => {}
            }
        }

        let doubt_about_all = match load_plan(&context.config, context.today(), &context.cancel) {
            Ok(plan) => {
                for job in plan.select(Job::publishes) {
                    // A recipe is most often named after the project that it builds.
                    own.extend(
                        job.wheels()
                            .map(|it| it.name.as_ref().unwrap_or(&job.recipe.name).project()),
                    );
                }
                recipe_with_unknown_wheels(&plan, snapshot).map(|recipe| {
                    format!("the recipe `{recipe}` has not yet shown the names of its wheels")
                })
            }
            Err(_) => Some("the recipes cannot be read".to_owned()),
        };
        Self {
            own,
            doubtful,
            doubt_about_all,
        }
    }

    /// Returns a warning if the project must not get a new list for now.
    pub(super) fn doubt_about(&self, project: &ProjectName) -> Option<String> {
        if let Some(why) = &self.doubt_about_all {
            return Some(format!("no new dependency is listed, because {why}"));
        }
        let why = self.doubtful.get(project)?;
        Some(format!(
            "`{project}` is not listed from upstream, because {why}"
        ))
    }
}

/// Returns a recipe that has never succeeded, and whose build back end names its wheels.
fn recipe_with_unknown_wheels(plan: &Plan, snapshot: &Snapshot) -> Option<Name> {
    let succeeded = snapshot
        .ledger
        .targets
        .values()
        .filter(|it| it.last_good.is_some());
    let succeeded: BTreeSet<&Name> = succeeded.filter_map(|it| it.recipe.as_ref()).collect();
    let unknown = plan.select(|job| {
        job.publishes()
            && job.wheels().any(|wheel| wheel.name.is_none())
            && !succeeded.contains(&job.recipe.name)
    });
    unknown.first().map(|job| job.recipe.name.clone())
}

/// Returns the projects that the channel has published, or that its config says it is going to.
pub(super) fn own_projects(context: &Context, snapshot: &Snapshot) -> BTreeSet<ProjectName> {
    let mut own: BTreeSet<ProjectName> = snapshot.ledger.projects.keys().cloned().collect();
    let expected = context
        .config
        .file
        .expect
        .iter()
        .flat_map(ExpectSettings::combinations);
    own.extend(expected.filter_map(|it| it.project().cloned()));
    // A recipe that cannot be read has been reported already.
    for recipe in context.config.recipes().unwrap_or_default() {
        let names = recipe
            .base
            .wheel
            .iter()
            .filter_map(|wheel| wheel.name.as_ref());
        own.extend(names.map(Name::project));
    }
    own
}
