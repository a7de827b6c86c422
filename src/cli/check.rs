use serde_json::json;

use super::output::count;
use super::{Done, Session};
use crate::model::{Clock, Platform, SystemClock, describe};
use crate::ops::daemon;
use crate::ops::notify;
use crate::ops::{self, Context};
use crate::planner::{Fleet, Plan};
use crate::project::Config;
use crate::runners;
use crate::source;
use crate::store::{self, Location, Probe};

#[derive(Default)]
struct Findings {
    lines: Vec<String>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

pub(super) fn run(session: &Session) -> Done {
    let context = session.context()?;
    let config = &context.config;
    let plan = ops::load_plan(config, ops::today(config), &session.cancel)?;
    let mut found = Findings {
        warnings: plan.warnings.clone(),
        ..Findings::default()
    };
    found.lines.push(format!(
        "config: {}, with {} and {}",
        config.path.display(),
        count(plan.recipes.len(), "recipe"),
        count(plan.jobs.len(), "job")
    ));
    for recipe in plan.recipes.iter().filter(|recipe| recipe.is_blank()) {
        found.errors.push(format!(
            "`{}` will fail: {}",
            recipe.name,
            ops::EMPTY_RECIPE
        ));
    }
    let ledger = context.channel.snapshot()?.ledger;
    found.errors.extend(
        context
            .check_settings(&ledger, plan.variants())
            .err()
            .map(|error| describe(&error)),
    );
    check_runners(session, config, &plan, &mut found);
    // Only a warning: the machine that checks a config need not be the one that may read its sources.
    let cache = context.source_cache(&session.cancel);
    for recipe in &plan.recipes {
        if let Err(error) = source::branch_head(recipe, &cache) {
            found.warnings.push(format!(
                "`{}` cannot be built here: {}",
                recipe.name,
                describe(&error)
            ));
        }
    }
    found.warnings.extend(
        config
            .file
            .notify
            .iter()
            .filter_map(|target| notify::address(target).err())
            .map(|why| format!("a notification will not be sent: {why}")),
    );
    let variants: Vec<_> = plan
        .jobs
        .iter()
        .filter_map(|job| job.variant.as_ref())
        .collect();
    if !variants.is_empty()
        && !context
            .channel
            .wanted_site(&ledger.site)
            .default_variant
            .as_ref()
            .is_some_and(|default| variants.iter().any(|variant| variant.same_as(default)))
    {
        found.warnings.push(
            format!("`simple/` lists only wheels that have no variant\n\nhint: set `default_variant` at the top of publish.toml to one of the jobs' variants, such as \"{}\"", variants[0]),
        );
    }

    let mut next = Vec::new();
    // The recipes have been read already, so this fails only if there is no schedule.
    if let Ok(timetable) = daemon::timetable(config) {
        let times = std::iter::successors(timetable.next(SystemClock.now()), |time| {
            timetable.next(*time)
        });
        next.extend(
            times
                .take(5)
                .map(|time| time.with_timezone(&timetable.zone.0).fixed_offset()),
        );
        found
            .lines
            .push(format!("next runs, in {}:", timetable.zone));
        found.lines.extend(
            next.iter()
                .map(|time| format!("  {}", time.format("%Y-%m-%d %H:%M %:z (%a)"))),
        );
    }

    let probe = store::probe(
        &config.store,
        config.file.store.public_url.as_ref().map(|url| &url.0),
    )?;
    check_store(&context, &probe, &mut found);

    found
        .warnings
        .iter()
        .for_each(|warning| session.events.warn(warning));
    found
        .errors
        .iter()
        .for_each(|error| session.events.error(error));
    let ok = found.errors.is_empty();
    let value = json!({ "ok": ok, "jobs": plan.jobs.len(), "next_runs": next, "store": probe, "warnings": found.warnings, "errors": found.errors });
    session.out.result(&value, ok, || found.lines);
    Ok(ok)
}

fn check_runners(session: &Session, config: &Config, plan: &Plan, found: &mut Findings) {
    let fleet = Fleet::new(&config.file.runner, Platform::host(), &[]);
    for settings in &fleet.runners {
        match runners::connect(settings, &ops::surroundings(config)).check(&session.cancel) {
            Ok(answer) => found
                .lines
                .push(format!("runner {}: {answer}", settings.name())),
            Err(error) => found.errors.push(describe(&error)),
        }
    }
    for job in &plan.jobs {
        if let Err(why) = fleet.candidates(&job.settings.build.steps(), Some(job.platform), false) {
            found.errors.push(format!("`{}` will fail: {why}", job.id));
        }
        for suite in &job.suites {
            if let Err(why) = fleet.candidates(
                &suite.settings.steps(),
                Some(job.platform),
                !suite.settings.cross,
            ) {
                found.lines.push(format!(
                    "{}: `{}` will be recorded as not tested: {why}",
                    job.id, suite.name
                ));
            }
        }
    }
}

fn check_store(context: &Context, probe: &Probe, found: &mut Findings) {
    let settings = &context.config.file.store;
    let is_s3 = matches!(context.config.store, Location::S3(_));
    found
        .lines
        .push(format!("store: {}", context.channel.store));
    let features = [
        (
            "conditional writes",
            Some(probe.conditional_writes),
            "any number of machines may publish at once",
            "only one publisher may run at a time",
            Some(("conditional_writes", settings.conditional_writes)),
        ),
        (
            "checksums",
            Some(probe.checksums),
            "the store refuses damaged uploads",
            "only sizes are checked, so run `verify --deep` now and then",
            Some(("checksums", settings.checksums)),
        ),
        (
            "keys that end in /",
            probe.directory_keys,
            "pip can use the bucket's own address",
            "pip needs a website endpoint or CDN that serves index.html, or `nightwheel serve`",
            None,
        ),
        (
            "anonymous reads",
            probe.anonymous_reads,
            "anyone can install",
            "users need a public-read policy, a CDN, or `nightwheel serve`",
            None,
        ),
    ];
    for (name, has, with, without, setting) in features {
        found.lines.extend(has.map(|has| {
            format!(
                "  {name}: {}",
                if has {
                    format!("yes; {with}")
                } else {
                    format!("no; {without}")
                }
            )
        }));
        if let Some((key, _)) =
            setting.filter(|(_, relied_on)| *relied_on && is_s3 && has == Some(false))
        {
            found.errors.push(format!(
                "the store has no {name}, so {without}\n\nhint: accept that with `{key} = false` under `[store]`"
            ));
        }
    }
    if let Some(error) = context
        .channel
        .open_for_writing()
        .err()
        .filter(|_| found.errors.is_empty())
    {
        found.errors.push(describe(&error));
    }
}
