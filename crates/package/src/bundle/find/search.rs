//! A question to the machine about one library, and the places where a loader would look for it, in order.

use std::collections::HashMap;

use nightwheel_core::{Arch, Libc, Os, OsVersion, Platform};

use crate::archive::{base_name, is_absolute};
use crate::audit;
use crate::bundle::error::Error;
use crate::bundle::machine::{Lookup, Machine};
use crate::loader::layout::after_origin;
use crate::loader::{file_name, key_of, push_new};

/// Which file the loader would take for one need. All folders are the machine's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Question {
    /// The library, as the binary names it.
    pub(crate) name: String,
    pub(crate) arches: Vec<Arch>,
    /// The folders in which the binary lies.
    pub(crate) origins: Vec<String>,
    /// The folders that its run paths lead to, with those that it inherits.
    pub(crate) run_paths: Vec<String>,
    /// `DT_RPATH` is searched before the environment, and `DT_RUNPATH` after it.
    pub(crate) run_paths_go_first: bool,
    /// For a DLL of the Visual C++ runtime, the toolset that it must be new enough for.
    pub(crate) toolset: Option<OsVersion>,
}

impl Question {
    /// Asks for a library that no binary links to, by its file name or its path.
    pub(crate) fn for_file(name: &str, platform: Platform) -> Self {
        let (folder, name) = name.rsplit_once(['/', '\\']).unwrap_or(("", name));
        let folders = Vec::from_iter(Some(folder.to_owned()).filter(|it| !it.is_empty()));
        let prefix = if platform.os() == Some(Os::MacOs) {
            "@rpath/"
        } else {
            ""
        };
        Self {
            name: format!("{prefix}{name}"),
            arches: platform.arches(),
            origins: Vec::new(),
            run_paths: folders,
            run_paths_go_first: true,
            toolset: None,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Answer {
    /// The library at this index of the graph, and the path at which it was found.
    Library { index: usize, path: String },
    /// A required wheel has put the library into this installed folder.
    Dependency(String),
    NotFound {
        folders: Vec<String>,
        /// Why each file of that name was passed over.
        rejected: Vec<String>,
    },
}

#[derive(Default)]
pub(crate) struct Answers {
    by_question: HashMap<Question, Answer>,
    /// The first library that was found, by its file name.
    by_name: HashMap<String, Answer>,
}

impl Answers {
    pub(crate) fn insert(&mut self, question: Question, file_name: String, answer: Answer) {
        if !matches!(answer, Answer::NotFound { .. }) {
            self.by_name
                .entry(file_name)
                .or_insert_with(|| answer.clone());
        }
        self.by_question.insert(question, answer);
    }

    pub(crate) fn get(&self, question: &Question) -> Option<&Answer> {
        self.by_question.get(question)
    }

    /// Returns a library with this file name that any question has led to.
    pub(crate) fn any_for(&self, file_name: &str) -> Option<&Answer> {
        self.by_name.get(file_name)
    }
}

/// The folders that are the same for every binary of a package.
pub(crate) struct SearchPath {
    platform: Platform,
    /// The user's own, which go before all others.
    first: Vec<String>,
    /// Those of `LD_LIBRARY_PATH` and its like.
    environment: Vec<String>,
    system: Vec<String>,
    /// Where the build's toolset and then Windows keep the Visual C++ runtime.
    of_runtime: Vec<String>,
    /// Windows' own folder, in lower case and with `/` as its separator.
    windows: Option<String>,
}

impl SearchPath {
    pub(crate) fn new(
        machine: &dyn Machine,
        platform: Platform,
        first: &[String],
    ) -> Result<Self, Error> {
        const FALLBACK: &str = "DYLD_FALLBACK_LIBRARY_PATH";
        const REDIST: &str = "VCToolsRedistDir";
        const WINDOWS: &str = "SystemRoot";
        let variables: &[&str] = match platform.os() {
            Some(Os::MacOs) => &["DYLD_LIBRARY_PATH", FALLBACK],
            Some(Os::Windows) => &["PATH", REDIST, WINDOWS],
            _ => &["LD_LIBRARY_PATH"],
        };
        let values = machine.variables(variables)?;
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
            platform,
            first: first.to_vec(),
            environment: folders_in(variables[0]),
            system,
            of_runtime: runtime_folders(platform, values.get(REDIST), values.get(WINDOWS)),
            windows: values.get(WINDOWS).map(|it| comparable(it)),
        })
    }

    /// Returns the files that could answer a question, best first.
    pub(crate) fn lookups(&self, question: &Question) -> Vec<Lookup> {
        let os = self.platform.os().unwrap_or(Os::Linux);
        let mut lookups = Vec::new();
        let mut look = |folders: &[String], name: &str| {
            for folder in folders {
                let lookup = Lookup {
                    folder: folder.clone(),
                    name: name.to_owned(),
                    any_case: os == Os::Windows,
                };
                push_new(&mut lookups, lookup);
            }
        };
        let Question {
            name: needed,
            run_paths,
            origins,
            ..
        } = question;
        let name = &file_name(needed, os);
        look(&self.first, name);
        if let Some((bundle, _)) = needed.split_once(".framework/") {
            look(
                &self.first,
                &needed[bundle.len() - base_name(bundle).len()..],
            );
        }
        match (os, needed.rsplit_once('/')) {
            (Os::Windows, _) => {
                if question.toolset.is_some() {
                    look(&self.of_runtime, name);
                }
                look(origins, name);
                look(run_paths, name);
                look(&self.path_for(name), name);
            }
            (Os::MacOs, path) => {
                look(&self.environment, name);
                if let Some(rest) = needed.strip_prefix("@rpath/") {
                    look(run_paths, rest);
                } else if let Some((folder, _)) = path {
                    look(&on_machine(folder, origins), name);
                }
            }
            (Os::Linux, Some((folder, _))) => look(&on_machine(folder, origins), name),
            (Os::Linux, None) if question.run_paths_go_first => {
                look(run_paths, name);
                look(&self.environment, name);
            }
            (Os::Linux, None) => {
                look(&self.environment, name);
                look(run_paths, name);
            }
        }
        look(&self.system, name);
        lookups
    }

    /// Returns the folders of `PATH` to search for a DLL. Windows' own build of a DLL is never bundled.
    fn path_for(&self, dll: &str) -> Vec<String> {
        let key = key_of(dll, Os::Windows);
        let mut arches = self.platform.arches().into_iter();
        let mut folders = self.environment.clone();
        if let Some(windows) = &self.windows
            && arches.any(|arch| audit::is_only_in_recent_windows(&key, arch))
        {
            folders.retain(|folder| !comparable(folder).starts_with(windows));
        }
        folders
    }
}

fn comparable(windows_path: &str) -> String {
    windows_path.to_lowercase().replace('\\', "/")
}

/// Returns what a folder that a binary names is on the machine. One that depends on the working folder is nothing.
pub(super) fn on_machine(folder: &str, origins: &[String]) -> Vec<String> {
    match after_origin(folder) {
        Some(rest) => Vec::from_iter(origins.iter().map(|origin| format!("{origin}{rest}"))),
        None if is_absolute(folder) => vec![folder.to_owned()],
        None => Vec::new(),
    }
}

/// `redist` is set by `vcvarsall.bat`, and has a folder for each architecture, toolset and part of the runtime.
fn runtime_folders(
    platform: Platform,
    redist: Option<&String>,
    windows: Option<&String>,
) -> Vec<String> {
    const TOOLSETS: [u16; 5] = [145, 144, 143, 142, 141];
    let (arch, system) = match platform {
        Platform::Windows(Arch::I686) => ("x86", "SysWOW64"),
        Platform::Windows(Arch::Aarch64) => ("arm64", "System32"),
        _ => ("x64", "System32"),
    };
    let mut folders = Vec::new();
    if let Some(redist) = redist.map(|it| it.trim_end_matches(['/', '\\'])) {
        for toolset in TOOLSETS {
            let parts = ["CRT", "OpenMP", "CXXAMP"];
            folders
                .extend(parts.map(|part| format!("{redist}/{arch}/Microsoft.VC{toolset}.{part}")));
        }
    }
    folders.extend(windows.map(|windows| format!("{windows}/{system}")));
    folders
}

/// Returns the loader's built-in folders, and those in which Debian keeps the libraries of a cross compiler.
pub(crate) fn usual_folders(platform: Platform) -> Vec<String> {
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
