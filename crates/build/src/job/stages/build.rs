//! Stage 2: runs the recipe's build and `repair` steps, and finds what they made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nightwheel_core::{FileName, archive_stem};
use nightwheel_package::archive::name_in;
use nightwheel_package::{Inside, PathPattern};

use crate::config::{Steps, WheelSettings};
use crate::job::JobError;
use crate::job::steps::executor::{Commands, Executor};
use crate::job::steps::tools::PIP_LOG;
use crate::job::values::{ArchiveOutput, BuildOutputs, Checkout, WheelOutput};
use crate::plan::Job;
use crate::runners::{TaskOutput, Value, remove_tree};

/// Starts the names of the folders that nightwheel itself makes in the source.
const OWN_FOLDER_PREFIX: &str = ".nightwheel-";

/// The variables that tell a build back end its version: those of `setuptools_scm`, which `hatch-vcs` and
/// `scikit-build-core` use too, and those of PDM, pbr and the plugins for Poetry and uv.
const VERSION_VARIABLES: [&str; 6] = [
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "VCS_VERSIONING_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "PBR_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
];

pub(crate) fn run_steps(
    job: &Job,
    checkout: &Checkout,
    executor: &Executor,
) -> Result<(), JobError> {
    // Tests do not get these, because they would also apply to whatever pip builds for them.
    let mut variables = checkout.variables.clone();
    if let Some(version) = &checkout.version {
        let is_set_by_recipe = |name: &&str| {
            job.settings
                .build
                .env
                .keys()
                .any(|it| it.to_string() == *name)
        };
        for name in VERSION_VARIABLES
            .into_iter()
            .filter(|it| !is_set_by_recipe(it))
        {
            variables.set_text(name, version);
        }
    }
    if std::env::var_os("PIP_LOG").is_none() {
        variables.set("PIP_LOG", Value::InSource(PIP_LOG.to_owned()));
    }
    executor.run(&Commands {
        outputs: expected_outputs(job),
        ..Commands::new("build", job.settings.build.steps(), variables)
    })
}

/// Finds what the steps have made, and repairs the wheels.
pub(crate) fn outputs<'a>(
    job: &'a Job,
    checkout: &Checkout,
    executor: &Executor,
) -> Result<BuildOutputs<'a>, JobError> {
    let source = &checkout.folder;
    let mut wheels = Vec::new();
    for (table, settings) in job.wheels().enumerate() {
        if settings.is_from_folders() {
            for folder in wheel_folders(settings) {
                existing_folder(source, folder)?;
            }
            wheels.push((WheelOutput::Folders(settings), settings.portability()));
            continue;
        }
        let built = find_files(
            source,
            &settings.files,
            FileName::is_wheel_name,
            JobError::NoWheel,
        )?;
        let paths = if settings.repair.is_empty() {
            built.iter().map(|name| source.join(name)).collect()
        } else {
            let steps = Steps {
                run: settings.repair.to_vec(),
                ..job.settings.build.steps()
            };
            repair(table, &steps, built, checkout, executor)?
        };
        wheels.extend(
            paths
                .into_iter()
                .map(|path| (WheelOutput::File(path), settings.portability())),
        );
    }

    let mut archives = Vec::new();
    for (name, settings) in job.archives() {
        let folder = existing_folder(source, &settings.dir)?;
        archives.push(ArchiveOutput {
            name,
            settings,
            portability: settings.portability(),
            folder,
        });
    }
    let sdists = find_files(
        source,
        job.sdist_patterns(),
        |name| archive_stem(name).is_some(),
        JobError::NoSdist,
    )?;
    Ok(BuildOutputs {
        sdists: sdists.iter().map(|name| source.join(name)).collect(),
        source: source.clone(),
        wheels,
        archives,
    })
}

fn wheel_folders(settings: &WheelSettings) -> impl Iterator<Item = &Inside> {
    settings.dir.iter().chain(&settings.scripts)
}

/// Returns what a remote runner has to bring back.
fn expected_outputs(job: &Job) -> BTreeSet<TaskOutput> {
    let mut outputs = BTreeSet::new();
    for settings in job.wheels() {
        for pattern in &settings.files {
            outputs.insert(TaskOutput::Wheels(pattern.folder().to_owned()));
        }
        outputs.extend(wheel_folders(settings).map(|folder| TaskOutput::Folder(folder.0.clone())));
    }
    for pattern in job.sdist_patterns() {
        let folder = pattern.folder().to_owned();
        // The whole folder includes its wheels.
        outputs.remove(&TaskOutput::Wheels(folder.clone()));
        outputs.insert(TaskOutput::Folder(folder));
    }
    for (_, settings) in job.archives() {
        outputs.insert(TaskOutput::Folder(settings.dir.0.clone()));
    }
    outputs
}

/// Runs the `repair` steps of the job's `table`th `[[wheel]]` on each of its wheels, and returns
/// the repaired ones. They run where the build did, because the libraries to bundle are there.
fn repair(
    table: usize,
    steps: &Steps,
    wheels: Vec<String>,
    checkout: &Checkout,
    executor: &Executor,
) -> Result<Vec<PathBuf>, JobError> {
    let destination = format!("{OWN_FOLDER_PREFIX}repaired-{table}");
    let folder = checkout.folder.join(&destination);
    if executor.workspace.has_build {
        remove_tree(&folder)?;
    }
    fs_err::create_dir_all(&folder)?;
    for (index, wheel) in wheels.into_iter().enumerate() {
        let mut variables = checkout.variables.clone();
        variables.set("WHEEL", Value::InSource(wheel));
        variables.set("DEST_DIR", Value::InSource(destination.clone()));
        executor.run(&Commands {
            outputs: [TaskOutput::Wheels(destination.clone())].into(),
            ..Commands::new(format!("repair-{table}-{index}"), steps.clone(), variables)
        })?;
    }
    let repaired = files_below(&folder, 1, FileName::is_wheel_name)?;
    if repaired.is_empty() {
        return Err(JobError::NoRepairedWheel);
    }
    Ok(repaired)
}

/// Returns the files of one kind that the patterns match, as sorted paths relative to `source`.
/// A pattern that matches none gives the error `no_match`.
fn find_files<'a>(
    source: &Path,
    patterns: impl IntoIterator<Item = &'a PathPattern>,
    is_of_kind: fn(&str) -> bool,
    no_match: fn(Box<PathPattern>) -> JobError,
) -> Result<Vec<String>, JobError> {
    let mut found = BTreeSet::new();
    for pattern in patterns {
        let candidates = files_below(
            &source.join(pattern.folder()),
            depth_of(pattern),
            is_of_kind,
        )?;
        // A path that is not UTF-8 has no name here, and no pattern could match it.
        let matching: Vec<_> = candidates
            .iter()
            .filter_map(|path| name_in(source, path))
            .filter(|name| pattern.matches(name) && !name.starts_with(OWN_FOLDER_PREFIX))
            .collect();
        if matching.is_empty() {
            return Err(no_match(Box::new(pattern.clone())));
        }
        found.extend(matching);
    }
    Ok(found.into_iter().collect())
}

/// How many levels below its fixed folder a pattern can reach.
fn depth_of(pattern: &PathPattern) -> usize {
    let text = pattern.to_string();
    if text.contains("**") {
        return usize::MAX;
    }
    let below_folder = text[pattern.folder().len()..].trim_start_matches('/');
    below_folder.split('/').count()
}

/// Returns the files of one kind up to `depth` levels below `folder`. A folder that is not there has none,
/// but one that cannot be read is an error.
fn files_below(
    folder: &Path,
    depth: usize,
    is_of_kind: fn(&str) -> bool,
) -> Result<Vec<PathBuf>, JobError> {
    let mut files = Vec::new();
    if !folder.try_exists()? {
        return Ok(files);
    }
    for entry in walkdir::WalkDir::new(folder)
        .max_depth(depth)
        .sort_by_file_name()
    {
        let path = entry.map_err(JobError::UnreadableOutput)?.into_path();
        if is_of_kind(&path.to_string_lossy()) && !path.is_dir() {
            files.push(path);
        }
    }
    Ok(files)
}

fn existing_folder(source: &Path, folder: &Inside) -> Result<PathBuf, JobError> {
    let path = source.join(&folder.0);
    if !path.is_dir() {
        return Err(JobError::NoFolder(folder.clone()));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_double_star_crosses_folders_and_a_folder_is_no_wheel() {
        let source = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(source.path().join("dist/old/folder.whl")).unwrap();
        for name in ["dist/a.whl", "dist/old/b.whl"] {
            std::fs::write(source.path().join(name), "").unwrap();
        }
        let find = |pattern: &str| {
            find_files(
                source.path(),
                &[pattern.parse().unwrap()],
                FileName::is_wheel_name,
                JobError::NoWheel,
            )
        };

        assert_eq!(find("dist/*.whl").unwrap(), ["dist/a.whl"]);
        assert_eq!(find("**/*.whl").unwrap(), ["dist/a.whl", "dist/old/b.whl"]);
        assert!(matches!(find("out/*.whl"), Err(JobError::NoWheel(_))));
    }
}
