use std::path::PathBuf;

use super::{Done, Session, options, publish};
use crate::ops::client;
use crate::ops::{self, Context, Request};
use crate::store::Location;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    date: options::Date,
    #[command(flatten)]
    jobs: options::Jobs,
    /// Where to put the files and logs
    #[arg(long, value_name = "DIR", default_value = "dist")]
    out: PathBuf,
}

/// Publishes into a scratch store, so that this is the very flow of a night.
pub(super) fn run(session: &Session, args: &Args) -> Done {
    let mut config = session.config()?;
    let request = Request {
        force: true,
        ..args.jobs.request(args.date.night(&config)?)?
    };
    let plan = ops::load_plan(&config, request.night, &session.cancel)?;
    let scratch = ops::scratch(&config)?;
    config.file.retention = None;
    let store = Location::Folder(scratch.path().to_owned()).open()?;
    let context = Context {
        announces: false,
        ..Context::with_store(
            config,
            store,
            session.events.clone(),
            session.cancel.clone(),
        )
    };
    session.signals.stop_gracefully()?;
    let mut summary = publish::within_deadline(&context, &plan, &request)?;

    let manifest = context.channel.snapshot()?.manifest(request.night)?;
    for file in manifest.iter().flat_map(|manifest| manifest.listed()) {
        client::fetch(
            &context.channel,
            file,
            &args.out,
            &crate::model::Cancel::default(),
        )?;
    }
    for job in &mut summary.jobs {
        if let Some(log) = job.log.take() {
            fs_err::create_dir_all(args.out.join("logs"))?;
            fs_err::copy(
                scratch.path().join(log.as_str()),
                args.out.join("logs").join(format!("{}.log", job.id)),
            )?;
        }
    }
    let lines = publish::describe(session, &summary);
    session
        .events
        .note(format!("the files and logs are in {}", args.out.display()));
    session.out.result(&summary, summary.ok, || lines);
    Ok(summary.ok)
}
