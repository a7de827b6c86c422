//! Stage 4: runs a test suite against packaged files.

use std::io;
use std::path::{Path, PathBuf};

use nightwheel_channel::format::{TestOutcome, TestRecord};
use nightwheel_core::process::Secrets;
use nightwheel_core::{FileName, Installation, files, first_line};
use nightwheel_package::archive::{self, Container};

use crate::config::{Shell, Steps};
use crate::job::JobError;
use crate::job::error::Cause;
use crate::job::steps::executor::{Commands, Executor};
use crate::job::steps::harness::{Harness, Remarks};
use crate::job::values::{Checkout, Variables};
use crate::plan::{Job, Suite, suite_digest};
use crate::runners::{Value, Workspace, remove_tree};

/// How a suite went.
pub(crate) struct Ran {
    pub record: TestRecord,
    pub warnings: Vec<String>,
}

pub(crate) fn record(suite: &Suite, outcome: TestOutcome, note: Option<String>) -> TestRecord {
    TestRecord {
        name: suite.name.clone(),
        outcome,
        note,
        allow_failure: suite.settings.allow_failure,
        definition: suite_digest(suite),
    }
}

/// Copies the packaged files for a suite, so that a test cannot change what is published.
/// Returns the variables that the suite gets.
pub(crate) fn prepare(
    suite: &Suite,
    checkout: &Checkout,
    files: &[PathBuf],
    workspace: &Workspace,
) -> Result<Variables, JobError> {
    let folder = workspace.root.join("artifacts");
    // A suite that is being resumed may be reading these files right now.
    if !workspace.resumed {
        remove_tree(&folder)?;
    }
    fs_err::create_dir_all(&folder)?;
    for file in files {
        let copy = folder.join(file.file_name().unwrap_or_default());
        if !copy.exists() {
            fs_err::copy(file, copy)?;
        }
    }
    let mut variables = checkout.variables.clone();
    variables.set("ARTIFACTS_DIR", Value::Input(folder));
    let is_archive = |file: &&PathBuf| {
        let name = file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .parse::<FileName>();
        name.is_ok_and(|name| name.file_kind().installation() == Some(Installation::Unpack))
    };
    let archives = Vec::from_iter(files.iter().filter(is_archive).cloned());
    if suite.settings.install && !archives.is_empty() {
        let prefix = workspace.root.join("installed");
        if !workspace.resumed || !prefix.exists() {
            install_archives(&archives, &prefix)?;
        }
        variables.set("NIGHTLY_PREFIX", Value::Input(prefix.clone()));
        variables.set("CMAKE_PREFIX_PATH", Value::Input(prefix));
    }
    variables.set_cell(&suite.cell);
    Ok(variables)
}

/// Unpacks archives into one folder, each without its own top folder.
fn install_archives(archives: &[PathBuf], prefix: &Path) -> Result<(), JobError> {
    remove_tree(prefix)?;
    for file in archives {
        let unpacked = tempfile::tempdir_in(prefix.parent().unwrap_or(prefix))?;
        archive::extract(&Container::open(file)?, unpacked.path())?;
        for entry in walkdir::WalkDir::new(unpacked.path()).min_depth(1) {
            let entry = entry.map_err(io::Error::from)?;
            let below_top = entry.path().iter().skip(unpacked.path().iter().count() + 1);
            let target = prefix.join(PathBuf::from_iter(below_top));
            if entry.file_type().is_dir() {
                fs_err::create_dir_all(target)?;
            } else {
                files::rename(entry.path(), &target)?;
            }
        }
    }
    Ok(())
}

/// Runs one suite, with its retries. A suite that fails is a result, and not an error.
/// One that installs wheels has a `harness`.
pub(crate) fn run_suite(
    suite: &Suite,
    harness: Option<&Harness>,
    variables: &Variables,
    executor: &Executor,
    secrets: &Secrets,
) -> Result<Ran, JobError> {
    if let Some(program) = missing_program(suite, executor)? {
        let note = format!("`{program}` is not installed");
        return Ok(Ran {
            record: record(suite, TestOutcome::NotTested, Some(note)),
            warnings: Vec::new(),
        });
    }
    let mut retry = 0;
    loop {
        let label = format!("test-{}-{retry}", suite.name);
        let commands = Commands::new(label, suite.settings.steps(), variables.clone());
        let mut ran = run_once(suite, harness, commands, executor, secrets)?;
        match ran.record.outcome {
            TestOutcome::Failed if retry < suite.settings.retries => retry += 1,
            TestOutcome::Passed if retry > 0 => {
                ran.record.note.get_or_insert(format!("on retry {retry}"));
                return Ok(ran);
            }
            _ => return Ok(ran),
        }
    }
}

fn run_once(
    suite: &Suite,
    harness: Option<&Harness>,
    mut commands: Commands,
    executor: &Executor,
    secrets: &Secrets,
) -> Result<Ran, JobError> {
    let start = fs_err::metadata(executor.log.path())?.len();
    if let Some(harness) = harness {
        harness.surround(&mut commands, executor.runner);
    }
    let result = executor.run(&commands);
    let remarks = match harness {
        Some(_) => Remarks::read(&executor.log, start)?,
        None => Remarks::default(),
    };
    let mut warnings = Vec::from_iter(remarks.wrong_versions.iter().map(|difference| {
        format!(
            "{difference}; give the recipe a `version`, and a `[[version_file]]` for the file that sets it"
        )
    }));
    let record = match result {
        Ok(()) => record(suite, TestOutcome::Passed, remarks.result),
        Err(error) if harness.is_some() && Harness::could_not_start(&error) => {
            let why = remarks.result.unwrap_or_default();
            warnings.push(format!(
                "the suite `{}` was not run, because {why}",
                suite.name
            ));
            record(suite, TestOutcome::NotTested, Some(why))
        }
        Err(error) if error.cause() == Cause::Job => {
            let note = remarks.result.unwrap_or_else(|| first_line(&error));
            record(suite, TestOutcome::Failed, Some(secrets.mask(&note)))
        }
        Err(error) => return Err(error),
    };
    Ok(Ran { record, warnings })
}

/// Fails if the results keep the job's files from being published.
pub(crate) fn verdict(job: &Job, results: &[TestRecord]) -> Result<(), JobError> {
    let must_be_tested = job.settings.require.tested;
    if must_be_tested && job.suites.is_empty() {
        return Err(JobError::NoTests);
    }
    let blocks = |result: &&TestRecord| match result.outcome {
        TestOutcome::Passed => false,
        TestOutcome::Failed => !result.allow_failure,
        TestOutcome::NotTested => must_be_tested && !result.allow_failure,
    };
    let blocking: Vec<_> = results.iter().filter(blocks).cloned().collect();
    if blocking.is_empty() {
        Ok(())
    } else {
        Err(JobError::TestsFailed(blocking))
    }
}

/// Returns the first of the suite's `requires` that the runner's machine does not have.
fn missing_program<'a>(suite: &'a Suite, executor: &Executor) -> Result<Option<&'a str>, JobError> {
    for (index, program) in suite.settings.requires.iter().enumerate() {
        let (shell, command) = if executor.runner.is_windows() {
            (Shell::Cmd, r#"where "%NIGHTLY_PROGRAM%""#)
        } else {
            (
                Shell::Sh,
                r#"command -v "$NIGHTLY_PROGRAM" || ls "$NIGHTLY_PROGRAM""#,
            )
        };
        let steps = Steps {
            run: vec![command.to_owned()],
            shell: Some(shell),
            ..suite.settings.steps()
        };
        let mut variables = Variables::default();
        variables.set_text("NIGHTLY_PROGRAM", program);
        let label = format!("find-{}-{index}", suite.name);
        if !executor.succeeds(&Commands::new(label, steps, variables))? {
            return Ok(Some(program));
        }
    }
    Ok(None)
}
