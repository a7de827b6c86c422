//! The Python code that bundling adds to a wheel.

use std::collections::BTreeSet;

use nightwheel_core::python::{literal, with_code_first};

use crate::loader::layout::way;

/// What Windows must be told before a package's modules are imported. All paths are installed paths.
#[derive(Default)]
pub(super) struct DllSearch {
    /// The folders of the copies, and of the DLLs of required wheels.
    pub(super) folders: BTreeSet<String>,
    /// The folders of the wheel's own DLLs.
    pub(super) own_folders: BTreeSet<String>,
    /// Delay-loaded DLLs. Windows would not look for them in those folders.
    pub(super) preloaded: BTreeSet<String>,
}

impl DllSearch {
    pub(super) fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.own_folders.is_empty() && self.preloaded.is_empty()
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.folders.extend(other.folders);
        self.own_folders.extend(other.own_folders);
        self.preloaded.extend(other.preloaded);
    }

    /// Returns the `source` of the `__init__.py` in `package` with this search added, or `None` if it needs no change.
    pub(super) fn add_to(&self, source: &[u8], package: &str) -> Option<Vec<u8>> {
        let mentions = |text: &str| memchr::memmem::find(source, text.as_bytes()).is_some();
        let list = |paths: &mut dyn Iterator<Item = &String>| {
            let literals = paths
                .filter_map(|path| way(".", package, path))
                .map(|path| literal(&path));
            Vec::from_iter(literals.filter(|literal| !mentions(literal))).join(", ")
        };
        // A package that adds folders itself is trusted to find its own DLLs.
        let own_folders = self
            .own_folders
            .difference(&self.folders)
            .filter(|_| !mentions("add_dll_directory"));
        let folders = list(&mut self.folders.iter().chain(own_folders));
        let preloaded = list(&mut self.preloaded.iter());
        if folders.is_empty() && preloaded.is_empty() {
            return None;
        }
        let code = format!(
            "
# Added by nightwheel, so that Windows finds the DLLs that this package needs.
def _nightwheel_find_dlls(folders, delay_loaded):
    import os
    here = os.path.dirname(__file__)
    for folder in folders:
        folder = os.path.abspath(os.path.join(here, folder))
        if os.path.isdir(folder):
            os.add_dll_directory(folder)
    for dll in delay_loaded:
        import ctypes
        try:
            ctypes.WinDLL(os.path.abspath(os.path.join(here, dll)))
        except OSError:
            pass  # It may need a driver that this machine lacks, and it may never be called.


_nightwheel_find_dlls([{folders}], [{preloaded}])
del _nightwheel_find_dlls

"
        );
        Some(with_code_first(source, &code))
    }
}

/// Returns a script that starts the program at `path` in `site-packages`. An installer rewrites its first line.
pub(super) fn launcher(path: &str) -> String {
    format!(
        "#!python
# Added by nightwheel. The program lies in site-packages, where it can find its libraries.
import glob
import os
import signal
import sys

PROGRAM = {}

# After `pip install --prefix` or `--target`, site-packages is near this script and not on Python's path.
prefix = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
version = \"python%d.%d\" % sys.version_info[:2]
nearby = glob.glob(os.path.join(glob.escape(prefix), \"lib*\", version + \"*\", \"*-packages\"))
for folder in nearby + [os.path.join(prefix, \"lib\", \"python\"), prefix] + sys.path:
    program = os.path.join(folder, PROGRAM)
    if os.path.isfile(program):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execv(program, sys.argv)
sys.exit(PROGRAM + \" is not installed\")
",
        literal(path)
    )
}
