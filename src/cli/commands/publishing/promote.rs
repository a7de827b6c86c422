//! `nightwheel promote`

use std::path::PathBuf;

use nightwheel_core::{ByteSize, Name, Night, Pattern, Variant};
use nightwheel_ops::{self as ops, Destination, PromoteRequest, PromotedFile, VersionChoice};
use nightwheel_package::stamp::VersionFile;
use serde_json::json;

use crate::cli::report::text::table;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The night to release
    date: String,
    /// The release's version. Give PROJECT=V for a project that has another
    #[arg(long = "version", value_name = "[PROJECT=]V", required = true)]
    versions: Vec<VersionChoice>,
    /// Take only the projects that match
    #[arg(long = "project", value_name = "GLOB")]
    projects: Vec<Pattern>,
    /// Take only the files of this recipe, as where a night has two version lines
    #[arg(long = "recipe", value_name = "NAME")]
    recipes: Vec<Name>,
    /// Take only this variant, and the files that have none
    #[arg(long)]
    variant: Option<Variant>,
    /// Leave the variant out of the versions, as PyPI requires
    #[arg(long)]
    no_local: bool,
    /// Write the files into this folder
    #[arg(
        long,
        value_name = "DIR",
        required_unless_present = "to",
        conflicts_with = "to"
    )]
    out: Option<PathBuf>,
    /// Publish the files in another channel: a folder, or `s3://bucket/prefix`
    #[arg(long, value_name = "STORE")]
    to: Option<String>,
    /// Release the night even if it is incomplete, yanked, untested or of mixed commits
    #[arg(long)]
    force: bool,
    /// Write the release's version into this member too, because it holds the package's own. A pattern's group says where
    #[arg(long = "version-file", value_name = "PATH[=PATTERN]")]
    version_files: Vec<VersionFile>,
    /// Release a file even if its `__version__`, a `.pc` file or a CMake version file may state another version
    #[arg(long)]
    allow_version_mismatch: bool,
}

pub(crate) fn run(session: &Session, args: Args) -> CommandResult {
    let context = session.maintenance_context()?;
    let request = PromoteRequest {
        night: Night::resolve(&args.date, context.today())?,
        versions: args.versions,
        projects: args.projects,
        recipes: args.recipes,
        variant: args.variant,
        no_local: args.no_local,
        force: args.force,
        version_files: args.version_files,
        allow_version_mismatch: args.allow_version_mismatch,
        destination: match args.to {
            Some(address) => Destination::Channel(address),
            None => Destination::Folder(args.out.unwrap_or_default()),
        },
    };
    let files = ops::promote(&context, &request)?;
    session
        .events
        .note(format!("{} is kept from now on", request.night));
    let row = |file: &PromotedFile| {
        [
            file.name.to_string(),
            ByteSize(file.size).to_string(),
            file.nightly.to_string(),
        ]
    };
    let value = json!({ "date": request.night, "files": files });
    session.out.outcome(&value, true, || {
        table(["file", "size", "from"], files.iter().map(row))
    });
    Ok(Exit::Success)
}
