//! A binary of the package, or a library to copy into it, and what meets each of its needs.

use std::rc::Rc;

use nightwheel_core::{Arch, Os, OsVersion, Platform};

use super::machine::Found;
use crate::audit;
use crate::binary::{Image, Needed};
use crate::facts::{Contents, Entry};
use crate::loader::Code;

/// What meets a need.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Provider {
    /// Nothing has been found yet.
    Unknown,
    Platform,
    /// A driver, Python, or what the user has declared.
    Outside,
    /// A member that is found through whatever loads the binary, so the need stays as it is.
    Inherited,
    /// The member at this index of the graph, by one of its installed paths.
    Member {
        index: usize,
        path: String,
    },
    /// A required wheel, which has the library in one of these installed folders.
    Dependency(Vec<String>),
    /// The library of the machine at this index of the graph.
    Library(usize),
}

/// What bundling knows about one of [`Code::needed`].
#[derive(Debug)]
pub(crate) struct Need {
    /// The slices that have this need.
    pub(super) arches: Vec<Arch>,
    pub(super) is_platforms: bool,
    pub(super) provider: Provider,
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
    },
}

pub(crate) struct Binary {
    pub(super) source: BinaryOrigin,
    pub(super) code: Rc<Code>,
    pub(super) arches: Vec<Arch>,
    /// One for each of [`Code::needed`].
    pub(super) needs: Vec<Need>,
    /// The folders of the machine in which it lies, if they are known.
    pub(super) origins: Vec<String>,
    /// PE: the version of its linker.
    pub(super) linker: Option<OsVersion>,
    /// Mach-O: whether it names a run path or a library twice.
    pub(super) has_repeats: bool,
    /// Whether it may load libraries that it does not link to. Any Windows binary of the package is taken to.
    pub(super) loads_at_run_time: bool,
}

impl Binary {
    /// Returns `None` if the file has no code for `platform`.
    pub(super) fn new(
        source: BinaryOrigin,
        entry: &Entry,
        platform: Platform,
        is_wheel: bool,
    ) -> Option<Self> {
        let Contents::Binary(binary) = &entry.contents else {
            return None;
        };
        let images = binary.images.iter();
        let images = Vec::from_iter(images.filter(|image| audit::runs_on(image, platform)));
        let code = Code::of(entry.sha256, &images)?;
        let arch_of = |image: &&Image| image.arch.clone().ok();
        let need = |needed: &Needed| {
            let has_it = |image: &&Image| image.needed.iter().any(|it| it.name == needed.name);
            let slices = Vec::from_iter(images.iter().copied().filter(has_it));
            let is_platforms =
                |image: &&Image| audit::is_platforms(image, needed, platform, is_wheel);
            Need {
                arches: slices.iter().filter_map(arch_of).collect(),
                is_platforms: slices.iter().all(is_platforms),
                provider: Provider::Unknown,
            }
        };
        let mut imports = images.iter().flat_map(|image| &image.imports);
        Some(Self {
            arches: images.iter().filter_map(arch_of).collect(),
            needs: code.needed.iter().map(need).collect(),
            origins: Vec::new(),
            linker: images[0].details.linker,
            has_repeats: code.os == Os::MacOs
                && images.iter().any(|it| it.repeated_name().is_some()),
            loads_at_run_time: match code.os {
                Os::Windows => matches!(source, BinaryOrigin::Member { .. }),
                _ => imports.any(|import| ["dlopen", "dlmopen"].contains(&import.name.as_str())),
            },
            code: code.into(),
            source,
        })
    }

    /// Returns the member's name, or the library's path on the machine.
    pub(super) fn label(&self) -> &str {
        match &self.source {
            BinaryOrigin::Member { name, .. } => name,
            BinaryOrigin::Machine { found, .. } => &found.origin,
        }
    }

    pub(super) fn is_member(&self) -> bool {
        matches!(self.source, BinaryOrigin::Member { .. })
    }

    /// Returns each library that it links to, with what meets that need.
    pub(super) fn providers(&self) -> impl Iterator<Item = (&Needed, &Provider)> {
        let providers = self.needs.iter().map(|need| &need.provider);
        self.code.needed.iter().zip(providers)
    }

    pub(super) fn has_arches(&self, arches: &[Arch]) -> bool {
        arches.iter().all(|arch| self.arches.contains(arch))
    }
}

impl Provider {
    /// Returns the index of the member or the library.
    pub(super) fn binary(&self) -> Option<usize> {
        match self {
            Self::Member { index, .. } | Self::Library(index) => Some(*index),
            _ => None,
        }
    }
}
