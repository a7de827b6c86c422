//! A wheel's Python and ABI tags against its extension modules.

use std::collections::{BTreeMap, HashSet};

use super::{Audit, Code, Finding, Unit, policy, windows};
use crate::inspect::archive::base_name;
use crate::inspect::binary::is_python_symbol;
use crate::model::{Arch, Os, OsVersion, WheelName};

/// The interpreter that an extension's file name asks for.
#[derive(Debug, PartialEq, Eq)]
enum Suffix {
    /// `.so`, `.pyd`: any interpreter tries it.
    Plain,
    /// `.abi3.so`, `.abi3t.so`
    Stable(String),
    /// `.cpython-313t-x86_64-linux-gnu.so` is `cp313t` on `x86_64-linux-gnu`.
    Exact { abi: String, machine: String },
}

impl Suffix {
    fn of(member: &str) -> Self {
        let parts: Vec<_> = base_name(member).split('.').collect();
        let [_, tag, _] = parts[..] else {
            return Self::Plain;
        };
        let words: Vec<_> = tag.split('-').collect();
        match words[..] {
            [stable, ..] if stable.starts_with("abi3") => Self::Stable(stable.to_owned()),
            ["cpython", version, ref machine @ ..] => Self::Exact {
                abi: format!("cp{version}"),
                machine: machine.join("-"),
            },
            [pypy, abi, ref machine @ ..] if pypy.starts_with("pypy") => Self::Exact {
                abi: format!("{pypy}_{abi}"),
                machine: machine.join("-"),
            },
            [abi, machine] if abi.starts_with("cp") => Self::Exact {
                abi: abi.to_owned(),
                machine: machine.to_owned(),
            },
            _ => Self::Plain,
        }
    }

    fn imported_by(&self, python: &str, tag: &str) -> bool {
        match self {
            Self::Plain => true,
            Self::Stable(stable) => stable == "abi3t" || !tag.ends_with('t'),
            // Windows leaves the `m` of `cp37m` out of its suffixes.
            Self::Exact { abi, .. } => {
                abi.trim_end_matches('m')
                    == if tag == "none" {
                        python
                    } else {
                        tag.trim_end_matches('m')
                    }
            }
        }
    }

    /// A cross build often names the build machine here.
    fn fits_machine(&self, unit: &Unit) -> bool {
        let (Self::Exact { machine, .. }, Ok(arch)) = (self, &unit.image.arch) else {
            return true;
        };
        let prefix = match (unit.image.os, arch) {
            (Os::MacOs, _) => "darwin",
            (Os::Windows, Arch::I686) => "win32",
            (Os::Windows, Arch::Aarch64) => "win_arm64",
            (Os::Windows, _) => "win_amd64",
            (Os::Linux, Arch::I686) => "i386",
            (Os::Linux, Arch::Armv7l) => "arm",
            (Os::Linux, Arch::Ppc64le) => "powerpc64le",
            (Os::Linux, Arch::Ppc64) => "powerpc64-",
            (Os::Linux, other) => other.as_str(),
        };
        machine.is_empty() || machine.starts_with(prefix)
    }
}

/// `cp311` is 3.11.
fn python_version(tag: &str) -> Option<OsVersion> {
    let (major, minor) = tag.strip_prefix("cp")?.split_at_checked(1)?;
    Some(OsVersion(major.parse().ok()?, minor.parse().ok()?))
}

pub(super) fn check(audit: &mut Audit, name: &WheelName, native: &[&Unit]) {
    check_suffixes(audit, name, native);
    for unit in native {
        check_python_dll(audit, name, unit);
    }
    if name.abi.iter().any(|abi| abi.starts_with("abi3")) {
        check_stable_abi(audit, name, native);
    }
}

fn check_suffixes(audit: &mut Audit, name: &WheelName, native: &[&Unit]) {
    let mut modules: BTreeMap<&str, Vec<&Unit>> = BTreeMap::new();
    for unit in native {
        if let Some(module) = unit.extension_module() {
            modules.entry(module).or_default().push(unit);
        }
    }
    for files in modules.values() {
        let serves = |python: &str, abi: &str| {
            files.iter().any(|unit| {
                Suffix::of(unit.member).imported_by(python, abi)
                    && Suffix::of(unit.member).fits_machine(unit)
            })
        };
        let pairs = name
            .python
            .iter()
            .flat_map(|python| name.abi.iter().map(move |abi| (python, abi)));
        // `cp310.cp311-cp310.cp311` also spells pairs that no interpreter has.
        let mut real = pairs.filter(|(python, abi)| {
            !abi.starts_with("cp") || name.abi.len() == 1 || abi.starts_with(python.as_str())
        });
        if let Some((python, abi)) = real.find(|(python, abi)| !serves(python, abi)) {
            // One file for each of several Pythons is a known way to ship a `py3-none` wheel.
            let several =
                files.iter().any(|unit| unit.member != files[0].member) && !abi.starts_with("cp");
            let rest =
                format!("has a suffix that `{python}-{abi}` on its platform does not import");
            audit.findings.push(
                Finding::at(Code::ExtensionMismatch, files[0].member, rest).error_if(!several),
            );
        }
    }
}

fn check_python_dll(audit: &mut Audit, name: &WheelName, unit: &Unit) {
    for needed in &unit.image.needed {
        let Some(version) = windows::python_dll(&needed.name) else {
            continue;
        };
        let abis = match Suffix::of(unit.member) {
            Suffix::Exact { abi, .. } => vec![abi],
            _ if name.abi == ["none"] => name.python.clone(),
            _ => name.abi.clone(),
        };
        let fits = |abi: &String| match version.as_str() {
            "3" => !abi.ends_with('t'),
            "3t" => true,
            _ => abi.trim_end_matches('m').strip_prefix("cp") == Some(&version),
        };
        if !abis.iter().all(fits) {
            // A helper DLL in a wheel for any Python may be one of several, chosen at run time.
            let certain = name.abi != ["none"] || unit.extension_module().is_some();
            let rest = format!(
                "imports `{}`, but the tag says `{}`",
                needed.name,
                name.interpreter()
            );
            audit.findings.push(
                Finding::at(Code::PythonDllMismatch, unit.member, rest)
                    .symbol(Some(&needed.name))
                    .error_if(certain),
            );
        }
    }
}

fn check_stable_abi(audit: &mut Audit, name: &WheelName, native: &[&Unit]) {
    let oldest = name
        .python
        .iter()
        .filter_map(|tag| python_version(tag))
        .min();
    // Binding libraries define `Py…` functions of their own.
    let bundled: HashSet<&str> = native
        .iter()
        .flat_map(|unit| &unit.image.exports)
        .map(String::as_str)
        .collect();
    for unit in native
        .iter()
        .filter(|unit| !matches!(Suffix::of(unit.member), Suffix::Exact { .. }))
    {
        let used = unit
            .image
            .imports
            .iter()
            .filter(|import| !import.weak && is_python_symbol(&import.name));
        for symbol in used
            .map(|import| import.name.as_str())
            .filter(|symbol| !bundled.contains(symbol))
        {
            let finding = match (policy::stable_since(symbol), oldest) {
                (None, _) => Finding::at(
                    Code::NotStableAbi,
                    unit.member,
                    format!("uses `{symbol}`, which is not in the stable ABI"),
                ),
                (Some(since), Some(oldest)) if since > oldest => Finding::at(
                    Code::StableAbiTooNew,
                    unit.member,
                    format!(
                        "uses `{symbol}`, stable since Python {since}, but the tag says {oldest}"
                    ),
                ),
                _ => continue,
            };
            audit.findings.push(finding.symbol(Some(symbol)));
        }
    }
}
