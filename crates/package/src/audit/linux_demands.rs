//! Lists what a Linux binary demands of the system, each with the oldest libc whose systems all supply it.

use nightwheel_core::{Arch, Libc, OsVersion};

use super::finding::{Code, Finding};
use super::glibc_symbols;
use super::policy::LibcPolicy;
use super::unit::Unit;
use crate::binary::VersionNeed;

pub(super) const GLIBC_PRIVATE: &str = "GLIBC_PRIVATE";
pub(super) const MUSL_1_2: OsVersion = OsVersion(1, 2);
/// Stands for a demand that no policy allows. It is above every real version.
pub(super) const NEVER: OsVersion = OsVersion(u16::MAX, 0);

/// The glibc of manylinux1, which is the oldest policy.
const OLDEST_POLICY: OsVersion = OsVersion(2, 5);
/// A `GLIBC_ABI_*` version marks a feature of the loader. One that no policy lists is taken to need this glibc.
const UNLISTED_LOADER_FEATURE: OsVersion = OsVersion(2, 43);
/// The families of symbol versions that the policies limit.
const LIMITED_FAMILIES: [&str; 6] = ["GLIBC", "GLIBCXX", "CXXABI", "GCC", "LIBATOMIC", "ZLIB"];
const NEW_IN_MUSL_1_2: [&str; 8] = [
    "_Fork",
    "gettid",
    "reallocarray",
    "qsort_r",
    "tcgetwinsize",
    "pthread_getname_np",
    "statx",
    "pwritev2",
];

/// A library, symbol or symbol version that a binary needs from the system.
pub(super) struct Demand<'a> {
    pub(super) member: &'a str,
    /// The finding to report if a tag is too old for it.
    pub(super) code: Code,
    /// What is needed, in words for a message: `pthread_create@GLIBC_2.34`.
    what: String,
    symbol: Option<&'a str>,
    /// The oldest libc whose systems all have it.
    pub(super) since: OsVersion,
}

impl Demand<'_> {
    /// Returns a finding that states the demand, followed by `ending`.
    pub(super) fn finding(&self, code: Code, libc: Libc, ending: &str) -> Finding {
        let which = match libc {
            _ if self.since == NEVER => "no policy allows".to_owned(),
            Libc::Glibc => format!("needs glibc {}", self.since),
            Libc::Musl => format!("needs musl {}", self.since),
        };
        let problem = format!("uses `{}`, which {which}{ending}", self.what);
        Finding::about(code, self.member, problem).with_symbol(self.symbol)
    }
}

/// Adds the demands of `unit` to `demands`. `is_from_system` tells which of its libraries the system supplies.
pub(super) fn collect<'a>(
    unit: &Unit<'a>,
    arch: Arch,
    libc: Libc,
    is_from_system: impl Fn(&str) -> bool,
    demands: &mut Vec<Demand<'a>>,
) {
    let policy = LibcPolicy::of(libc);
    for needed in &unit.image.needed {
        if is_from_system(&needed.name) {
            collect_for_library(unit, &needed.name, policy, demands);
        }
    }
    match libc {
        Libc::Musl => collect_for_musl(unit, demands),
        // The loader insists on every version, even on one that only weak symbols have.
        Libc::Glibc => {
            for need in &unit.image.details.versions {
                if is_from_system(&need.library) && need.version != GLIBC_PRIVATE {
                    demands.extend(version_demand(unit, need, arch, policy));
                }
            }
            // Another library may define a function that glibc has too, but no name that starts with `_`.
            let uses_only_system = unit
                .image
                .needed
                .iter()
                .all(|needed| is_from_system(&needed.name));
            for import in unit.image.strong_imports() {
                if (uses_only_system || import.name.starts_with('_'))
                    && let Some(since) = glibc_symbols::added_in(&import.name)
                {
                    demands.push(symbol_demand(unit, Code::GlibcTooNew, &import.name, since));
                }
            }
        }
    }
}

/// Collects the demand for a system library itself, and those for its symbols that not all systems export.
fn collect_for_library<'a>(
    unit: &Unit<'a>,
    library: &str,
    policy: &LibcPolicy,
    demands: &mut Vec<Demand<'a>>,
) {
    if let Some(since) = policy.library_since(library)
        && since > OLDEST_POLICY
    {
        demands.push(Demand {
            member: unit.member,
            code: Code::LibraryTooNew,
            what: library.to_owned(),
            symbol: None,
            since,
        });
    }
    let Some(restricted) = policy.restricted_symbols(library) else {
        return;
    };
    for import in unit.image.strong_imports() {
        if let Some(since) = restricted.get(&import.name) {
            let since = since.unwrap_or(NEVER);
            demands.push(symbol_demand(
                unit,
                Code::ForbiddenSymbol,
                &import.name,
                since,
            ));
        }
    }
}

/// musl has no symbol versions, so what is new in 1.2 is recognised by name.
fn collect_for_musl<'a>(unit: &Unit<'a>, demands: &mut Vec<Demand<'a>>) {
    for import in unit.image.strong_imports() {
        let name = import.name.as_str();
        // In 1.2 the 32-bit ports also renamed every function that takes a time.
        if NEW_IN_MUSL_1_2.contains(&name) || name.ends_with("time64") {
            demands.push(symbol_demand(unit, Code::MuslTooNew, name, MUSL_1_2));
        }
    }
    if unit.image.details.packed_relocations && unit.libc().is_some() {
        demands.push(Demand {
            member: unit.member,
            code: Code::MuslTooNew,
            what: "DT_RELR".to_owned(),
            symbol: None,
            since: MUSL_1_2,
        });
    }
}

fn symbol_demand<'a>(unit: &Unit<'a>, code: Code, symbol: &'a str, since: OsVersion) -> Demand<'a> {
    Demand {
        member: unit.member,
        code,
        what: symbol.to_owned(),
        symbol: Some(symbol),
        since,
    }
}

/// Returns the demand for a symbol version such as `GLIBCXX_3.4.21`, or `None` if no policy limits its family.
fn version_demand<'a>(
    unit: &Unit<'a>,
    need: &'a VersionNeed,
    arch: Arch,
    policy: &LibcPolicy,
) -> Option<Demand<'a>> {
    let version = need.version.as_str();
    let (family, number) = version.split_once('_')?;
    if !LIMITED_FAMILIES.contains(&family) {
        return None;
    }
    let is_glibc = family == "GLIBC";
    let since = match number.parse::<OsVersion>() {
        // libgcc has versions named `GLIBC_*` of its own, which do not name a release of glibc.
        Ok(release) if is_glibc && !need.library.starts_with("libgcc") => release,
        _ => match policy.version_since(arch, version) {
            Some(since) => since,
            None if version.starts_with("GLIBC_ABI_") => UNLISTED_LOADER_FEATURE,
            None => NEVER,
        },
    };
    Some(Demand {
        member: unit.member,
        code: if is_glibc {
            Code::GlibcTooNew
        } else {
            Code::SymbolVersionTooNew
        },
        what: match &need.symbol {
            Some(symbol) => format!("{symbol}@{version}"),
            None => version.to_owned(),
        },
        symbol: Some(need.symbol.as_deref().unwrap_or(version)),
        since,
    })
}
