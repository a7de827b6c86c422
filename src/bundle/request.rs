//! What to do to a package, and what came of it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use crate::inspect::archive::Container;
use crate::inspect::audit::Expected;
use crate::model::{DebugFile, Digest};

/// What to do to one package. Folders are spelled as the machine that has the libraries spells them.
pub(crate) struct Request<'a> {
    /// The folders to search first for libraries, or `None` to bundle nothing.
    pub(crate) libraries: Option<Vec<String>>,
    /// The folders to search for PDBs and dSYMs, or `None` to leave debug information as it is.
    pub(crate) symbols: Option<Vec<String>>,
    pub(crate) expected: &'a Expected,
    /// Wheels that the package may require, and whose libraries it then uses.
    pub(crate) peers: &'a [PathBuf],
    /// Where a package that is a folder lies on that machine. Its relative run paths start there.
    pub(crate) location: Option<String>,
    /// An archive's name, for its SBOM, and for its top folder if it has none.
    pub(crate) name: String,
    /// Whether an archive is compressed as its users get it. If not, it is written in the quickest way, to be packed again.
    pub(crate) is_final: bool,
}

/// A package after bundling. It has not been audited again yet.
pub(crate) struct Reworked {
    /// The new package, or the old one if there was nothing to change.
    pub(crate) container: Container,
    pub(crate) bundled: Vec<BundledLibrary>,
    /// The libraries that were left outside on purpose.
    pub(crate) outside: BTreeSet<String>,
    pub(crate) debug_files: Vec<DebugFile>,
    pub(crate) warnings: Vec<String>,
}

impl Reworked {
    pub(crate) fn unchanged(container: Container) -> Self {
        Self {
            container,
            bundled: Vec::new(),
            outside: BTreeSet::new(),
            debug_files: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

/// A library that was copied into a package.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct BundledLibrary {
    /// Its path in the package.
    pub(crate) member: String,
    /// Its path on the machine that it came from.
    pub(crate) origin: String,
    /// The digest of the file there.
    #[serde(skip)]
    pub(crate) sha256: Digest,
}
