//! Stage 4: runs the job's test suites against its packaged files.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::inspect::archive::{self, Container};
use crate::job::JobError;
use crate::job::error::Cause;
use crate::job::executor::{Commands, Executor};
use crate::job::values::{Checkout, Variables};
use crate::model::{FileName, Installation, TestOutcome, TestRecord, first_line};
use crate::planner::{Job, Suite, suite_digest};
use crate::project::{Shell, Steps};
use crate::runners::{Log, Value, Workspace, remove_tree};
use crate::support::files;
use crate::support::process::Secrets;

/// Makes a virtual environment and installs the job's wheels in it.
/// It is passed in a variable, so that one command line works in every shell.
const INSTALL_SCRIPT: &str = include_str!("install.py");
/// Starts a line in which that script says that a module's `__version__` is not its wheel's.
const WRONG_VERSION: &str = "nightwheel: version: ";
/// Starts a line in which it names a nightly that pip could not find.
const MISSING_SIBLING: &str = "nightwheel: sibling: ";

/// The variable that names the folder in which a job that has no wheels gets its archives installed.
const INSTALL_PREFIX: &str = "NIGHTLY_PREFIX";

/// How a suite went.
pub(in crate::job) struct Ran {
    pub(in crate::job) record: TestRecord,
    pub(in crate::job) warnings: Vec<String>,
}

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
    let has_wheels = files
        .iter()
        .any(|file| FileName::is_wheel_name(&file.to_string_lossy()));
    let is_archive = |file: &&PathBuf| {
        let name = file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .parse::<FileName>();
        name.is_ok_and(|name| name.file_kind().installation() == Some(Installation::Unpack))
    };
    let archives = Vec::from_iter(files.iter().filter(is_archive).cloned());
    if suite.settings.install && !has_wheels && !archives.is_empty() {
        let prefix = workspace.root.join("installed");
        if !workspace.resumed || !prefix.exists() {
            install_archives(&archives, &prefix)?;
        }
        variables.set(INSTALL_PREFIX, Value::Input(prefix.clone()));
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
/// `python` is the version that the job was built for.
pub(in crate::job) fn run_suite(
    suite: &Suite,
    python: Option<&str>,
    variables: &Variables,
    executor: &Executor,
    secrets: &Secrets,
) -> Result<Ran, JobError> {
    let start = fs_err::metadata(executor.log.path())?.len();
    let mut result = run_with_retries(suite, python, variables, executor, secrets)?;
    let mut warnings = Vec::new();
    if suite.settings.install {
        for line in script_lines(&executor.log, start)? {
            if let Some(difference) = line.strip_prefix(WRONG_VERSION) {
                warnings.push(format!(
                    "{difference}; give the recipe a `version`, and a `[[version_file]]` for the file that sets it"
                ));
            } else if let Some(sibling) = line.strip_prefix(MISSING_SIBLING)
                && result.outcome == TestOutcome::Failed
            {
                let note = format!("it requires `{sibling}` from another job");
                warnings.push(format!(
                    "the suite `{}` was not run, because {note}; list that recipe in `needs`, \
                     or test the two together with a `[[test]]` in publish.toml",
                    suite.name
                ));
                result = record(suite, TestOutcome::NotTested, Some(note));
            }
        }
    }
    Ok(Ran {
        record: result,
        warnings,
    })
}

/// Returns the distinct lines that the install script has written to the log after the offset `start`.
fn script_lines(log: &Log, start: u64) -> io::Result<BTreeSet<String>> {
    // This writes out what the masker holds back.
    log.tail();
    let mut file = fs_err::File::open(log.path())?;
    file.seek(SeekFrom::Start(start))?;
    let mut lines = BTreeSet::new();
    for line in BufReader::new(file).split(b'\n') {
        let line = line?;
        if let Some(index) = memchr::memmem::find(&line, b"nightwheel: ") {
            lines.insert(
                String::from_utf8_lossy(&line[index..])
                    .trim_end()
                    .to_owned(),
            );
        }
    }
    Ok(lines)
}

fn run_with_retries(
    suite: &Suite,
    python: Option<&str>,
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
        if suite.settings.install && !variables.has(INSTALL_PREFIX) {
            let python = python_command(suite, python, executor.runner.is_windows());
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
fn python_command(suite: &Suite, of_job: Option<&str>, is_windows: bool) -> String {
    let is_version = |text: &&str| text.chars().all(|c| c.is_ascii_digit() || ".t".contains(c));
    let version = suite.cell.text("python").or(of_job);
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
