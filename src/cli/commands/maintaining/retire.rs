//! `nightwheel retire`

use nightwheel_build::config::ExpectSettings;
use nightwheel_channel::Error;
use nightwheel_core::Pattern;

use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The jobs' ids as `status` shows them, or patterns for them
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<Pattern>,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let context = session.maintenance_context()?;
    let known = context.channel.existing()?.expected_ids()?;
    if let Some(pattern) = args
        .jobs
        .iter()
        .find(|pattern| !known.iter().any(|id| pattern.matches(id)))
    {
        return Err(Error::NoSuch(format!("job `{pattern}`")).into());
    }
    let today = context.today();
    let retired = context.channel.retire(
        |id, _| args.jobs.iter().any(|pattern| pattern.matches(id)),
        today,
    )?;
    context.channel.render()?;
    for expectation in context
        .config
        .file
        .expect
        .iter()
        .flat_map(ExpectSettings::combinations)
    {
        if retired.contains(&expectation.to_string()) {
            session.events.warn(format!(
                "an `[[expect]]` still lists `{expectation}`, so the next run will expect it again"
            ));
        }
    }
    let value = serde_json::json!({ "retired": retired });
    session.out.outcome(&value, true, || {
        retired.iter().map(|id| format!("retired {id}")).collect()
    });
    Ok(Exit::Success)
}
