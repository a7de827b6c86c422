//! What to do to a package, and what came of it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use nightwheel_core::{DebugFile, Digest};
use serde::Serialize;

use crate::archive::Container;
use crate::audit::Expected;

/// What to do to one package. Folders are spelled as the machine that has the libraries spells them.
pub struct Request<'a> {
    /// The folders to search first for libraries, or `None` to bundle nothing.
    pub libraries: Option<Vec<String>>,
    /// Libraries to bundle although no binary links to them, by their file names or paths.
    pub included: Vec<String>,
    /// The folders to search for debug files, or `None` to leave debug information as it is.
    pub symbols: Option<Vec<String>>,
    pub expected: &'a Expected,
    /// Wheels that the package may require, and whose libraries it then uses.
    pub peers: &'a [PathBuf],
    /// Where a package that is a folder lies on that machine. Its relative run paths start there.
    pub location: Option<String>,
    /// An archive's name, for its SBOM, and for its top folder if it has none.
    pub name: String,
    /// Whether an archive is compressed as its users get it. If not, it is written in the quickest way, to be packed again.
    pub is_final: bool,
}

/// A package after bundling. It has not been audited again yet.
#[derive(Clone)]
pub struct Reworked {
    /// The new package, or the old one if there was nothing to change.
    pub container: Container,
    pub bundled: Vec<BundledLibrary>,
    /// The libraries that were left outside on purpose.
    pub outside: BTreeSet<String>,
    pub debug_files: Vec<DebugFile>,
    pub warnings: Vec<String>,
}

/// A package that bundling has left as it is.
impl From<Container> for Reworked {
    fn from(container: Container) -> Self {
        Self {
            container,
            bundled: Vec::new(),
            outside: BTreeSet::new(),
            debug_files: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

/// A library that was copied into a package, or one of its headers.
#[derive(Debug, Clone, Serialize)]
pub struct BundledLibrary {
    /// Its path in the package.
    pub member: String,
    /// Its path on the machine that it came from.
    pub origin: String,
    /// The digest of the file there.
    #[serde(skip)]
    pub sha256: Digest,
}
