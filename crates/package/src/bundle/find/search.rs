//! The places where a loader would look for a library, in order.
//!
//! The rules are those of <https://man7.org/linux/man-pages/man8/ld.so.8.html>, of dyld's manual page, and of
//! <https://learn.microsoft.com/windows/win32/dlls/dynamic-link-library-search-order>.

use nightwheel_core::{Arch, Libc, Os, Platform};

use crate::archive::{base_name, is_absolute};
use crate::bundle::binary::{Binary, push_new};
use crate::bundle::error::Error;
use crate::bundle::layout::after_origin;
use crate::bundle::machine::{Lookup, Machine};

/// The folders that are the same for every binary of a package.
pub(crate) struct SearchPath {
    os: Option<Os>,
    /// The user's own, which go before all others.
    first: Vec<String>,
    /// Those of `LD_LIBRARY_PATH` and its like.
    environment: Vec<String>,
    system: Vec<String>,
}

impl SearchPath {
    pub(crate) fn new(
        machine: &dyn Machine,
        platform: Platform,
        first: &[String],
    ) -> Result<Self, Error> {
        const FALLBACK: &str = "DYLD_FALLBACK_LIBRARY_PATH";
        let variable = match platform.os() {
            Some(Os::MacOs) => "DYLD_LIBRARY_PATH",
            Some(Os::Windows) => "PATH",
            _ => "LD_LIBRARY_PATH",
        };
        let values = machine.variables(&[variable, FALLBACK])?;
        let folders_in = |name: &str| -> Vec<String> {
            let separator = if machine.is_windows() { ';' } else { ':' };
            let folders = values
                .get(name)
                .into_iter()
                .flat_map(|value| value.split(separator));
            let folders = folders.map(|folder| folder.trim_matches('"').to_owned());
            folders.filter(|folder| !folder.is_empty()).collect()
        };
        let mut system = Vec::new();
        if !machine.is_windows() {
            system = match platform.os() {
                Some(Os::MacOs) => folders_in(FALLBACK),
                Some(Os::Linux) => machine
                    .shell(include_str!("loader_folders.sh"), &[])?
                    .lines()
                    .map(str::to_owned)
                    .collect(),
                _ => Vec::new(),
            };
            system.extend(usual_folders(platform));
        }
        Ok(Self {
            os: platform.os(),
            first: first.to_vec(),
            environment: folders_in(variable),
            system,
        })
    }

    /// Returns the files that could meet the need of `binary` for the library `needed`, best first.
    pub(crate) fn lookups(&self, binary: &Binary, needed: &str) -> Vec<Lookup> {
        let mut lookups = Vec::new();
        let mut look = |folders: &[String], name: &str| {
            for folder in folders {
                let lookup = Lookup {
                    folder: folder.clone(),
                    name: name.to_owned(),
                    any_case: self.os == Some(Os::Windows),
                };
                push_new(&mut lookups, lookup);
            }
        };
        let name = &file_name(needed, self.os);
        look(&self.first, name);
        if let Some((bundle, _)) = needed.split_once(".framework/") {
            look(
                &self.first,
                &needed[bundle.len() - base_name(bundle).len()..],
            );
        }
        let run_paths = run_path_folders(binary);
        match (self.os, needed.rsplit_once('/')) {
            (Some(Os::Windows), _) => {
                look(&binary.origins, name);
                look(&self.environment, name);
            }
            (Some(Os::MacOs), path) => {
                look(&self.environment, name);
                if let Some(rest) = needed.strip_prefix("@rpath/") {
                    look(&run_paths, rest);
                } else if let Some((folder, _)) = path {
                    look(&on_machine(folder, binary), name);
                }
            }
            (_, Some((folder, _))) => look(&on_machine(folder, binary), name),
            // `DT_RPATH` is searched before the environment, and `DT_RUNPATH` after it.
            _ if binary.code.passes_on_paths => {
                look(&[run_paths, self.environment.clone()].concat(), name);
            }
            _ => look(&[self.environment.clone(), run_paths].concat(), name),
        }
        look(&self.system, name);
        lookups
    }
}

/// Returns the name of the file that a loader opens. Windows takes a name with no extension for a DLL's.
pub(crate) fn file_name(needed: &str, os: Option<Os>) -> String {
    let name = needed.rsplit(['/', '\\']).next().unwrap_or_default();
    if os == Some(Os::Windows) && !name.contains('.') {
        return format!("{name}.dll");
    }
    name.to_owned()
}

/// Returns the folders of the machine that the run paths of `binary`, and of what loads it, lead to.
fn run_path_folders(binary: &Binary) -> Vec<String> {
    let own = binary
        .code
        .run_paths
        .iter()
        .flat_map(|path| on_machine(path, binary));
    let inherited = binary
        .inherited
        .iter()
        .filter(|_| binary.code.passes_on_paths);
    own.chain(inherited.cloned()).collect()
}

/// Returns the folders that a library searches because `binary` loads it.
pub(crate) fn passed_on(binary: &Binary) -> Vec<String> {
    if binary.code.passes_on_paths {
        run_path_folders(binary)
    } else {
        binary.inherited.clone()
    }
}

/// Returns what a folder that `binary` names is on the machine. One that depends on the working folder is nothing.
fn on_machine(folder: &str, binary: &Binary) -> Vec<String> {
    match after_origin(folder) {
        Some(rest) => binary
            .origins
            .iter()
            .map(|origin| format!("{origin}{rest}"))
            .collect(),
        None if is_absolute(folder) => vec![folder.to_owned()],
        None => Vec::new(),
    }
}

/// Returns the loader's built-in folders, and those in which Debian keeps the libraries of a cross compiler.
fn usual_folders(platform: Platform) -> Vec<String> {
    match platform {
        Platform::Linux(arch, libc) => {
            let system = if libc == Libc::Musl { "musl" } else { "gnu" };
            let triplet = match arch {
                Arch::I686 => format!("i386-linux-{system}"),
                Arch::Armv7l => format!("arm-linux-{system}eabihf"),
                Arch::Ppc64le => format!("powerpc64le-linux-{system}"),
                _ => format!("{arch}-linux-{system}"),
            };
            let mut folders = vec![format!("/usr/lib/{triplet}"), format!("/usr/{triplet}/lib")];
            folders.extend(
                ["/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib"].map(str::to_owned),
            );
            folders
        }
        Platform::MacOs(_) => vec!["/usr/local/lib".to_owned(), "/opt/homebrew/lib".to_owned()],
        Platform::Windows(arch) => vec![
            format!("/usr/{arch}-w64-mingw32/bin"),
            format!("/usr/{arch}-w64-mingw32/lib"),
        ],
        Platform::Any => Vec::new(),
    }
}
