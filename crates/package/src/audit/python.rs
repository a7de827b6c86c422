//! Checks a wheel's Python and ABI tags against its extension modules.
//!
//! Suffixes are specified in <https://peps.python.org/pep-3149/>, and the stable ABI in
//! <https://docs.python.org/3/c-api/stable.html>.

use std::collections::{BTreeMap, HashSet};

use nightwheel_core::{AbiTag, Arch, Libc, Os, OsVersion, PlatformTag, PythonTag, WheelName};

use super::context::{Audit, Unit};
use super::finding::{Code, Finding};
use super::platforms::windows;
use super::policy;
use crate::archive::base_name;
use crate::binary::is_python_symbol;

/// The interpreter that an extension module's file name asks for. Like Python, the checks compare it as text.
#[derive(Debug, PartialEq, Eq)]
enum Suffix {
    /// `.so` or `.pyd`, which every interpreter tries.
    Plain,
    /// `.abi3.so`, or `.abi3t.so`, which free-threaded interpreters try too.
    Stable { free_threaded: bool },
    /// `.cpython-313t-x86_64-linux-gnu.so` asks for the ABI `cp313t` on the machine `x86_64-linux-gnu`.
    Exact { abi: String, machine: String },
}

impl Suffix {
    fn of(member: &str) -> Self {
        let parts: Vec<_> = base_name(member).split('.').collect();
        let [_module, tag, _extension] = parts[..] else {
            return Self::Plain;
        };
        let words: Vec<_> = tag.split('-').collect();
        match words[..] {
            [stable, ..] if stable.starts_with("abi3") => Self::Stable {
                free_threaded: stable == "abi3t",
            },
            ["cpython", version, ref machine @ ..] => Self::Exact {
                abi: format!("cp{version}"),
                machine: machine.join("-"),
            },
            [pypy, abi, ref machine @ ..] if pypy.starts_with("pypy") => Self::Exact {
                abi: format!("{pypy}_{abi}"),
                machine: machine.join("-"),
            },
            // This is the form on Windows: `.cp311-win_amd64.pyd`.
            [abi, machine] if abi.starts_with("cp") => Self::Exact {
                abi: abi.to_owned(),
                machine: machine.to_owned(),
            },
            _ => Self::Plain,
        }
    }

    /// Whether an interpreter with these Python and ABI tags looks for the suffix.
    fn is_imported_by(&self, python: &str, abi: &str) -> bool {
        match self {
            Self::Plain => true,
            Self::Stable { free_threaded } => *free_threaded || !is_free_threaded(abi),
            Self::Exact { abi: own, .. } if abi == "none" => without_m(own) == python,
            Self::Exact { abi: own, .. } => without_m(own) == without_m(abi),
        }
    }

    /// Whether the suffix names the machine that `unit` is for. A cross build often names the build machine.
    fn fits_machine(&self, unit: &Unit) -> bool {
        let (Self::Exact { machine, .. }, Ok(arch)) = (self, &unit.image.arch) else {
            return true;
        };
        let prefix = match (unit.image.os, arch) {
            (Os::MacOs, _) => "darwin",
            (Os::Windows, Arch::I686) => "win32",
            (Os::Windows, Arch::Aarch64) => "win_arm64",
            (Os::Windows, _) => "win_amd64",
            // This is PyPy's name for it.
            (Os::Linux, Arch::I686) if machine.starts_with("x86-") => "x86-",
            (Os::Linux, Arch::I686) => "i386",
            (Os::Linux, Arch::Armv7l) => "arm",
            (Os::Linux, Arch::Ppc64le) => "powerpc64le",
            (Os::Linux, Arch::Ppc64) => "powerpc64-",
            (Os::Linux, other) => other.as_str(),
        };
        machine.is_empty() || machine.starts_with(prefix)
    }
}

/// Whether the suffix names the C library of the wheel's tags. Before 3.11, Python on musl said `gnu` too.
fn fits_libc(suffix: &Suffix, name: &WheelName, unit: &Unit) -> bool {
    let Suffix::Exact { abi, machine } = suffix else {
        return true;
    };
    let mut tagged = name.platforms.iter().filter_map(|tag| match tag {
        PlatformTag::Manylinux { .. } => Some(Libc::Glibc),
        PlatformTag::Musllinux { .. } => Some(Libc::Musl),
        _ => unit.libc(),
    });
    let minor = abi.strip_prefix("cp3").and_then(|rest| {
        rest.trim_end_matches(char::is_alphabetic)
            .parse::<u16>()
            .ok()
    });
    tagged.all(|libc| match libc {
        Libc::Glibc => !machine.contains("linux-musl"),
        Libc::Musl => !machine.contains("linux-gnu") || minor.is_none_or(|minor| minor < 11),
    })
}

/// Windows leaves the `m` of an ABI such as `cp37m` out of its file names.
fn without_m(abi: &str) -> &str {
    abi.trim_end_matches('m')
}

fn is_free_threaded(abi: &str) -> bool {
    abi.ends_with('t')
}

/// Runs every check of this file on the `native` code of the wheel `name`.
pub(super) fn check(audit: &mut Audit, name: &WheelName, native: &[&Unit]) {
    let mut files_by_module: BTreeMap<&str, Vec<&Unit>> = BTreeMap::new();
    let has_abi = name.abi_tags() != [AbiTag::None];
    for unit in native {
        if let Some(module) = unit.extension_module() {
            files_by_module.entry(module).or_default().push(unit);
        }
        check_python_dll(audit, name, has_abi, unit);
    }
    for files in files_by_module.values() {
        audit.findings.extend(check_suffixes(name, files));
    }
    // This covers `abi3t` too.
    if name.abi.iter().any(|abi| abi.starts_with("abi3")) {
        check_stable_abi(audit, name, native);
    }
}

/// Checks that every interpreter that the wheel is tagged for imports one of the `files` of a module.
fn check_suffixes(name: &WheelName, files: &[&Unit]) -> Option<Finding> {
    let first = files.first()?;
    for python in &name.python {
        for abi in &name.abi {
            let is_cpython = abi.starts_with("cp");
            // A tag set such as `cp310.cp311-cp310.cp311` also spells pairs that no interpreter has.
            let is_impossible =
                is_cpython && name.abi.len() > 1 && !abi.starts_with(python.as_str());
            let is_imported = |unit: &&Unit| {
                let suffix = Suffix::of(unit.member);
                suffix.is_imported_by(python, abi)
                    && suffix.fits_machine(unit)
                    && fits_libc(&suffix, name, unit)
            };
            if is_impossible || files.iter().any(is_imported) {
                continue;
            }
            // One file for each of several Pythons is a known way to ship a `py3-none` wheel.
            let has_alternatives = files.iter().any(|unit| unit.member != first.member);
            let problem =
                format!("has a suffix that `{python}-{abi}` on its platform does not import");
            let finding = first.finding(Code::ExtensionMismatch, problem);
            return Some(finding.error_if(is_cpython || !has_alternatives));
        }
    }
    None
}

/// Checks that a Windows binary imports the DLL of the Python that it is meant for.
fn check_python_dll(audit: &mut Audit, name: &WheelName, has_abi: bool, unit: &Unit) {
    for needed in &unit.image.needed {
        let Some(version) = windows::python_dll_version(&needed.name) else {
            continue;
        };
        let has_dll = |abi: &String| match version.as_str() {
            "3" => !is_free_threaded(abi),
            "3t" => true,
            version => without_m(abi).strip_prefix("cp") == Some(version),
        };
        let matches = match Suffix::of(unit.member) {
            Suffix::Exact { abi, .. } => has_dll(&abi),
            _ if has_abi => name.abi.iter().all(has_dll),
            _ => name.python.iter().all(has_dll),
        };
        if matches {
            continue;
        }
        // In a wheel for any Python, a helper DLL may be one of several that are chosen at run time.
        let is_certain = has_abi || unit.extension_module().is_some();
        let problem = format!(
            "imports `{}`, but the tag says `{}`",
            needed.name,
            name.interpreter()
        );
        let finding = unit.finding(Code::PythonDllMismatch, problem);
        audit.report(finding.with_symbol(Some(&needed.name)).error_if(is_certain));
    }
}

/// Checks that an `abi3` wheel uses only symbols that were in the stable ABI of the oldest Python that it names.
fn check_stable_abi(audit: &mut Audit, name: &WheelName, native: &[&Unit]) {
    let oldest = name.python_tags().iter().filter_map(cpython_version).min();
    // Binding libraries define functions of their own whose names start with `Py`.
    let bundled: HashSet<&str> = native
        .iter()
        .flat_map(|unit| &unit.image.python_exports)
        .map(String::as_str)
        .collect();
    for unit in native {
        // A module for one exact interpreter may use all of that interpreter's symbols.
        if matches!(Suffix::of(unit.member), Suffix::Exact { .. }) {
            continue;
        }
        for import in unit.image.strong_imports() {
            let symbol = import.name.as_str();
            if is_python_symbol(symbol)
                && !bundled.contains(symbol)
                && let Some(finding) = check_symbol(unit, symbol, oldest)
            {
                audit.report(finding.with_symbol(Some(symbol)));
            }
        }
    }
}

fn check_symbol(unit: &Unit, symbol: &str, oldest_python: Option<OsVersion>) -> Option<Finding> {
    let Some(since) = policy::stable_abi_since(symbol) else {
        let problem = format!("uses `{symbol}`, which is not in the stable ABI");
        return Some(unit.finding(Code::NotStableAbi, problem));
    };
    let oldest = oldest_python?;
    if since <= oldest {
        return None;
    }
    let problem =
        format!("uses `{symbol}`, stable since Python {since}, but the tag says {oldest}");
    // Windows finds these symbols through `python3.dll`, which has only the stable ones.
    let loads = unit.image.os != Os::Windows && exported_since(symbol, since) <= oldest;
    Some(
        unit.finding(Code::StableAbiTooNew, problem)
            .error_if(!loads),
    )
}

/// Returns the first Python that has a symbol. Some were there, unchanged, for years before they were declared stable.
fn exported_since(symbol: &str, stable_since: OsVersion) -> OsVersion {
    match symbol {
        "PyObject_GetBuffer" | "PyBuffer_Release" | "PyUnicode_AsUTF8AndSize" => OsVersion(3, 3),
        // 3.7 declared all the exceptions stable that had been added since 3.2, the last of them in 3.6.
        _ if symbol.starts_with("PyExc_") && stable_since == OsVersion(3, 7) => OsVersion(3, 6),
        _ => stable_since,
    }
}

fn cpython_version(tag: &PythonTag) -> Option<OsVersion> {
    match *tag {
        PythonTag::CPython { major, minor } => Some(OsVersion(major, minor)),
        PythonTag::Generic { .. } | PythonTag::Other(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_imported(member: &str, tag: &str) -> bool {
        let (python, abi) = tag.split_once('-').unwrap();
        Suffix::of(member).is_imported_by(python, abi)
    }

    #[test]
    fn an_exact_suffix_is_imported_only_by_its_own_interpreter() {
        let module = "app/_core.cpython-313-x86_64-linux-gnu.so";
        assert!(is_imported(module, "cp313-cp313"));
        assert!(!is_imported(module, "cp313-cp313t"));
        assert!(!is_imported(module, "py3-none"));
        assert!(is_imported("_core.cp37-win_amd64.pyd", "cp37-cp37m"));
    }

    #[test]
    fn a_free_threaded_python_does_not_import_abi3() {
        assert!(is_imported("_core.abi3.so", "cp39-abi3"));
        assert!(!is_imported("_core.abi3.so", "cp313-cp313t"));
        assert!(is_imported("_core.abi3t.so", "cp315-abi3t"));
    }
}
