//! The machine whose libraries are bundled. In a job that is where the build ran, which may be a container or another host.

use std::collections::HashMap;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nightwheel_core::Cancel;
use nightwheel_core::process::{Limit, capture};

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

    /// Returns a lookup of `name` in each folder.
    pub(crate) fn in_each<'a>(
        folders: impl IntoIterator<Item = &'a String>,
        name: &str,
    ) -> Vec<Self> {
        let lookup = |folder: &String| Self {
            folder: folder.clone(),
            name: name.to_owned(),
            any_case: false,
        };
        folders.into_iter().map(lookup).collect()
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

const SHELL_TIMEOUT: Duration = Duration::from_mins(5);

pub struct ThisMachine<'a>(pub &'a Cancel);

impl Machine for ThisMachine<'_> {
    fn is_windows(&self) -> bool {
        cfg!(windows)
    }

    fn variables(&self, names: &[&str]) -> Result<HashMap<String, String>, Error> {
        let with_value = |name: &&str| Some(((*name).to_owned(), std::env::var(name).ok()?));
        Ok(names.iter().filter_map(with_value).collect())
    }

    fn fetch(&self, lookups: &[Lookup]) -> Result<Vec<Option<Found>>, Error> {
        Ok(lookups.iter().map(find).collect())
    }

    fn shell(&self, script: &str, arguments: &[&str]) -> Result<String, Error> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, "sh"]).args(arguments);
        let captured = capture(command, &Limit::new(SHELL_TIMEOUT, self.0))?;
        if !captured.exit.is_success() {
            return Err(Error::Unanswered);
        }
        Ok(captured.stdout)
    }
}

/// As for a loader, a folder that cannot be read holds nothing.
fn find(lookup: &Lookup) -> Option<Found> {
    let mut path = PathBuf::from(lookup.path());
    if lookup.any_case && !path.is_file() {
        let entries = Path::new(&lookup.folder).read_dir().ok()?.flatten();
        let alike = entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(&lookup.name));
        path = alike.map(|entry| entry.path()).min()?;
    }
    let local = path.canonicalize().ok().filter(|real| real.is_file())?;
    let origin = local
        .to_string_lossy()
        .trim_start_matches(r"\\?\")
        .replace(MAIN_SEPARATOR, "/");
    Some(Found { origin, local })
}
