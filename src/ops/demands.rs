//! What a config says that a night must hold and pass.

use super::context::Context;
use super::recipes::load_plan;
use super::warning::Warning;
use crate::model::{Demands, Expectation, Night, first_line};
use crate::planner::{night_suites, suite_digest};
use crate::project::{Config, ExpectSettings};

/// Returns the demands of publish.toml itself. A night's jobs are recorded when they are planned.
pub(super) fn of_config(config: &Config) -> Result<Demands, super::error::Error> {
    let tables = config.file.expect.iter();
    let tests = night_suites(&config.file)?;
    Ok(Demands {
        expected: tables.flat_map(ExpectSettings::combinations).collect(),
        expects_usual: false,
        tests: tests
            .iter()
            .map(|(name, suite)| (name.clone(), suite_digest(suite)))
            .collect(),
    })
}

/// Returns the demands that an upload records. It may be the night's first run, so they include the
/// recipes' jobs that are due.
pub(super) fn of_upload(context: &Context, night: Night) -> Result<Demands, super::error::Error> {
    let mut demands = of_config(&context.config)?;
    match load_plan(&context.config, night, &context.cancel) {
        Ok(plan) => {
            demands.expects_usual = plan.recipes.is_empty() && demands.expected.is_empty();
            let due = plan.select(|job| job.is_due(night)).into_iter();
            demands.expected.extend(due.map(|job| Expectation::Job {
                id: job.id.clone(),
                recipe: job.recipe.name.clone(),
            }));
        }
        // A broken recipe must not cost the night its uploads too.
        Err(error) => {
            demands.expects_usual = true;
            context
                .events
                .warn_about(&Warning::RecipesUnreadable(first_line(&error)));
        }
    }
    Ok(demands)
}
