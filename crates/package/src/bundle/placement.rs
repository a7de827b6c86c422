//! Decides where each copy of a library goes, and how each binary is changed to find what it needs.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{Digest, Os};
use relative_path::RelativePath;

use super::binary::{Binary, BinaryOrigin, Provider, push_new};
use super::edit::Relink;
use super::error::Error;
use super::find::graph::Graph;
use super::find::search;
use super::layout::{PREFIX, ROOT, SCRIPTS, after_origin, is_below, root_of, way};
use super::python::DllSearch;
use crate::archive::{base_name, parent};
use crate::facts::Facts;

/// A binary of the graph at one installed path. A library may be copied to several.
pub(super) struct Placed {
    pub(super) index: usize,
    pub(super) path: String,
    pub(super) changes: Relink,
}

/// Everything that bundling changes. All paths are installed paths.
#[derive(Default)]
pub(super) struct Plan {
    /// The package's own binaries.
    pub(super) members: Vec<Placed>,
    pub(super) copies: Vec<Placed>,
    /// The target of each new symlink.
    pub(super) links: BTreeMap<String, String>,
    /// What each `__init__.py` must tell Windows.
    pub(super) dll_searches: BTreeMap<String, DllSearch>,
    /// The libraries that stay outside, as the changed binaries name them.
    pub(super) outside: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

struct Planner<'a> {
    graph: &'a Graph<'a>,
    os: Option<Os>,
    /// The installed path of every member.
    existing: HashSet<String>,
    /// The file name of each binary's copies.
    names: Vec<String>,
    plan: Plan,
}

pub(super) fn plan(graph: &Graph, facts: &Facts) -> Result<Plan, Error> {
    let mut planner = Planner {
        graph,
        os: graph.platform.os(),
        existing: facts
            .members()
            .map(|member| graph.layout.installed(&member.name))
            .collect(),
        names: (0..graph.binaries.len())
            .map(|index| name_of_copy(graph, index))
            .collect(),
        plan: Plan::default(),
    };
    let mut copies = BTreeSet::new();
    for (index, binary) in graph.binaries.iter().enumerate() {
        let BinaryOrigin::Member { path, .. } = &binary.source else {
            continue;
        };
        let path = planner
            .moved_program(binary, path)
            .unwrap_or_else(|| path.clone());
        let home = planner.home_of_copies(&path);
        copies.extend(
            graph
                .closure(index)
                .into_iter()
                .map(|library| (home.clone(), library)),
        );
        if planner.os == Some(Os::Windows) && graph.layout.is_wheel() {
            planner.tell_windows(index, &path, &home);
        }
        let changes = planner.changes(binary, &path, &home);
        planner.plan.members.push(Placed {
            index,
            path,
            changes,
        });
    }
    for (home, index) in copies {
        planner.place_copy(index, &home)?;
    }
    Ok(planner.plan)
}

/// In a wheel, a copy is named after its contents and those of all that it loads, because a process has one library of
/// each name, and shares it between all wheels. In an archive it keeps its name, so that programs can link to it.
fn name_of_copy(graph: &Graph, index: usize) -> String {
    let binary = &graph.binaries[index];
    let BinaryOrigin::Machine { found, name, .. } = &binary.source else {
        return String::new();
    };
    let is_windows = graph.platform.os() == Some(Os::Windows);
    if !graph.layout.is_wheel() {
        return if is_windows {
            name.clone()
        } else {
            base_name(&found.origin).to_owned()
        };
    }
    let loaded: BTreeSet<Digest> = graph
        .closure(index)
        .iter()
        .map(|other| graph.binaries[*other].code.sha256)
        .collect();
    let digests = std::iter::once(&binary.code.sha256).chain(&loaded);
    let hash = Digest::of(Vec::from_iter(digests.flat_map(|digest| *digest.bytes()))).short();
    let end = if is_windows {
        name.rfind('.')
    } else {
        name.find('.')
    };
    let (stem, extension) = name.split_at(end.unwrap_or(name.len()));
    format!("{stem}-{}{extension}", &hash[..8])
}

impl Planner<'_> {
    /// Returns the place in `site-packages` for a program among a wheel's scripts that needs libraries from there.
    fn moved_program(&self, binary: &Binary, path: &str) -> Option<String> {
        let project = self.graph.layout.project()?;
        let roots = binary.needs.iter().filter_map(|need| match &need.target {
            Provider::Library(_) | Provider::Dependency(_) => Some(ROOT),
            Provider::Member(path) => Some(root_of(path)),
            Provider::Met => Some(PREFIX),
            Provider::Unknown | Provider::Platform | Provider::Outside => None,
        });
        let needs_only_site_packages = roots.collect::<HashSet<_>>() == HashSet::from([ROOT]);
        let moves = needs_only_site_packages
            && parent(path) == SCRIPTS
            && binary.code.is_program
            && self.os != Some(Os::Windows);
        moves.then(|| format!("{ROOT}/{project}.scripts/{}", base_name(path)))
    }

    /// Returns the folder for the libraries that the binary at `path` loads.
    fn home_of_copies(&self, path: &str) -> String {
        let project = self.graph.layout.project();
        // Windows always searches a binary's own folder, and others only if Python code has told it to.
        if self.os == Some(Os::Windows)
            && (self.package_of(path).is_none() || self.has_program(parent(path)))
        {
            return parent(path).to_owned();
        }
        match project {
            Some(project) if is_below(path, PREFIX) => format!("{PREFIX}/lib/{project}.libs"),
            Some(project) => format!("{ROOT}/{project}.libs"),
            None => {
                let has = |folder: &str| {
                    self.graph.binaries.iter().any(|it| matches!(&it.source, BinaryOrigin::Member { path, .. } if is_below(path, folder)))
                };
                let (lib, lib64) = (format!("{ROOT}/lib"), format!("{ROOT}/lib64"));
                if has(&lib64) && !has(&lib) {
                    lib64
                } else {
                    lib
                }
            }
        }
    }

    fn has_program(&self, folder: &str) -> bool {
        let is_there = |binary: &Binary| matches!(&binary.source, BinaryOrigin::Member { path, .. } if parent(path) == folder);
        self.graph
            .binaries
            .iter()
            .any(|binary| binary.code.is_program && is_there(binary))
    }

    /// Returns the first `__init__.py` that Python runs on its way to the binary at `path`.
    fn package_of(&self, path: &str) -> Option<String> {
        let folders = path.match_indices('/').skip(1).map(|(end, _)| &path[..end]);
        let mut files = folders.map(|folder| format!("{folder}/__init__.py"));
        files.find(|file| {
            self.graph.layout.is_wheel() && is_below(file, ROOT) && self.existing.contains(file)
        })
    }

    /// Notes the folders that Windows must search, and the DLLs that it must have loaded, for the member at `path`.
    fn tell_windows(&mut self, index: usize, path: &str, home: &str) {
        let graph = self.graph;
        let mut search = DllSearch::default();
        let loaded = graph.closure(index).into_iter().chain([index]);
        for need in loaded.flat_map(|index| &graph.binaries[index].needs) {
            match &need.target {
                Provider::Library(library) => {
                    search.folders.insert(home.to_owned());
                    search.preloaded.extend(
                        need.optional
                            .then(|| format!("{home}/{}", self.names[*library])),
                    );
                }
                Provider::Dependency(folders) => search.folders.extend(folders.iter().cloned()),
                Provider::Member(member) => search.own_folders.extend([parent(member).to_owned()]),
                _ => {}
            }
        }
        search.folders.remove(parent(path));
        search.own_folders.remove(parent(path));
        let binary = &graph.binaries[index];
        match self.package_of(path) {
            _ if binary.code.is_program || search.is_empty() => {}
            Some(file) => self.plan.dll_searches.entry(file).or_default().extend(search),
            None if search.folders.is_empty() && search.preloaded.is_empty() => {}
            None => self.plan.warnings.push(format!(
                "`{}` is in no folder with an `__init__.py`, so Windows cannot be told where its delay-loaded DLLs and those of other wheels are",
                binary.label()
            )),
        }
    }

    fn place_copy(&mut self, index: usize, home: &str) -> Result<(), Error> {
        let graph = self.graph;
        let (binary, name) = (&graph.binaries[index], self.names[index].clone());
        let path = format!("{home}/{name}");
        let mut links = BTreeSet::new();
        if !graph.layout.is_wheel() && self.os != Some(Os::Windows) {
            let needs = graph.binaries.iter().flat_map(|other| &other.needs);
            let names = needs
                .filter(|need| need.target == Provider::Library(index))
                .map(|need| base_name(&need.name));
            links.extend(
                names
                    .filter(|link| *link != name)
                    .map(|link| format!("{home}/{link}")),
            );
        }
        for new in links.iter().chain([&path]) {
            match self.existing.insert(new.clone()) {
                true => {}
                // The name shows that an earlier bundling made this very copy.
                false if graph.layout.is_wheel() => return Ok(()),
                false => {
                    return Err(Error::NameTaken {
                        origin: binary.label().to_owned(),
                        member: graph.layout.member(new),
                    });
                }
            }
        }
        self.plan
            .links
            .extend(links.into_iter().map(|link| (link, name.clone())));
        let mut changes = self.changes(binary, &path, home);
        changes.own_name = match self.os {
            Some(Os::Linux) if graph.layout.is_wheel() => Some(name),
            Some(Os::MacOs) if graph.layout.is_wheel() => Some(format!("@rpath/{name}")),
            _ => changes.own_name,
        };
        self.plan.copies.push(Placed {
            index,
            path,
            changes,
        });
        Ok(())
    }

    /// Returns what to change in a binary that lies at `path`, and whose libraries are copied to `home`.
    fn changes(&mut self, binary: &Binary, path: &str, home: &str) -> Relink {
        let folder = parent(path);
        let mut changes = Relink::default();
        let mut run_paths = self.kept_run_paths(binary, path);
        for need in &binary.needs {
            let needed_file = search::file_name(&need.name, self.os);
            let (folders, file) = match &need.target {
                Provider::Library(index) if self.graph.layout.is_wheel() => {
                    (vec![home], self.names[*index].as_str())
                }
                Provider::Library(_) => (vec![home], needed_file.as_str()),
                Provider::Member(member) => (vec![parent(member)], base_name(member)),
                Provider::Dependency(folders) => (
                    folders.iter().map(String::as_str).collect(),
                    needed_file.as_str(),
                ),
                Provider::Unknown | Provider::Platform | Provider::Outside | Provider::Met => {
                    (Vec::new(), need.name.as_str())
                }
            };
            let name = match self.os {
                Some(Os::Windows) if file.eq_ignore_ascii_case(&needed_file) => need.name.clone(),
                Some(Os::MacOs) => {
                    let found = folders
                        .first()
                        .and_then(|to| way("@loader_path", folder, &format!("{to}/{file}")));
                    found.unwrap_or_else(|| need.name.clone())
                }
                Some(Os::Linux) => {
                    folders
                        .iter()
                        .filter_map(|to| way("$ORIGIN", folder, to))
                        .for_each(|it| push_new(&mut run_paths, it));
                    file.to_owned()
                }
                _ => file.to_owned(),
            };
            if matches!(need.target, Provider::Outside | Provider::Dependency(_)) {
                self.plan.outside.insert(name.clone());
            }
            if name != need.name {
                changes.renamed.insert(need.name.clone(), name);
            }
        }
        changes.run_paths = (run_paths != binary.code.run_paths).then_some(run_paths);
        // Whatever links to a library takes over its install name.
        if self.os == Some(Os::MacOs) && !self.graph.layout.is_wheel() {
            let own = binary
                .code
                .own_name
                .as_deref()
                .filter(|name| !name.starts_with("@rpath/") && after_origin(name).is_none());
            changes.own_name = own.map(|name| format!("@rpath/{}", base_name(name)));
        }
        changes
    }

    /// Returns the run paths that still mean something on a user's machine.
    fn kept_run_paths(&self, binary: &Binary, path: &str) -> Vec<String> {
        let folder = parent(path);
        let stays_in_place =
            matches!(&binary.source, BinaryOrigin::Member { path: own, .. } if own == path);
        let origin = if self.os == Some(Os::MacOs) {
            "@loader_path"
        } else {
            "$ORIGIN"
        };
        let mut kept = Vec::new();
        for run_path in &binary.code.run_paths {
            let new = if let Some(rest) = after_origin(run_path) {
                // From a wheel, a run path may lead to other packages. From an archive, it could only lead into the build.
                let is_inside =
                    || root_of(RelativePath::new(folder).join_normalized(rest).as_str()) == ROOT;
                (stays_in_place && (self.graph.layout.is_wheel() || is_inside()))
                    .then(|| run_path.clone())
            } else if self.os == Some(Os::MacOs) && run_path.starts_with("/usr/lib") {
                Some(run_path.clone())
            } else {
                let installed = self.graph.dependencies.installed_path_of(run_path);
                installed.and_then(|to| way(origin, folder, &to))
            };
            if let Some(new) = new {
                push_new(&mut kept, new);
            }
        }
        kept
    }
}
