//! Stage 2: runs the recipe's build and `repair` steps, and finds what they made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::inspect::archive::name_in;
use crate::job::JobError;
use crate::job::executor::{Commands, Executor};
use crate::job::values::{ArchiveOutput, BuildOutputs, Checkout, WheelOutput};
use crate::model::FileName;
use crate::planner::Job;
use crate::project::{Inside, PathPattern, Steps, WheelSettings};
use crate::runners::{Output, Value};

/// Starts the names of the folders that nightwheel itself makes in the source.
const OWN_FOLDER_PREFIX: &str = ".nightwheel-";

pub(in crate::job) fn build<'a>(
    job: &'a Job,
    checkout: &Checkout,
    executor: &Executor,
) -> Result<BuildOutputs<'a>, JobError> {
    executor.run(&Commands {
        outputs: expected_outputs(job),
        ..Commands::new(
            "build",
            job.settings.build.steps(),
            checkout.variables.clone(),
        )
    })?;

    let source = &checkout.folder;
    let mut wheels = Vec::new();
    for (table, settings) in job.wheels().enumerate() {
        if settings.files.is_empty()
            && let Some(version) = &job.settings.version
        {
            for folder in wheel_folders(settings) {
                existing_folder(source, folder)?;
            }
            wheels.push(WheelOutput::Folders { settings, version });
            continue;
        }
        let built = find_wheels(source, &settings.files)?;
        let paths = if settings.repair.is_empty() {
            built.iter().map(|name| source.join(name)).collect()
        } else {
            let steps = Steps {
                run: settings.repair.to_vec(),
                ..job.settings.build.steps()
            };
            repair(table, &steps, built, checkout, executor)?
        };
        wheels.extend(paths.into_iter().map(WheelOutput::File));
    }

    let mut archives = Vec::new();
    for (name, settings) in job.archives() {
        let folder = existing_folder(source, &settings.dir)?;
        archives.push(ArchiveOutput {
            name,
            settings,
            folder,
        });
    }
    Ok(BuildOutputs {
        source: source.clone(),
        wheels,
        archives,
    })
}

fn wheel_folders(settings: &WheelSettings) -> impl Iterator<Item = &Inside> {
    settings.dir.iter().chain(&settings.scripts)
}

/// Returns what a remote runner has to bring back.
fn expected_outputs(job: &Job) -> BTreeSet<Output> {
    let mut outputs = BTreeSet::new();
    for settings in job.wheels() {
        for pattern in &settings.files {
            outputs.insert(Output::Wheels(pattern.folder().to_owned()));
        }
        outputs.extend(wheel_folders(settings).map(|folder| Output::Folder(folder.0.clone())));
    }
    for (_, settings) in job.archives() {
        outputs.insert(Output::Folder(settings.dir.0.clone()));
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
    fs_err::create_dir_all(&folder)?;
    for (index, wheel) in wheels.into_iter().enumerate() {
        let mut variables = checkout.variables.clone();
        variables.set("WHEEL", Value::InSource(wheel));
        variables.set("DEST_DIR", Value::InSource(destination.clone()));
        executor.run(&Commands {
            outputs: [Output::Wheels(destination.clone())].into(),
            ..Commands::new(format!("repair-{table}-{index}"), steps.clone(), variables)
        })?;
    }
    let repaired = wheels_below(&folder, 1)?;
    if repaired.is_empty() {
        return Err(JobError::NoRepairedWheel);
    }
    Ok(repaired)
}

/// Returns the wheels that the patterns match, as sorted paths relative to `source`.
/// Every pattern has to match at least one.
fn find_wheels(source: &Path, patterns: &[PathPattern]) -> Result<Vec<String>, JobError> {
    let mut found = BTreeSet::new();
    for pattern in patterns {
        let candidates = wheels_below(&source.join(pattern.folder()), depth_of(pattern))?;
        // A path that is not UTF-8 has no name here, and no pattern could match it.
        let matching: Vec<_> = candidates
            .iter()
            .filter_map(|path| name_in(source, path))
            .filter(|name| pattern.matches(name) && !name.starts_with(OWN_FOLDER_PREFIX))
            .collect();
        if matching.is_empty() {
            return Err(JobError::NoWheel(Box::new(pattern.clone())));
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

/// Returns the wheels up to `depth` levels below `folder`. A folder that is not there has none,
/// but one that cannot be read is an error.
fn wheels_below(folder: &Path, depth: usize) -> Result<Vec<PathBuf>, JobError> {
    let mut wheels = Vec::new();
    if !folder.try_exists()? {
        return Ok(wheels);
    }
    for entry in walkdir::WalkDir::new(folder)
        .max_depth(depth)
        .sort_by_file_name()
    {
        let path = entry.map_err(JobError::UnreadableOutput)?.into_path();
        if FileName::is_wheel_name(&path.to_string_lossy()) && !path.is_dir() {
            wheels.push(path);
        }
    }
    Ok(wheels)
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
        let find = |pattern: &str| find_wheels(source.path(), &[pattern.parse().unwrap()]);

        assert_eq!(find("dist/*.whl").unwrap(), ["dist/a.whl"]);
        assert_eq!(find("**/*.whl").unwrap(), ["dist/a.whl", "dist/old/b.whl"]);
        assert!(matches!(find("out/*.whl"), Err(JobError::NoWheel(_))));
    }
}
