//! Runs a job's test suites against its packaged files.

use std::time::{Duration, Instant};

use super::attempt::Try;
use super::numbered::Numbered;
use super::steps::{self, Env, text};
use super::{Failure, reuse};
use crate::model::{Artifact, Digest, Event, Stage, StageTime, TestOutcome, TestRecord};
use crate::planner::Suite;
use crate::project::{RunnerKind, Shell, Steps};
use crate::runners::Value;

/// Travels as a variable, so that one command line works in every shell.
const INSTALL: &str = "\
import glob, os, subprocess, sys, venv
place = os.environ['NIGHTLY_VENV']
venv.create(place, clear=True, with_pip=True, symlinks=os.name != 'nt')
python = os.path.join(place, 'Scripts' if os.name == 'nt' else 'bin', 'python')
wheels = glob.glob(os.path.join(glob.escape(os.environ['ARTIFACTS_DIR']), '*.whl'))
links = [f'--find-links={folder}' for folder in glob.glob(os.path.join(glob.escape(os.environ.get('NEEDS_DIR', place)), '*'))]
sys.exit(subprocess.call([python, '-m', 'pip', 'install', '--disable-pip-version-check', *links, *wheels]))";

fn record(suite: &Suite, outcome: TestOutcome, note: Option<String>) -> TestRecord {
    let definition = Digest::of(
        serde_json::json!([suite.settings.steps(), suite.settings.install, suite.cell]).to_string(),
    );
    TestRecord {
        name: suite.name.clone(),
        outcome,
        note,
        allow_failure: suite.settings.allow_failure,
        definition,
    }
}

pub(super) fn has_passed(suite: &Suite, earlier: &[TestRecord]) -> bool {
    let passed = record(suite, TestOutcome::Passed, None);
    earlier.iter().any(|known| {
        (&known.name, known.outcome, known.definition)
            == (&passed.name, passed.outcome, passed.definition)
    })
}

/// `earlier` are the results that this very build has had. One suite's failure stops no other.
pub(super) fn run_all(
    this: &mut Try,
    plain: &[Artifact],
    files: &Numbered,
    earlier: &[TestRecord],
) -> Result<(), Failure> {
    let (job, fleet) = (this.job, &this.run.agenda.fleet);
    for suite in &job.suites {
        let result = match fleet.candidates(
            &suite.settings.steps(),
            Some(job.platform),
            !suite.settings.cross,
        ) {
            _ if has_passed(suite, earlier) => record(
                suite,
                TestOutcome::Passed,
                Some("on this same build, earlier".into()),
            ),
            Err(why) => record(suite, TestOutcome::NotTested, Some(why)),
            // The build's own runner has its whole tree.
            Ok(runners) => {
                let runners = this
                    .builder
                    .filter(|builder| runners.contains(builder))
                    .map_or(runners, |builder| vec![builder]);
                if runners
                    .iter()
                    .any(|runner| fleet.runners[*runner].kind != RunnerKind::Local)
                {
                    reuse::stage(this, plain)?;
                }
                run_suite(this, suite, &runners, files)?
            }
        };
        this.log.line(&format!(
            "test {}: {}{}",
            result.name,
            result.outcome,
            result
                .note
                .as_ref()
                .map(|note| format!(" ({note})"))
                .unwrap_or_default()
        ));
        this.attempt.tests.push(result);
        reuse::keep_here(this, plain)?;
    }
    let tested = job.settings.require.tested;
    let blocks = |test: &&TestRecord| {
        !test.allow_failure
            && (test.outcome == TestOutcome::Failed
                || (tested && test.outcome == TestOutcome::NotTested))
    };
    let reasons: Vec<_> = this
        .attempt
        .tests
        .iter()
        .filter(blocks)
        .map(|test| {
            format!(
                "the suite `{}` is recorded as {}: {}",
                test.name,
                test.outcome,
                test.note.as_deref().unwrap_or_default()
            )
        })
        .collect();
    if tested && job.suites.is_empty() {
        return Err(Failure::hinted(
            "`require.tested` is set, and the job has no test",
            "add a `[[test]]` for this cell",
        ));
    }
    if reasons.is_empty() {
        return Ok(());
    }
    reuse::stage(this, plain)?;
    Err(Failure::hinted(
        reasons.join("\n"),
        "its files are not published; the next run tests them again without building, unless the suite has `needs_build`",
    ))
}

fn run_suite(
    this: &mut Try,
    suite: &Suite,
    runners: &[usize],
    files: &Numbered,
) -> Result<TestRecord, Failure> {
    let mut env = this.prepare()?;
    let (run, settings) = (this.run, &suite.settings);
    // Copies, so that a test cannot change what is published.
    let folder = this.workspace.root.join("artifacts");
    if !this.workspace.resumed {
        crate::runners::remove_tree(&folder)?;
    }
    fs_err::create_dir_all(&folder)?;
    for path in &files.paths {
        let copy = folder.join(path.file_name().unwrap_or_default());
        if !copy.exists() {
            fs_err::copy(path, copy)?;
        }
    }
    env.push(("ARTIFACTS_DIR".into(), Value::Input(folder)));
    env.extend(
        suite
            .cell
            .variables()
            .iter()
            .map(|(name, value)| text(name, value)),
    );

    let asked = Instant::now();
    let slot = run.wait_for_slot(runners)?;
    run.context.events.send(Event::Stage {
        job: this.job.id.clone(),
        stage: Stage::Test,
    });
    let (started, start, waited) = (
        run.context.channel.clock.now(),
        Instant::now(),
        asked.elapsed().as_secs_f64(),
    );
    let mut queued = Duration::ZERO;
    let mut result = || {
        if let Some(program) = missing_program(this, suite, slot.runner)? {
            return Ok(record(
                suite,
                TestOutcome::NotTested,
                Some(format!("`{program}` is not installed")),
            ));
        }
        let mut note = None;
        for retries in 0..=settings.retries {
            let (wait, result) = run_once(this, suite, slot.runner, env.clone(), retries);
            queued += wait;
            match result {
                Ok(()) => {
                    return Ok(record(
                        suite,
                        TestOutcome::Passed,
                        (retries > 0).then(|| format!("on retry {retries}")),
                    ));
                }
                Err(Failure::Error(why)) => {
                    note = why
                        .lines()
                        .next()
                        .map(|line| run.context.secrets.mask(line))
                }
                Err(other) => return Err(other),
            }
        }
        Ok(record(suite, TestOutcome::Failed, note))
    };
    let result = result();
    let mut time = StageTime {
        stage: Stage::Test,
        suite: Some(suite.name.clone()),
        runner: String::new(),
        started,
        waited,
        seconds: start.elapsed().as_secs_f64(),
    };
    time.move_to(run.runner_name(slot.runner), queued);
    this.attempt.stages.push(time);
    result
}

fn run_once(
    this: &Try,
    suite: &Suite,
    runner: usize,
    mut env: Env,
    retry: u32,
) -> (Duration, Result<(), Failure>) {
    let (mut steps, label) = (
        suite.settings.steps(),
        format!("test-{}-{retry}", suite.name),
    );
    let environment = suite
        .settings
        .install
        .then(|| format!(".nightwheel-{label}"));
    if let Some(folder) = &environment {
        let version = suite
            .cell
            .text("python")
            .or(this.job.cell.text("python"))
            .filter(|version| {
                version
                    .chars()
                    .all(|c| c.is_ascii_digit() || ".t".contains(c))
            });
        let python = match (this.run.runners[runner].is_windows(), version) {
            (true, Some(version)) => format!("py -{version}"),
            (true, None) => "python".into(),
            (false, version) => format!("python{}", version.unwrap_or("3")),
        };
        steps.run.insert(
            0,
            format!("{python} -c \"import os; exec(os.environ['NIGHTLY_INSTALL'])\""),
        );
        env.extend([
            text("NIGHTLY_INSTALL", INSTALL),
            ("NIGHTLY_VENV".into(), Value::InSource(folder.clone())),
        ]);
    }
    let mut task = steps::task(this.run, &this.workspace, &label, &steps, env);
    task.environment = environment;
    steps::execute(this.run, runner, &task, &this.job.recipe, &this.log)
}

/// Asks the machine that would run the suite.
fn missing_program<'a>(
    this: &Try,
    suite: &'a Suite,
    runner: usize,
) -> Result<Option<&'a String>, Failure> {
    let run = this.run;
    for (at, program) in suite.settings.requires.iter().enumerate() {
        let (shell, command) = if run.runners[runner].is_windows() {
            (Shell::Cmd, "where \"%NIGHTLY_PROGRAM%\"")
        } else {
            (
                Shell::Sh,
                "command -v \"$NIGHTLY_PROGRAM\" || ls \"$NIGHTLY_PROGRAM\"",
            )
        };
        let steps = Steps {
            run: vec![command.into()],
            shell: Some(shell),
            ..suite.settings.steps()
        };
        let task = steps::task(
            run,
            &this.workspace,
            &format!("find-{}-{at}", suite.name),
            &steps,
            vec![text("NIGHTLY_PROGRAM", program)],
        );
        if !run.runners[runner].run(&task, &this.log)?.exit.is_success() {
            return if run.cancel.is_cancelled() {
                Err(Failure::Cancelled)
            } else {
                Ok(Some(program))
            };
        }
    }
    Ok(None)
}
