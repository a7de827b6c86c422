//! The steps that nightwheel adds to a suite that has `install = true`, so that it tests what a user gets.
//!
//! They are Python scripts, because only the suite's own Python can say which wheel fits it. The first step
//! installs the wheels, with a guard that keeps their source from being imported. The last one imports them.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use nightwheel_core::Pattern;
use nightwheel_core::process::Exit;
use nightwheel_package::bundle::GPU_DRIVER_LIBRARIES;
use serde::Serialize;

use super::executor::Commands;
use crate::config::is_python_version;
use crate::job::JobError;
use crate::plan::Suite;
use crate::runners::{Log, Runner, Value, Workspace};

const SCRIPTS: [(&str, &str); 5] = [
    ("guard", include_str!("nightwheel_guard.py")),
    ("harness", include_str!("nightwheel_harness.py")),
    ("imports", include_str!("nightwheel_imports.py")),
    ("install", include_str!("nightwheel_install.py")),
    ("startup", include_str!("nightwheel_startup.py")),
];

/// The exit code with which the first step says that the suite cannot run here, or not yet.
const NOT_TESTED: Exit = Exit::Code(77);

/// What the scripts are told about the wheels under test.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Settings {
    /// Whether the runner only emulates the wheels' platform, so that it may have no Python for them.
    pub is_emulated: bool,
    /// The requirements on siblings that may not have arrived, as `METADATA` spells them.
    pub awaited: BTreeSet<String>,
    /// The libraries that the wheels need and do not hold.
    pub outside_libraries: BTreeSet<String>,
    /// Those whose absence is not the wheels' fault.
    pub external_patterns: Vec<Pattern>,
}

/// The scripts and their settings, in a folder that a runner takes to the suite's machine.
pub(crate) struct Harness {
    folder: PathBuf,
    /// The version of Python to install for, if it is not the machine's default one.
    python: Option<String>,
    checks_imports: bool,
}

impl Harness {
    /// Returns the folder in which the first step finds the wheels of other jobs.
    pub(crate) fn siblings_folder(workspace: &Workspace) -> PathBuf {
        workspace.root.join("harness/siblings")
    }

    /// `python` is the version that the job was built for. The suite's own matrix may choose another.
    pub(crate) fn write(
        workspace: &Workspace,
        suite: &Suite,
        python: Option<&str>,
        settings: &Settings,
    ) -> io::Result<Self> {
        let folder = workspace.root.join("harness");
        fs_err::create_dir_all(&folder)?;
        for (name, text) in SCRIPTS {
            fs_err::write(folder.join(format!("nightwheel_{name}.py")), text)?;
        }
        let imports = suite.settings.imports.as_ref();
        let mut json = serde_json::to_value(settings)?;
        json["imports"] = serde_json::to_value(imports.map(|modules| modules.to_vec()))?;
        json["driver_pattern"] = GPU_DRIVER_LIBRARIES.into();
        fs_err::write(folder.join("settings.json"), json.to_string())?;

        let python = suite
            .cell
            .text("python")
            .or(python)
            .filter(|it| is_python_version(it));
        Ok(Self {
            folder,
            python: python.map(str::to_owned),
            checks_imports: imports.is_none_or(|modules| !modules.is_empty()),
        })
    }

    /// Puts the harness's steps around a suite's own.
    pub(crate) fn surround(&self, commands: &mut Commands, runner: &dyn Runner) {
        let python = match &self.python {
            Some(version) => runner.python(version),
            None if runner.is_windows() => "python".to_owned(),
            None => "python3".to_owned(),
        };
        // The folder is named by a variable, so that one command line works in every shell.
        let step = |python: &str, script: &str| {
            format!(
                "{python} -B -c \"import os, sys; sys.path[0] = os.environ['NIGHTLY_HARNESS']; \
                 import nightwheel_{script} as step; sys.exit(step.main())\""
            )
        };
        commands.steps.run.insert(0, step(&python, "install"));
        if self.checks_imports {
            commands.steps.run.push(step("python", "imports"));
        }
        let venv = format!(".nightwheel-{}", commands.label);
        let variables = &mut commands.variables;
        variables.set("NIGHTLY_HARNESS", Value::Input(self.folder.clone()));
        variables.set("NIGHTLY_VENV", Value::InSource(venv.clone()));
        let startup = Value::InSource(format!("{venv}/startup"));
        variables.set("NIGHTLY_PYTHON_STARTUP", startup);
        commands.venv = Some(venv);
    }

    /// Whether this failure of the surrounded steps means that the suite's own could not be run.
    pub(crate) fn could_not_start(error: &JobError) -> bool {
        matches!(
            error,
            JobError::StepFailed {
                index: Some(0),
                exit: NOT_TESTED,
                ..
            }
        )
    }
}

/// What the scripts have written to the log for people to read.
#[derive(Default)]
pub(crate) struct Remarks {
    /// Why the suite failed or did not run, or what it passed without.
    pub result: Option<String>,
    /// Each module whose `__version__` is not its wheel's.
    pub wrong_versions: BTreeSet<String>,
}

impl Remarks {
    /// Reads the log from the offset `start` on.
    pub(crate) fn read(log: &Log, start: u64) -> io::Result<Self> {
        // This writes out what the masker holds back.
        log.tail();
        let mut file = fs_err::File::open(log.path())?;
        file.seek(SeekFrom::Start(start))?;
        let mut remarks = Self::default();
        for line in BufReader::new(file).split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(line.trim_ascii_end());
            if let Some((_, text)) = line.split_once("nightwheel: result: ") {
                remarks.result = Some(text.to_owned());
            } else if let Some((_, text)) = line.split_once("nightwheel: version: ") {
                remarks.wrong_versions.insert(text.to_owned());
            }
        }
        Ok(remarks)
    }
}
