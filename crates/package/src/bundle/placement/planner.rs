//! Names each copy of a library, and chooses its folder.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nightwheel_core::{Digest, Os};

use super::check::check;
use super::plan::{Placed, Plan};
use super::relink::{Relinker, Site};
use super::windows::{self, Windows};
use crate::archive::base_name;
use crate::bundle::binary::{Binary, BinaryOrigin, Provider};
use crate::bundle::error::Error;
use crate::bundle::find::graph::Graph;
use crate::facts::Facts;
use crate::loader::layout::{PREFIX, ROOT, SCRIPTS, is_below, is_in_root};
use crate::loader::{Opened, file_name, key_of};

struct Planner<'a> {
    graph: &'a Graph<'a>,
    /// The installed path of every member.
    existing: &'a HashSet<String>,
    relinker: Relinker<'a>,
    /// Each folder that gets a copy, with the library's index.
    copies: BTreeSet<(String, usize)>,
    plan: Plan,
}

pub(crate) fn plan(graph: &Graph, facts: &Facts) -> Result<Plan, Error> {
    let existing = facts.members().map(|it| graph.layout.installed(&it.name));
    let existing = &existing.collect();
    let names = graph
        .libraries()
        .map(|(index, _)| (index, name_of_copy(graph, index)));
    let names = &names.collect();
    let mut planner = Planner {
        graph,
        existing,
        relinker: Relinker { graph, names },
        copies: BTreeSet::new(),
        plan: Plan {
            home: usual_home(graph, existing),
            ..Plan::default()
        },
    };
    let windows = (graph.os == Os::Windows).then(|| Windows::new(graph, facts, existing, names));
    let windows = windows.transpose()?;
    for (index, binary) in graph.members() {
        planner.place_member(index, binary, windows.as_ref());
    }
    planner.place_the_rest();
    let mut taken = HashSet::new();
    for (home, index) in std::mem::take(&mut planner.copies) {
        planner.place_copy(index, &home, &mut taken)?;
    }
    check(graph, &planner.plan)?;
    planner.plan.warnings.extend(several_builds(graph));
    Ok(planner.plan)
}

/// Warns of different libraries with one name. A process would have loaded only the first, and their copies in a wheel get different names.
fn several_builds(graph: &Graph) -> Vec<String> {
    let mut by_name = BTreeMap::<String, Vec<&str>>::new();
    for (_, library) in graph.libraries().filter(|_| graph.layout.is_wheel()) {
        if let BinaryOrigin::Machine { name, .. } = &library.source {
            by_name
                .entry(key_of(name, graph.os))
                .or_default()
                .push(library.label());
        }
    }
    let several = by_name.into_values().filter(|origins| origins.len() > 1);
    let warning = |origins: Vec<&str>| {
        format!(
            "`{}` are all bundled, and a process that uses them gets each with its own state; \
             `--search` (`bundle.search`) chooses one",
            origins.join("`, `")
        )
    };
    several.map(warning).collect()
}

fn usual_home(graph: &Graph, existing: &HashSet<String>) -> String {
    if let Some(project) = graph.layout.project() {
        return format!("{ROOT}/{project}.libs");
    }
    let folders = &graph.folders;
    // Users' programs search the folder that they link to, and an SDK's config files lie below that.
    let with_config = existing.iter().filter_map(|path| {
        let end = path.find("/pkgconfig/").or_else(|| path.find("/cmake/"))?;
        folders.get(&path[..end])
    });
    if let Some(folder) = with_config.min_by_key(|folder| (folder.len(), *folder))
        && graph.os != Os::Windows
    {
        return folder.clone();
    }
    let has = |name: &str| {
        let folder = format!("{ROOT}/{name}");
        folders
            .iter()
            .any(|it| *it == folder || is_below(it, &folder))
    };
    let name = match graph.os {
        Os::Windows => "bin",
        _ if has("lib64") && !has("lib") => "lib64",
        _ => "lib",
    };
    // `lib` may be a symlink.
    let home = format!("{ROOT}/{name}");
    graph.tree.resolve(&home).unwrap_or(home)
}

/// In a wheel, a copy is named after its contents and those of all that it loads, because a process has one library of
/// each name, and shares it between all wheels. In an archive it keeps its name, so that programs can link to it.
fn name_of_copy(graph: &Graph, index: usize) -> String {
    let binary = &graph.binaries[index];
    let BinaryOrigin::Machine { found, name } = &binary.source else {
        return String::new();
    };
    let is_windows = graph.os == Os::Windows;
    if !graph.layout.is_wheel() && !is_windows {
        return base_name(&found.origin).to_owned();
    }
    // Code asks for it by this name.
    if let Some(name) = included_names(graph, index).next() {
        return name.to_owned();
    }
    if !graph.layout.is_wheel() || windows::comes_with_python(binary) {
        return name.clone();
    }
    let loaded = graph.closure(index, |_| true).into_iter();
    let loaded = loaded.map(|other| &graph.binaries[other]);
    let loaded = loaded.filter(|other| !windows::comes_with_python(other));
    let loaded = BTreeSet::from_iter(loaded.map(|other| other.code.sha256));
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

fn included_names<'g>(graph: &'g Graph, index: usize) -> impl Iterator<Item = &'g str> {
    let included = graph.included.iter();
    let included = included.filter(move |(_, provider)| *provider == Provider::Library(index));
    included.map(|(name, _)| name.as_str())
}

impl Planner<'_> {
    fn place_member(&mut self, index: usize, binary: &Binary, windows: Option<&Windows>) {
        let graph = self.graph;
        let mut places = graph.tree.places_of(index);
        let moved = self.moved_program(index, binary);
        if let Some(path) = &moved {
            places.truncate(1);
            places[0].path.clone_from(path);
        }
        let mut sites = Vec::new();
        for place in places {
            let home = if let Some(windows) = windows {
                windows.place(&place, &mut self.copies, &mut self.plan)
            } else {
                let home = self.home_for(&place);
                self.copy_all_loaded_by(index, &home);
                home
            };
            sites.push(Site { place, home });
        }
        let changes = self
            .relinker
            .changes(&sites, moved.is_none(), &mut self.plan.outside);
        if let BinaryOrigin::Member { path, .. } = &binary.source {
            self.plan.members.push(Placed {
                index,
                path: moved.unwrap_or_else(|| path.clone()),
                changes,
            });
        }
    }

    fn copy_all_loaded_by(&mut self, index: usize, home: &str) {
        let graph = self.graph;
        let loaded = graph
            .closure(index, |binary| !binary.is_member())
            .into_iter();
        let libraries = loaded
            .chain([index])
            .filter(|it| !graph.binaries[*it].is_member());
        self.copies
            .extend(libraries.map(|it| (home.to_owned(), it)));
    }

    /// Places the libraries that no binary of the package leads to: Python code loads them, or users link to them.
    fn place_the_rest(&mut self) {
        let graph = self.graph;
        let is_placed = |index: &usize| self.copies.iter().any(|(_, other)| other == index);
        let included = graph
            .included
            .iter()
            .filter_map(|(_, provider)| provider.binary());
        let rest = included.filter(|index| !is_placed(index));
        let home = self.plan.home.clone();
        for index in Vec::from_iter(rest.chain(graph.linked.values().copied())) {
            if !graph.binaries[index].is_member() {
                self.copy_all_loaded_by(index, &home);
            }
        }
    }

    /// Returns the folder for the libraries that a binary loads on Linux or macOS.
    fn home_for(&self, place: &Opened) -> String {
        match self.graph.layout.project() {
            // `pip install --target` leaves out the prefix's `lib`.
            Some(project) if !is_in_root(&place.path) => format!("{PREFIX}/libexec/{project}.libs"),
            _ => self.plan.home.clone(),
        }
    }

    /// Returns the place in `site-packages` for a program among a wheel's scripts, if it must move there, or loses nothing by it.
    fn moved_program(&mut self, index: usize, binary: &Binary) -> Option<String> {
        let graph = self.graph;
        let project = graph.layout.project()?;
        if !binary.code.is_program
            || graph.os == Os::Windows
            || !binary.label().contains(".data/scripts/")
        {
            return None;
        }
        let libraries = graph.closure(index, |other| !other.is_member());
        let libraries = Vec::from_iter(
            libraries
                .into_iter()
                .filter(|it| !graph.binaries[*it].is_member()),
        );
        let loaders = libraries.iter().chain([&index]);
        let (mut needs_root, mut needs_prefix) = (false, false);
        for provider in loaders.flat_map(|it| graph.loaded_by(&graph.binaries[*it])) {
            match provider {
                Provider::Member { path, .. } if !is_in_root(path) => needs_prefix = true,
                Provider::Member { .. } | Provider::Dependency(_) => needs_root = true,
                _ => {}
            }
        }
        // Its author may have given it run paths to `site-packages`, for each version of Python.
        let has_own_way = binary
            .code
            .run_paths
            .iter()
            .any(|it| it.starts_with(['$', '@']) && it.contains("-packages"));
        let has_data = || {
            self.existing
                .iter()
                .any(|it| !is_in_root(it) && !is_below(it, SCRIPTS))
        };
        let would_be_copied_twice = || {
            let mut modules = graph.members().filter(|(_, it)| matches!(&it.source, BinaryOrigin::Member { path, .. } if is_in_root(path)));
            modules.any(|(module, _)| {
                let loaded = graph.closure(module, |other| !other.is_member());
                libraries.iter().any(|library| loaded.contains(library))
            })
        };
        let moves = if needs_root {
            !has_own_way
        } else {
            !has_data() && would_be_copied_twice()
        };
        if !moves || needs_prefix {
            return None;
        }
        if has_data() {
            self.plan.warnings.push(format!(
                "`{}` moves to `{project}.scripts`, because it needs libraries from `site-packages`; \
                 if it looks for the wheel's data files from its own path, it will not find them",
                binary.label()
            ));
        }
        let name = binary.label().split_once(".data/scripts/")?.1;
        Some(format!("{ROOT}/{project}.scripts/{name}"))
    }

    /// `taken` has the paths of the copies and links so far.
    fn place_copy(
        &mut self,
        index: usize,
        home: &str,
        taken: &mut HashSet<String>,
    ) -> Result<(), Error> {
        let graph = self.graph;
        let (binary, name) = (&graph.binaries[index], &self.relinker.names[&index]);
        let is_wheel = graph.layout.is_wheel();
        let mut links = BTreeSet::from_iter(included_names(graph, index).map(str::to_owned));
        if !is_wheel {
            let needs = graph.binaries.iter().flat_map(Binary::providers);
            let needs = needs.filter(|(_, provider)| **provider == Provider::Library(index));
            links.extend(needs.map(|(needed, _)| file_name(&needed.name, graph.os)));
            // A user's program that links to it needs it by this name.
            if graph.linked.values().any(|linked| *linked == index) {
                links.extend(
                    binary
                        .code
                        .own_name
                        .iter()
                        .map(|own| base_name(own).to_owned()),
                );
            }
        }
        links.retain(|link| link != name && graph.os != Os::Windows);
        let path = format!("{home}/{name}");
        let links = Vec::from_iter(links.iter().map(|link| format!("{home}/{link}")));
        // The name shows that an earlier bundling made this very copy.
        if is_wheel && self.existing.contains(&path) {
            return Ok(());
        }
        for new in links.iter().chain([&path]) {
            if self.existing.contains(new) || !taken.insert(graph.tree.fold_case(new)) {
                return Err(Error::NameTaken {
                    origin: binary.label().to_owned(),
                    member: graph.layout.member(new),
                });
            }
        }
        self.plan
            .links
            .extend(links.into_iter().map(|link| (link, name.clone())));

        let place = Opened {
            binary: index,
            path: path.clone(),
            code: binary.code.clone(),
        };
        let site = Site {
            place,
            home: home.to_owned(),
        };
        let mut changes = self
            .relinker
            .changes(&[site], false, &mut self.plan.outside);
        match graph.os {
            Os::Linux if is_wheel => changes.own_name = Some(name.clone()),
            Os::MacOs if is_wheel => changes.own_name = Some(format!("@rpath/{name}")),
            _ => {}
        }
        self.plan.copies.push(Placed {
            index,
            path,
            changes,
        });
        Ok(())
    }
}
