//! A binary of the package, or a library to copy into it, and what meets each of its needs.

use nightwheel_core::{Arch, Digest, Platform};

use super::machine::Found;
use crate::audit;
use crate::binary::{Image, Role};
use crate::facts::{Contents, Entry};

/// What meets a need.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Provider {
    /// Nothing has been found yet.
    Unknown,
    Platform,
    /// A driver, Python, or what the user has declared.
    Outside,
    /// A member that the loader finds already.
    Met,
    /// The member at this installed path, which the loader does not find yet.
    Member(String),
    /// A required wheel, which has the library in one of these installed folders.
    Dependency(Vec<String>),
    /// The library at this index of the graph.
    Library(usize),
}

/// A library that a binary links to, in any of its slices.
#[derive(Debug)]
pub(crate) struct Need {
    pub(super) name: String,
    pub(super) optional: bool,
    pub(super) arches: Vec<Arch>,
    pub(super) target: Provider,
}

pub(crate) enum BinaryOrigin {
    Member {
        name: String,
        /// Its installed path.
        path: String,
    },
    Machine {
        found: Found,
        /// The file name by which it was first needed.
        name: String,
        /// The index of the binary that first needed it.
        loader: usize,
    },
}

/// The facts about one file that bundling uses, with those of its slices joined.
#[derive(Clone)]
pub(crate) struct Code {
    pub(super) sha256: Digest,
    pub(super) is_program: bool,
    /// The soname or the install name.
    pub(super) own_name: Option<String>,
    pub(super) run_paths: Vec<String>,
    /// Whether what it loads searches its run paths too.
    pub(super) passes_on_paths: bool,
    pub(super) arches: Vec<Arch>,
}

pub(crate) struct Binary {
    pub(super) source: BinaryOrigin,
    pub(super) code: Code,
    pub(super) needs: Vec<Need>,
    /// The folders of the machine that `$ORIGIN` may stand for.
    pub(super) origins: Vec<String>,
    /// The folders of the machine that it searches because of what loads it.
    pub(super) inherited: Vec<String>,
}

/// Returns the slices of a library or a program that run on `platform`.
pub(super) fn native_images(entry: &Entry, platform: Platform) -> Vec<&Image> {
    let Contents::Binary(binary) = &entry.contents else {
        return Vec::new();
    };
    let is_native = |image: &&Image| image.role != Role::Object && audit::runs_on(image, platform);
    binary.images.iter().filter(is_native).collect()
}

impl Binary {
    /// Returns `None` if the file has no code for `platform`.
    pub(super) fn new(
        source: BinaryOrigin,
        entry: &Entry,
        platform: Platform,
        is_wheel: bool,
    ) -> Option<Self> {
        let images = native_images(entry, platform);
        let first = images.first()?;
        let mut code = Code {
            sha256: entry.sha256,
            is_program: first.role == Role::Program,
            own_name: first.name.clone(),
            run_paths: Vec::new(),
            passes_on_paths: first.passes_on_paths,
            arches: Vec::new(),
        };
        let mut needs: Vec<Need> = Vec::new();
        for image in images {
            code.arches.extend(&image.arch);
            for path in &image.run_paths {
                push_new(&mut code.run_paths, path.clone());
            }
            for needed in &image.needed {
                if let Some(known) = needs.iter_mut().find(|need| need.name == needed.name) {
                    known.optional &= needed.optional;
                    known.arches.extend(&image.arch);
                    continue;
                }
                let is_platforms = audit::is_platforms(image, needed, platform, is_wheel);
                needs.push(Need {
                    name: needed.name.clone(),
                    optional: needed.optional,
                    arches: image.arch.iter().copied().collect(),
                    target: if is_platforms {
                        Provider::Platform
                    } else {
                        Provider::Unknown
                    },
                });
            }
        }
        Some(Self {
            source,
            code,
            needs,
            origins: Vec::new(),
            inherited: Vec::new(),
        })
    }

    /// Returns the member's name, or the library's path on the machine.
    pub(super) fn label(&self) -> &str {
        match &self.source {
            BinaryOrigin::Member { name, .. } => name,
            BinaryOrigin::Machine { found, .. } => &found.origin,
        }
    }

    /// Returns the indexes of the libraries to copy that it links to.
    pub(super) fn libraries(&self) -> impl Iterator<Item = usize> {
        self.needs.iter().filter_map(|need| match need.target {
            Provider::Library(index) => Some(index),
            _ => None,
        })
    }
}

impl Code {
    pub(super) fn serves(&self, need: &Need) -> bool {
        need.arches.iter().all(|arch| self.arches.contains(arch))
    }
}

/// Adds an item to a list whose order matters, unless it is there already.
pub(super) fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
