//! `nightwheel build`

use std::path::PathBuf;

use nightwheel_ops::{self as ops, ScratchChannel};

use crate::cli::options;
use crate::cli::report::night::report_lines;
use crate::cli::session::{CommandResult, Exit, Session};
use crate::cli::shutdown::publish_within_deadline;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    date: options::Date,
    #[command(flatten)]
    jobs: options::Jobs,
    /// Where to put the files and logs
    #[arg(long, value_name = "DIR", default_value = "dist")]
    out: PathBuf,
    /// Give the files a preview's versions, which end in the commit's hash, for `upload --keep-version` to publish
    #[arg(long)]
    preview: bool,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let config = session.track_in_config(&session.config()?)?;
    let request = args.jobs.request(args.date.night(&config)?)?.force(true);
    let mut plan = ops::load_plan(&config, request.night, &session.cancel)?;
    if args.preview {
        plan = plan.for_preview();
    }
    let scratch = ScratchChannel::new(config, session.events.clone(), session.cancel.clone())?;
    session.signals.stop_gracefully()?;
    let mut report = publish_within_deadline(&scratch.context, &plan, &request)?;
    ops::export_night(&scratch, &mut report, &args.out)?;

    session.show_failures(&report);
    session
        .events
        .note(format!("the files and logs are in {}", args.out.display()));
    session
        .out
        .outcome(&report, report.ok, || report_lines(&report));
    Ok(Exit::success_if(report.ok))
}
