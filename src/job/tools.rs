//! Finds the versions of the compilers and build dependencies that a job is built with.
//!
//! The machine is asked for its programs once per run. What pip installs into a build's own
//! environment, and the compiler that CMake or Meson chooses, are read from their logs.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::bytes::Regex;

use super::JobError;
use super::executor::{Commands, Executor};
use super::values::Variables;
use crate::model::{BestEffort, Events, JobId, Span, Tools};
use crate::project::{Resources, Shell, Steps};
use crate::runners::Log;
use crate::support::process::Secrets;

/// Where pip writes all that it and its build back end print, relative to the source.
pub(super) const PIP_LOG: &str = "../pip.log";

const PROBE_TIMEOUT: Span = Span::seconds(120);
/// A longer line of a log is read in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_TOOLS: usize = 100;

/// Both probes print lines of `tool: NAME TEXT`, where the text holds a version.
const POSIX_PROBE: &str = r#"ask() { name=$1; shift; echo "tool: $name $("$@" 2>&1 | grep -m 1 '[0-9]\.[0-9]')"; }
ask cc ${CC:-cc} --version; ask c++ ${CXX:-c++} --version
for name in cmake ninja nvcc; do ask $name $name --version; done
[ ! -e Cargo.toml ] || ask rustc rustc --version
python3 -c "$NIGHTLY_PROBE" || python -c "$NIGHTLY_PROBE""#;
const WINDOWS_PROBE: [&str; 4] = [
    r#"python -c "import os; exec(os.environ['NIGHTLY_PROBE'])" & exit /b 0"#,
    "for /f \"delims=\" %%i in ('cmake --version') do echo tool: cmake %%i\nexit /b 0",
    "for /f \"delims=\" %%i in ('nvcc --version') do echo tool: nvcc %%i\nexit /b 0",
    "echo tool: msvc %VCToolsVersion%",
];
const PYTHON_PROBE: &str = r#"import sys
print("tool: python", sys.version.split()[0])
from importlib import metadata
for name in "auditwheel cython maturin meson meson-python nanobind numpy pybind11 scikit-build-core setuptools torch".split():
    try: print("tool:", name, metadata.version(name))
    except Exception: pass"#;

/// What a run has learnt about its machines and its builds.
#[derive(Default)]
pub(crate) struct ToolRegistry {
    /// By the runner, and by what in a build's settings can change its programs.
    of_machines: Mutex<HashMap<String, Arc<Mutex<Option<Tools>>>>>,
    of_jobs: Mutex<BTreeMap<JobId, Tools>>,
}

impl ToolRegistry {
    pub(crate) fn of_jobs(&self) -> BTreeMap<JobId, Tools> {
        self.of_jobs.lock().clone()
    }

    /// Records and logs the tools of a build that has just ended. `machine` is the runner's name, if it is to be asked.
    pub(super) fn note(
        &self,
        job: &JobId,
        steps: &Steps,
        variables: &Variables,
        executor: &Executor,
        machine: Option<&str>,
    ) {
        let mut tools = Tools::default();
        if let Some(machine) = machine {
            let is_rust = executor.workspace.source().join("Cargo.toml").exists();
            let key = format!(
                "{machine} {:?} {:?} {is_rust} {:?}",
                steps.container,
                steps.env,
                variables.msvc()
            );
            let known = self.of_machines.lock().entry(key).or_default().clone();
            let mut known = known.lock();
            tools = known
                .get_or_insert_with(|| probe(job, steps, variables, executor).unwrap_or_default())
                .clone();
        }
        // This writes out what the masker holds back.
        executor.log.tail();
        for log in [
            executor.log.path(),
            &executor.workspace.source().join(PIP_LOG),
        ] {
            read_log(log, &mut tools).best_effort("most builds have no log of pip's");
        }
        if !tools.0.is_empty() {
            let versions = Vec::from_iter(
                tools
                    .0
                    .iter()
                    .map(|(name, version)| format!("{name} {version}")),
            );
            executor
                .log
                .note(&format!("built with {}", versions.join(", ")));
            self.of_jobs.lock().insert(job.clone(), tools);
        }
    }
}

fn probe(
    job: &JobId,
    build: &Steps,
    variables: &Variables,
    executor: &Executor,
) -> Result<Tools, JobError> {
    let (shell, run) = if executor.runner.is_windows() {
        (Shell::Cmd, WINDOWS_PROBE.map(str::to_owned).to_vec())
    } else {
        (Shell::Sh, vec![POSIX_PROBE.to_owned()])
    };
    let steps = Steps {
        run,
        shell: Some(shell),
        timeout: PROBE_TIMEOUT,
        resources: Resources::default(),
        ..build.clone()
    };
    let mut variables = variables.msvc();
    variables.set_text("NIGHTLY_PROBE", PYTHON_PROBE);
    let path = executor.workspace.root.join("tools.log");
    let quiet = Executor {
        log: Arc::new(Log::create(
            &path,
            job,
            &Secrets::default(),
            Events::default(),
        )?),
        queued: std::cell::Cell::default(),
        ..*executor
    };
    quiet.succeeds(&Commands::new("tools", steps, variables))?;
    quiet.log.tail();
    let mut tools = Tools::default();
    read_log(&path, &mut tools)?;
    Ok(tools)
}

fn read_log(path: &Path, tools: &mut Tools) -> std::io::Result<()> {
    let mut log = BufReader::new(std::fs::File::open(path)?);
    let mut line = Vec::new();
    while std::io::Read::take(&mut log, MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0
        && tools.0.len() < MAX_TOOLS
    {
        tools.0.extend(tools_in(&line));
        line.clear();
    }
    Ok(())
}

/// Returns the name and version of each tool that a line of a log mentions.
fn tools_in(line: &[u8]) -> Vec<(String, String)> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"^tool: ([\w+-]+) (?:.* )??[vV]?(\d+\.\d+[\w.+]*),?(?: |\s*$)",
            r"The (\w+ compiler) identification is (\w+ [\d.]+)",
            r"([\w+]+ compiler) for the host machine: \S+ \((\w+ [\d.]+)",
            r"Successfully installed (.*)",
        ]
        .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    });
    let text = |found: Option<regex::bytes::Match>| {
        String::from_utf8_lossy(found.map_or(&[], |it| it.as_bytes())).into_owned()
    };
    let [named @ .., installed] = &*PATTERNS;
    if let Some(found) = named.iter().find_map(|pattern| pattern.captures(line)) {
        return vec![(text(found.get(1)).to_lowercase(), text(found.get(2)))];
    }
    let packages = installed
        .captures(line)
        .map(|found| text(found.get(1)))
        .unwrap_or_default();
    let packages = packages
        .split_whitespace()
        .filter_map(|package| package.rsplit_once('-'));
    packages
        .map(|(name, version)| (name.to_lowercase().replace('_', "-"), version.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_from_what_the_tools_print() {
        for (line, expected) in [
            (
                "tool: cc cc (Debian 12.2.0-14+deb12u1) 12.2.0\n",
                "cc=12.2.0",
            ),
            (
                "tool: nvcc Cuda compilation tools, release 12.6, V12.6.85\r\n",
                "nvcc=12.6.85",
            ),
            ("tool: ninja 1.11.1\n", "ninja=1.11.1"),
            ("tool: nvcc \n", ""),
            (
                "  -- The CXX compiler identification is GNU 12.2.0",
                "cxx compiler=GNU 12.2.0",
            ),
            (
                "C++ compiler for the host machine: c++ (gcc 12.2.0 \"c++\")",
                "c++ compiler=gcc 12.2.0",
            ),
            (
                "2026-06-20T02:00 Successfully installed Cython-3.1.0 scikit_build_core-0.11",
                "cython=3.1.0 scikit-build-core=0.11",
            ),
        ] {
            let found = tools_in(line.as_bytes())
                .into_iter()
                .map(|(name, version)| format!("{name}={version}"));
            assert_eq!(Vec::from_iter(found).join(" "), expected, "{line}");
        }
    }
}
