//! The machine whose libraries are bundled. In a job that is where the build ran, which may be a container or another host.

use std::collections::HashMap;
use std::path::PathBuf;

use super::error::Error;

/// A file to look for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub folder: String,
    /// A file's name, or a path below the folder.
    pub name: String,
    /// Whether the letter case of the name is ignored, as it is for a DLL.
    pub any_case: bool,
}

impl Lookup {
    /// The inverse of [`Self::path`].
    pub fn of_path(path: &str) -> Option<Self> {
        let (folder, name) = path.rsplit_once('/')?;
        Some(Self {
            folder: folder.to_owned(),
            name: name.to_owned(),
            any_case: false,
        })
    }

    pub fn path(&self) -> String {
        format!(
            "{}/{}",
            self.folder.trim_end_matches(['/', '\\']),
            self.name
        )
    }
}

/// A regular file that a lookup found.
#[derive(Debug, Clone)]
pub struct Found {
    /// Its path on the machine, with links resolved and `/` as the separator.
    pub origin: String,
    /// Where this process can read it.
    pub local: PathBuf,
}

/// A machine that can be asked for files. Each call may have to start a container, so callers ask for much at once.
pub trait Machine {
    fn is_windows(&self) -> bool;

    /// Returns those of the environment variables that are set.
    fn variables(&self, names: &[&str]) -> Result<HashMap<String, String>, Error>;

    /// Returns an answer for each lookup, in order.
    fn fetch(&self, lookups: &[Lookup]) -> Result<Vec<Option<Found>>, Error>;

    /// Runs a POSIX shell script, and returns what it printed. It is never called for a Windows machine.
    fn shell(&self, script: &str, arguments: &[&str]) -> Result<String, Error>;
}
