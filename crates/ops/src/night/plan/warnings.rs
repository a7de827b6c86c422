//! What an operator may not expect of a night's plan.

use nightwheel_build::config::Recipe;
use nightwheel_build::plan::{Decision, PlannedJob};
use nightwheel_build::source;
use nightwheel_channel::format::JobRecord;

use super::{Pinning, Planning};
use crate::Context;
use crate::warning::Warning;

impl Planning<'_> {
    pub(super) fn warnings(&self, context: &Context, pinning: Pinning) -> Vec<Warning> {
        let plan = self.selection.plan;
        let mut warnings = Vec::new();
        for planned in &self.agenda.jobs {
            if let Decision::Skip {
                is_yanked: true, ..
            } = planned.decision
            {
                warnings.push(Warning::YankedJob(planned.id().clone()));
            }
        }
        if pinning == Pinning::All {
            warnings.extend(plan.unused_parts.iter().cloned().map(Warning::UnusedPart));
        }
        for recipe in &plan.recipes {
            if pinning == Pinning::All && plan.is_idle(recipe) {
                warnings.push(Warning::IdleRecipe(recipe.name.clone()));
            }
            warnings.extend(self.branch_moved(context, recipe));
        }
        warnings.extend(self.built_from_other_sources());
        warnings
    }

    /// Warns if a job that is retried today will build the pinned commit, although its branch has
    /// moved on. Someone who has just pushed a fix would expect the fix to be built.
    fn branch_moved(&self, context: &Context, recipe: &Recipe) -> Option<Warning> {
        let manifest = self.manifest()?;
        let pin = &manifest.sources.get(&recipe.name)?.commit;
        let is_retried = |planned: &PlannedJob| {
            let record = manifest.job(planned.id());
            planned.will_run() && record.is_some_and(|record| !record.attempts.is_empty())
        };
        if self.night() < context.today()
            || context.config.is_preview()
            || self.selection.request.revision_for(recipe).is_some()
            || !self.agenda.jobs_of(&recipe.name).any(is_retried)
        {
            return None;
        }
        // This is only advice, so a server that does not answer is no error.
        let head = source::branch_head(recipe, &context.source_context()).ok()??;
        (head != *pin).then(|| Warning::BranchMoved {
            recipe: recipe.name.clone(),
            pin: pin.clone(),
            head,
        })
    }

    /// Warns of finished jobs whose source is not the night's. They stay as they are when the pin
    /// moves, a folder changes, or a forced rebuild fails.
    fn built_from_other_sources(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let Some(manifest) = self.manifest().filter(|_| !self.selection.request.force) else {
            return warnings;
        };
        for (recipe, recorded) in &manifest.sources {
            let pin = self
                .agenda
                .revisions
                .get(recipe)
                .unwrap_or(&recorded.commit);
            let is_behind = |job: &&JobRecord| {
                job.recipe.is(recipe)
                    && !self.selection.request.outdated.contains(&job.id)
                    && job.is_behind(pin)
            };
            let jobs = Vec::from_iter(
                manifest
                    .jobs
                    .iter()
                    .filter(is_behind)
                    .map(|job| job.id.clone()),
            );
            if !jobs.is_empty() {
                let pin = pin.clone();
                warnings.push(Warning::BuiltFromOtherSource { pin, jobs });
            }
        }
        warnings
    }
}
