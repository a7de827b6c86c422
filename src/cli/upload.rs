use std::path::PathBuf;

use super::output::table;
use super::{Done, Session, options};
use crate::model::{Bump, ByteSize, Name, Revision, Version, parse_version};
use crate::ops::{self, Upload};
use crate::package::Stamp;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Wheels, archives or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    date: options::Date,
    /// Publish under the files' own versions, and not the night's
    #[arg(long, conflicts_with = "bump")]
    keep_version: bool,
    /// Raise a part of the version, so that the nightly sorts above that release
    #[arg(long, value_enum, default_value = "none")]
    bump: Bump,
    /// The commit that the files were built from
    #[arg(long, value_name = "SHA")]
    commit: Option<Revision>,
    /// Publish different bytes under the next build number
    #[arg(long)]
    force: bool,
    /// The name of an archive or folder, if its own does not say
    #[arg(long)]
    name: Option<Name>,
    /// The version of an archive or folder, if its name does not say
    #[arg(long, value_parser = parse_version)]
    version: Option<Version>,
    #[command(flatten)]
    requirements: options::Requirements,
}

pub(super) fn run(session: &Session, args: Args) -> Done {
    let context = session.context()?;
    let night = args.date.night(&context.config)?;
    let stamp = Stamp {
        night,
        commit: args.commit,
        base: None,
        bump: args.bump,
        keep_version: args.keep_version,
        expected: args.requirements.expected(),
    };
    let files = ops::upload(
        &context,
        &Upload {
            paths: args.paths,
            stamp,
            name: args.name,
            version: args.version,
            force: args.force,
        },
    )?;
    session.out.result(
        &serde_json::json!({ "date": night, "files": files }),
        true,
        || {
            let outcome = |file: &ops::Uploaded| {
                if file.new {
                    "published".into()
                } else {
                    format!("already published on {}", file.date)
                }
            };
            table(
                ["file", "size", "outcome"],
                files.iter().map(|file| {
                    [
                        file.name.to_string(),
                        ByteSize(file.size).to_string(),
                        outcome(file),
                    ]
                }),
            )
        },
    );
    Ok(true)
}
