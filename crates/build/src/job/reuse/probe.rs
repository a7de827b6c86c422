//! Asks a build's machine what it builds with: its image, its tools, and the libraries that were bundled from it.
//!
//! The questions run in an empty workspace, so the answers are the same before a build and after it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightwheel_channel::format::BuildEnvironment;
use nightwheel_core::process::Secrets;
use nightwheel_core::{Digest, Events, Span, first_line, text};
use nightwheel_package::bundle::{Lookup, Machine};

use crate::config::{Shell, Steps};
use crate::job::error::Cause;
use crate::job::steps::build_machine::BuildMachine;
use crate::job::steps::executor::{Commands, Executor};
use crate::job::steps::tools::{self, MachineTools};
use crate::job::values::Variables;
use crate::job::{JobError, NightRun, ReadyJob};
use crate::plan::{Comparison, Job, MachineAnswer};
use crate::runners::{Log, Slot, Value, Workspace};

const TIMEOUT: Span = Span::seconds(120);

/// Programs that a build may use although its steps do not name them, as when it runs a script.
const USUAL_PROGRAMS: &str = "as bazel c++ cc clang clang++ cmake g++ gcc gfortran go hipcc ld make meson ninja nvcc python3 swig";

/// Both probes print lines of `tool: NAME TEXT`, where the text holds a version, and of `input: TEXT`.
const POSIX_PROBE: &str = r#"ask() { name=$1; shift; echo "tool: $name $("$@" 2>&1 | grep -m 1 '[0-9]\.[0-9]')"; }
ask cc ${CC:-cc} --version; ask c++ ${CXX:-c++} --version
for name in cmake ninja nvcc; do ask $name $name --version; done
case " $NIGHTLY_PROGRAMS " in *" rustc "*) ask rustc rustc --version ;; esac
for name in $NIGHTLY_PROGRAMS ${CC:-} ${CXX:-}; do
  path=$(command -v -- "$name") || continue
  case $path in /*) if [ -f "$path" ] && [ -x "$path" ]; then echo "input: $name $(cksum <"$path")"; fi ;; esac
done
echo "input: ${CFLAGS:-};${CXXFLAGS:-};${CPPFLAGS:-};${LDFLAGS:-};${CMAKE_ARGS:-};${CUDA_HOME:-};${LD_LIBRARY_PATH:-}"
python3 -c "$NIGHTLY_PROBE" || python -c "$NIGHTLY_PROBE" || true"#;
const WINDOWS_PROBE: [&str; 4] = [
    r#"python -c "import os; exec(os.environ['NIGHTLY_PROBE'])" & exit /b 0"#,
    "for /f \"delims=\" %%i in ('cmake --version') do echo tool: cmake %%i\nif errorlevel 1 exit /b 0",
    "for /f \"delims=\" %%i in ('nvcc --version') do echo tool: nvcc %%i\nif errorlevel 1 exit /b 0",
    "echo tool: msvc %VCToolsVersion%\nexit /b 0",
];
const PYTHON_PROBE: &str = r#"import sys
print("tool: python", sys.version.split()[0])
from importlib import metadata
for name in "auditwheel cython maturin meson meson-python nanobind numpy pybind11 scikit-build-core setuptools torch".split():
    try: print("tool:", name, metadata.version(name))
    except Exception: pass"#;

/// Asks the machine of one slot, on behalf of one job.
pub(crate) struct Probe<'a> {
    pub(crate) run: &'a NightRun<'a>,
    pub(crate) ready: ReadyJob<'a>,
    /// The job's own workspace, which the probe leaves alone.
    pub(crate) workspace: &'a Workspace,
    pub(crate) slot: &'a Slot<'a>,
}

impl Probe<'_> {
    fn job(&self) -> &Job {
        self.ready.job()
    }

    /// Returns the environment that a build would have now, apart from its libraries.
    /// A job that only packs files from its source has none.
    pub(crate) fn environment(&self) -> Result<Option<BuildEnvironment>, JobError> {
        let job = self.job();
        let mut environment = BuildEnvironment {
            needs: self.digest_of_needs()?,
            ..BuildEnvironment::default()
        };
        if commands_of(job).next().is_some() {
            let machine = self.machine()?;
            environment.image.clone_from(&machine.image);
            environment.tools = Some(machine.digest);
        }
        let has_any = environment != BuildEnvironment::default() || job.reworks_files();
        Ok(has_any.then_some(environment))
    }

    /// Returns the `earlier` environment beside the one that a build would have now.
    pub(crate) fn compare(
        &self,
        earlier: Option<BuildEnvironment>,
    ) -> Result<Comparison, JobError> {
        let ask = || -> Result<_, JobError> {
            let mut now = self.environment()?;
            if let (Some(now), Some(earlier)) = (&mut now, &earlier) {
                now.libraries = self.libraries(earlier.libraries.keys())?;
            }
            Ok(now)
        };
        let now = match ask() {
            Ok(now) => MachineAnswer::Environment(now),
            Err(JobError::Runner(error)) => MachineAnswer::Unreachable(first_line(&error)),
            Err(error) if error.cause() == Cause::Job => MachineAnswer::Failed(first_line(&error)),
            Err(error) => return Err(error),
        };
        Ok(Comparison { earlier, now })
    }

    fn digest_of_needs(&self) -> Result<Option<Digest>, JobError> {
        let needs = &self.job().needs;
        if needs.is_empty() {
            return Ok(None);
        }
        let record = self
            .run
            .channel
            .snapshot()?
            .manifest_or_empty(self.run.night)?;
        let results = needs.iter().map(|id| record.job(id)?.result());
        let environments = Vec::from_iter(results.map(|result| result?.environment.as_ref()));
        Ok(Some(Digest::of(
            serde_json::json!(environments).to_string(),
        )))
    }

    /// Returns the machine's tools. It is asked once in a run, for all the jobs that would get the same answer.
    pub(crate) fn machine(&self) -> Result<Arc<MachineTools>, JobError> {
        let mut variables = self.variables();
        variables.set_text("NIGHTLY_PROBE", PYTHON_PROBE);
        variables.set_text("NIGHTLY_PROGRAMS", self.programs()?);
        let build = self.job().settings.build.steps();
        let texts = variables
            .0
            .iter()
            .filter(|(_, it)| matches!(it, Value::Text(_)));
        let question = format!(
            "{:?}",
            (
                self.slot.id(),
                &build.container,
                &build.env,
                Vec::from_iter(texts)
            )
        );
        self.run.tools.of_machine(question, || {
            self.ask(|executor| {
                let (shell, run) = if executor.runner.is_windows() {
                    (Shell::Cmd, WINDOWS_PROBE.map(str::to_owned).to_vec())
                } else {
                    (Shell::Sh, vec![POSIX_PROBE.to_owned()])
                };
                let steps = Steps {
                    run,
                    timeout: TIMEOUT,
                    ..build.for_question(shell)
                };
                executor.run(&Commands {
                    prints_image: true,
                    ..Commands::new("tools", steps, variables)
                })?;
                executor.log.tail();
                let answer = fs_err::read(executor.log.path())?;
                Ok(tools::of_answer(&text::decode(&answer)))
            })
        })
    }

    /// Returns each word that may name a program of the build, separated by spaces.
    fn programs(&self) -> Result<String, JobError> {
        let job = self.job();
        let python = job.cell.text("python").map(|it| format!("python{it}"));
        let is_rust = self.ready.source.source.read("Cargo.toml")?.is_some();
        let texts = commands_of(job).chain(job.settings.build.env.values());
        let texts = texts.chain(&python).map(String::as_str);
        let texts = texts
            .chain([USUAL_PROGRAMS])
            .chain(is_rust.then_some("rustc"));
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "/._+-".contains(c);
        let words = texts.flat_map(|text| text.split(move |c| !is_in_word(c)));
        let words = words.filter(|it| it.starts_with(|c: char| c.is_alphabetic() || c == '/'));
        Ok(Vec::from_iter(BTreeSet::from_iter(words)).join(" "))
    }

    /// Returns the digest of each of these files that the machine has.
    fn libraries<'p>(
        &self,
        paths: impl Iterator<Item = &'p String>,
    ) -> Result<BTreeMap<String, Digest>, JobError> {
        let lookups = Vec::from_iter(paths.filter_map(|path| Lookup::of_path(path)));
        if lookups.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (job, variables) = (self.job(), self.variables());
        self.ask(|executor| {
            let machine =
                BuildMachine::new(&job.id, &job.settings.build.steps(), &variables, executor);
            let found = machine.fetch(&lookups).map_err(|it| machine.explain(it))?;
            let mut digests = BTreeMap::new();
            for (lookup, found) in lookups.iter().zip(found) {
                if let Some(found) = found {
                    digests.insert(lookup.path(), Digest::of_file(&found.local)?.0);
                }
            }
            Ok(digests)
        })
    }

    fn variables(&self) -> Variables {
        let mut variables = Variables::default();
        variables.set_msvc(self.job());
        variables.set(
            "CACHE_DIR",
            Value::Cache(self.job().recipe.name.to_string()),
        );
        variables
    }

    fn ask<T>(&self, ask: impl FnOnce(&Executor) -> Result<T, JobError>) -> Result<T, JobError> {
        let job = self.job();
        let workspace = self.workspace.open_beside("probe")?;
        fs_err::create_dir_all(workspace.source())?;
        let path = workspace.root.join("probe.log");
        let log = Log::create(&path, &job.id, &Secrets::default(), Events::default())?;
        let folder = &job.recipe.folder;
        let answer = ask(&Executor::new(
            self.run.cancel,
            self.slot,
            &workspace,
            folder,
            Arc::new(log),
        ));
        self.run.runners.release(&workspace);
        workspace.close(false);
        answer
    }
}

/// Returns the commands that make a job's files.
fn commands_of(job: &Job) -> impl Iterator<Item = &String> {
    let repairs = job.wheels().flat_map(|wheel| &wheel.repair);
    job.settings.build.run.iter().chain(repairs)
}
