//! What a config says that a night must hold and pass.

use std::collections::BTreeMap;

use nightwheel_build::config::{Config, ExpectSettings};
use nightwheel_build::plan::{Plan, night_suites, suite_digest};
use nightwheel_channel::format::{Expectation, Expectations};
use nightwheel_core::{Night, first_line};

use crate::context::Context;
use crate::recipes::load_plan;
use crate::warning::Warning;

/// Returns the expectations of publish.toml itself. A night's jobs are recorded when they are planned.
pub(crate) fn of_config(config: &Config) -> Result<Expectations, crate::error::Error> {
    let tables = config.file.expect.iter();
    let tests = night_suites(&config.file)?;
    Ok(Expectations {
        stated: tables.flat_map(ExpectSettings::combinations).collect(),
        tests: tests
            .iter()
            .map(|(name, suite)| (name.clone(), suite_digest(suite)))
            .collect(),
        ..Expectations::default()
    })
}

/// Returns the expectations that an upload records. It may be the night's first run, so they include the
/// recipes' jobs that are due.
pub(crate) fn of_upload(
    context: &Context,
    night: Night,
) -> Result<Expectations, crate::error::Error> {
    Ok(of_uploads(context, &[night])?
        .remove(&night)
        .unwrap_or_default())
}

/// Like [`of_upload`], for each of several nights.
pub(crate) fn of_uploads(
    context: &Context,
    nights: &[Night],
) -> Result<BTreeMap<Night, Expectations>, crate::error::Error> {
    let Some(&newest) = nights.iter().max() else {
        return Ok(BTreeMap::new());
    };
    let configured = of_config(&context.config)?;
    let plan = if context.config.has_nightly_builds() {
        load_plan(&context.config, newest, &context.cancel)
    } else {
        Ok(Plan::default())
    };
    // A broken recipe must not cost the night its uploads too.
    let plan = plan
        .inspect_err(|error| {
            context
                .events
                .warn_about(&Warning::RecipesUnreadable(first_line(error)));
        })
        .ok();
    let of_night = |night: Night| {
        let mut expectations = configured.clone();
        expectations.expects_usual = !context.config.is_preview()
            && plan
                .as_ref()
                .is_none_or(|plan| plan.recipes.is_empty() && configured.stated.is_empty());
        let due = plan
            .iter()
            .flat_map(|plan| plan.select(|job| job.is_due(night)));
        expectations.stated.extend(due.map(|job| Expectation::Job {
            id: job.id.clone(),
            recipe: job.recipe.name.clone(),
        }));
        (night, expectations)
    };
    Ok(nights.iter().copied().map(of_night).collect())
}
