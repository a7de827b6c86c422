//! Stage 4: runs the job's test suites against its packaged files.

use std::path::PathBuf;

use crate::job::JobError;
use crate::job::error::Cause;
use crate::job::executor::{Commands, Executor};
use crate::job::values::{Checkout, Variables};
use crate::model::{TestOutcome, TestRecord, first_line};
use crate::planner::{Job, Suite, suite_digest};
use crate::project::{Shell, Steps};
use crate::runners::{Value, Workspace, remove_tree};
use crate::support::process::Secrets;

/// Makes a virtual environment and installs the job's wheels in it.
/// It is passed in a variable, so that one command line works in every shell.
const INSTALL_SCRIPT: &str = "\
import glob, os, subprocess, sys, venv
place = os.environ['NIGHTLY_VENV']
venv.create(place, clear=True, with_pip=True, symlinks=os.name != 'nt')
python = os.path.join(place, 'Scripts' if os.name == 'nt' else 'bin', 'python')
wheels = glob.glob(os.path.join(glob.escape(os.environ['ARTIFACTS_DIR']), '*.whl'))
needs = os.environ.get('NEEDS_DIR')
links = [f'--find-links={entry.path}' for entry in os.scandir(needs)] if needs else []
pip = [python, '-m', 'pip', 'install', '--disable-pip-version-check']
sys.exit(subprocess.call([*pip, *links, *wheels]))";

pub(in crate::job) fn record(
    suite: &Suite,
    outcome: TestOutcome,
    note: Option<String>,
) -> TestRecord {
    TestRecord {
        name: suite.name.clone(),
        outcome,
        note,
        allow_failure: suite.settings.allow_failure,
        definition: suite_digest(suite),
    }
}

/// Whether `results` hold a pass of this suite, with the settings that it has now.
pub(in crate::job) fn has_passed(suite: &Suite, results: &[TestRecord]) -> bool {
    results.iter().any(|result| {
        result.name == suite.name
            && result.outcome == TestOutcome::Passed
            && result.definition == suite_digest(suite)
    })
}

/// Copies the packaged files for a suite, so that a test cannot change what is published.
/// Returns the variables that the suite gets.
pub(in crate::job) fn prepare(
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
    variables.set_cell(&suite.cell);
    Ok(variables)
}

/// Runs one suite, with its retries. A suite that fails is a result, and not an error.
pub(in crate::job) fn run_suite(
    job: &Job,
    suite: &Suite,
    variables: &Variables,
    executor: &Executor,
    secrets: &Secrets,
) -> Result<TestRecord, JobError> {
    if let Some(program) = missing_program(suite, executor)? {
        let note = format!("`{program}` is not installed");
        return Ok(record(suite, TestOutcome::NotTested, Some(note)));
    }
    let mut failure = None;
    for retry in 0..=suite.settings.retries {
        let label = format!("test-{}-{retry}", suite.name);
        let mut commands = Commands::new(label, suite.settings.steps(), variables.clone());
        if suite.settings.install {
            let python = python_command(job, suite, executor.runner.is_windows());
            install_wheels_first(&mut commands, &python);
        }
        match executor.run(&commands) {
            Ok(()) => {
                let note = (retry > 0).then(|| format!("on retry {retry}"));
                return Ok(record(suite, TestOutcome::Passed, note));
            }
            Err(error) if error.cause() == Cause::Job => {
                failure = Some(secrets.mask(&first_line(&error)));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(record(suite, TestOutcome::Failed, failure))
}

/// Fails if the results keep the job's files from being published.
pub(in crate::job) fn verdict(job: &Job, results: &[TestRecord]) -> Result<(), JobError> {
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

/// Returns the command that starts the Python of the matrix's `python` key, or else the default one.
fn python_command(job: &Job, suite: &Suite, is_windows: bool) -> String {
    let is_version = |text: &&str| text.chars().all(|c| c.is_ascii_digit() || ".t".contains(c));
    let version = suite.cell.text("python").or(job.cell.text("python"));
    match version.filter(is_version) {
        Some(version) if is_windows => format!("py -{version}"),
        Some(version) => format!("python{version}"),
        None if is_windows => "python".to_owned(),
        None => "python3".to_owned(),
    }
}

fn install_wheels_first(commands: &mut Commands, python: &str) {
    let venv = format!(".nightwheel-{}", commands.label);
    let install = format!("{python} -c \"import os; exec(os.environ['NIGHTLY_INSTALL'])\"");
    commands.steps.run.insert(0, install);
    commands
        .variables
        .set_text("NIGHTLY_INSTALL", INSTALL_SCRIPT);
    commands
        .variables
        .set("NIGHTLY_VENV", Value::InSource(venv.clone()));
    commands.venv = Some(venv);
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
