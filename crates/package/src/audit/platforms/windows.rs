//! Checks that each DLL that a Windows binary imports comes from the package, from Windows or from Python.

use std::collections::HashSet;

use nightwheel_core::{Arch, Os, OsVersion, PlatformTag};

use super::libraries::{self, Installed};
use crate::archive::base_name;
use crate::audit::context::{Audit, Unit};
use crate::audit::finding::{Code, Finding};
use crate::audit::policy;
use crate::binary::Needed;
use crate::facts::Contents;
use crate::loader::key_of;

/// The prefixes of the Visual C++ runtime's DLLs.
const RUNTIME_PREFIXES: [&str; 7] = [
    "vcruntime",
    "msvcp",
    "msvcr",
    "concrt",
    "vcomp",
    "vcamp",
    "vccorlib",
];

/// Checks the imports of `units` and returns their tag, which on Windows depends only on the architecture.
pub(crate) fn prove(audit: &mut Audit, units: &[&Unit], arch: Arch) -> PlatformTag {
    // A package can add any of its folders to the search path, so a DLL counts wherever it is.
    let bundled: HashSet<String> = units
        .iter()
        .map(|unit| base_name(unit.member).to_lowercase())
        .collect();
    for unit in units {
        for needed in &unit.image.needed {
            let dll = key_of(&needed.name, Os::Windows);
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
    if let Some(installed) = Installed::of(audit.facts, units) {
        check_programs(audit, &installed, arch);
        check_runtime(audit, &installed);
    }
    check_namespaces(audit);
    PlatformTag::Windows(arch)
}

/// Reports the DLLs of the package that a program needs and that are not in its folder, which is where Windows looks.
fn check_programs(audit: &mut Audit, installed: &Installed, arch: Arch) {
    for search in installed.unmet_needs() {
        let needed = search.needed();
        if let Some((_, dll)) = installed.tree.named(&needed.name).next()
            && !needed.optional
            && !is_system(needed, arch, audit.wheel.is_some())
            && !audit.require.declares(&needed.name)
        {
            let member = installed.units[dll.binary].member;
            let program = installed.units[search.root];
            let problem = format!("needs `{member}`, which is not beside it");
            audit.report(program.finding(Code::UnreachableLibrary, problem));
        }
    }
}

/// Reports each DLL of the Visual C++ runtime that is too old for a binary that imports it.
fn check_runtime(audit: &mut Audit, installed: &Installed) {
    let mut reported = HashSet::new();
    for unit in &installed.units {
        let needed = unit.image.needed.iter();
        let runtimes = needed.filter(|it| is_visual_cpp_runtime(&it.name));
        for (_, runtime) in runtimes.flat_map(|it| installed.tree.named(&it.name)) {
            let runtime = installed.units[runtime.binary];
            if let (Some(own), Some(toolset)) =
                (runtime.image.details.linker, unit.image.details.linker)
                && is_runtime_too_old(own, toolset)
                && reported.insert(runtime.member)
            {
                let problem = format!(
                    "is from Visual C++ {own}, and `{}` from {toolset}",
                    unit.member
                );
                audit.report(runtime.finding(Code::OldRuntime, problem));
            }
        }
    }
}

fn check_namespaces(audit: &mut Audit) {
    for entry in &audit.facts.entries {
        if let Contents::Text(source) = &entry.contents
            && entry.member.name.ends_with("/__init__.py")
            && declares_namespace(source)
            && memchr::memmem::find(source, b"add_dll_directory").is_some()
        {
            let problem = "adds a folder of DLLs, but other wheels share it";
            audit.report(Finding::about(
                Code::SharedNamespace,
                &entry.member.name,
                problem,
            ));
        }
    }
}

/// Whether an `__init__.py` declares a namespace package, in the way of `pkgutil` or of `pkg_resources`.
pub(crate) fn declares_namespace(source: &[u8]) -> bool {
    let calls = ["extend_path(", "declare_namespace("];
    calls
        .iter()
        .any(|call| memchr::memmem::find(source, call.as_bytes()).is_some())
}

/// Whether `dll` is part of the runtime that all toolsets since Visual C++ 2015 share, and that each of them updates.
pub(crate) fn is_visual_cpp_runtime(dll: &str) -> bool {
    let dll = dll.to_ascii_lowercase();
    let mut versions = RUNTIME_PREFIXES
        .iter()
        .filter_map(|it| dll.strip_prefix(it));
    versions.any(|version| version.starts_with("140"))
}

/// Compares the linker of a runtime DLL with that of a binary that imports it.
///
/// Microsoft links a runtime with an earlier toolset of the same series: 14.51 with 14.50. So only the series counts.
pub(crate) fn is_runtime_too_old(runtime: OsVersion, importer: OsVersion) -> bool {
    let series = |OsVersion(major, minor)| (major, minor / 10);
    importer.0 == 14 && series(runtime) < series(importer)
}

/// Whether a package can do without a DLL, because Windows has it or, for a wheel, Python does.
pub(crate) fn is_system(needed: &Needed, arch: Arch, is_wheel: bool) -> bool {
    let dll = key_of(&needed.name, Os::Windows);
    // Old versions of msvcp140.dll delay-load it, and use it only on Windows XP.
    let is_never_loaded = needed.optional && dll == "concrt140.dll";
    policy::is_part_of_windows(&dll, arch)
        || (is_wheel && comes_with_python(&dll))
        || is_never_loaded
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
            assert!(is_debug_runtime(&key_of(dll, Os::Windows)), "{dll}");
        }
        for dll in ["msvcp140_codecvt_ids", "msvcrt", "python311", "zstd"] {
            assert!(!is_debug_runtime(&key_of(dll, Os::Windows)), "{dll}");
        }
    }

    #[test]
    fn only_the_interpreter_is_a_python_dll() {
        assert_eq!(python_dll_version("PYTHON313t.DLL").unwrap(), "313t");
        assert_eq!(python_dll_version("pythoncom311.dll"), None);
    }
}
