//! A package's binaries and links as they lie on disk once it is installed. Every path is an installed path.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use foldhash::{HashMap, HashMapExt};
use nightwheel_core::Os;

use super::code::{Code, file_name, key_of};
use super::layout::{Layout, PREFIX};
use super::process::{Link, Opened, Process};
use crate::archive::{self, Kind, base_name, parent};
use crate::facts::Facts;

/// One file, with every path that leads to it.
#[derive(Clone)]
struct File {
    code: Rc<Code>,
    /// Its own path, and then those of its hard links. In a wheel these are copies, and so are its symlinks.
    paths: Vec<String>,
    symlinks: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Tree {
    os: Os,
    files: Vec<File>,
    /// The index of the file at each of [`File::paths`]. For Windows they are in lower case.
    file_at: HashMap<String, usize>,
    /// The target of each symlink.
    symlinks: BTreeMap<String, String>,
    /// The paths that a need for each file name could mean: those with that name, and then those of files that call themselves so.
    by_name: HashMap<String, Vec<String>>,
    /// What each path has led to. Every entry point of a large package tries the same ones.
    opened: RefCell<HashMap<String, Option<Opened>>>,
}

impl Tree {
    /// `binaries` are members, which get their indexes in this order.
    pub(crate) fn new<'a>(
        facts: &Facts,
        layout: &Layout,
        os: Os,
        binaries: impl IntoIterator<Item = (&'a str, Rc<Code>)>,
    ) -> Self {
        let mut tree = Self {
            os,
            files: Vec::new(),
            file_at: HashMap::new(),
            symlinks: BTreeMap::new(),
            by_name: HashMap::new(),
            opened: RefCell::default(),
        };
        for (member, code) in binaries {
            tree.add_file(layout.installed(member), code);
        }
        for member in facts.members() {
            match &member.kind {
                Kind::Symlink(target) => {
                    let link = layout.installed(&member.name);
                    tree.symlinks.insert(link, target.clone());
                }
                Kind::HardLink(target) => {
                    if let Some(index) = tree.index_at(&layout.installed(target)) {
                        tree.add_path(index, layout.installed(&member.name));
                    }
                }
                Kind::File | Kind::Folder | Kind::Special => {}
            }
        }
        if layout.is_wheel() && !tree.symlinks.is_empty() {
            tree.copy_symlinks(facts, layout);
        }
        for link in Vec::from_iter(tree.symlinks.keys().cloned()) {
            tree.index_symlink(link);
        }
        for file in &tree.files {
            if let Some(name) = &file.code.own_name {
                let paths = tree.by_name.entry(key_of(name, os)).or_default();
                paths.push(file.paths[0].clone());
            }
        }
        tree
    }

    pub(crate) fn add_file(&mut self, path: String, code: Rc<Code>) {
        self.files.push(File {
            code,
            paths: Vec::new(),
            symlinks: Vec::new(),
        });
        self.add_path(self.files.len() - 1, path);
    }

    pub(crate) fn add_symlink(&mut self, link: String, target: String) {
        self.opened.take();
        self.symlinks.insert(link.clone(), target);
        self.index_symlink(link);
    }

    pub(crate) fn set_code(&mut self, index: usize, code: Code) {
        self.opened.take();
        self.files[index].code = code.into();
    }

    fn add_path(&mut self, index: usize, path: String) {
        self.opened.take();
        self.file_at.insert(self.fold_case(&path), index);
        let named = self.by_name.entry(key_of(&path, self.os)).or_default();
        named.push(path.clone());
        self.files[index].paths.push(path);
    }

    fn index_symlink(&mut self, link: String) {
        if let Some(index) = self.resolve(&link).and_then(|real| self.index_at(&real)) {
            let named = self.by_name.entry(key_of(&link, self.os)).or_default();
            named.push(link.clone());
            self.files[index].symlinks.push(link);
        }
    }

    /// A wheel is published with copies in place of its symlinks.
    fn copy_symlinks(&mut self, facts: &Facts, layout: &Layout) {
        self.symlinks.clear();
        facts.each_file_through_symlinks(|name, entry| {
            let real = &facts.entries[entry].member.name;
            if name != *real
                && let Some(index) = self.index_at(&layout.installed(real))
            {
                self.add_path(index, layout.installed(&name));
            }
        });
    }

    /// Returns a path as the file system compares it.
    pub(crate) fn fold_case(&self, path: &str) -> String {
        match self.os {
            Os::Windows => path.to_lowercase(),
            Os::Linux | Os::MacOs => path.to_owned(),
        }
    }

    fn index_at(&self, real_path: &str) -> Option<usize> {
        self.file_at.get(&self.fold_case(real_path)).copied()
    }

    /// Follows the symlinks and the `..` in `path`.
    pub(crate) fn resolve(&self, path: &str) -> Option<String> {
        archive::resolve(path, |link| {
            // A run path from a wheel's scripts to `site-packages` names the version of Python.
            let in_lib = link
                .strip_prefix(PREFIX)
                .and_then(|it| it.strip_prefix("/lib/python3."));
            if in_lib.is_some_and(|rest| !rest.contains('/')) {
                return Some("python");
            }
            self.symlinks.get(link).map(String::as_str)
        })
    }

    /// Returns the binary at `path`, as a loader would open it.
    pub(crate) fn open(&self, path: &str) -> Option<Opened> {
        if let Some(known) = self.opened.borrow().get(path) {
            return known.clone();
        }
        let opened = self.look_up(path);
        self.opened
            .borrow_mut()
            .insert(path.to_owned(), opened.clone());
        opened
    }

    fn look_up(&self, path: &str) -> Option<Opened> {
        let real = self.resolve(path)?;
        let binary = self.index_at(&real)?;
        let file = &self.files[binary];
        // Linux takes a library's folder from the path that it opened. For a program it takes the real path, as macOS always does.
        let path = match self.os {
            Os::Linux if !file.code.is_program => {
                format!("{}/{}", self.resolve(parent(path))?, base_name(path))
            }
            Os::Windows => {
                let mut paths = file.paths.iter();
                paths
                    .find(|it| it.to_lowercase() == real.to_lowercase())?
                    .clone()
            }
            _ => real,
        };
        let code = file.code.clone();
        Some(Opened { binary, path, code })
    }

    /// Returns a file as it is opened in each folder that can be its `$ORIGIN`. Its own folder is the first.
    pub(crate) fn places_of(&self, index: usize) -> Vec<Opened> {
        let file = &self.files[index];
        let mut folders = HashSet::new();
        let paths = file.paths.iter().chain(&file.symlinks);
        paths
            .filter_map(|path| self.open(path))
            .filter(|opened| opened.binary == index && folders.insert(opened.folder().to_owned()))
            .collect()
    }

    /// Returns the binaries that a need for `library` could mean, wherever they are.
    pub(crate) fn named(&self, library: &str) -> impl Iterator<Item = (&str, Opened)> {
        let paths = self.by_name.get(&key_of(library, self.os)).into_iter();
        paths
            .flatten()
            .filter_map(|path| Some((path.as_str(), self.open(path)?)))
    }

    /// Returns the indexes of the files that no other one needs: the programs, modules and plugins.
    pub(crate) fn entry_points(&self) -> Vec<usize> {
        let mut names = HashMap::<&str, HashSet<usize>>::new();
        for (index, file) in self.files.iter().enumerate() {
            for needed in &file.code.needed {
                names.entry(&needed.name).or_default().insert(index);
            }
        }
        let mut needed = HashSet::new();
        for (name, needers) in names {
            let named = self.named(name).map(|(_, opened)| opened.binary);
            needed.extend(named.filter(|index| needers.iter().any(|other| other != index)));
        }
        (0..self.files.len())
            .filter(|index| self.files[*index].code.is_program || !needed.contains(index))
            .collect()
    }

    /// Loads each entry point by each of its names, and then each library that none of those has reached.
    pub(crate) fn load_all(
        &self,
        mut load: impl FnMut(Opened) -> Process,
    ) -> impl Iterator<Item = Process> {
        let entry_points = self.entry_points().into_iter().map(|index| (index, true));
        let all = (0..self.files.len()).map(|index| (index, false));
        let mut is_reached = vec![false; self.files.len()];
        entry_points
            .chain(all)
            .flat_map(move |(index, is_entry_point)| {
                if !is_entry_point && is_reached[index] {
                    return Vec::new();
                }
                let processes = Vec::from_iter(self.places_of(index).into_iter().map(&mut load));
                for opened in processes.iter().flat_map(|process| &process.loaded) {
                    // A library of the machine has an index past the package's own.
                    if let Some(is_reached) = is_reached.get_mut(opened.binary) {
                        *is_reached = true;
                    }
                }
                processes
            })
    }

    /// Loads a binary on a machine that has only this package.
    pub(crate) fn load(&self, root: Opened) -> Process {
        Process::load(root, |process, link| self.find(process, link))
    }

    /// Returns the library of the package that the loader finds for a need.
    pub(crate) fn find(&self, process: &Process, link: Link) -> Option<Opened> {
        let needed = &process.needed(link).name;
        if self.os == Os::Windows {
            let root = process.root();
            let beside = self.open(&format!("{}/{}", root.folder(), file_name(needed, self.os)));
            // Whatever loads a DLL can add any folder to the search path. Nothing does that for a program.
            let elsewhere = || self.named(needed).next().filter(|_| !root.code.is_program);
            return beside.or_else(|| Some(elsewhere()?.1));
        }
        let run_paths = process.run_paths(link.from);
        let folders = run_paths.filter_map(|(start, path)| start.expand(path));
        self.search(needed, process.start_of(needed, link.from), folders)
    }

    /// Returns what the loader of Linux or macOS opens if `binary` needs a library and searches these folders.
    pub(crate) fn search(
        &self,
        needed: &str,
        binary: &Opened,
        mut folders: impl Iterator<Item = String>,
    ) -> Option<Opened> {
        if !self.by_name.contains_key(base_name(needed)) {
            return None;
        }
        if let Some(path) = binary.expand(needed) {
            return self.open(&path);
        }
        let name = match needed.strip_prefix("@rpath/") {
            Some(name) => name,
            None if self.os == Os::Linux && !needed.contains('/') => needed,
            None => return None,
        };
        folders.find_map(|folder| self.open(&format!("{folder}/{name}")))
    }

    /// Returns the folders that have a binary or a link to one.
    pub(crate) fn folders(&self) -> HashSet<String> {
        let paths = self.by_name.values().flatten();
        paths.map(|path| parent(path).to_owned()).collect()
    }
}
