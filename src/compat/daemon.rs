//! Publishing on a schedule, as release 0.1.0 had it.

use std::net::SocketAddr;

use super::config::Config;
use super::pipeline::{self, Summary};
use crate::model::{Cancel, Events};
use crate::ops;
pub use crate::ops::daemon::{Host as World, Task, Timetable, run_loop as keep_time};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("the config has no schedule")]
    #[diagnostic(help("add `[schedule]` with `cron = \"0 2 * * *\"` to publish.toml"))]
    NoSchedule,
    #[error("cannot listen on {0}: {1}")]
    #[diagnostic(help("choose a free port"))]
    Listen(SocketAddr, std::io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Setup(#[from] pipeline::Error),
}

fn released_error(error: ops::Error) -> Error {
    match error {
        ops::Error::NoSchedule => Error::NoSchedule,
        ops::Error::Listen(address, cause) => Error::Listen(address, cause),
        other => Error::Setup(other.into()),
    }
}

pub fn timetable(config: &Config) -> Result<Timetable, Error> {
    ops::daemon::timetable(&config.to_current()).map_err(released_error)
}

#[expect(clippy::needless_pass_by_value, reason = "the signature is released")]
pub fn run(
    config: Config,
    listen: Option<SocketAddr>,
    events: &Events,
    cancel: &Cancel,
    on_night: &dyn Fn(&Summary),
) -> Result<(), Error> {
    let on_night = |report: &ops::NightReport| on_night(&Summary::of(report.clone()));
    ops::daemon::run(config.to_current(), listen, events, cancel, &on_night).map_err(released_error)
}
