//! The command line. It parses arguments, calls `ops`, and is the only code that prints.

mod app;
mod commands;
mod github;
mod logging;
mod options;
mod output;
mod progress;
mod report;
mod session;
mod shutdown;
mod tracks;

pub use app::main;
