//! The command line: one file per command, and the only code that prints.

mod bisect;
mod build;
mod check;
mod daemon;
mod diff;
mod download;
mod generate;
mod github;
mod init;
mod inspect;
mod keep;
mod logs;
mod options;
mod output;
mod plan;
mod progress;
mod prune;
mod publish;
mod recover;
mod reference;
mod retire;
mod serve;
mod settings;
mod shutdown;
mod status;
mod upload;
mod verify;
mod yank;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use output::Output;

use crate::channel;
use crate::model::{Cancel, Events, ParseError, describe};
use crate::ops::client;
use crate::ops::{self, Context};
use crate::project::{self, Config};
use crate::store::WriteTracker;

/// Builds, proves and publishes nightly Python wheels and native library archives.
#[derive(Parser)]
#[command(
    name = "nightwheel",
    version,
    after_help = "Exit codes: 0, all done; 1, something failed, and what could be done was done; 2, bad usage, config or input, and nothing was touched."
)]
struct Cli {
    /// The config file. Default: the nearest publish.toml, from the working folder upwards
    #[arg(long, global = true, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print nothing unless something fails
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print the builds' output
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Build, prove, test and publish a night. Run again, it does only what is missing or failed
    Publish(publish::Args),
    /// Prove and publish wheels and archives that were built elsewhere
    Upload(upload::Args),
    /// Build, prove and test into a folder, with no store
    Build(build::Args),
    /// Publish on the schedule
    Daemon(daemon::Args),
    /// Say what a wheel, archive, folder or binary really needs
    Inspect(inspect::Args),
    /// List a night's jobs, and why each will run
    Plan(plan::Args),
    /// Write a config and a recipe
    Init(init::Args),
    /// Try the config, the recipes and their repositories, the runners and the store
    Check,
    /// Show each platform's last good night
    Status(status::Args),
    /// Print a job's log
    Logs(logs::Args),
    /// Show what changed between two nights
    Diff(diff::Args),
    /// Download the file that fits this machine
    Download(download::Args),
    /// Find the first night on which a command fails
    Bisect(bisect::Args),
    /// Serve a channel over HTTP
    Serve(serve::Args),
    /// Check a channel's records, files, pages and links
    Verify(verify::Args),
    /// Rebuild a ledger that is lost, old or broken, from the records in the store
    Recover(recover::Args),
    /// Apply the config's page settings to the channel, and show the channel's settings
    Settings(settings::Args),
    /// Stop expecting jobs that no longer run. Their files stay
    Retire(retire::Args),
    /// Remove old nights, and what interrupted runs left
    Prune(prune::Args),
    /// Pin a night, so that it is never pruned
    Keep(keep::Args),
    /// Withdraw files from installers, except those that pin them
    Yank(yank::Args),
    /// Print shell completions, the man page, a JSON Schema or a reference page
    Generate(generate::Args),
}

/// Why a command stopped, and its exit code.
struct Stop {
    message: String,
    code: u8,
}

impl Stop {
    fn usage(what: impl std::fmt::Display, hint: &str) -> Self {
        Self {
            message: format!("{what}\n\nhint: {hint}"),
            code: 2,
        }
    }
}

macro_rules! stop_from {
    ($($error:ty: $is_usage:expr,)*) => {$(
        impl From<$error> for Stop {
            fn from(error: $error) -> Self {
                let is_usage: fn(&$error) -> bool = $is_usage;
                Self { message: describe(&error), code: 1 + u8::from(is_usage(&error)) }
            }
        }
    )*};
}

stop_from! {
    ParseError: |_| true,
    project::Error: |_| true,
    crate::ops::daemon::Error: |_| true,
    ops::Error: ops::Error::is_usage,
    channel::Error: channel::Error::is_setup,
    client::Error: |error| matches!(error, client::Error::Choice { .. }) || matches!(error, client::Error::Channel(inner) if inner.is_setup()),
}

impl From<crate::store::Error> for Stop {
    fn from(error: crate::store::Error) -> Self {
        channel::Error::from(error).into()
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self {
            message: error.to_string(),
            code: 1,
        }
    }
}

/// A command gives false if something failed that it has already reported.
type Done = Result<bool, Stop>;

struct Session {
    config: Option<PathBuf>,
    out: Output,
    events: Events,
    cancel: Cancel,
    signals: shutdown::Signals,
    writes: WriteTracker,
}

impl Session {
    fn config(&self) -> Result<Config, Stop> {
        Ok(Config::find(self.config.as_deref())?)
    }

    fn context(&self) -> Result<Context, Stop> {
        let context = Context::new(self.config()?, self.events.clone(), self.cancel.clone())?;
        Ok(Context {
            channel: context.channel.with_layer(self.writes.clone()),
            ..context
        })
    }

    /// The context of a command that changes the channel and publishes no file.
    fn writer(&self) -> Result<Context, Stop> {
        let context = self.context()?;
        context.check_settings(&context.channel.snapshot()?.ledger, std::iter::empty())?;
        Ok(context)
    }
}

pub fn main() -> ExitCode {
    let Cli {
        config,
        json,
        quiet,
        verbose,
        command,
    } = Cli::parse();
    let (events, cancel) = (progress::start(quiet, verbose), Cancel::default());
    let session = Session {
        config,
        out: Output {
            json,
            quiet,
            verbose,
            events: events.clone(),
            failed: false.into(),
        },
        signals: shutdown::Signals::new(&cancel, &events),
        events,
        cancel,
        writes: WriteTracker::default(),
    };
    if let Err(error) = session.signals.handle_if_init() {
        session
            .events
            .warn(format!("cannot handle signals: {error}"));
    }
    let done = match command {
        Command::Publish(args) => publish::run(&session, &args),
        Command::Upload(args) => upload::run(&session, args),
        Command::Build(args) => build::run(&session, &args),
        Command::Daemon(args) => daemon::run(&session, &args),
        Command::Inspect(args) => inspect::run(&session, &args),
        Command::Plan(args) => plan::run(&session, &args),
        Command::Init(args) => init::run(&session, &args),
        Command::Check => check::run(&session),
        Command::Status(args) => status::run(&session, &args),
        Command::Logs(args) => logs::run(&session, &args),
        Command::Diff(args) => diff::run(&session, &args),
        Command::Download(args) => download::run(&session, &args),
        Command::Bisect(args) => bisect::run(&session, &args),
        Command::Serve(args) => serve::run(&session, &args),
        Command::Verify(args) => verify::run(&session, &args),
        Command::Recover(args) => recover::run(&session, &args),
        Command::Settings(args) => settings::run(&session, &args),
        Command::Retire(args) => retire::run(&session, &args),
        Command::Prune(args) => prune::run(&session, &args),
        Command::Keep(args) => keep::run(&session, &args),
        Command::Yank(args) => yank::run(&session, &args),
        Command::Generate(args) => generate::run(&session, &args),
    };
    if let Err(stop) = &done {
        session.events.error(&stop.message);
    }
    session.events.flush();
    ExitCode::from(match done {
        Ok(ok) => u8::from(!ok || session.out.failed.into_inner()),
        // Exit code 2 promises that nothing was touched.
        Err(_) if session.writes.has_written() => 1,
        Err(stop) => stop.code,
    })
}
