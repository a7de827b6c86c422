//! Works out the names and run paths by which a binary finds its libraries after bundling.
//!
//! Each binary gets its own way to each library, from each folder in which it has a name. So it loads by itself, and a linker can follow it.

use std::collections::{BTreeSet, HashMap};

use nightwheel_core::Os;

use crate::archive::{base_name, parent};
use crate::bundle::binary::{Binary, Provider};
use crate::bundle::edit::Relink;
use crate::bundle::find::graph::Graph;
use crate::loader::layout::{SCRIPTS, after_origin, is_in_root, way, without_root};
use crate::loader::{Opened, file_name, push_new};

/// A binary in one folder that can be its `$ORIGIN`.
pub(super) struct Site {
    pub(super) place: Opened,
    /// The folder that has the copies which it loads.
    pub(super) home: String,
}

pub(super) struct Relinker<'a> {
    pub(super) graph: &'a Graph<'a>,
    /// The file name of each library's copies, by its index.
    pub(super) names: &'a HashMap<usize, String>,
}

impl Relinker<'_> {
    /// Returns what to change in the binary that lies at `sites`. The libraries that it leaves `outside` are added there.
    pub(super) fn changes(
        &self,
        sites: &[Site],
        stays_in_place: bool,
        outside: &mut BTreeSet<String>,
    ) -> Relink {
        let graph = self.graph;
        let Some(first) = sites.first() else {
            return Relink::default();
        };
        let binary = &graph.binaries[first.place.binary];
        let mut changes = Relink::default();
        let mut run_paths = self.kept_run_paths(binary, sites, stays_in_place);
        let loses_nothing = stays_in_place && run_paths == binary.code.run_paths;
        for (needed, provider) in binary.providers() {
            let needed = &needed.name;
            let is_met = matches!(provider, Provider::Member { index, path } if stays_in_place
                && (self.finds(sites, &run_paths, needed, *index, path)
                    || loses_nothing && self.inherits_way(first.place.binary, needed)));
            let name = match self.file_for(needed, provider).filter(|_| !is_met) {
                Some(file) => self.lead_to(sites, provider, needed, &file, &mut run_paths),
                None => needed.clone(),
            };
            if matches!(provider, Provider::Outside | Provider::Dependency(_)) {
                outside.insert(name.clone());
            }
            if name != *needed {
                changes.renamed.insert(needed.clone(), name);
            }
        }
        if binary.loads_at_run_time && graph.os != Os::Windows {
            for (_, provider) in &graph.included {
                self.add_run_paths(sites, provider, &mut run_paths);
            }
        }
        if run_paths != binary.code.run_paths || binary.has_repeats {
            changes.run_paths = Some(run_paths);
        }
        // Whatever links to a library takes over its install name.
        if graph.os == Os::MacOs && !graph.layout.is_wheel() {
            let own = binary.code.own_name.as_deref();
            let own =
                own.filter(|name| !name.starts_with("@rpath/") && after_origin(name).is_none());
            changes.own_name = own.map(|name| format!("@rpath/{}", base_name(name)));
        }
        changes
    }

    fn origin(&self) -> &'static str {
        match self.graph.os {
            Os::MacOs => "@loader_path",
            Os::Linux | Os::Windows => "$ORIGIN",
        }
    }

    /// Whether these run paths lead to the member at `path`, from each site.
    fn finds(
        &self,
        sites: &[Site],
        run_paths: &[String],
        needed: &str,
        index: usize,
        path: &str,
    ) -> bool {
        let graph = self.graph;
        let is_it = |found: Opened| {
            let is_one_file =
                found.path == path || (found.binary == index && !graph.layout.is_wheel());
            // Linux loads one library of each name.
            let is_one_name = graph.os == Os::Linux
                && needed == base_name(path)
                && found.code.sha256 == graph.binaries[index].code.sha256;
            is_one_file || is_one_name
        };
        sites.iter().all(|Site { place, .. }| {
            let folders = run_paths.iter().filter_map(|path| place.expand(path));
            graph.tree.search(needed, place, folders).is_some_and(is_it)
        })
    }

    /// Whether a Mach-O file finds a member through whatever loads it. It may have no room for a way of its own.
    fn inherits_way(&self, index: usize, needed: &str) -> bool {
        let graph = self.graph;
        let links = graph
            .processes
            .iter()
            .flat_map(|process| process.links().map(move |link| (process, link)));
        let mut own = links.filter(|(process, link)| {
            process.loaded[link.from].binary == index && process.needed(*link).name == needed
        });
        graph.os == Os::MacOs
            && own.all(|(process, link)| link.from > 0 && graph.tree.find(process, link).is_some())
    }

    /// Returns the name of the file that meets a need, or `None` if the need stays as it is.
    fn file_for(&self, needed: &str, provider: &Provider) -> Option<String> {
        let graph = self.graph;
        match provider {
            Provider::Library(index) if graph.layout.is_wheel() => self.names.get(index).cloned(),
            Provider::Library(_) | Provider::Dependency(_) => Some(file_name(needed, graph.os)),
            Provider::Member { path, .. } => Some(base_name(path).to_owned()),
            Provider::Unknown | Provider::Platform | Provider::Outside | Provider::Inherited => {
                None
            }
        }
    }

    /// Returns the ways to the folders of `provider`, from each site that has one.
    ///
    /// One site's way may lead out of the package from another site. So those that climb least go first.
    fn ways(&self, sites: &[Site], provider: &Provider) -> Vec<String> {
        let mut ways = Vec::new();
        for Site { place, home } in sites {
            let folders = match provider {
                Provider::Library(_) => vec![home.as_str()],
                Provider::Member { path, .. } => vec![parent(path)],
                Provider::Dependency(folders) => folders.iter().map(String::as_str).collect(),
                _ => Vec::new(),
            };
            for way in folders
                .iter()
                .filter_map(|to| way(self.origin(), place.folder(), to))
            {
                push_new(&mut ways, way);
            }
            // With `--link-mode symlink`, uv runs a script from its cache, where the wheel lies as it is packed.
            if matches!(provider, Provider::Library(_))
                && place.folder() == SCRIPTS
                && self.graph.os == Os::Linux
            {
                push_new(&mut ways, format!("$ORIGIN/../data/{}", without_root(home)));
            }
        }
        ways.sort_by_key(|way| way.matches("/..").count());
        ways
    }

    fn add_run_paths(&self, sites: &[Site], provider: &Provider, run_paths: &mut Vec<String>) {
        for way in self.ways(sites, provider) {
            push_new(run_paths, way);
        }
    }

    /// Returns the name by which the binary is to need `file`, and adds the run paths that go with it.
    fn lead_to(
        &self,
        sites: &[Site],
        provider: &Provider,
        needed: &str,
        file: &str,
        run_paths: &mut Vec<String>,
    ) -> String {
        let os = self.graph.os;
        if os == Os::Windows {
            let is_renamed = !file.eq_ignore_ascii_case(&file_name(needed, os));
            return if is_renamed { file } else { needed }.to_owned();
        }
        match (os, &self.ways(sites, provider)[..]) {
            (_, []) => needed.to_owned(),
            (Os::MacOs, [way, ..]) if sites.len() == 1 => format!("{way}/{file}"),
            _ => {
                let is_found = matches!(provider, Provider::Member { index, path }
                    if os == Os::Linux && self.finds(sites, run_paths, file, *index, path));
                if !is_found {
                    self.add_run_paths(sites, provider, run_paths);
                }
                let prefix = if os == Os::MacOs { "@rpath/" } else { "" };
                format!("{prefix}{file}")
            }
        }
    }

    /// Returns ways to the plugins that a relative run path leads to from another name of the binary, for the sites from which it leads to none.
    fn ways_of_original(&self, sites: &[Site], run_path: &str) -> Vec<String> {
        let graph = self.graph;
        let has_binaries = |folder: &String| graph.folders.contains(folder);
        let mut ways = Vec::new();
        for Site { place, .. } in sites {
            let own = place
                .expand(run_path)
                .and_then(|it| graph.tree.resolve(&it));
            if !own.as_ref().is_some_and(has_binaries) {
                let folders = graph
                    .expand_everywhere(place, run_path)
                    .into_iter()
                    .filter(has_binaries);
                ways.extend(folders.filter_map(|to| way(self.origin(), place.folder(), &to)));
            }
        }
        ways
    }

    /// Returns the run paths that still mean something on a user's machine. `dlopen` searches them too.
    fn kept_run_paths(&self, binary: &Binary, sites: &[Site], stays_in_place: bool) -> Vec<String> {
        let graph = self.graph;
        let ways_to = |folder: Option<String>| {
            let provider = Provider::Dependency(Vec::from_iter(folder));
            self.ways(sites, &provider)
        };
        let (mut certain, mut likely) = (Vec::new(), Vec::new());
        for run_path in &binary.code.run_paths {
            if after_origin(run_path).is_some() {
                // From a wheel, a run path may lead to other packages. From an archive, it could only lead into the build.
                let mut folders = sites
                    .iter()
                    .filter_map(|it| graph.tree.resolve(&it.place.expand(run_path)?));
                if stays_in_place && (graph.layout.is_wheel() || folders.any(|it| is_in_root(&it)))
                {
                    certain.push(run_path.clone());
                }
                if binary.loads_at_run_time && binary.is_member() {
                    likely.extend(self.ways_of_original(sites, run_path));
                }
            } else if graph.os == Os::MacOs && run_path.starts_with("/usr/lib") {
                certain.push(run_path.clone());
            } else if let Some(folder) = graph.dependencies.installed_path_of(run_path) {
                certain.extend(ways_to(Some(folder)));
            } else if let Some(folder) = graph.folder_named(run_path).filter(|_| binary.is_member())
            {
                certain.extend(ways_to(Some(folder).filter(|it| is_in_root(it))));
            } else if binary.is_member() {
                likely.extend(ways_to(graph.folder_like(run_path)));
            }
        }
        let mut kept = Vec::new();
        for path in certain.into_iter().chain(likely) {
            push_new(&mut kept, path);
        }
        kept
    }
}
