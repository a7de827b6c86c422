//! Places DLLs. Windows searches the folder of the program, or of the DLL that it was asked to load, and other folders only
//! if Python code has told it to.

use std::collections::{BTreeSet, HashMap, HashSet};

use nightwheel_core::{FileName, ProjectName, WheelName};

use super::plan::Plan;
use crate::archive::{base_name, open_zip, parent};
use crate::audit;
use crate::bundle::binary::{Binary, BinaryOrigin, Provider};
use crate::bundle::error::Error;
use crate::bundle::find::graph::Graph;
use crate::bundle::python::DllSearch;
use crate::facts::{Contents, Facts};
use crate::loader::Opened;
use crate::loader::layout::{Layout, ROOT, is_in_root};

pub(super) struct Windows<'a> {
    graph: &'a Graph<'a>,
    names: &'a HashMap<usize, String>,
    /// The `__init__.py` files that are the wheel's alone, so that code can be added to them.
    own_init_files: HashSet<&'a str>,
    program_folders: BTreeSet<String>,
    entry_points: HashSet<usize>,
}

/// Whether a library of the machine is part of the C runtime. Python has loaded its own by that name, so only a program needs a copy.
pub(super) fn comes_with_python(binary: &Binary) -> bool {
    matches!(&binary.source, BinaryOrigin::Machine { name, .. }
        if ["vcruntime140.dll", "vcruntime140_1.dll"].contains(&name.to_lowercase().as_str()))
}

impl<'a> Windows<'a> {
    /// `existing` has the installed path of every member, and `names` the file name of each library's copies.
    pub(super) fn new(
        graph: &'a Graph,
        facts: &Facts,
        existing: &'a HashSet<String>,
        names: &'a HashMap<usize, String>,
    ) -> Result<Self, Error> {
        let mut own_init_files = HashSet::new();
        if graph.layout.is_wheel() {
            let shared = shared_init_files(graph, facts)?;
            let files = existing
                .iter()
                .filter(|it| it.ends_with("/__init__.py") && is_in_root(it));
            own_init_files.extend(files.filter(|it| !shared.contains(*it)).map(String::as_str));
        }
        let programs = graph.members().filter(|(_, binary)| binary.code.is_program);
        let places = programs.flat_map(|(index, _)| graph.tree.places_of(index));
        Ok(Self {
            graph,
            names,
            own_init_files,
            program_folders: places.map(|place| place.folder().to_owned()).collect(),
            entry_points: graph.tree.entry_points().into_iter().collect(),
        })
    }

    /// Plans what a member needs in one of its folders, and returns the folder that has its copies.
    pub(super) fn place(
        &self,
        place: &Opened,
        copies: &mut BTreeSet<(String, usize)>,
        plan: &mut Plan,
    ) -> String {
        let graph = self.graph;
        let is_wheel = graph.layout.is_wheel();
        let is_program = place.code.is_program;
        let init_file = self.init_file_for(&place.path).filter(|_| !is_program);
        let home = match &init_file {
            Some(_) if !self.program_folders.contains(place.folder()) => plan.home.clone(),
            _ => place.folder().to_owned(),
        };
        // An archive's other DLLs are found by whatever loads this one, and so are their copies.
        let loaded = graph.closure(place.binary, |it| is_wheel || is_program || !it.is_member());
        let is_copied = |index: &&usize| {
            let binary = &graph.binaries[**index];
            !binary.is_member() && (is_program || !is_wheel || !comes_with_python(binary))
        };
        let libraries = loaded.iter().filter(is_copied);
        let homes = std::iter::once(&home).chain(self.host_folder(place));
        copies.extend(homes.flat_map(|home| libraries.clone().map(|it| (home.clone(), *it))));

        let is_module = is_wheel && place.path.to_lowercase().ends_with(".pyd");
        if is_program || (is_module && init_file.is_none()) {
            self.duplicate_members(&loaded, &home, plan);
        }
        if is_wheel {
            self.tell_windows(place, &loaded, &home, init_file, plan);
        }
        home
    }

    /// Returns the first `__init__.py` of the wheel's own that Python runs on its way to the binary at `path`.
    fn init_file_for(&self, path: &str) -> Option<String> {
        let ends = path.match_indices('/').filter(|(end, _)| *end > ROOT.len());
        let mut files = ends.map(|(end, _)| format!("{}/__init__.py", &path[..end]));
        files.find(|file| self.own_init_files.contains(file.as_str()))
    }

    /// Returns the folder of an archive's programs for a plugin elsewhere. `LoadLibrary` looks there for what the plugin needs.
    fn host_folder(&self, place: &Opened) -> Option<&String> {
        let is_plugin = !self.graph.layout.is_wheel()
            && self.entry_points.contains(&place.binary)
            && !self.program_folders.contains(place.folder());
        let folders = self.program_folders.iter().filter(|_| is_plugin);
        folders.min_by_key(|folder| (base_name(folder) != "bin", folder.matches('/').count()))
    }

    /// Puts the package's own DLLs among `loaded` into `folder` too. The user can prevent that by declaring them.
    fn duplicate_members(&self, loaded: &BTreeSet<usize>, folder: &str, plan: &mut Plan) {
        let graph = self.graph;
        for index in loaded {
            let binary = &graph.binaries[*index];
            let name = base_name(binary.label());
            let path = format!("{folder}/{name}");
            if binary.is_member()
                && !binary.code.is_program
                && graph.tree.open(&path).is_none()
                && !graph.request.expected.require.declares(name)
            {
                plan.duplicates.entry(path).or_insert(*index);
            }
        }
    }

    /// Notes the folders that Windows must search for a member of a wheel, and the DLLs that it must have loaded.
    fn tell_windows(
        &self,
        place: &Opened,
        loaded: &BTreeSet<usize>,
        home: &str,
        init_file: Option<String>,
        plan: &mut Plan,
    ) {
        let graph = self.graph;
        let mut search = DllSearch::default();
        // A forwarder that `GetProcAddress` follows is loaded like a delay-loaded DLL. An imported one is not.
        let mut forwarded = BTreeSet::new();
        let included = graph.included.iter().map(|(_, provider)| (None, provider));
        let loaders = loaded.iter().chain([&place.binary]);
        let needs = loaders.flat_map(|index| graph.binaries[*index].providers());
        for (needed, provider) in needs
            .map(|(needed, provider)| (Some(needed), provider))
            .chain(included)
        {
            match provider {
                Provider::Library(index) if !comes_with_python(&graph.binaries[*index]) => {
                    search.folders.insert(home.to_owned());
                    let copy = format!("{home}/{}", self.names[index]);
                    if needed.is_none_or(|it| it.optional) {
                        search.preloaded.insert(copy);
                    } else if needed.is_some_and(|it| it.is_forwarded) {
                        forwarded.insert(copy);
                    }
                }
                Provider::Dependency(folders) => search.folders.extend(folders.iter().cloned()),
                Provider::Member { path, .. } if needed.is_none() => {
                    search.preloaded.insert(path.clone());
                }
                Provider::Member { path, .. } => {
                    search.own_folders.insert(parent(path).to_owned());
                }
                _ => {}
            }
        }
        search.folders.remove(place.folder());
        search.own_folders.remove(place.folder());
        let label = graph.binaries[place.binary].label();
        if let Some(file) = init_file {
            search.preloaded.append(&mut forwarded);
            if !search.is_empty() {
                plan.dll_searches.entry(file).or_default().extend(search);
            }
        } else if place.code.is_program {
            if !search.folders.is_empty() {
                plan.warnings.push(format!(
                    "`{label}` needs DLLs of other wheels, so it starts only if their folders are on `PATH`"
                ));
            }
        } else if self.entry_points.contains(&place.binary)
            && !(search.folders.is_empty() && search.preloaded.is_empty())
        {
            plan.warnings.push(format!(
                "`{label}` is in no folder with an `__init__.py` of the wheel's own, so Windows cannot be told where the DLLs are that it loads on demand or from other wheels"
            ));
        }
    }
}

/// Returns the installed paths of the `__init__.py` files that other wheels may overwrite.
fn shared_init_files(graph: &Graph, facts: &Facts) -> Result<HashSet<String>, Error> {
    let project_of = |name: &str| name.parse::<ProjectName>().ok();
    let project = graph.layout.project().and_then(project_of);
    let mut shared = HashSet::new();
    for entry in &facts.entries {
        if let Contents::Text(source) = &entry.contents
            && entry.member.name.ends_with("/__init__.py")
        {
            let path = graph.layout.installed(&entry.member.name);
            let folder = parent(&path);
            // NVIDIA's wheels share an empty `nvidia/__init__.py` in this way.
            let is_placeholder = source.trim_ascii().is_empty()
                && parent(folder) == ROOT
                && project_of(base_name(folder)) != project;
            if is_placeholder || audit::declares_namespace(source) {
                shared.insert(path);
            }
        }
    }
    for peer in graph.request.peers {
        let name = peer.file_name().unwrap_or_default().to_string_lossy();
        if FileName::is_wheel_name(&name)
            && let Ok(name) = name.parse::<WheelName>()
            && Some(&name.project) != project.as_ref()
        {
            let layout = Layout::Wheel { stem: name.stem() };
            let zip = open_zip(peer)?;
            let files = zip
                .file_names()
                .flatten()
                .filter(|it| it.ends_with("/__init__.py"));
            shared.extend(files.map(|file| layout.installed(&file)));
        }
    }
    Ok(shared)
}
