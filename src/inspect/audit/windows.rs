//! Windows: every imported DLL against the package, the system and Python.

use std::collections::HashSet;

use super::{Audit, Code, Finding, Unit, libraries, policy};
use crate::inspect::archive::base_name;
use crate::model::{Arch, PlatformTag};

/// `vcruntime140d.dll`, `msvcp140_1d.dll`, `msvcp140d_atomic_wait.dll`, `ucrtbased.dll`, `python311_d.dll`
fn is_debug_runtime(name: &str) -> bool {
    let stem = name.strip_suffix(".dll").unwrap_or(name);
    let family = ["vcruntime", "msvcp", "msvcr", "concrt", "vcomp", "vccorlib"]
        .iter()
        .find_map(|family| stem.strip_prefix(family));
    let debug = |rest: &str| {
        let after_version = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');
        after_version == "d" || after_version.starts_with("d_")
    };
    family.is_some_and(debug)
        || stem == "ucrtbased"
        || stem == "msvcrtd"
        || (stem.starts_with("python") && stem.ends_with("_d"))
}

/// The `311` of `python311.dll`, the `3` of `python3.dll`, the `313t` of `python313t.dll`.
pub(super) fn python_dll(name: &str) -> Option<String> {
    let lower = name.to_ascii_lowercase();
    let version = lower.strip_prefix("python")?.strip_suffix(".dll")?;
    version
        .strip_suffix('t')
        .unwrap_or(version)
        .parse::<u16>()
        .ok()
        .map(|_| version.to_owned())
}

pub(super) fn prove(audit: &mut Audit, units: &[&Unit], arch: Arch) -> PlatformTag {
    // A package can add any of its folders to the search path, so a DLL counts wherever it is.
    let bundled: HashSet<String> = units
        .iter()
        .map(|unit| base_name(unit.member).to_ascii_lowercase())
        .collect();
    for unit in units {
        for needed in &unit.image.needed {
            let mut name = needed.name.to_ascii_lowercase();
            if !name.contains('.') {
                name.push_str(".dll");
            }
            let with_python = python_dll(&name).is_some()
                || name.starts_with("libpypy")
                || ["vcruntime140.dll", "vcruntime140_1.dll"].contains(&name.as_str());
            // Old versions of msvcp140.dll would load it on Windows XP.
            let never_loaded = needed.optional && name == "concrt140.dll";
            if is_debug_runtime(&name) && !audit.require.declares(&name) {
                audit.findings.push(
                    Finding::at(
                        Code::DebugRuntime,
                        unit.member,
                        format!("imports `{}`", needed.name),
                    )
                    .symbol(Some(&needed.name)),
                );
            } else if !(bundled.contains(&name)
                || policy::is_windows_own(&name, arch)
                || (with_python && audit.wheel.is_some())
                || never_loaded)
            {
                libraries::report_outside(audit, unit, needed);
            }
        }
    }
    PlatformTag::Windows(arch)
}
