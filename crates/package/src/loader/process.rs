//! Loads one binary and all that it needs, breadth first.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use nightwheel_core::Os;

use super::code::{Code, NameKey};
use super::layout::after_origin;
use crate::archive::parent;
use crate::binary::Needed;

/// A binary that the loader has opened.
#[derive(Clone)]
pub(crate) struct Opened {
    /// Which file it is. A process loads each file once.
    pub(crate) binary: usize,
    /// Its path as the loader sees it. `$ORIGIN` is the folder of this path.
    pub(crate) path: String,
    pub(crate) code: Rc<Code>,
}

/// One need of one loaded binary.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// The index among [`Process::loaded`].
    pub(crate) from: usize,
    /// The index among that binary's needed libraries.
    pub(crate) need: usize,
}

/// A program or a library, with all that it has loaded.
pub(crate) struct Process {
    /// In the order of loading.
    pub(crate) loaded: Vec<Opened>,
    /// For each loaded binary, the index of the one that first needed it.
    loaders: Vec<Option<usize>>,
    /// The files that were opened again by another path.
    reopened: Vec<Opened>,
    /// What meets each need of each loaded binary. A large package has millions of these in all.
    targets: Vec<Box<[Option<Target>]>>,
    /// The needs that no loaded library met by its name.
    searched: Vec<Link>,
}

/// An index among [`Process::loaded`] or [`Process::reopened`].
#[derive(Clone, Copy)]
enum Target {
    Loaded(u32),
    Reopened(u32),
}

impl Process {
    /// `find` searches for a library that is not loaded yet.
    pub(crate) fn load(root: Opened, mut find: impl FnMut(&Self, Link) -> Option<Opened>) -> Self {
        let os = root.code.os;
        // A library that is loaded already meets a need for any of its names, wherever it came from.
        let mut by_name: HashMap<NameKey, Target> = HashMap::default();
        let own_key = match os {
            Os::Windows => NameKey::of(&root.path, os),
            Os::Linux | Os::MacOs => root.code.own_key,
        };
        by_name.extend(own_key.map(|key| (key, Target::Loaded(0))));
        let mut files = HashSet::from_iter([root.binary]);

        let mut process = Self {
            loaded: vec![root],
            loaders: vec![None],
            reopened: Vec::new(),
            targets: Vec::new(),
            searched: Vec::new(),
        };
        while let Some(code) = process
            .loaded
            .get(process.targets.len())
            .map(|it| it.code.clone())
        {
            let from = process.targets.len();
            let targets = code.needed_keys.iter().enumerate().map(|(need, key)| {
                if let Some(known) = key.and_then(|key| by_name.get(&key)) {
                    return Some(*known);
                }
                let link = Link { from, need };
                process.searched.push(link);
                let found = find(&process, link)?;
                // dyld remembers only the install name.
                let keys = [key.filter(|_| os != Os::MacOs), found.code.own_key];
                let target = if files.insert(found.binary) {
                    process.add(found, from)?
                } else {
                    process.reopen(found)?
                };
                for key in keys.into_iter().flatten() {
                    by_name.entry(key).or_insert(target);
                }
                Some(target)
            });
            let targets = targets.collect();
            process.targets.push(targets);
        }
        process
    }

    fn add(&mut self, found: Opened, loader: usize) -> Option<Target> {
        let index = u32::try_from(self.loaded.len()).ok()?;
        self.loaded.push(found);
        self.loaders.push(Some(loader));
        Some(Target::Loaded(index))
    }

    fn reopen(&mut self, found: Opened) -> Option<Target> {
        let index = u32::try_from(self.reopened.len()).ok()?;
        self.reopened.push(found);
        Some(Target::Reopened(index))
    }

    /// Returns the binary that meets a need. Loading must have ended.
    pub(crate) fn found(&self, link: Link) -> Option<&Opened> {
        match self.targets[link.from][link.need]? {
            Target::Loaded(index) => self.loaded.get(index as usize),
            Target::Reopened(index) => self.reopened.get(index as usize),
        }
    }

    /// Returns the needs of the binary at index `from`.
    pub(crate) fn links_of(&self, from: usize) -> impl Iterator<Item = Link> + use<> {
        (0..self.loaded[from].code.needed.len()).map(move |need| Link { from, need })
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = Link> {
        (0..self.loaded.len()).flat_map(|from| self.links_of(from))
    }

    /// Returns the needs for which the loader had to search, because no loaded library had that name.
    pub(crate) fn searched(&self) -> impl Iterator<Item = Link> {
        self.searched.iter().copied()
    }

    pub(crate) fn root(&self) -> &Opened {
        &self.loaded[0]
    }

    pub(crate) fn needed(&self, link: Link) -> &Needed {
        &self.loaded[link.from].code.needed[link.need]
    }

    /// Returns the run paths that the binary at index `from` searches, in order, each with the binary that it starts from.
    pub(crate) fn run_paths(&self, from: usize) -> impl Iterator<Item = (&Opened, &str)> {
        // A binary that has `DT_RUNPATH` neither searches inherited run paths nor passes on its own.
        let inherits = self.loaded[from].code.passes_on_paths;
        let loaders = std::iter::successors(self.loaders[from], |index| self.loaders[*index])
            .take_while(move |_| inherits)
            .filter(|index| self.loaded[*index].code.passes_on_paths);
        std::iter::once(from).chain(loaders).flat_map(move |index| {
            let paths = self.loaded[index].code.run_paths.iter();
            paths.map(move |path| (self.start_of(path, index), path.as_str()))
        })
    }

    /// Returns the binary from whose folder a relative `path` of the binary at index `from` starts.
    pub(crate) fn start_of(&self, path: &str, from: usize) -> &Opened {
        if path.starts_with("@executable_path") && self.root().code.is_program {
            return self.root();
        }
        &self.loaded[from]
    }
}

impl Opened {
    pub(crate) fn folder(&self) -> &str {
        parent(&self.path)
    }

    /// Returns what a path such as `$ORIGIN/../lib` means for this binary, or `None` if it is not relative to it.
    pub(crate) fn expand(&self, path: &str) -> Option<String> {
        Some(format!("{}{}", self.folder(), after_origin(path)?))
    }
}
