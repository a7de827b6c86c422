//! `nightwheel upload`

use std::num::NonZeroU32;
use std::path::PathBuf;

use nightwheel_core::{
    Bump, ByteSize, JobId, Name, ProjectName, Revision, UnknownField, Version, VersionFormat,
    parse_version,
};
use nightwheel_ops::{self as ops, NightResult, UploadReport, UploadRequest, UploadedFile};
use nightwheel_package::stamp::{Stamp, VersionFile};
use serde_json::json;

use crate::api::Error;
use crate::cli::options;
use crate::cli::report::night::preview_lines;
use crate::cli::report::text::{gaps, table};
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Args {
    /// Wheels, archives or folders
    #[arg(required_unless_present = "failed", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    date: options::Date,
    #[command(flatten)]
    expiry: options::Expiry,
    /// Publish under the files' own versions, and not under the night's. A date in a version decides its night
    #[arg(long, conflicts_with = "bump")]
    keep_version: bool,
    /// Raise this part of the version, so that the nightly sorts above the release that it follows
    #[arg(long, value_enum, default_value = "none")]
    bump: Bump,
    /// How the version is made from `{base}`, `{date}`, `{distance}` and `{commit}`. Default: `{base}.dev{date}`
    #[arg(long, value_name = "FORMAT", conflicts_with_all = ["keep_version", "failed"])]
    version_format: Option<VersionFormat>,
    /// The number of commits since the last tag, for `{distance}`
    #[arg(long, value_name = "N", requires = "version_format")]
    distance: Option<u64>,
    /// Write the night's version into this member too, such as the one that sets `__version__`. A pattern's group says where
    #[arg(long = "version-file", value_name = "PATH[=PATTERN]", conflicts_with_all = ["keep_version", "failed"])]
    version_files: Vec<VersionFile>,
    /// The commit that the files were built from
    #[arg(long, value_name = "SHA")]
    commit: Option<Revision>,
    /// If a name is taken by different bytes, publish under the next build number
    #[arg(long)]
    force: bool,
    /// Like `--force`, under a version that `pip install -U` moves to: the night's, with `+fix.N`
    #[arg(long, value_name = "N")]
    fix: Option<NonZeroU32>,
    /// A project that a later upload brings to this night, and that the channel has not seen yet
    #[arg(long = "sibling", value_name = "NAME")]
    siblings: Vec<ProjectName>,
    /// Show what would be published, under which names, and write nothing to the store
    #[arg(long)]
    dry_run: bool,
    /// Publish nothing, and record that this job failed. Its id is PROJECT-PLATFORM[-VARIANT], as `status` shows it
    #[arg(long, value_name = "JOB", conflicts_with_all = ["paths", "dry_run", "force", "fix", "siblings"])]
    failed: Option<JobId>,
    /// The failed job's log. It is published, with secrets masked
    #[arg(
        long,
        value_name = "FILE",
        requires = "failed",
        conflicts_with = "paths"
    )]
    log: Option<PathBuf>,
    /// The project name of an archive or folder whose own name does not say it
    #[arg(long)]
    name: Option<Name>,
    /// The version of an archive or folder whose own name does not say it
    #[arg(long, value_parser = parse_version)]
    version: Option<Version>,
    /// Copy in the libraries that the files need, as `nightwheel bundle` does
    #[arg(long)]
    bundle: bool,
    #[command(flatten)]
    bundling: options::Bundling,
    #[command(flatten)]
    requirements: options::Requirements,
}

pub(crate) fn run(session: &Session, args: Args) -> CommandResult {
    let context = session.open(
        &session.config()?,
        &session.chosen_track(),
        args.expiry.lifetime(),
    )?;
    let night = args.date.night(&context.config)?;
    if let Some(job) = &args.failed {
        ops::report_failure(&context, night, job, args.log.as_deref(), args.commit)?;
        let value = json!({ "date": night, "failed": job });
        session.out.outcome(&value, true, || {
            vec![format!("recorded that {job} failed on {night}")]
        });
        return Ok(Exit::Success);
    }
    // A night test is a process that has to be stopped in turn.
    if !context.config.file.test.is_empty() {
        session.signals.stop_gracefully()?;
    }

    let bundling = args.bundling.with_libraries(args.bundle);
    if !(bundling.search.is_empty() || bundling.libraries || bundling.symbols) {
        return Err(Error::usage(
            "`--search` does nothing by itself",
            "add `--bundle` or `--symbols`",
        ));
    }
    let scheme = args
        .version_format
        .unwrap_or_default()
        .with_source(args.distance, args.commit.as_ref());
    let request = UploadRequest {
        bundling,
        night_was_named: args.date.is_given(),
        paths: args.paths,
        stamp: Stamp {
            night,
            commit: args.commit,
            base: None,
            bump: args.bump,
            scheme: scheme.map_err(unknown_field)?,
            keep_version: args.keep_version,
            fix: args.fix,
            version_files: args.version_files,
            expected: args.requirements.expected(),
        },
        name: args.name,
        version: args.version,
        force: args.force,
        siblings: args.siblings,
        dry_run: args.dry_run,
    };
    let report = ops::upload(&context, &request)?;
    let ok =
        !report.nights.values().any(NightResult::has_failed_test) && !session.cancel.is_cancelled();
    session.out.outcome(&as_json(&report, &request), ok, || {
        let rows = report.files.iter().map(|file| row(file, &request));
        let mut lines = table(["file", "size", "outcome"], rows);
        for (night, status) in &report.nights {
            lines.extend(gaps(*night, &status.messages()));
        }
        lines.extend(report.preview.iter().flat_map(preview_lines));
        lines
    });
    Ok(Exit::success_if(ok))
}

fn unknown_field(field: UnknownField) -> Error {
    let hint = match field {
        UnknownField::Distance => {
            r#"add `--distance "$(git rev-list --count "$(git describe --tags --abbrev=0)"..HEAD)"`"#
        }
        UnknownField::Commit => r#"add `--commit "$(git rev-parse HEAD)"`"#,
    };
    Error::usage(field.to_string(), hint)
}

fn as_json(report: &UploadReport, request: &UploadRequest) -> serde_json::Value {
    let newest = report
        .nights
        .keys()
        .next_back()
        .unwrap_or(&request.stamp.night);
    let mut value = json!({ "date": newest, "files": report.files });
    let gaps: Vec<String> = report
        .nights
        .values()
        .flat_map(NightResult::messages)
        .collect();
    if !gaps.is_empty() {
        value["gaps"] = gaps.into();
    }
    if let Some(preview) = &report.preview {
        value["preview"] = json!(preview);
    }
    if request.dry_run {
        value["dry_run"] = true.into();
    }
    value
}

fn row(file: &UploadedFile, request: &UploadRequest) -> [String; 3] {
    let outcome = match (file.new, request.dry_run) {
        (false, _) => format!("already published on {}", file.date),
        (true, true) => format!("would be published on {}", file.date),
        (true, false) if file.date == request.stamp.night => "published".to_owned(),
        (true, false) => format!("published on {}", file.date),
    };
    [
        file.name.to_string(),
        ByteSize(file.size).to_string(),
        outcome,
    ]
}
