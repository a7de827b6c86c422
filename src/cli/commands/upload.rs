//! `nightwheel upload`

use std::path::PathBuf;

use serde_json::json;

use crate::cli::options;
use crate::cli::report::text::table;
use crate::cli::session::{CommandResult, Exit, Session};
use crate::model::{Bump, ByteSize, Name, Revision, Version, parse_version};
use crate::ops::{self, UploadRequest, UploadedFile};
use crate::package::Stamp;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Wheels, archives or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    date: options::Date,
    /// Publish under the files' own versions, and not under the night's
    #[arg(long, conflicts_with = "bump")]
    keep_version: bool,
    /// Raise this part of the version, so that the nightly sorts above the release that it follows
    #[arg(long, value_enum, default_value = "none")]
    bump: Bump,
    /// The commit that the files were built from
    #[arg(long, value_name = "SHA")]
    commit: Option<Revision>,
    /// If a name is taken by different bytes, publish under the next build number
    #[arg(long)]
    force: bool,
    /// The project name of an archive or folder whose own name does not say it
    #[arg(long)]
    name: Option<Name>,
    /// The version of an archive or folder whose own name does not say it
    #[arg(long, value_parser = parse_version)]
    version: Option<Version>,
    #[command(flatten)]
    requirements: options::Requirements,
}

pub(in crate::cli) fn run(session: &Session, args: Args) -> CommandResult {
    let context = session.context()?;
    let night = args.date.night(&context.config)?;
    let request = UploadRequest {
        paths: args.paths,
        stamp: Stamp {
            night,
            commit: args.commit,
            base: None,
            bump: args.bump,
            keep_version: args.keep_version,
            expected: args.requirements.expected(),
        },
        name: args.name,
        version: args.version,
        force: args.force,
    };
    let files = ops::upload(&context, &request)?;
    let value = json!({ "date": night, "files": files });
    session.out.outcome(&value, true, || {
        table(["file", "size", "outcome"], files.iter().map(row))
    });
    Ok(Exit::Success)
}

fn row(file: &UploadedFile) -> [String; 3] {
    let outcome = if file.new {
        "published".to_owned()
    } else {
        format!("already published on {}", file.date)
    };
    [
        file.name.to_string(),
        ByteSize(file.size).to_string(),
        outcome,
    ]
}
