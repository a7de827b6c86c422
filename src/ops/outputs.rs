//! Finds what a build made, and packages it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Failure;
use super::attempt::Try;
use super::numbered::{Numbered, check_distinct, siblings};
use super::steps::{self, Env};
use crate::inspect::archive::{Container, Kind, base_name, name_in};
use crate::inspect::audit::Expected;
use crate::model::{Artifact, FileName, nightly_version};
use crate::package::{Identity, Package, Stamp, wheel_from_folders};
use crate::project::{ArchiveSettings, Inside, PathPattern, Steps, WheelSettings};
use crate::runners::{Output, Value};

/// Writes a job's files. Gives them plain, and as they will be published.
pub(super) fn write(
    this: &Try,
    packages: &[Package],
    folder: &Path,
) -> Result<(Vec<Artifact>, Numbered), Failure> {
    let (run, snapshot) = (this.run, this.run.context.channel.snapshot()?);
    check_distinct(packages).map_err(Failure::of)?;
    let mut siblings = siblings(&snapshot, run.night, packages)?;
    // A job that has not finished is known only from its recipe.
    let skips = |job: &crate::planner::Job| {
        job.settings
            .skip_unchanged
            .unwrap_or(run.context.config.file.skip_unchanged)
    };
    for job in run
        .agenda
        .due()
        .iter()
        .filter(|job| job.publishes() && !skips(job))
    {
        for (wheel, base) in job
            .wheels()
            .filter_map(|wheel| Some((wheel, job.settings.version.as_ref()?)))
        {
            let stamped = nightly_version(base, job.settings.bump, run.night, job.variant.as_ref());
            siblings.add(
                wheel.name.as_ref().unwrap_or(&job.recipe.name).project(),
                base.clone(),
                stamped,
            );
        }
    }
    let plain = packages
        .iter()
        .map(|package| package.write(None, &siblings, folder))
        .collect::<Result<Vec<_>, _>>()?;
    if !this.job.publishes() {
        return Ok((
            plain.clone(),
            Numbered {
                paths: plain.into_iter().map(|file| file.path).collect(),
                ..Numbered::default()
            },
        ));
    }
    let numbered = Numbered::new(
        &snapshot,
        packages,
        &plain,
        &siblings,
        run.agenda.request.force,
    )
    .map_err(Failure::of)?;
    Ok((plain, numbered))
}

pub(super) fn stamp(this: &Try) -> Stamp {
    let (job, settings) = (this.job, &this.job.settings);
    let expected = Expected {
        platform: Some(job.platform),
        variant: job.variant.clone(),
        require: settings.require.clone(),
    };
    Stamp {
        night: this.run.night,
        commit: this.attempt.commit.clone(),
        base: settings.version.clone(),
        bump: settings.bump,
        keep_version: false,
        expected,
    }
}

/// Everything below `folder`, or an error if a part cannot be read. A folder that is not there is empty.
fn walk(folder: &Path, depth: usize) -> Result<Vec<walkdir::DirEntry>, Failure> {
    if !folder.try_exists()? {
        return Ok(Vec::new());
    }
    let entries = walkdir::WalkDir::new(folder)
        .max_depth(depth)
        .sort_by_file_name()
        .into_iter();
    entries.collect::<Result<_, _>>().map_err(|error| {
        Failure::hinted(
            format!("cannot read the build's output: {error}"),
            "check the permissions that the build gave it",
        )
    })
}

/// The paths, from the source, of the wheels that the patterns match.
fn find_wheels(source: &Path, patterns: &[PathPattern]) -> Result<Vec<String>, Failure> {
    let mut found = Vec::new();
    for pattern in patterns {
        let (text, folder) = (pattern.to_string(), pattern.folder());
        let depth = if text.contains("**") {
            usize::MAX
        } else {
            text[folder.len()..]
                .trim_start_matches('/')
                .split('/')
                .count()
        };
        let files = walk(&source.join(folder), depth)?
            .into_iter()
            .filter(|entry| !entry.path().is_dir());
        // A name that is not UTF-8 is no wheel's.
        let names = files.filter_map(|entry| name_in(source, entry.path()));
        let before = found.len();
        found.extend(names.filter(|name| {
            FileName::is_wheel_name(name)
                && pattern.matches(name)
                && !name.starts_with(".nightwheel-")
        }));
        if found.len() == before {
            return Err(Failure::hinted(
                format!("`{pattern}` matches no wheel after the build"),
                "correct `files` under `[[wheel]]`; its path is from the top of the source",
            ));
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

fn repaired_folder(table: usize) -> String {
    format!(".nightwheel-repaired-{table}")
}

/// Runs each `repair` where the build ran, since that is where the libraries to bundle are.
pub(super) fn repair(this: &Try, runner: usize, env: &Env) -> Result<(), Failure> {
    for (table, wheel) in this
        .job
        .wheels()
        .enumerate()
        .filter(|(_, wheel)| !wheel.repair.is_empty())
    {
        let folder = repaired_folder(table);
        fs_err::create_dir_all(this.workspace.source().join(&folder))?;
        for (at, path) in find_wheels(&this.workspace.source(), &wheel.files)?
            .into_iter()
            .enumerate()
        {
            let steps = Steps {
                run: wheel.repair.to_vec(),
                ..this.job.settings.build.steps()
            };
            let own = [
                ("WHEEL".to_owned(), Value::InSource(path)),
                ("DEST_DIR".to_owned(), Value::InSource(folder.clone())),
            ];
            let mut task = steps::task(
                this.run,
                &this.workspace,
                &format!("repair-{table}-{at}"),
                &steps,
                env.iter().cloned().chain(own).collect(),
            );
            task.outputs.insert(Output::Wheels(folder.clone()));
            steps::execute(this.run, runner, &task, &this.job.recipe, &this.log).1?;
        }
    }
    Ok(())
}

fn existing(source: &Path, folder: &Inside) -> Result<PathBuf, Failure> {
    let path = source.join(&folder.0);
    Some(path).filter(|path| path.is_dir()).ok_or_else(|| {
        Failure::hinted(
            format!("there is no folder `{folder}` after the build"),
            "correct `dir`; its path is from the top of the source",
        )
    })
}

fn wheel_paths(this: &Try, table: usize, wheel: &WheelSettings) -> Result<Vec<PathBuf>, Failure> {
    let source = this.workspace.source();
    let found = match &this.job.settings.version {
        Some(version) if wheel.files.is_empty() => {
            wheel
                .dir
                .iter()
                .chain(&wheel.scripts)
                .try_for_each(|folder| existing(&source, folder).map(drop))?;
            return Ok(vec![wheel_from_folders(
                wheel,
                &source,
                version,
                this.run.night,
                &this.workspace.root.join("made"),
            )?]);
        }
        _ if wheel.repair.is_empty() => find_wheels(&source, &wheel.files)?,
        _ => {
            let entries = walk(&source.join(repaired_folder(table)), 1)?.into_iter();
            let mut paths: Vec<_> = entries
                .map(walkdir::DirEntry::into_path)
                .filter(|path| FileName::is_wheel_name(&path.to_string_lossy()))
                .collect();
            paths.sort();
            return Some(paths)
                .filter(|paths| !paths.is_empty())
                .ok_or_else(|| {
                    Failure::hinted(
                        "`repair` left no wheel",
                        "have it write into the folder `DEST_DIR`",
                    )
                });
        }
    };
    Ok(found.into_iter().map(|name| source.join(name)).collect())
}

fn archive_contents(source: &Path, archive: &ArchiveSettings) -> Result<Container, Failure> {
    let (include, exclude) = (archive.include.clone(), archive.exclude.clone());
    // As in .gitignore, a pattern with no `/` matches at any depth.
    let covers = |patterns: &[PathPattern], name: &str| {
        patterns.iter().any(|pattern| {
            pattern.covers(name)
                || (!pattern.to_string().contains('/') && pattern.matches(base_name(name)))
        })
    };
    let root = existing(source, &archive.dir)?;
    let top = root.clone();
    Ok(Container::open(&root)?.filtered(Arc::new(move |member| {
        let holds_any = || {
            // What cannot be read may hold a match. Taking it in makes packing report why it cannot be read.
            walkdir::WalkDir::new(top.join(&member.name))
                .into_iter()
                .any(|entry| {
                    entry.map_or(true, |entry| {
                        name_in(&top, entry.path()).is_some_and(|name| covers(&include, &name))
                    })
                })
        };
        member.name != ".git"
            && !covers(&exclude, &member.name)
            && (include.is_empty()
                || covers(&include, &member.name)
                || (member.kind == Kind::Folder && holds_any()))
    })))
}

/// Audits everything that the build made.
pub(super) fn collect(this: &mut Try) -> Result<Vec<Package>, Failure> {
    let mut packages = Vec::new();
    for (table, wheel) in this.job.wheels().enumerate() {
        for path in wheel_paths(this, table, wheel)? {
            let mut package = Package::prepare(
                Container::open(&path)?.until(&this.run.cancel),
                None,
                stamp(this),
            )?;
            // The `any` of a wheel made from folders was never a claim.
            package.warnings.retain(|warning| {
                !(wheel.files.is_empty() && warning.contains("its own tag is false"))
            });
            packages.push(package);
        }
    }
    let version = this
        .job
        .settings
        .version
        .clone()
        .or_else(|| Some(packages.first()?.original.clone()));
    for ((name, archive), version) in this
        .job
        .archives()
        .filter_map(|archive| Some((archive, version.clone()?)))
    {
        let identity = Identity {
            name: name.clone(),
            version,
            format: archive.format,
        };
        packages.push(Package::prepare(
            archive_contents(&this.workspace.source(), archive)?.until(&this.run.cancel),
            Some(identity),
            stamp(this),
        )?);
    }
    for warning in packages.iter().flat_map(|package| &package.warnings) {
        this.log.line(&format!("warning: {warning}"));
        this.run
            .context
            .events
            .warn(format!("{}: {warning}", this.job.id));
    }
    Ok(packages)
}
