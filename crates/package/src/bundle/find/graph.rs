//! A package's binaries, the libraries to copy into it, and which of them loads which.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use nightwheel_core::{Digest, Os, Platform};

use super::suppliers::Dependencies;
use crate::archive::{base_name, is_absolute, parent};
use crate::bundle::binary::{Binary, BinaryOrigin, Provider};
use crate::bundle::error::Error;
use crate::bundle::request::Request;
use crate::facts::{Contents, Facts};
use crate::loader::layout::{Layout, PREFIX, ROOT, is_in_root, without_root};
use crate::loader::{Opened, Process, Tree};

pub(crate) struct Graph<'a> {
    /// The package's own binaries, with the indexes that they have in `tree`, and then the machine's libraries.
    pub(crate) binaries: Vec<Binary>,
    pub(crate) tree: Tree,
    /// What each entry point loads on the machine.
    pub(crate) processes: Vec<Process>,
    /// The indexes of the machine's libraries among those.
    loaded_libraries: BTreeSet<usize>,
    /// The libraries that are loaded with `dlopen` or `LoadLibrary`, each with the file name that it is asked for by.
    pub(crate) included: Vec<(String, Provider)>,
    /// The index of each library that users' builds link to, by the name that follows `-l`.
    pub(crate) linked: BTreeMap<String, usize>,
    pub(crate) layout: &'a Layout,
    pub(crate) platform: Platform,
    pub(crate) os: Os,
    pub(crate) dependencies: Dependencies,
    pub(crate) request: &'a Request<'a>,
    pub(crate) file_name: &'a str,
    pub(crate) warnings: Vec<String>,
    /// The folders that have binaries.
    pub(crate) folders: HashSet<String>,
    /// Every place at which the package has a binary with these bytes.
    places: HashMap<Digest, Vec<Opened>>,
}

impl<'a> Graph<'a> {
    /// Lists the package's own binaries. None of their needs is followed yet.
    pub(crate) fn new(
        facts: &'a Facts,
        layout: &'a Layout,
        platform: Platform,
        request: &'a Request,
    ) -> Result<Self, Error> {
        let mut binaries = Vec::new();
        for entry in &facts.entries {
            if !matches!(entry.contents, Contents::Binary(_)) {
                continue;
            }
            let name = entry.member.name.clone();
            let path = layout.installed(&name);
            let origin = request.location.as_ref();
            let origin = origin.map(|top| format!("{top}/{}", without_root(parent(&path))));
            let source = BinaryOrigin::Member { name, path };
            if let Some(mut binary) = Binary::new(source, entry, platform, layout.is_wheel()) {
                binary.origins.extend(origin);
                binaries.push(binary);
            }
        }
        // A package for any platform has no binaries, so the rules of any system will do.
        let os = platform.os().unwrap_or(Os::Linux);
        let members = binaries.iter().map(|it| (it.label(), it.code.clone()));
        let tree = Tree::new(facts, layout, os, members);
        let mut places = HashMap::<_, Vec<_>>::new();
        for (index, binary) in binaries.iter().enumerate() {
            places
                .entry(binary.code.sha256)
                .or_default()
                .extend(tree.places_of(index));
        }
        Ok(Self {
            places,
            folders: tree.folders(),
            binaries,
            tree,
            processes: Vec::new(),
            loaded_libraries: BTreeSet::new(),
            included: Vec::new(),
            linked: BTreeMap::new(),
            layout,
            platform,
            os,
            dependencies: Dependencies::of(facts, platform, request.peers)?,
            request,
            file_name: &facts.file_name,
            warnings: Vec::new(),
        })
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = (usize, &Binary)> {
        let binaries = self.binaries.iter().enumerate();
        binaries.take_while(|(_, binary)| binary.is_member())
    }

    /// Returns the machine's libraries that something loads. A trial may have come across others.
    pub(crate) fn libraries(&self) -> impl Iterator<Item = (usize, &Binary)> {
        let indexes = self.loaded_libraries.iter();
        indexes.map(|index| (*index, &self.binaries[*index]))
    }

    pub(super) fn set_processes(&mut self, processes: Vec<Process>) {
        let loaded = processes.iter().flat_map(|process| &process.loaded);
        let indexes = loaded.map(|opened| opened.binary);
        self.loaded_libraries = indexes
            .filter(|index| !self.binaries[*index].is_member())
            .collect();
        self.processes = processes;
    }

    /// Returns the indexes of the binaries that one binary loads, directly or not. It looks only past those that it may `follow`.
    pub(crate) fn closure(
        &self,
        index: usize,
        follow: impl Fn(&Binary) -> bool,
    ) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        let mut pending = vec![index];
        while let Some(next) = pending.pop() {
            let loaded = self
                .loaded_by(&self.binaries[next])
                .filter_map(Provider::binary);
            pending.extend(loaded.filter(|it| reached.insert(*it) && follow(&self.binaries[*it])));
        }
        reached
    }

    /// Returns what a binary links to, and what it may load at run time.
    pub(crate) fn loaded_by<'b>(
        &'b self,
        binary: &'b Binary,
    ) -> impl Iterator<Item = &'b Provider> {
        let included = self.included.iter().filter(|_| binary.loads_at_run_time);
        let needs = binary.needs.iter().map(|need| &need.provider);
        needs.chain(included.map(|(_, provider)| provider))
    }

    /// Returns the folders that a relative run path of a binary leads to from each place that has its bytes.
    /// A copy that stands in for a link has the run paths of a file in another folder.
    pub(crate) fn expand_everywhere(&self, binary: &Opened, run_path: &str) -> Vec<String> {
        let places = self.places.get(&binary.code.sha256).into_iter().flatten();
        places
            .filter_map(|place| self.tree.resolve(&place.expand(run_path)?))
            .collect()
    }

    /// Returns the installed path of a path on the machine, if it is inside the folder that is being bundled.
    pub(crate) fn inside_location(&self, path: &str) -> Option<String> {
        let location = self
            .request
            .location
            .as_ref()
            .filter(|it| is_absolute(it))?;
        let rest = path.strip_prefix(location.trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/'))
            .then(|| self.tree.resolve(&format!("{ROOT}{rest}")))?
    }

    /// Returns the package's folder that an absolute run path stands for, if it names the package too.
    /// A wheel's folders start with the name of a Python package, and an archive's lie in its top folder.
    pub(crate) fn folder_named(&self, path: &str) -> Option<String> {
        let by_name = || match self.layout {
            Layout::Wheel { .. } => self.folder_like(path),
            Layout::Archive { top_folder } => {
                let top = top_folder.as_deref().unwrap_or(self.file_name);
                let with_slash = format!("{path}/");
                let (_, rest) = with_slash.rsplit_once(&format!("/{top}/"))?;
                let folder = self.tree.resolve(&format!("{ROOT}/{rest}"));
                folder.filter(|it| is_absolute(path) && self.folders.contains(it))
            }
        };
        self.inside_location(path).or_else(by_name)
    }

    /// Returns the folder of binaries that an absolute path probably stands for, because it ends in that folder's path.
    /// The package was built somewhere, or is meant to be installed somewhere, and nothing says where.
    pub(crate) fn folder_like(&self, path: &str) -> Option<String> {
        let endings = path.match_indices('/').filter(|_| is_absolute(path));
        let candidates = endings
            .flat_map(|(start, _)| [ROOT, PREFIX].map(|root| format!("{root}{}", &path[start..])));
        let mut folders = candidates.filter_map(|folder| self.tree.resolve(&folder));
        folders.find(|folder| folder != ROOT && self.folders.contains(folder))
    }

    /// Points all needs for copies of one library at one of them. A loader would take each name for another library.
    pub(super) fn use_one_of_each_copy(&mut self) {
        let mut places: HashMap<(Digest, bool), BTreeSet<(&str, usize)>> = HashMap::new();
        for need in self.binaries.iter().flat_map(|binary| &binary.needs) {
            if let Provider::Member { index, path } = &need.provider {
                let sha256 = self.binaries[*index].code.sha256;
                // No run path leads from one of a wheel's roots to the other.
                places
                    .entry((sha256, is_in_root(path)))
                    .or_default()
                    .insert((path, *index));
            }
        }
        let are_loaded_apart = |a: &(&str, usize), b: &(&str, usize)| {
            let is_one_file = a.0 == b.0 || (a.1 == b.1 && !self.layout.is_wheel());
            match self.os {
                Os::Linux => !is_one_file && base_name(a.0) != base_name(b.0),
                Os::MacOs => !is_one_file,
                // A DLL's name is its identity, and Windows has no links for copies to stand in for.
                Os::Windows => false,
            }
        };
        let mut chosen = HashMap::new();
        for places in places.values() {
            if !places
                .iter()
                .any(|a| places.iter().any(|b| are_loaded_apart(a, b)))
            {
                continue;
            }
            let has_own_name = |(path, index): &&(&str, usize)| {
                let own_name = self.binaries[*index].code.own_name.as_deref();
                own_name.map(base_name) == Some(base_name(path))
            };
            if let Some(&(path, index)) = places.iter().find(has_own_name).or(places.first()) {
                let provider = Provider::Member {
                    index,
                    path: path.to_owned(),
                };
                chosen.extend(
                    places
                        .iter()
                        .map(|(other, _)| ((*other).to_owned(), provider.clone())),
                );
            }
        }
        for need in self
            .binaries
            .iter_mut()
            .flat_map(|binary| &mut binary.needs)
        {
            if let Provider::Member { path, .. } = &need.provider
                && let Some(provider) = chosen.get(path)
            {
                need.provider = provider.clone();
            }
        }
    }
}
