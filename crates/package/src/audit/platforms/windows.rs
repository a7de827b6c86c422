//! Checks that each DLL that a Windows binary imports comes from the package, from Windows or from Python.

use std::collections::HashSet;

use nightwheel_core::{Arch, PlatformTag};

use super::libraries;
use crate::archive::base_name;
use crate::audit::context::{Audit, Unit};
use crate::audit::finding::Code;
use crate::audit::policy;
use crate::binary::Needed;

/// The prefixes of the Visual C++ runtime's DLLs.
const RUNTIME_PREFIXES: [&str; 6] = ["vcruntime", "msvcp", "msvcr", "concrt", "vcomp", "vccorlib"];

/// Checks the imports of `units` and returns their tag, which on Windows depends only on the architecture.
pub(crate) fn prove(audit: &mut Audit, units: &[&Unit], arch: Arch) -> PlatformTag {
    // A package can add any of its folders to the search path, so a DLL counts wherever it is.
    let bundled: HashSet<String> = units
        .iter()
        .map(|unit| base_name(unit.member).to_ascii_lowercase())
        .collect();
    for unit in units {
        for needed in &unit.image.needed {
            let dll = file_name(&needed.name);
            if is_debug_runtime(&dll) && !audit.require.declares(&dll) {
                let finding =
                    unit.finding(Code::DebugRuntime, format!("imports `{}`", needed.name));
                audit.report(finding.with_symbol(Some(&needed.name)));
                continue;
            }
            if !bundled.contains(&dll) && !is_system(needed, arch, audit.wheel.is_some()) {
                libraries::report_outside(audit, unit, needed);
            }
        }
    }
    PlatformTag::Windows(arch)
}

/// Whether a package can do without a DLL, because Windows has it or, for a wheel, Python does.
pub(crate) fn is_system(needed: &Needed, arch: Arch, is_wheel: bool) -> bool {
    let dll = file_name(&needed.name);
    // Old versions of msvcp140.dll delay-load it, and use it only on Windows XP.
    let is_never_loaded = needed.optional && dll == "concrt140.dll";
    policy::is_part_of_windows(&dll, arch)
        || (is_wheel && comes_with_python(&dll))
        || is_never_loaded
}

/// Returns the file that Windows looks for, in lower case: `kernel32.dll` for `KERNEL32`.
pub(crate) fn file_name(import: &str) -> String {
    let mut name = import.to_ascii_lowercase();
    if !name.contains('.') {
        name.push_str(".dll");
    }
    name
}

fn comes_with_python(dll: &str) -> bool {
    python_dll_version(dll).is_some()
        || dll.starts_with("libpypy")
        || matches!(dll, "vcruntime140.dll" | "vcruntime140_1.dll")
}

/// Whether `dll` is the debug build of the C or C++ runtime or of Python, which only developers have.
pub(crate) fn is_debug_runtime(dll: &str) -> bool {
    let stem = dll.strip_suffix(".dll").unwrap_or(dll);
    if let Some(rest) = RUNTIME_PREFIXES
        .iter()
        .find_map(|prefix| stem.strip_prefix(prefix))
    {
        let after_version = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');
        if after_version == "d" || after_version.starts_with("d_") {
            return true;
        }
    }
    matches!(stem, "ucrtbased" | "msvcrtd") || (stem.starts_with("python") && stem.ends_with("_d"))
}

/// Returns the version in the name of Python's DLL: the `311` of `python311.dll`, or the `313t` of `python313t.dll`.
pub(crate) fn python_dll_version(dll: &str) -> Option<String> {
    let lower = dll.to_ascii_lowercase();
    let version = lower.strip_prefix("python")?.strip_suffix(".dll")?;
    let digits = version.strip_suffix('t').unwrap_or(version);
    digits.parse::<u16>().is_ok().then(|| version.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debug_runtime_has_a_d_after_its_version() {
        for dll in [
            "vcruntime140d",
            "msvcp140_1d",
            "msvcp140d_atomic_wait",
            "ucrtbased",
            "python311_d",
        ] {
            assert!(is_debug_runtime(&file_name(dll)), "{dll}");
        }
        for dll in ["msvcp140_codecvt_ids", "msvcrt", "python311", "zstd"] {
            assert!(!is_debug_runtime(&file_name(dll)), "{dll}");
        }
    }

    #[test]
    fn only_the_interpreter_is_a_python_dll() {
        assert_eq!(python_dll_version("PYTHON313t.DLL").unwrap(), "313t");
        assert_eq!(python_dll_version("pythoncom311.dll"), None);
    }
}
