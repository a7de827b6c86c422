//! The diagnostic log: `tracing` spans for the night, each job and each store request.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Starts the log on standard error, if `RUST_LOG` or `-vv` asks for it. Returns whether it did.
pub(super) fn start(very_verbose: bool) -> bool {
    // The variable may be meant for a program that a build runs, in a syntax that is not ours.
    let from_variable = std::env::var("RUST_LOG")
        .ok()
        .filter(|text| !text.is_empty())
        .and_then(|text| text.parse::<Targets>().ok());
    let targets = match from_variable {
        targets if very_verbose => targets
            .unwrap_or_default()
            .with_target("nightwheel", Level::DEBUG),
        Some(targets) => targets,
        None => return false,
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .try_init()
        .is_ok()
}
