//! Finds the version of a recipe's jobs in its pinned source.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use nightwheel_build::config::{RecipeSettings, VersionSource};
use nightwheel_build::job::PinnedSource;
use nightwheel_build::plan::{Job, SameVersion};
use nightwheel_build::runners::Environment;
use nightwheel_build::source::{self, SourceTree};
use nightwheel_core::process::{self, Limit};
use nightwheel_core::{
    JobId, Name, Night, ParseError, UnknownField, Version, VersionScheme, parse_version,
};

use crate::context::Context;

const COMMAND_TIMEOUT: Duration = Duration::from_mins(5);

/// Why a recipe's `version` finds none.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum VersionError {
    #[error("no tag that matches `{0}` and holds a version comes before this commit")]
    #[diagnostic(help(
        "push one, and fetch the tags if the repository is a shallow clone; or take `version` from a `file`"
    ))]
    NoTag(String),
    #[error("the source has no file `{0}`")]
    #[diagnostic(help("correct `version.file`; its path is from the top of the source"))]
    NoFile(String),
    #[error("`{pattern}` matches nothing in `{path}`")]
    #[diagnostic(help("correct `version.pattern`"))]
    NoMatch { pattern: String, path: String },
    #[error("`version.command` {0}")]
    #[diagnostic(help(
        "it runs in a copy of the source, and must print the version as its last line"
    ))]
    Command(String),
    #[error(
        "`version.command` would run a preview's code on this machine, although its build runs apart from it"
    )]
    #[diagnostic(help("take `version` from a `tag` or a `file`"))]
    CommandOutsideBuild,
    #[error("{0}")]
    #[diagnostic(help("that is what the recipe's `version` finds in the source"))]
    NotAVersion(#[from] ParseError),
    #[error(transparent)]
    #[diagnostic(help("correct `version_format` in the recipe"))]
    Format(#[from] UnknownField),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Source(#[from] source::Error),
}

/// Returns the version of each of the jobs whose recipe says where to find it.
pub(crate) fn find_versions<'a>(
    context: &Context,
    jobs: impl Iterator<Item = &'a Job>,
    source: &SourceTree,
) -> Result<BTreeMap<JobId, Version>, VersionError> {
    // Only an override makes one job's version differ from another's.
    let mut found: Vec<(&Arc<RecipeSettings>, Version)> = Vec::new();
    let mut versions = BTreeMap::new();
    for job in jobs {
        let Some(place) = job.settings.version_source() else {
            continue;
        };
        let known = found.iter().find(|(it, _)| Arc::ptr_eq(it, &job.settings));
        let version = match known {
            Some((_, version)) => version.clone(),
            None => find(context, job, place, source)?,
        };
        found.push((&job.settings, version.clone()));
        versions.insert(job.id.clone(), version);
    }
    Ok(versions)
}

/// Returns each job's format, with the values that it takes from the source.
pub(crate) fn find_schemes<'a>(
    jobs: impl Iterator<Item = &'a Job>,
    source: &SourceTree,
) -> Result<BTreeMap<JobId, VersionScheme>, VersionError> {
    let mut distances = BTreeMap::new();
    let mut schemes = BTreeMap::new();
    for job in jobs {
        let format = &job.settings.version_format;
        let distance = match job.settings.version_source() {
            Some(VersionSource::Tag(glob)) if format.has_distance() => {
                match distances.entry(glob) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(slot) => *slot.insert(source.distance(glob)?),
                }
            }
            _ => None,
        };
        schemes.insert(
            job.id.clone(),
            format.with_source(distance, Some(&source.revision))?,
        );
    }
    Ok(schemes)
}

/// Returns those of the `rivals` that get the same version on `night`. A version that only the build tells is not compared.
pub(crate) fn collisions(
    rivals: &[[&Job; 2]],
    sources: &BTreeMap<Name, PinnedSource>,
    night: Night,
) -> BTreeMap<JobId, Arc<SameVersion>> {
    let version_of = |job: &Job| {
        let source = sources.get(&job.recipe.name)?;
        let (base, bump) = (source.version_of(job)?, job.settings.bump);
        let scheme = source.scheme_of(job);
        Some(scheme.version(base, bump, night, job.variant.as_ref()))
    };
    let mut collisions = BTreeMap::new();
    for pair in rivals {
        if let [Some(version), Some(other)] = pair.map(version_of)
            && version == other
        {
            let jobs = pair.map(|job| job.id.clone());
            let collision = Arc::new(SameVersion { jobs, version });
            collisions.extend(pair.map(|job| (job.id.clone(), collision.clone())));
        }
    }
    collisions
}

fn find(
    context: &Context,
    job: &Job,
    place: &VersionSource,
    source: &SourceTree,
) -> Result<Version, VersionError> {
    let text = match place {
        VersionSource::Tag(glob) => {
            return source
                .last_tag(glob)?
                .ok_or_else(|| VersionError::NoTag(glob.clone()));
        }
        VersionSource::File { path, pattern } => {
            let contents = source.read(path.as_str())?;
            let contents = contents.ok_or_else(|| VersionError::NoFile(path.to_string()))?;
            match pattern {
                None => contents,
                Some(pattern) => {
                    pattern
                        .find(contents.as_bytes())
                        .ok_or_else(|| VersionError::NoMatch {
                            pattern: pattern.to_string(),
                            path: path.to_string(),
                        })?
                }
            }
        }
        VersionSource::Command(line) => run_command(context, job, line, source)?,
    };
    let shown: String = text.trim().chars().take(200).collect();
    Ok(parse_version(&context.secrets.mask_output(&shown))?)
}

/// Returns the last line that the command prints.
fn run_command(
    context: &Context,
    job: &Job,
    line: &str,
    source: &SourceTree,
) -> Result<String, VersionError> {
    let config = &context.config;
    if config.is_preview() && !job.may_build_on_this_machine(&config.file) {
        return Err(VersionError::CommandOutsideBuild);
    }
    let scratch = config.work.scratch().map_err(source::Error::from)?;
    let folder = scratch.path().join("source");
    source.copy_to(&folder, &job.settings.source, &job.recipe, &context.cancel)?;
    let mut command = Environment::of(config)
        .command_in_source(line)
        .map_err(source::Error::from)?;
    command
        .current_dir(&folder)
        .env("RECIPE_DIR", &job.recipe.folder);
    let printed = process::capture(command, &Limit::new(COMMAND_TIMEOUT, &context.cancel))
        .map_err(|error| VersionError::Command(format!("cannot be run: {error}")))?;
    if !printed.exit.is_success() {
        let stderr = context.secrets.mask_output(&printed.stderr);
        return Err(VersionError::Command(format!("{}: {stderr}", printed.exit)));
    }
    let last_line = printed.stdout.trim_end().lines().next_back();
    Ok(last_line.unwrap_or_default().to_owned())
}
