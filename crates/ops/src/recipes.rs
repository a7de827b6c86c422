//! Loads a project's recipes into a plan of all its jobs.

use std::time::Duration;

use nightwheel_build::config::{self as project, Config, Matrix, Recipe};
use nightwheel_build::plan::{Job, Plan};
use nightwheel_build::runners::Environment;
use nightwheel_core::process::{self, Exit, Limit};
use nightwheel_core::{Cancel, Night, Platform};

use crate::Error;

const MATRIX_COMMAND_TIMEOUT: Duration = Duration::from_mins(5);

/// Reads the recipes, runs the commands that print their matrices, and expands them into jobs.
pub fn load_plan(config: &Config, night: Night, cancel: &Cancel) -> Result<Plan, Error> {
    let mut recipes = Vec::new();
    for recipe in config.recipes()? {
        let matrix = whole_matrix(config, &recipe, night, cancel)?;
        recipes.push((recipe, matrix));
    }
    let plan = Plan::new(recipes, Platform::host())?;
    if config.store.github().is_some() {
        plan.jobs.iter().try_for_each(check_fits_on_github)?;
    }
    Ok(if config.is_preview() {
        plan.for_preview()
    } else {
        plan
    })
}

/// Fails if the job would find out only after its build that the store cannot hold what it makes.
fn check_fits_on_github(job: &Job) -> Result<(), project::Error> {
    let wheels = job.wheels().map(|it| ("wheel", &it.symbols));
    let mut tables = wheels.chain(job.archives().map(|(_, it)| ("archive", &it.symbols)));
    if let Some((table, _)) = tables.find(|(_, symbols)| symbols.folders().is_some()) {
        return Err(job.recipe.error_at(
            table,
            "a store on GitHub cannot hold debug files, because debuggers ask for them at fixed paths".to_owned(),
            "leave `symbols` out, or publish to a bucket",
        ));
    }
    if job.settings.fetch.iter().any(|it| it.mirror) {
        return Err(job.recipe.error_at(
            "fetch",
            "a store on GitHub has no download cache, because every run would have to fetch all of it".to_owned(),
            "leave `mirror` out, or publish to a bucket",
        ));
    }
    Ok(())
}

/// Returns the recipe's matrix, together with whatever its `command` prints.
fn whole_matrix(
    config: &Config,
    recipe: &Recipe,
    night: Night,
    cancel: &Cancel,
) -> Result<Matrix, project::Error> {
    let matrix = recipe.base.matrix.clone();
    let Some(line) = &recipe.base.matrix.command else {
        return Ok(matrix);
    };
    let failed = |why: String| {
        let hint = "it runs in the recipe's folder, and must print a JSON list of cells or a table of axes";
        recipe.error_at("matrix.command", why, hint)
    };
    let mut command = Environment::of(config).shell_command(line);
    command
        .current_dir(&recipe.folder)
        .env("NIGHTLY_DATE", night.to_string())
        .env("RECIPE_DIR", &recipe.folder);
    let printed = process::capture(command, &Limit::new(MATRIX_COMMAND_TIMEOUT, cancel))
        .map_err(|error| failed(format!("cannot run the command: {error}")))?;
    if printed.exit == Exit::Cancelled {
        let why = "the run was stopped before this command had finished";
        return Err(recipe.error_at("matrix.command", why.to_owned(), "run it again"));
    }
    if !printed.exit.is_success() {
        let stderr = config.secrets().mask_output(&printed.stderr);
        return Err(failed(format!("the command {}: {stderr}", printed.exit)));
    }
    matrix
        .with_printed(&printed.stdout)
        .map_err(|error| failed(format!("the command printed no matrix: {error}")))
}
