use std::net::SocketAddr;

use super::{Done, Session, options, publish};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Serve /healthz and /metrics here. A port alone means loopback
    #[arg(long, value_name = "ADDRESS", value_parser = options::address)]
    listen: Option<SocketAddr>,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let config = session.config()?;
    session.signals.stop_gracefully()?;
    crate::ops::daemon::run(
        config,
        args.listen,
        &session.events,
        &session.cancel,
        &|summary| {
            let lines = publish::describe(session, summary);
            session.out.result(summary, summary.ok, || lines);
        },
    )?;
    Ok(true)
}
