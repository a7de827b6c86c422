//! The diagnostic log: `tracing` spans for the night, each job and each store request.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

const OWN_TARGET: &str = "nightwheel";

/// Starts the log on standard error, if `RUST_LOG` or `-vv` asks for it.
/// Returns whether nightwheel's own lines are on.
pub(super) fn start(very_verbose: bool) -> bool {
    let mut targets = parse(&std::env::var("RUST_LOG").unwrap_or_default());
    if very_verbose {
        targets = targets.with_target(OWN_TARGET, Level::DEBUG);
    }
    if targets.iter().next().is_none() {
        return false;
    }
    let is_on = targets.would_enable(OWN_TARGET, &Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let started = tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .try_init();
    started.is_ok() && is_on
}

/// Reads `RUST_LOG`. A bare level applies to nightwheel alone: the logs of its libraries are not
/// masked, so each has to be asked for by name.
fn parse(rust_log: &str) -> Targets {
    // The variable may be meant for a program that a build runs, in a syntax that is not ours.
    let asked: Targets = match rust_log.parse() {
        Ok(asked) if !rust_log.is_empty() => asked,
        _ => return Targets::new(),
    };
    let own = asked.default_level().map(|level| (OWN_TARGET, level));
    own.into_iter().chain(&asked).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_level_does_not_reach_the_libraries() {
        let is_on = |rust_log, target| parse(rust_log).would_enable(target, &Level::DEBUG);
        assert!(is_on("debug", "nightwheel_store") && !is_on("debug", "aws_config"));
        assert!(
            is_on("aws_config=debug", "aws_config") && !is_on("aws_config=debug", "nightwheel")
        );
        assert!(!is_on("", "nightwheel"));
    }
}
