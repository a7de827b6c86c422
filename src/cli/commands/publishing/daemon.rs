//! `nightwheel daemon`

use std::net::SocketAddr;

use nightwheel_ops::{NightReport, daemon};

use crate::cli::options;
use crate::cli::report::night::report_lines;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Serve /healthz and /metrics at this address. A port alone means loopback
    #[arg(long, value_name = "ADDRESS", value_parser = options::address)]
    listen: Option<SocketAddr>,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let config = session.config()?;
    session.track_in_config(&config)?;
    session.signals.stop_gracefully()?;
    let print = |report: &NightReport| {
        session.show_failures(report);
        let heading = report.track.iter().map(|name| format!("track {name}:"));
        session.out.outcome(report, report.ok, || {
            heading.chain(report_lines(report)).collect()
        });
    };
    daemon::run(
        config,
        session.track.clone(),
        args.listen,
        &session.events,
        &session.cancel,
        &print,
    )?;
    Ok(Exit::Success)
}
