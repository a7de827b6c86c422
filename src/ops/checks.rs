//! `[[check]]`: once per night and commit, before the builds.

use std::collections::BTreeMap;
use std::convert::Infallible;

use super::night::NightRun;
use super::{Action, Failure, steps};
use crate::model::{Attempt, CheckRecord, Digest, Event, JobId, Name, Outcome, Stage};
use crate::planner::numbered;
use crate::project::{CheckSettings, Recipe};
use crate::runners::Workspace;
use crate::support::parallel::in_parallel;

/// Gives the recipes whose jobs may not run, and why.
pub(super) fn run_checks(run: &NightRun) -> BTreeMap<Name, Failure> {
    let to_run = run
        .agenda
        .items
        .iter()
        .filter(|item| matches!(item.action, Action::Build | Action::Reuse(_)));
    let recipes: BTreeMap<&Name, &Recipe> = to_run
        .map(|item| (&item.job.recipe.name, &*item.job.recipe))
        .collect();
    let checks: Vec<_> = recipes
        .values()
        .flat_map(|recipe| {
            recipe
                .base
                .check
                .iter()
                .enumerate()
                .map(move |(at, check)| (*recipe, at, check))
        })
        .collect();
    let Ok(results) = in_parallel(&checks, run.slots.total, |(recipe, at, check)| {
        let name = numbered(check.name.as_ref(), "check", *at, recipe.base.check.len());
        let try_once = || super::catch_panic(|| run_check(run, recipe, check, &name));
        let mut result = try_once();
        for _ in 0..super::job::TRIES_AFTER_LOSS {
            if matches!(result, Err(Failure::Lost(_))) {
                result = try_once();
            }
        }
        let failure = result.err().map(|failure| match failure {
            Failure::Error(why) | Failure::Lost(why) => Failure::Error(format!(
                "the check `{name}` of `{}` failed: {why}",
                recipe.name
            )),
            Failure::Cancelled => Failure::Cancelled,
        });
        if let Some(Failure::Error(why)) = failure.as_ref().filter(|_| !check.blocking) {
            run.context.events.warn(why);
        }
        Ok::<_, Infallible>(
            failure
                .filter(|_| check.blocking)
                .map(|failure| (recipe.name.clone(), failure)),
        )
    });
    results.into_iter().flatten().collect()
}

fn run_check(
    run: &NightRun,
    recipe: &Recipe,
    check: &CheckSettings,
    name: &str,
) -> Result<(), Failure> {
    let (channel, pinned, steps) = (
        &run.context.channel,
        &run.agenda.sources[&recipe.name],
        check.steps(),
    );
    let (id, name): (JobId, Name) = (
        format!("{}.{name}", recipe.name)
            .parse()
            .map_err(Failure::of)?,
        name.parse().map_err(Failure::of)?,
    );
    let inputs =
        Digest::of(serde_json::json!([pinned.source.revision, pinned.files, steps]).to_string());
    // An advisory check has given its advice, whichever way it went.
    let settled = |known: &CheckRecord| {
        known.attempt.inputs == Some(inputs)
            && (known.attempt.outcome.is_success()
                || (!check.blocking && known.attempt.outcome == Outcome::Failed))
    };
    let is_done = || {
        Ok(channel
            .snapshot()?
            .manifest(run.night)?
            .is_some_and(|manifest| {
                manifest.checks.iter().any(|known| {
                    known.recipe == recipe.name && known.name == name && settled(known)
                })
            }))
    };
    let Some(_lease) = run.claim(&id, is_done, || {})? else {
        return Ok(());
    };

    // A check names no platform. Its commands were most likely written for this machine's.
    let fleet = &run.agenda.fleet;
    let runners = fleet
        .candidates(&steps, Some(fleet.host), true)
        .or_else(|_| fleet.candidates(&steps, None, false));
    let slot = run.wait_for_slot(&runners.map_err(Failure::Error)?)?;
    run.context.events.send(Event::Stage {
        job: id.clone(),
        stage: Stage::Check,
    });
    let mut attempt = Attempt {
        commit: Some(pinned.source.revision.clone()),
        inputs: Some(inputs),
        ..Attempt::new(Outcome::Ok, channel.clock.now())
    };
    let (workspace, log) = (
        Workspace::open(&run.context.work("jobs"), &id, inputs)?,
        run.open_log(&id)?,
    );
    let copied = if workspace.resumed {
        Ok(())
    } else {
        pinned.source.copy_to(
            &workspace.source(),
            &recipe.base.source,
            recipe,
            &run.cancel,
        )
    };
    let task = steps::task(
        run,
        &workspace,
        "check",
        &steps,
        steps::recipe_env(run, recipe, pinned),
    );
    let result = copied
        .map_err(Failure::from)
        .and_then(|()| steps::execute(run, slot.runner, &task, recipe, &log).1);
    run.runners[slot.runner].release(&workspace);
    workspace.close(false);

    if let Err(failure) = &result {
        run.fail(&mut attempt, failure);
    }
    run.publish_log(&id, &log, &mut attempt);
    run.context.events.send(Event::Finished {
        job: id,
        outcome: attempt.outcome,
        seconds: attempt.seconds,
    });
    let tail = attempt.tail.join("\n  ");
    channel.record_check(
        run.night,
        &CheckRecord {
            recipe: recipe.name.clone(),
            name,
            blocking: check.blocking,
            attempt,
        },
    )?;
    result.map_err(|failure| match failure {
        Failure::Error(why) => Failure::Error(format!("{why}\n  {tail}")),
        other => other,
    })
}
