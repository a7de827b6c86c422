//! Everything that bundling changes in a package's binaries. All paths are installed paths.

use std::collections::{BTreeMap, BTreeSet};

use crate::bundle::edit::Relink;
use crate::bundle::python::DllSearch;

/// A binary of the graph at one installed path. A library may be copied to several.
pub(crate) struct Placed {
    pub(crate) index: usize,
    pub(crate) path: String,
    pub(crate) changes: Relink,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// The package's own binaries, in the order of the graph.
    pub(crate) members: Vec<Placed>,
    /// The machine's libraries.
    pub(crate) copies: Vec<Placed>,
    /// The package's own DLLs that are also needed in another folder: each one's index, by its further path.
    pub(crate) duplicates: BTreeMap<String, usize>,
    /// The target of each new symlink.
    pub(crate) links: BTreeMap<String, String>,
    /// What each `__init__.py` must tell Windows.
    pub(crate) dll_searches: BTreeMap<String, DllSearch>,
    /// The libraries that stay outside, as the changed binaries name them.
    pub(crate) outside: BTreeSet<String>,
    pub(crate) warnings: Vec<String>,
    /// The folder for the copies that no rule sends elsewhere.
    pub(crate) home: String,
}
