//! The debug information of one binary, on its way to a channel.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::Key;
use crate::digest::Digest;
use crate::file_name::FileName;

/// A PDB, or the debug information of an ELF file or of a slice of a Mach-O file.
#[derive(Debug, Clone)]
pub struct DebugFile {
    /// Where debuggers look for it.
    pub key: Key,
    /// `None` if an earlier night has published it.
    pub local: Option<LocalFile>,
}

/// A file on this machine.
#[derive(Debug, Clone)]
pub struct LocalFile {
    pub path: PathBuf,
    pub sha256: Digest,
}

/// The debug files of some packages, by each package's name without its build number.
pub type DebugFiles = BTreeMap<String, Vec<DebugFile>>;

/// Returns the name that a package has in [`DebugFiles`].
pub fn debug_files_key(package: &FileName) -> String {
    package.with_build(None).to_string()
}
