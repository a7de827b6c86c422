//! Follows a package's needs as its loader would, breadth first, and finds what meets each.

use std::collections::{BTreeSet, HashMap, HashSet};

use nightwheel_core::{Os, Platform};

use super::search::{self, SearchPath};
use super::suppliers::{Dependencies, is_drivers_or_pythons};
use crate::archive::{self, Container, base_name, canonical, parent};
use crate::audit::{self, UnmetNeeds};
use crate::binary::Depth;
use crate::bundle::binary::{Binary, BinaryOrigin, Need, Provider, push_new};
use crate::bundle::error::{Error, Missing};
use crate::bundle::layout::{Layout, without_root};
use crate::bundle::machine::{Found, Lookup, Machine};
use crate::bundle::request::Request;
use crate::facts::{Contents, Entry, Facts};

const MAX_LIBRARIES: usize = 1000;

/// A package's binaries, followed by the libraries to copy into it.
pub(crate) struct Graph<'a> {
    pub(crate) binaries: Vec<Binary>,
    pub(crate) layout: &'a Layout,
    pub(crate) platform: Platform,
    pub(crate) dependencies: Dependencies,
    pub(crate) warnings: Vec<String>,
    request: &'a Request<'a>,
    /// For each name that a member can be needed by: the member's index, and the installed path to load it from.
    members_by_name: HashMap<String, Vec<(usize, String)>>,
}

/// One need of one binary, by their indexes.
#[derive(Clone, Copy)]
struct Link {
    binary: usize,
    need: usize,
}

/// The files that have been asked of the machine, and what they turned out to be.
#[derive(Default)]
struct Fetched {
    files: HashMap<Lookup, Option<Found>>,
    /// By their origin.
    entries: HashMap<String, Entry>,
}

impl Fetched {
    fn ask(&mut self, lookups: &[Vec<Lookup>], machine: &dyn Machine) -> Result<(), Error> {
        let mut seen = HashSet::new();
        let mut new = lookups.concat();
        new.retain(|lookup| !self.files.contains_key(lookup) && seen.insert(lookup.clone()));
        if !new.is_empty() {
            let answers = machine.fetch(&new)?;
            self.files.extend(new.into_iter().zip(answers));
        }
        Ok(())
    }

    fn read(&mut self, lookup: &Lookup) -> Result<Option<(Found, &Entry)>, Error> {
        let Some(Some(found)) = self.files.get(lookup) else {
            return Ok(None);
        };
        if !self.entries.contains_key(&found.origin) {
            let facts =
                Facts::gather(&Container::open(&found.local)?.unopened(), Depth::default())?;
            self.entries.extend(
                facts
                    .entries
                    .into_iter()
                    .map(|entry| (found.origin.clone(), entry)),
            );
        }
        Ok(self
            .entries
            .get(&found.origin)
            .map(|entry| (found.clone(), entry)))
    }
}

impl<'a> Graph<'a> {
    /// Lists the package's own binaries. None of their needs is followed yet.
    pub(crate) fn new(
        facts: &Facts,
        layout: &'a Layout,
        platform: Platform,
        request: &'a Request,
    ) -> Result<Self, Error> {
        let mut graph = Self {
            binaries: Vec::new(),
            layout,
            platform,
            dependencies: Dependencies::of(facts, platform, request.peers)?,
            warnings: Vec::new(),
            request,
            members_by_name: HashMap::new(),
        };
        for entry in facts
            .entries
            .iter()
            .filter(|entry| matches!(entry.contents, Contents::Binary(_)))
        {
            let path = layout.installed(&entry.member.name);
            let origin = request
                .location
                .as_ref()
                .map(|top| format!("{top}/{}", without_root(parent(&path))));
            let name = entry.member.name.clone();
            if let Some(mut binary) = Binary::new(
                BinaryOrigin::Member { name, path },
                entry,
                platform,
                layout.is_wheel(),
            ) {
                binary.origins.extend(origin);
                graph.binaries.push(binary);
            }
        }
        graph.index_members(facts);
        Ok(graph)
    }

    /// A member is known by its file name, by those of the links to it, and by its soname or install name.
    fn index_members(&mut self, facts: &Facts) {
        let links = facts.symlinks();
        let mut links_to: HashMap<String, BTreeSet<String>> = HashMap::new();
        for link in links.keys() {
            if let Some(real) = archive::resolve(link, |name| links.get(name).copied()) {
                links_to
                    .entry(real)
                    .or_default()
                    .insert(self.layout.installed(link));
            }
        }
        for (index, binary) in self.binaries.iter().enumerate() {
            let BinaryOrigin::Member { name, path } = &binary.source else {
                continue;
            };
            let paths = std::iter::once(path)
                .chain(links_to.get(canonical(name).as_ref()).into_iter().flatten());
            let by_own_name = binary.code.own_name.iter().map(|own| (own, path));
            for (known_as, path) in paths.map(|path| (path, path)).chain(by_own_name) {
                let key = self.key_of(known_as);
                self.members_by_name
                    .entry(key)
                    .or_default()
                    .push((index, path.clone()));
            }
        }
    }

    fn key_of(&self, library: &str) -> String {
        let name = search::file_name(library, self.platform.os());
        if self.platform.os() == Some(Os::Windows) {
            name.to_lowercase()
        } else {
            name
        }
    }

    fn need(&self, link: Link) -> &Need {
        &self.binaries[link.binary].needs[link.need]
    }

    fn set(&mut self, link: Link, target: Provider) {
        self.binaries[link.binary].needs[link.need].target = target;
    }

    /// Returns the needs that nothing meets yet, of the binaries from index `start` on.
    fn open_links(&self, start: usize) -> Vec<Link> {
        let mut links = Vec::new();
        for (binary, Binary { needs, .. }) in self.binaries.iter().enumerate().skip(start) {
            let open = (0..needs.len()).filter(|need| needs[*need].target == Provider::Unknown);
            links.extend(open.map(|need| Link { binary, need }));
        }
        links
    }

    /// Finds what meets every need, and adds the libraries to copy. `first` are the folders to search before any other.
    pub(crate) fn follow_needs(
        &mut self,
        facts: &Facts,
        first: &[String],
        machine: &dyn Machine,
    ) -> Result<(), Error> {
        let members = self.binaries.len();
        self.mark_met(facts);
        let mut search_path = None;
        let mut fetched = Fetched::default();
        let mut missing = Vec::new();
        let mut done = 0;
        while done < self.binaries.len() {
            for link in self.open_links(done) {
                let target = self.without_searching(link);
                self.set(link, target);
            }
            let links = self.open_links(done);
            if done == 0 && !links.is_empty() {
                self.inherit_among_members();
                search_path = Some(SearchPath::new(machine, self.platform, first)?);
            }
            done = self.binaries.len();
            let Some(search_path) = &search_path else {
                break;
            };
            let lookups = Vec::from_iter(links.iter().map(|link| {
                search_path.lookups(&self.binaries[link.binary], &self.need(*link).name)
            }));
            fetched.ask(&lookups, machine)?;
            for (link, lookups) in links.into_iter().zip(lookups) {
                match self.choose(link, &lookups, &mut fetched, machine)? {
                    Ok(target) => self.set(link, target),
                    Err(not_found) => missing.push((link, not_found)),
                }
            }
            if self.binaries.len() - members > MAX_LIBRARIES {
                return Err(Error::TooManyLibraries(facts.file_name.clone()));
            }
        }
        self.settle(missing, &facts.file_name)
    }

    fn mark_met(&mut self, facts: &Facts) {
        if self.platform.os() == Some(Os::Windows) {
            return;
        }
        let unmet = UnmetNeeds::of(facts, self.platform);
        for link in self.open_links(0) {
            if !unmet.contains(self.binaries[link.binary].label(), &self.need(link).name) {
                self.set(link, Provider::Met);
            }
        }
    }

    /// Lets each library of the package search the run paths of the members that load it.
    fn inherit_among_members(&mut self) {
        // A run path goes down a chain of members by at least one link in each pass.
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for loader in 0..self.binaries.len() {
                let folders = search::passed_on(&self.binaries[loader]);
                let keys = self.binaries[loader]
                    .needs
                    .iter()
                    .map(|need| self.key_of(&need.name));
                let loaded = Vec::from_iter(
                    keys.filter_map(|key| self.members_by_name.get(&key))
                        .flatten()
                        .map(|(index, _)| *index),
                );
                for index in loaded {
                    let inherited = &mut self.binaries[index].inherited;
                    let count = inherited.len();
                    for folder in &folders {
                        push_new(inherited, folder.clone());
                    }
                    has_changed |= inherited.len() > count;
                }
            }
        }
    }

    /// Returns what meets a need, if that can be told without asking the machine.
    fn without_searching(&self, link: Link) -> Provider {
        let need = self.need(link);
        if is_drivers_or_pythons(&need.name) {
            return Provider::Outside;
        }
        if let Some(path) = self.member_for(link) {
            return Provider::Member(path);
        }
        let folders = self
            .dependencies
            .folders_with(&search::file_name(&need.name, self.platform.os()));
        if !folders.is_empty() {
            return Provider::Dependency(folders);
        }
        if self.request.expected.require.declares(&need.name) {
            return Provider::Outside;
        }
        // A library that is loaded already meets a need for its name, wherever it came from.
        let mut binary = &self.binaries[link.binary];
        while let BinaryOrigin::Machine { loader, .. } = binary.source
            && !need.name.contains('/')
        {
            binary = &self.binaries[loader];
            if let Some(target) = self.found_for(binary, need) {
                return target;
            }
        }
        Provider::Unknown
    }

    /// Returns what the search has found for a need of `binary` that has the same name as `need`.
    fn found_for(&self, binary: &Binary, need: &Need) -> Option<Provider> {
        let alike = binary
            .needs
            .iter()
            .find(|other| self.key_of(&other.name) == self.key_of(&need.name))?;
        match alike.target {
            Provider::Library(index) if self.binaries[index].code.serves(need) => {
                Some(alike.target.clone())
            }
            Provider::Dependency(_) => Some(alike.target.clone()),
            _ => None,
        }
    }

    /// Returns the installed path of the member that can meet a need. Of several, it is the nearest.
    fn member_for(&self, link: Link) -> Option<String> {
        let need = self.need(link);
        let own = match &self.binaries[link.binary].source {
            BinaryOrigin::Member { path, .. } => path.as_str(),
            BinaryOrigin::Machine { .. } => "",
        };
        let nearness = |path: &str| {
            parent(path)
                .split('/')
                .zip(own.split('/'))
                .take_while(|(a, b)| a == b)
                .count()
        };
        let candidates = self.members_by_name.get(&self.key_of(&need.name))?.iter();
        let candidates = candidates.filter(|(index, _)| self.binaries[*index].code.serves(need));
        let (_, path) = candidates.min_by_key(|(_, path)| {
            (std::cmp::Reverse(nearness(path)), path.matches('/').count())
        })?;
        Some(path.clone())
    }

    /// Takes the first of the files that is a library for the right platform.
    fn choose(
        &mut self,
        link: Link,
        lookups: &[Lookup],
        fetched: &mut Fetched,
        machine: &dyn Machine,
    ) -> Result<Result<Provider, Missing>, Error> {
        let mut rejected = Vec::new();
        for lookup in lookups {
            let Some((found, entry)) = fetched.read(lookup)? else {
                continue;
            };
            let origin = found.origin.clone();
            let source = BinaryOrigin::Machine {
                found,
                name: base_name(&lookup.name).to_owned(),
                loader: link.binary,
            };
            let library = Binary::new(source, entry, self.platform, self.layout.is_wheel());
            let Some(mut library) = library.filter(|it| it.code.serves(self.need(link))) else {
                push_new(&mut rejected, format!("`{origin}` {}", why_unusable(entry)));
                continue;
            };
            if base_name(parent(&origin)) == "stubs" {
                push_new(
                    &mut rejected,
                    format!("`{origin}` is a stub, which is only for linking"),
                );
                continue;
            }
            let is_same = |other: &Binary| {
                matches!(other.source, BinaryOrigin::Machine { .. })
                    && other.code.sha256 == library.code.sha256
            };
            if let Some(index) = self.binaries.iter().position(is_same) {
                return Ok(Ok(Provider::Library(index)));
            }
            if let Some(folder) = self.dependencies.folder_of(&origin, machine)? {
                return Ok(Ok(Provider::Dependency(vec![folder])));
            }
            // glibc takes `$ORIGIN` from the path that it opened, and dyld from the real one.
            library.origins.push(parent(&lookup.path()).to_owned());
            push_new(&mut library.origins, parent(&origin).to_owned());
            library.inherited = search::passed_on(&self.binaries[link.binary]);
            self.binaries.push(library);
            return Ok(Ok(Provider::Library(self.binaries.len() - 1)));
        }
        let mut folders = Vec::new();
        for lookup in lookups {
            push_new(&mut folders, lookup.folder.clone());
        }
        Ok(Err(Missing {
            library: self.need(link).name.clone(),
            needed_by: self.binaries[link.binary].label().to_owned(),
            folders,
            rejected,
        }))
    }

    /// Fails for the needs that the search did not meet, unless another binary has found that library or it is optional.
    fn settle(&mut self, not_found: Vec<(Link, Missing)>, file: &str) -> Result<(), Error> {
        let mut missing: Vec<Missing> = Vec::new();
        for (link, report) in not_found {
            let need = self.need(link);
            if let Some(target) = self
                .binaries
                .iter()
                .find_map(|other| self.found_for(other, need))
            {
                self.set(link, target);
            } else if need.optional {
                self.warnings.push(format!(
                    "`{}` loads `{}` on demand, which was not found and is not bundled",
                    report.needed_by, report.library
                ));
                self.set(link, Provider::Outside);
            } else if missing.iter().all(|other| other.library != report.library) {
                missing.push(report);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let file = file.to_owned();
        Err(Error::NotFound { file, missing })
    }

    /// Returns the indexes of the libraries to copy that a binary loads, directly or not.
    pub(crate) fn closure(&self, index: usize) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        let mut pending = vec![index];
        while let Some(next) = pending.pop() {
            pending.extend(
                self.binaries[next]
                    .libraries()
                    .filter(|library| reached.insert(*library)),
            );
        }
        reached
    }
}

fn why_unusable(entry: &Entry) -> String {
    match &entry.contents {
        Contents::Binary(binary) if !binary.images.is_empty() => {
            let targets = Vec::from_iter(binary.images.iter().map(audit::target_of));
            format!("is built for {}", targets.join(" and "))
        }
        Contents::Malformed(why) => format!("cannot be read: {why}"),
        _ => "is not a library".to_owned(),
    }
}
