//! The versions of the compilers and build dependencies that a job is built with.
//!
//! A `Probe` asks the machine for its programs. What pip installs into a build's own
//! environment, and the compiler that CMake or Meson chooses, are read from their logs.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use nightwheel_channel::format::Tools;
use nightwheel_core::{BestEffort, Digest, JobId};
use parking_lot::Mutex;
use regex::bytes::Regex;

use crate::runners::{Log, Workspace};

/// Where pip writes all that it and its build back end print, relative to the source.
pub(crate) const PIP_LOG: &str = "../pip.log";

/// A longer line of a log is read in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_TOOLS: usize = 100;

/// What a machine, or a container on it, has answered to a probe.
pub(crate) struct MachineTools {
    pub(crate) versions: Tools,
    /// The digest of those versions and of the answer's other inputs.
    pub(crate) digest: Digest,
    pub(crate) image: Option<String>,
}

pub(crate) fn of_answer(answer: &str) -> MachineTools {
    let versions = answer.lines().flat_map(|line| tools_in(line.as_bytes()));
    let versions = Tools(versions.collect());
    let lines_of = |kind| answer.lines().filter_map(move |it| it.strip_prefix(kind));
    let inputs = Vec::from_iter(lines_of("input: "));
    MachineTools {
        digest: Digest::of(serde_json::json!([versions, inputs]).to_string()),
        versions,
        image: lines_of("image: ").next_back().map(str::to_owned),
    }
}

/// An answer that the first job to need it asks for, while the others wait.
type SharedAnswer = Arc<Mutex<Option<Arc<MachineTools>>>>;

/// What a run has learnt about its machines and its builds.
#[derive(Default)]
pub struct ToolRegistry {
    /// By the question, which names the runner and all else that the answer depends on.
    of_machines: Mutex<HashMap<String, SharedAnswer>>,
    of_jobs: Mutex<BTreeMap<JobId, Tools>>,
}

impl ToolRegistry {
    pub fn of_jobs(&self) -> BTreeMap<JobId, Tools> {
        self.of_jobs.lock().clone()
    }

    /// Returns the answer to a question, and calls `ask` only if the run has none yet.
    pub(crate) fn of_machine<E>(
        &self,
        question: String,
        ask: impl FnOnce() -> Result<MachineTools, E>,
    ) -> Result<Arc<MachineTools>, E> {
        let known = self.of_machines.lock().entry(question).or_default().clone();
        let mut known = known.lock();
        Ok(match &*known {
            Some(answer) => answer.clone(),
            None => known.insert(Arc::new(ask()?)).clone(),
        })
    }

    /// Records and logs the tools of a build that has just ended: those of its machine, and those that its logs name.
    pub(crate) fn note(&self, job: &JobId, mut tools: Tools, log: &Log, workspace: &Workspace) {
        // This writes out what the masker holds back.
        log.tail();
        let mut from_logs = Tools::default();
        for path in [log.path(), &workspace.source().join(PIP_LOG)] {
            read_log(path, &mut from_logs).best_effort("most builds have no log of pip's");
        }
        for (mut name, version) in from_logs.0 {
            // pip's own copy of a tool is another one than the machine's, and a build that fails early never installs it.
            if tools.0.contains_key(&name) {
                name.push_str(" (from pip)");
            }
            tools.0.insert(name, version);
        }
        if !tools.0.is_empty() {
            let versions = tools.0.iter();
            let versions = Vec::from_iter(versions.map(|(name, it)| format!("{name} {it}")));
            log.note(&format!("built with {}", versions.join(", ")));
            self.of_jobs.lock().insert(job.clone(), tools);
        }
    }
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
