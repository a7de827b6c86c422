//! The debug information of one binary, on its way to a channel.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::digest::Digest;
use super::file_name::FileName;
use super::format::Key;

/// A PDB, or the debug information of an ELF file or of a slice of a Mach-O file.
#[derive(Debug, Clone)]
pub(crate) struct DebugFile {
    /// Where debuggers look for it.
    pub(crate) key: Key,
    /// `None` if an earlier night has published it.
    pub(crate) local: Option<LocalFile>,
}

/// A file on this machine.
#[derive(Debug, Clone)]
pub(crate) struct LocalFile {
    pub(crate) path: PathBuf,
    pub(crate) sha256: Digest,
}

/// The debug files of some packages, by each package's name without its build number.
pub(crate) type DebugFiles = BTreeMap<String, Vec<DebugFile>>;

/// Returns the name that a package has in [`DebugFiles`].
pub(crate) fn debug_files_key(package: &FileName) -> String {
    package.with_build(None).to_string()
}
