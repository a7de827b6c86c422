//! Stage 1: gives the job its own copy of the source, its downloads and the files that it needs.

use std::path::{Path, PathBuf};

use nightwheel_channel::Channel;
use nightwheel_core::{Cancel, Night, Variant, Version};
use nightwheel_package::stamp::VersionFile;

use crate::config::FetchSettings;
use crate::job::cache::download_files_of;
use crate::job::values::Checkout;
use crate::job::{JobError, PinnedSource, Staging};
use crate::plan::Job;
use crate::runners::{Value, Workspace};
use crate::source::download::fetch;

/// Where a job's inputs come from.
pub(crate) struct Inputs<'a> {
    pub source: &'a PinnedSource,
    /// The version that the job's files will get, if that is known before the build.
    pub version: Option<Version>,
    /// The jobs whose files this one builds from.
    pub needed: Vec<&'a Job>,
    /// The folder that caches downloads.
    pub downloads: PathBuf,
    /// Has the needed files, and the download cache.
    pub channel: &'a Channel,
    /// Has those of the needed files that are not published.
    pub staging: &'a Staging,
}

pub(crate) fn checkout(
    job: &Job,
    night: Night,
    inputs: &Inputs,
    workspace: &Workspace,
    cancel: &Cancel,
) -> Result<Checkout, JobError> {
    let folder = workspace.source();
    if !workspace.resumed && !workspace.has_build {
        let source = &inputs.source.source;
        source.copy_to(&folder, &job.settings.source, &job.recipe, cancel)?;
        for file in &job.settings.version_file {
            stamp_version_file(&folder, file, inputs.version.as_ref())?;
        }
    }

    let variant = job.variant.as_ref();
    let mut variables = inputs.source.variables(&job.recipe, night);
    variables.set_text("PLATFORM", job.platform);
    variables.set_text("VARIANT", variant.map_or("", Variant::as_str));
    variables.set_text("NIGHTLY_JOB", &job.id);
    if let Some(version) = &inputs.version {
        variables.set_text("NIGHTLY_VERSION", version);
    }
    variables.set_cell(&job.cell);
    variables.set_msvc(job);

    for settings in job.fetches() {
        let name = settings.name.as_str().to_ascii_uppercase();
        let variable = format!("FETCH_{}", name.replace(['-', '.'], "_"));
        variables.set(&variable, Value::Input(download(settings, inputs, cancel)?));
    }
    if !job.needs.is_empty() {
        let needs_folder = workspace.root.join("needs");
        download_needed_files(inputs, night, &needs_folder, cancel)?;
        variables.set("NEEDS_DIR", Value::Input(needs_folder));
    }
    Ok(Checkout {
        folder,
        variables,
        version: inputs.version.clone(),
    })
}

/// Writes `version` into a file of the checkout. With no version yet, packaging rewrites the file,
/// and this only checks that it can.
fn stamp_version_file(
    source: &Path,
    file: &VersionFile,
    version: Option<&Version>,
) -> Result<(), JobError> {
    let path = source.join(file.path.as_str());
    // A link could lead out of the job's own copy.
    let is_inside = |real: PathBuf| {
        source
            .canonicalize()
            .is_ok_and(|root| real.starts_with(root))
    };
    if !path.is_file() || !path.canonicalize().is_ok_and(is_inside) {
        return Err(JobError::NoVersionFile(file.path.clone()));
    }
    let bytes = fs_err::read(&path)?;
    let Some(stamped) = file.with_version(&bytes, version.unwrap_or(&Version::new([0]))) else {
        let path = file.path.clone();
        return Err(match &file.pattern {
            Some(pattern) => JobError::NoVersionInFile {
                path,
                pattern: pattern.to_string(),
            },
            None => JobError::NoKnownVersionInFile(path),
        });
    };
    if version.is_some() {
        fs_err::write(path, stamped)?;
    }
    Ok(())
}

fn download(
    settings: &FetchSettings,
    inputs: &Inputs,
    cancel: &Cancel,
) -> Result<PathBuf, JobError> {
    let settings = settings.clone();
    let cache = inputs.downloads.clone();
    let store = inputs.channel.store.clone();
    let own_cancel = cancel.clone();
    // This runs on a thread of its own, so that a silent server cannot hold up a run that has to stop.
    let result = cancel.race(move || fetch(&settings, &cache, &*store, &own_cancel));
    Ok(result.ok_or(JobError::Cancelled)??)
}

/// Puts each needed job's files in `folder/RECIPE`.
fn download_needed_files(
    inputs: &Inputs,
    night: Night,
    folder: &Path,
    cancel: &Cancel,
) -> Result<(), JobError> {
    fs_err::create_dir_all(folder)?;
    for needed in inputs.needed.iter().filter(|job| job.has_outputs()) {
        let own_folder = folder.join(needed.recipe.name.as_str());
        download_files_of(
            inputs.channel,
            inputs.staging,
            needed,
            night,
            &own_folder,
            cancel,
        )?;
    }
    Ok(())
}
