//! The program's entry point: the list of commands, the global options, and the exit code.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use nightwheel_core::TrackName;

use super::commands::maintaining::{keep, prune, recover, remove, retire, settings, verify, yank};
use super::commands::packages::{bundle, inspect};
use super::commands::publishing::{build, check, daemon, import, plan, promote, publish, upload};
use super::commands::reading::{bisect, diff, download, logs, serve, status};
use super::commands::{generate, init};
use super::output::Output;
use super::session::{CommandResult, Exit, Session};
use super::{logging, progress};
use crate::api::Error;

/// Builds, proves and publishes nightly Python wheels and native library archives.
#[derive(Parser)]
#[command(
    name = "nightwheel",
    version,
    after_help = "Exit codes: 0, everything was done; 1, something failed, and the rest was done; \
                  2, the usage, the config or an input is wrong, and nothing was changed."
)]
struct Cli {
    /// The config file. Default: the nearest publish.toml, from the working folder upwards
    #[arg(long, global = true, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Act on this track alone. `main` is the main channel
    #[arg(long, global = true, value_name = "NAME")]
    track: Option<TrackName>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print nothing unless something fails
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print the builds' output. Given twice, also trace each job and store request
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Build, audit, test and publish a night. A second run does only what is missing or failed
    Publish(publish::Args),
    /// Audit and publish wheels and archives that were built elsewhere
    Upload(upload::Args),
    /// Adopt the files of another index, folder, bucket or channel, byte for byte
    Import(import::Args),
    /// Give a night's files a release's version, without building
    Promote(promote::Args),
    /// Build, audit and test into a folder, without touching the store
    Build(build::Args),
    /// Keep running, and publish each night on the schedule
    Daemon(daemon::Args),
    /// Say what a wheel, archive, folder or binary really needs
    Inspect(inspect::Args),
    /// Write a copy of a wheel, archive or folder that holds the libraries which it needs
    Bundle(bundle::Args),
    /// List a night's jobs, and why each will or will not run
    Plan(plan::Args),
    /// Write a config and a recipe for the project in a folder
    Init(init::Args),
    /// Try the config, the recipes and their repositories, the runners and the store
    Check,
    /// Show each job's last good night
    Status(status::Args),
    /// Print a job's log
    Logs(logs::Args),
    /// Show what changed between two nights or two commits
    Diff(diff::Args),
    /// Download the file that fits this machine
    Download(download::Args),
    /// Find the first night or commit on which a command fails
    Bisect(bisect::Args),
    /// Serve a channel over HTTP
    Serve(serve::Args),
    /// Check a channel's records, files, pages and links
    Verify(verify::Args),
    /// Rebuild a ledger that is lost, old or broken, from the records in the store
    Recover(recover::Args),
    /// Apply the config's page settings to the channel, and show the channel's settings
    Settings(settings::Args),
    /// Stop expecting jobs that no longer run, or whose files are withdrawn. Their files stay
    Retire(retire::Args),
    /// Remove expired nights and previews, and whatever interrupted runs left behind
    Prune(prune::Args),
    /// Keep a night, so that it is never pruned
    Keep(keep::Args),
    /// Mark files as withdrawn. Installers then take one only if its exact version is asked for
    Yank(yank::Args),
    /// Delete files, their copies on other nights, or a job's logs at once, as after a leak
    Remove(remove::Args),
    /// Print shell completions, the man page, a JSON Schema or a reference page
    Generate(generate::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let is_tracing = logging::start(cli.verbose > 1);
    let verbose = cli.verbose > 0;
    let events = progress::start(progress::Options {
        quiet: cli.quiet,
        verbose,
        // Trace lines would tear through progress bars.
        allow_bars: !is_tracing,
    });
    let json = cli.json || matches!(&cli.command, Command::Plan(args) if args.wants_json());
    let out = Output::new(json, cli.quiet, verbose, events.clone());
    let session = Session::start(cli.config, cli.track, out, events);

    let exit = run(&session, cli.command)
        .unwrap_or_else(|error| session.report(&error, session.track.as_ref()));
    let code = match exit {
        Exit::Success if !session.out.has_failed() => 0,
        // Exit code 2 promises that nothing was changed.
        Exit::Refused if !session.has_written() => 2,
        _ => 1,
    };
    session.events.flush();
    nightwheel_store::close_connections();
    ExitCode::from(code)
}

fn run(session: &Session, command: Command) -> CommandResult {
    if session.track.is_some()
        && matches!(
            command,
            Command::Inspect(_) | Command::Bundle(_) | Command::Init(_) | Command::Generate(_)
        )
    {
        return Err(Error::usage(
            "this command has no use for a track",
            "leave `--track` out",
        ));
    }
    match command {
        Command::Publish(args) => publish::run(session, &args),
        Command::Upload(args) => upload::run(session, args),
        Command::Import(args) => import::run(session, args),
        Command::Promote(args) => promote::run(session, args),
        Command::Build(args) => build::run(session, &args),
        Command::Daemon(args) => daemon::run(session, &args),
        Command::Inspect(args) => inspect::run(session, &args),
        Command::Bundle(args) => bundle::run(session, args),
        Command::Plan(args) => plan::run(session, &args),
        Command::Init(args) => init::run(session, &args),
        Command::Check => check::run(session),
        Command::Status(args) => status::run(session, &args),
        Command::Logs(args) => logs::run(session, &args),
        Command::Diff(args) => diff::run(session, &args),
        Command::Download(args) => download::run(session, &args),
        Command::Bisect(args) => bisect::run(session, &args),
        Command::Serve(args) => serve::run(session, &args),
        Command::Verify(args) => verify::run(session, &args),
        Command::Recover(args) => recover::run(session, &args),
        Command::Settings(args) => settings::run(session, &args),
        Command::Retire(args) => retire::run(session, &args),
        Command::Prune(args) => prune::run(session, &args),
        Command::Keep(args) => keep::run(session, &args),
        Command::Yank(args) => yank::run(session, &args),
        Command::Remove(args) => remove::run(session, &args),
        Command::Generate(args) => generate::run(session, &args, Cli::command()),
    }
}
