//! `nightwheel check`

use nightwheel_build::config::Config;
use nightwheel_core::Explanation;
use nightwheel_ops::{self as ops, Checkup, Context, Lifetime};
use nightwheel_store::ProbeReport;
use serde_json::json;

use crate::api::Error;
use crate::cli::github::Workflow;
use crate::cli::report::text::count;
use crate::cli::session::{CommandResult, Session};
use crate::cli::tracks::{self, Printout};

pub(crate) fn run(session: &Session) -> CommandResult {
    let config = session.config()?;
    // The tracks share most of the config, so they would repeat most of what is said about it.
    let mut said = Vec::new();
    tracks::each(session, &tracks::all(session, Some(&config)), |track| {
        let context = session.open(&config, track, Lifetime::Unchanged)?;
        check(session, &context, &mut said)
    })
}

fn check(
    session: &Session,
    context: &Context,
    said: &mut Vec<Explanation>,
) -> Result<Printout, Error> {
    let mut checkup = ops::check(context)?;
    let track = context.config.track.as_ref();
    if track.is_none() {
        checkup
            .warnings
            .extend(workflow_warnings(session, &context.config));
    }
    checkup.warnings.retain(|it| !said.contains(it));
    said.extend(checkup.warnings.clone());
    let text = |explanation: &Explanation| match track {
        Some(track) => format!("track `{}`: {}", track.name, explanation.to_text()),
        None => explanation.to_text(),
    };
    let warnings: Vec<_> = checkup.warnings.iter().map(text).collect();
    let errors: Vec<_> = checkup.errors.iter().map(text).collect();
    for warning in &warnings {
        session.events.warn(warning);
    }
    for error in &errors {
        session.events.error(error);
    }
    let ok = errors.is_empty();
    let value = json!({
        "ok": ok,
        "jobs": checkup.jobs,
        "next_runs": checkup.next_runs,
        "next_versions": checkup.next_versions,
        "store": checkup.probe,
        "warnings": warnings,
        "errors": errors,
    });
    Ok(Printout::outcome(ok, value, lines(&checkup)))
}

/// Says what would go wrong on GitHub, if the repository has a workflow that runs nightwheel.
fn workflow_warnings(session: &Session, config: &Config) -> Vec<Explanation> {
    let existing = std::fs::read_to_string(Workflow::path(config.folder())).unwrap_or_default();
    if !existing.contains("--format github") {
        return Vec::new();
    }
    match session.workflow(config) {
        Ok(workflow) => [workflow.missing_from(&existing), workflow.warnings].concat(),
        Err(error) => vec![error.explain()],
    }
}

fn lines(checkup: &Checkup) -> Vec<String> {
    let mut lines = vec![format!(
        "config: {}, with {} and {}",
        checkup.config.display(),
        count(checkup.recipes, "recipe"),
        count(checkup.jobs, "job")
    )];
    for runner in &checkup.runners {
        lines.push(format!("runner {}: {}", runner.name, runner.description));
    }
    for untested in &checkup.untested {
        lines.push(format!(
            "{}: `{}` will be recorded as not tested: {}",
            untested.job, untested.suite, untested.why
        ));
    }
    if !checkup.next_runs.is_empty() {
        lines.push(format!("next runs, in {}:", checkup.zone));
    }
    for time in &checkup.next_runs {
        lines.push(format!("  {}", time.format("%Y-%m-%d %H:%M %:z (%a)")));
    }
    for it in checkup.next_versions.iter().filter(|it| it.sorts_above) {
        let change = it
            .change()
            .map(|change| format!("; {change} would keep its scheme"));
        lines.push(format!(
            "{}: the next nightly, {}, follows the imported {}{}",
            it.project,
            it.next,
            it.imported,
            change.unwrap_or_default()
        ));
    }
    lines.push(format!("store: {}", checkup.store));
    lines.extend(feature_lines(
        &checkup.probe,
        checkup.store.starts_with("github://"),
    ));
    lines
}

/// Says for each feature that was tried whether the store has it, and what that means.
fn feature_lines(probe: &ProbeReport, is_on_github: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |name: &str, has: Option<bool>, with: &str, without: &str| match has {
        Some(true) => lines.push(format!("  {name}: yes; {with}")),
        Some(false) => lines.push(format!("  {name}: no; {without}")),
        None => {}
    };
    add(
        "conditional writes",
        Some(probe.conditional_writes),
        "any number of machines may publish at once",
        "only one publisher may run at a time",
    );
    add(
        "checksums",
        Some(probe.checksums),
        "the store refuses damaged uploads",
        "only sizes are checked, so run `verify --deep` now and then",
    );
    add(
        "keys that end in /",
        probe.directory_keys,
        "pip can use the bucket's own address",
        "pip needs an HTTPS server or CDN that serves index.html, or `nightwheel serve`",
    );
    add(
        "anonymous reads",
        probe.anonymous_reads,
        "anyone can install",
        if is_on_github {
            "Pages does not serve the branch at that address yet"
        } else {
            "users need a public-read policy, a CDN, or `nightwheel serve`"
        },
    );
    lines
}
