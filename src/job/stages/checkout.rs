//! Stage 1: gives the job its own copy of the source, its downloads and the files that it needs.

use std::path::{Path, PathBuf};

use crate::channel::Channel;
use crate::job::cache::download_files_of;
use crate::job::values::Checkout;
use crate::job::{JobError, PinnedSource};
use crate::model::{Cancel, Night, Variant, nightly_version};
use crate::planner::Job;
use crate::project::FetchSettings;
use crate::runners::{Value, Workspace};
use crate::source::fetch::fetch;

/// Where a job's inputs come from.
pub(in crate::job) struct Inputs<'a> {
    pub(in crate::job) source: &'a PinnedSource,
    /// The jobs whose files this one builds from.
    pub(in crate::job) needed: Vec<&'a Job>,
    /// The folder that caches downloads.
    pub(in crate::job) downloads: PathBuf,
    /// Has the needed files, and the mirror of the downloads.
    pub(in crate::job) channel: &'a Channel,
}

pub(in crate::job) fn checkout(
    job: &Job,
    night: Night,
    inputs: &Inputs,
    workspace: &Workspace,
    cancel: &Cancel,
) -> Result<Checkout, JobError> {
    let folder = workspace.source();
    if !workspace.resumed {
        let source = &inputs.source.source;
        source.copy_to(&folder, &job.settings.source, &job.recipe, cancel)?;
    }

    let variant = job.variant.as_ref();
    let mut variables = inputs.source.variables(&job.recipe, night);
    variables.set_text("PLATFORM", job.platform);
    variables.set_text("VARIANT", variant.map_or("", Variant::as_str));
    variables.set_text("NIGHTLY_JOB", &job.id);
    if let Some(base) = &job.settings.version {
        let version = nightly_version(base, job.settings.bump, night, variant);
        variables.set_text("NIGHTLY_VERSION", version);
    }
    variables.set_cell(&job.cell);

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
    Ok(Checkout { folder, variables })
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
        download_files_of(inputs.channel, needed, night, &own_folder, cancel)?;
    }
    Ok(())
}
