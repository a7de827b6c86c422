//! Loads each of the package's binaries as the machine that built it would, with the answers that it has given so far.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use nightwheel_core::{Os, OsVersion};

use super::graph::Graph;
use super::members::{nearest_member, provider_of, reachable_member};
use super::search::{Answer, Answers, Question, on_machine};
use super::suppliers::{is_drivers_or_pythons, is_pythons};
use crate::archive::{base_name, parent};
use crate::audit;
use crate::binary::Needed;
use crate::bundle::binary::{Binary, Need, Provider};
use crate::bundle::error::{Error, Missing};
use crate::loader::layout::without_root;
use crate::loader::{Link, Opened, Process, file_name, key_of, push_new};

/// The parts of `GLib` that manylinux leaves to the system, and those that it does not. All must be of one version.
const GLIB_OF_PLATFORM: [&str; 3] = [
    "libglib-2.0.so.0",
    "libgobject-2.0.so.0",
    "libgthread-2.0.so.0",
];
const GLIB_TO_BUNDLE: [&str; 2] = ["libgio-2.0.so.0", "libgmodule-2.0.so.0"];

/// What a trial has come to. It is the final result if it has no questions.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) questions: Vec<Question>,
    /// The entry points that were the first to ask one of them.
    pub(super) askers: Vec<Opened>,
    pub(super) processes: Vec<Process>,
    /// By the indexes of the binary and of its need.
    pub(super) providers: HashMap<(usize, usize), Provider>,
    pub(super) included: Vec<(String, Provider)>,
    /// By the library's name.
    pub(super) missing: BTreeMap<String, Missing>,
    pub(super) warnings: Vec<String>,
    pub(super) refusal: Option<Error>,
}

struct Trial<'a> {
    graph: &'a Graph<'a>,
    answers: &'a Answers,
    /// For each DLL of the Visual C++ runtime, the newest toolset of a binary that imports it. A process has only one of each.
    toolsets: HashMap<String, OsVersion>,
    bundles_glib: bool,
    /// The folders of the machine that a plugin searches because of the programs that may load it.
    folders_of_hosts: Vec<String>,
    /// The libraries that the present process has got from a required wheel.
    from_dependencies: HashMap<String, Provider>,
    asked: HashSet<Question>,
    /// What a binary that inherits no run paths has found, by its path and the need's index. It finds the same in every process.
    found_alone: HashMap<(String, usize), Opened>,
    outcome: Outcome,
}

/// What the search for one library has come to.
enum Search {
    Found(Opened),
    Supplied(Provider),
    /// The machine has yet to answer.
    Pending,
    Missing(Missing),
}

/// Loads only these entry points, to learn what they ask next. That is far quicker than a whole trial of a large package.
pub(super) fn follow_up(graph: &Graph, answers: &Answers, roots: Vec<Opened>) -> Outcome {
    let mut trial = Trial::new(graph, answers);
    for root in roots {
        trial.load(root);
    }
    trial.outcome
}

pub(super) fn run(graph: &Graph, answers: &Answers) -> Outcome {
    let mut trial = Trial::new(graph, answers);
    let mut processes = Vec::from_iter(graph.tree.load_all(|root| trial.load(root)));
    let included = graph.request.included.iter();
    let mut roots =
        Vec::from_iter(included.filter_map(|name| trial.find_included(name, &processes)));
    for index in graph.linked.values() {
        let binary = &graph.binaries[*index];
        roots.push(trial.opened(*index, binary.label()));
    }
    processes.extend(roots.into_iter().map(|root| trial.load(root)));
    let is_final = trial.outcome.questions.is_empty();
    for process in processes.iter().filter(|_| is_final) {
        trial.note_needs_met_in_advance(process);
    }
    Outcome {
        processes,
        ..trial.outcome
    }
}

impl<'a> Trial<'a> {
    fn new(graph: &'a Graph, answers: &'a Answers) -> Self {
        let mut toolsets = HashMap::new();
        for binary in &graph.binaries {
            let needed = binary.code.needed.iter();
            for runtime in needed.filter(|it| audit::is_visual_cpp_runtime(&it.name)) {
                let own = binary.linker.unwrap_or(OsVersion(0, 0));
                let newest = toolsets
                    .entry(key_of(&runtime.name, graph.os))
                    .or_insert(own);
                *newest = own.max(*newest);
            }
        }
        let mut trial = Self {
            graph,
            answers,
            toolsets,
            bundles_glib: GLIB_TO_BUNDLE
                .iter()
                .any(|name| answers.any_for(name).is_some()),
            folders_of_hosts: Vec::new(),
            from_dependencies: HashMap::new(),
            asked: HashSet::new(),
            found_alone: HashMap::new(),
            outcome: Outcome::default(),
        };
        let is_host =
            |it: &Binary| it.code.is_program && it.loads_at_run_time && it.code.passes_on_paths;
        let hosts = graph.members().filter(|(_, binary)| is_host(binary));
        for place in hosts.flat_map(|(index, _)| graph.tree.places_of(index)) {
            for folder in trial.run_path_folders(&Process::load(place, |_, _| None), 0) {
                push_new(&mut trial.folders_of_hosts, folder);
            }
        }
        trial
    }

    fn opened(&self, binary: usize, path: &str) -> Opened {
        let code = self.graph.binaries[binary].code.clone();
        let path = path.to_owned();
        Opened { binary, path, code }
    }

    fn load(&mut self, root: Opened) -> Process {
        self.from_dependencies.clear();
        let earlier = self.outcome.questions.len();
        let process = Process::load(root, |process, link| self.find(process, link));
        if self.outcome.questions.len() > earlier {
            self.outcome.askers.push(process.root().clone());
        }
        process
    }

    /// Notes the needs that no search was made for, because a library of that name was always loaded already.
    /// That stays so after bundling, but the binary should also load by itself.
    fn note_needs_met_in_advance(&mut self, process: &Process) {
        for link in process.links() {
            let key = (process.loaded[link.from].binary, link.need);
            let known = self.outcome.providers.get(&key);
            if let Some(found) = process.found(link)
                && !matches!(
                    known,
                    Some(Provider::Member { .. } | Provider::Library(_) | Provider::Inherited)
                )
            {
                let is_member = self.graph.binaries[found.binary].is_member();
                let own = is_member.then(|| reachable_member(self.graph, process, link));
                let found = own.flatten().unwrap_or_else(|| found.clone());
                let provider = provider_of(self.graph, &found, &process.needed(link).name);
                self.note(process, link, provider);
            }
        }
    }

    /// Records what meets a need. Each process may find something else, and the plan is later checked against them all.
    fn note(&mut self, process: &Process, link: Link, provider: Provider) {
        let binaries = &self.graph.binaries;
        let key = (process.loaded[link.from].binary, link.need);
        let known = self
            .outcome
            .providers
            .entry(key)
            .or_insert(Provider::Unknown);
        let bytes_of = |provider: &Provider| provider.binary().map(|it| binaries[it].code.sha256);
        match (&*known, &provider) {
            (Provider::Unknown, _)
            | (Provider::Platform | Provider::Outside, Provider::Library(_)) => {
                *known = provider;
            }
            // A Windows program needs its own copy of what a module gets from Python.
            (Provider::Platform, Provider::Member { .. }) if self.graph.os == Os::Windows => {
                *known = provider;
            }
            (
                Provider::Member { .. } | Provider::Platform,
                Provider::Member { .. } | Provider::Platform,
            ) if self.graph.os != Os::Windows && bytes_of(known) != bytes_of(&provider) => {
                *known = Provider::Inherited;
            }
            _ => {}
        }
    }

    fn find(&mut self, process: &Process, link: Link) -> Option<Opened> {
        let needed = process.needed(link);
        let from = &process.loaded[link.from];
        let key = (!from.code.passes_on_paths).then(|| (from.path.clone(), link.need));
        if let Some(found) = key.as_ref().and_then(|key| self.found_alone.get(key)) {
            return Some(found.clone());
        }
        let binary = &self.graph.binaries[from.binary];
        let provider = match self.search(process, link, &binary.needs[link.need]) {
            Search::Found(found) => {
                self.note(process, link, provider_of(self.graph, &found, &needed.name));
                self.found_alone.extend(key.map(|key| (key, found.clone())));
                return Some(found);
            }
            Search::Pending => return None,
            Search::Supplied(provider) => provider,
            Search::Missing(missing) => self.without(needed, &binary.needs[link.need], missing),
        };
        if let Provider::Dependency(_) = provider {
            self.from_dependencies
                .insert(needed.name.clone(), provider.clone());
        }
        self.note(process, link, provider);
        None
    }

    fn search(&mut self, process: &Process, link: Link, need: &Need) -> Search {
        let graph = self.graph;
        let name = &process.needed(link).name;
        let fits = |member: &Opened| graph.binaries[member.binary].has_arches(&need.arches);
        if let Some(member) = reachable_member(self.graph, process, link).filter(fits) {
            return Search::Found(member);
        }
        if need.is_platforms && !self.is_bundled_all_the_same(process, name) {
            return Search::Supplied(Provider::Platform);
        }
        let is_declared = graph.request.expected.require.declares(name);
        if is_drivers_or_pythons(name) && !self.is_included(name) {
            if is_pythons(name)
                && process.root().code.is_program
                && !is_declared
                && !process.needed(link).optional
            {
                self.outcome
                    .refusal
                    .get_or_insert(Error::ProgramNeedsPython {
                        program: graph.binaries[process.root().binary].label().to_owned(),
                        library: base_name(name).to_owned(),
                    });
            }
            return Search::Supplied(Provider::Outside);
        }
        // The machine's file of that name is most likely the same library, where the build left it.
        if let Some(member) =
            nearest_member(self.graph, name, &process.loaded[link.from].path, fits)
        {
            return Search::Found(member);
        }
        let folders = graph.dependencies.folders_with(&file_name(name, graph.os));
        if !folders.is_empty() {
            return Search::Supplied(Provider::Dependency(folders));
        }
        if let Some(provider) = self.from_dependencies.get(name) {
            return Search::Supplied(provider.clone());
        }
        if is_declared {
            return Search::Supplied(Provider::Outside);
        }
        let from = &process.loaded[link.from];
        let mut run_paths = self.run_path_folders(process, link.from);
        if from.code.passes_on_paths && !process.root().code.is_program {
            run_paths.extend(self.folders_of_hosts.iter().cloned());
        }
        let question = Question {
            name: name.clone(),
            arches: need.arches.clone(),
            origins: self.origins_of(process.start_of(name, link.from)),
            run_paths,
            run_paths_go_first: from.code.passes_on_paths,
            toolset: self.toolsets.get(&key_of(name, graph.os)).copied(),
        };
        self.ask(question, graph.binaries[from.binary].label())
    }

    fn is_included(&self, library: &str) -> bool {
        let os = self.graph.os;
        let mut included = self.graph.request.included.iter();
        included.any(|name| key_of(name, os) == key_of(library, os))
    }

    /// Whether a library that the audit counts as the platform's is to be looked for.
    fn is_bundled_all_the_same(&self, process: &Process, library: &str) -> bool {
        let key = key_of(library, self.graph.os);
        // Python brings the C runtime for its modules, and a program runs without Python.
        let is_programs_runtime = process.root().code.is_program
            && key.starts_with("vcruntime140")
            && !audit::is_debug_runtime(&key);
        let mut arches = self.graph.platform.arches().into_iter();
        let may_be_projects = self.graph.os == Os::Windows
            && arches.any(|arch| audit::is_only_in_recent_windows(&key, arch));
        is_programs_runtime
            || may_be_projects
            || (self.bundles_glib && GLIB_OF_PLATFORM.contains(&library))
            || self.is_included(library)
    }

    /// Returns the folders of the machine that `$ORIGIN` may stand for.
    fn origins_of(&self, opened: &Opened) -> Vec<String> {
        let binary = &self.graph.binaries[opened.binary];
        if binary.is_member() {
            let location = self.graph.request.location.iter();
            return Vec::from_iter(
                location.map(|top| format!("{top}/{}", without_root(opened.folder()))),
            );
        }
        let mut origins = vec![opened.folder().to_owned()];
        for origin in &binary.origins {
            push_new(&mut origins, origin.clone());
        }
        origins
    }

    /// Returns the folders of the machine that the run paths lead to. One that depends on the working folder is left out.
    fn run_path_folders(&self, process: &Process, from: usize) -> Vec<String> {
        let mut folders = Vec::new();
        for (start, path) in process.run_paths(from) {
            for folder in on_machine(path, &self.origins_of(start)) {
                push_new(&mut folders, folder);
            }
        }
        folders
    }

    fn ask(&mut self, question: Question, needed_by: &str) -> Search {
        let Some(mut answer) = self.answers.get(&question) else {
            if self.asked.insert(question.clone()) {
                self.outcome.questions.push(question);
            }
            return Search::Pending;
        };
        // Another binary may have found the library, and Python may load that one first.
        if matches!(answer, Answer::NotFound { .. }) && question.toolset.is_none() {
            answer = self
                .answers
                .any_for(&key_of(&question.name, self.graph.os))
                .unwrap_or(answer);
        }
        let (folders, rejected) = match answer {
            Answer::Library { index, path }
                if self.graph.binaries[*index].has_arches(&question.arches) =>
            {
                return Search::Found(self.opened(*index, path));
            }
            Answer::Dependency(folder) => {
                return Search::Supplied(Provider::Dependency(vec![folder.clone()]));
            }
            Answer::Library { path, .. } => (
                vec![parent(path).to_owned()],
                vec![format!("`{path}` lacks an architecture")],
            ),
            Answer::NotFound { folders, rejected } => (folders.clone(), rejected.clone()),
        };
        Search::Missing(Missing {
            library: question.name,
            needed_by: Some(needed_by.to_owned()).filter(|it| !it.is_empty()),
            folders,
            rejected,
        })
    }

    /// Returns what becomes of a need that the machine does not meet.
    fn without(&mut self, needed: &Needed, need: &Need, missing: Missing) -> Provider {
        let needed_by = missing.needed_by.as_deref().unwrap_or_default();
        if need.is_platforms {
            if audit::is_visual_cpp_runtime(&needed.name) {
                let warning = format!(
                    "no `{}` that is new enough was found, so the wheel's programs start only where the Visual C++ runtime is installed; \
                     name its folder with `--search` (`bundle.search`)",
                    needed.name.to_lowercase()
                );
                push_new(&mut self.outcome.warnings, warning);
            }
            return Provider::Platform;
        }
        if needed.optional {
            let warning = format!(
                "`{needed_by}` loads `{}` on demand, which was not found and is not bundled",
                needed.name
            );
            push_new(&mut self.outcome.warnings, warning);
            return Provider::Outside;
        }
        self.outcome
            .missing
            .entry(needed.name.clone())
            .or_insert(missing);
        Provider::Unknown
    }

    /// Looks for a library that is loaded at run time, wherever a binary that may load it would look.
    fn find_included(&mut self, name: &str, processes: &[Process]) -> Option<Opened> {
        let graph = self.graph;
        let file = file_name(name, graph.os);
        let mut question = Question::for_file(name, graph.platform);
        for process in processes {
            for (index, opened) in process.loaded.iter().enumerate() {
                if graph.binaries[opened.binary].loads_at_run_time {
                    let folders = self.run_path_folders(process, index);
                    for folder in folders.into_iter().chain(self.origins_of(opened)) {
                        push_new(&mut question.run_paths, folder);
                    }
                }
            }
        }
        let member = nearest_member(self.graph, &file, "", |_| file == name);
        match member.map_or_else(|| self.ask(question, ""), Search::Found) {
            Search::Found(found) => {
                let provider = provider_of(self.graph, &found, &file);
                self.outcome.included.push((file, provider));
                return Some(found);
            }
            Search::Supplied(provider) => self.outcome.included.push((file, provider)),
            Search::Missing(missing) => {
                self.outcome.missing.insert(file, missing);
            }
            Search::Pending => {}
        }
        None
    }
}
