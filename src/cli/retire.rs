use super::{Done, Session};
use crate::channel::Error;
use crate::model::Pattern;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The jobs' ids as `status` shows them, or patterns for them
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<Pattern>,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let context = session.writer()?;
    let targets = context.channel.existing()?.ledger.targets;
    if let Some(pattern) = args
        .jobs
        .iter()
        .find(|pattern| !targets.keys().any(|id| pattern.matches(id)))
    {
        return Err(Error::NoSuch(format!("job `{pattern}`")).into());
    }
    let today = crate::ops::today(&context.config);
    let retired = context.channel.retire(
        |id, _| args.jobs.iter().any(|pattern| pattern.matches(id)),
        today,
    )?;
    context.channel.render()?;
    let value = serde_json::json!({ "retired": retired });
    session.out.result(&value, true, || {
        retired.iter().map(|id| format!("retired {id}")).collect()
    });
    Ok(true)
}
