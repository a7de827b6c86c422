//! `nightwheel bundle`

use std::path::PathBuf;

use nightwheel_ops::{self as ops, BundleRequest, BundledFile};
use serde_json::json;

use crate::cli::options;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Wheels, archives or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where to put the copies
    #[arg(long, value_name = "DIR", default_value = "wheelhouse")]
    out: PathBuf,
    #[command(flatten)]
    bundling: options::Bundling,
    #[command(flatten)]
    requirements: options::Requirements,
}

pub(crate) fn run(session: &Session, args: Args) -> CommandResult {
    let request = BundleRequest {
        paths: args.paths,
        options: args.bundling.with_libraries(true),
        expected: args.requirements.expected(),
        out: args.out,
    };
    // The output folder must not be left with unfinished files.
    session.signals.stop_gracefully()?;
    let files = ops::bundle(&request, &session.events, &session.cancel)?;
    session.out.outcome(&json!({ "files": files }), true, || {
        files.iter().flat_map(lines).collect()
    });
    Ok(Exit::Success)
}

fn lines(file: &BundledFile) -> Vec<String> {
    let mut lines = vec![file.path.display().to_string()];
    lines.extend(
        file.bundled
            .iter()
            .map(|it| format!("  bundled  {} from {}", it.member, it.origin)),
    );
    lines.extend(
        file.outside
            .iter()
            .map(|library| format!("  outside  {library}")),
    );
    lines.extend(file.symbols.iter().map(|key| format!("  symbols  {key}")));
    lines
}
