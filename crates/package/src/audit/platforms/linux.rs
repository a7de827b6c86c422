//! Proves manylinux and musllinux tags, from what each binary needs of the system and the oldest libc that supplies it.
//!
//! They are specified in <https://peps.python.org/pep-0600/> and <https://peps.python.org/pep-0656/>.

use std::collections::BTreeMap;

use nightwheel_core::{Arch, Libc, OsVersion, PlatformTag};

use super::libraries::{self, SystemNeed};
use crate::audit::context::{Audit, Unit};
use crate::audit::finding::{Code, Finding};
use crate::audit::policy::{self, LibcPolicy};
use crate::binary::{CpuLevel, Role, VersionNeed};

const MUSL_1_1: OsVersion = OsVersion(1, 1);

/// A manylinux or musllinux tag in the package's name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim<'a> {
    libc_version: OsVersion,
    tag: &'a PlatformTag,
}

impl<'a> Claim<'a> {
    fn of(tag: &'a PlatformTag) -> Option<Self> {
        let libc_version = match tag {
            PlatformTag::Manylinux { glibc, .. } => *glibc,
            PlatformTag::Musllinux { musl, .. } => *musl,
            _ => return None,
        };
        Some(Self { libc_version, tag })
    }
}

/// Returns the widest tag that `units` allow, and reports what contradicts `claims` or `require.glibc`.
pub(crate) fn prove(
    audit: &mut Audit,
    units: &[&Unit],
    arch: Arch,
    libc: Libc,
    claims: &[&PlatformTag],
) -> PlatformTag {
    let from_system = libraries::check(audit, units, |_, library| is_system(library, libc));
    let mut needs = Vec::new();
    for unit in units {
        check_loadable(audit, unit);
        let member = unit.member;
        let is_from_system = |library: &str| from_system.contains(&SystemNeed { member, library });
        collect(unit, arch, libc, is_from_system, &mut needs);
    }
    let oldest_claim = claims.iter().copied().filter_map(Claim::of).min();
    check_needs(audit, &needs, libc, oldest_claim);

    let needed = needs.iter().map(|need| need.since).max();
    let needed = needed.unwrap_or(OsVersion(0, 0));
    if needed == NEVER {
        return PlatformTag::Linux(arch);
    }
    if let Some(first) = units.first()
        && units.iter().all(|unit| unit.image.role == Role::Object)
    {
        let problem = "is not linked yet, so it names no libc version";
        audit.report(first.finding(Code::GlibcUnproved, problem));
        return PlatformTag::Linux(arch);
    }
    let policy = LibcPolicy::of(libc);
    match libc {
        Libc::Glibc => {
            let glibc = policy.round_up(arch, needed);
            audit.needs.glibc = Some(glibc);
            PlatformTag::Manylinux {
                glibc,
                arch,
                legacy: false,
            }
        }
        Libc::Musl => {
            let musl = policy.round_up(arch, needed.max(assumed_musl(units, oldest_claim)));
            PlatformTag::Musllinux { musl, arch }
        }
    }
}

/// Whether some policy lets a package rely on the system for `library`.
pub(crate) fn is_system(library: &str, libc: Libc) -> bool {
    let loaders = ["ld-linux", "ld64.so.", "ld-musl-"];
    loaders.iter().any(|prefix| library.starts_with(prefix))
        || LibcPolicy::of(libc).library_since(library).is_some()
        || (libc == Libc::Musl && library.starts_with("libc.musl-"))
}

/// musl has no symbol versions, so code that links to it is taken to need 1.2 unless its tag claims less.
fn assumed_musl(units: &[&Unit], claim: Option<Claim>) -> OsVersion {
    if units.iter().all(|unit| unit.libc().is_none()) {
        return MUSL_1_1;
    }
    claim.map_or(MUSL_1_2, |claim| claim.libc_version.min(MUSL_1_2))
}

/// Reports the needs that are too new for the claimed tag or for `require.glibc`.
fn check_needs(audit: &mut Audit, needs: &[LibcNeed], libc: Libc, claim: Option<Claim>) {
    if let Some(claim) = claim {
        let ending = format!(", but the tag says `{}`", claim.tag);
        for need in newest(needs, |since| since > claim.libc_version) {
            audit.report(need.finding(need.code, libc, &ending).about_claim());
        }
    } else {
        // No tag is contradicted, but the user should know why the package gets no better one than `linux_*`.
        for need in newest(needs, |since| since >= NEVER) {
            audit.report(need.finding(need.code, libc, "").error_if(false));
        }
    }
    if libc == Libc::Glibc
        && let Some(limit) = audit.require.glibc
    {
        let ending = format!(", but `require.glibc` is {limit}");
        for need in newest(needs, |since| since > limit) {
            audit.report(need.finding(Code::RequireGlibc, libc, &ending));
        }
    }
}

/// Of the needs that are too new, returns the newest one for each member and code.
fn newest<'d, 'a>(
    needs: &'d [LibcNeed<'a>],
    is_too_new: impl Fn(OsVersion) -> bool,
) -> impl Iterator<Item = &'d LibcNeed<'a>> {
    let mut newest: BTreeMap<_, &LibcNeed> = BTreeMap::new();
    for need in needs.iter().filter(|need| is_too_new(need.since)) {
        let known = newest.entry((need.member, need.code)).or_insert(need);
        if need.since > known.since {
            *known = need;
        }
    }
    newest.into_values()
}

/// Reports what may stop `unit` from loading on a system that its tag covers.
fn check_loadable(audit: &mut Audit, unit: &Unit) {
    if let Some(offset) = unit.image.details.stranded_payload {
        let problem =
            format!("no longer ends with the bytes that were appended to it at offset {offset}");
        audit.report(unit.finding(Code::StrandedPayload, problem));
    }
    let details = &unit.image.details;
    for need in &details.versions {
        if need.version == GLIBC_PRIVATE {
            let symbol = need.symbol.as_deref();
            let problem = format!("uses `{}@{GLIBC_PRIVATE}`", symbol.unwrap_or_default());
            audit.report(
                unit.finding(Code::PrivateSymbol, problem)
                    .with_symbol(symbol),
            );
        }
    }
    if details.executable_stack {
        audit.report(unit.finding(Code::ExecutableStack, "asks for an executable stack"));
    }
    if let Some(level) = details.isa_level
        && audit.require.cpu.is_none_or(|allowed| level > allowed)
    {
        let problem = format!("is marked to load only on {level} processors");
        let is_error = level > CpuLevel::V2 || audit.require.cpu.is_some();
        audit.report(unit.finding(Code::IsaLevel, problem).error_if(is_error));
    }
}

pub(crate) const GLIBC_PRIVATE: &str = "GLIBC_PRIVATE";
pub(crate) const MUSL_1_2: OsVersion = OsVersion(1, 2);
/// Stands for a need that no policy allows. It is above every real version.
pub(crate) const NEVER: OsVersion = OsVersion(u16::MAX, 0);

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
pub(crate) struct LibcNeed<'a> {
    pub(crate) member: &'a str,
    /// The finding to report if a tag is too old for it.
    pub(crate) code: Code,
    /// What is needed, in words for a message: `pthread_create@GLIBC_2.34`.
    what: String,
    symbol: Option<&'a str>,
    /// The oldest libc whose systems all have it.
    pub(crate) since: OsVersion,
}

impl LibcNeed<'_> {
    /// Returns a finding that states the need, followed by `ending`.
    pub(crate) fn finding(&self, code: Code, libc: Libc, ending: &str) -> Finding {
        let which = match libc {
            _ if self.since == NEVER => "no policy allows".to_owned(),
            Libc::Glibc => format!("needs glibc {}", self.since),
            Libc::Musl => format!("needs musl {}", self.since),
        };
        let problem = format!("uses `{}`, which {which}{ending}", self.what);
        Finding::about(code, self.member, problem).with_symbol(self.symbol)
    }
}

/// Adds the needs of `unit` to `needs`. `is_from_system` tells which of its libraries the system supplies.
pub(crate) fn collect<'a>(
    unit: &Unit<'a>,
    arch: Arch,
    libc: Libc,
    is_from_system: impl Fn(&str) -> bool,
    needs: &mut Vec<LibcNeed<'a>>,
) {
    let policy = LibcPolicy::of(libc);
    for needed in &unit.image.needed {
        if is_from_system(&needed.name) {
            collect_for_library(unit, &needed.name, policy, needs);
        }
    }
    match libc {
        Libc::Musl => collect_for_musl(unit, needs),
        // The loader insists on every version, even on one that only weak symbols have.
        Libc::Glibc => {
            for need in &unit.image.details.versions {
                if is_from_system(&need.library) && need.version != GLIBC_PRIVATE {
                    needs.extend(version_need(unit, need, arch, policy));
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
                    && let Some(since) = policy::added_to_glibc_in(&import.name)
                {
                    needs.push(symbol_need(unit, Code::GlibcTooNew, &import.name, since));
                }
            }
        }
    }
}

/// Collects the need for a system library itself, and those for its symbols that not all systems export.
fn collect_for_library<'a>(
    unit: &Unit<'a>,
    library: &str,
    policy: &LibcPolicy,
    needs: &mut Vec<LibcNeed<'a>>,
) {
    if let Some(since) = policy.library_since(library)
        && since > OLDEST_POLICY
    {
        needs.push(LibcNeed {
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
            needs.push(symbol_need(
                unit,
                Code::ForbiddenSymbol,
                &import.name,
                since,
            ));
        }
    }
}

/// musl has no symbol versions, so what is new in 1.2 is recognised by name.
fn collect_for_musl<'a>(unit: &Unit<'a>, needs: &mut Vec<LibcNeed<'a>>) {
    for import in unit.image.strong_imports() {
        let name = import.name.as_str();
        // In 1.2 the 32-bit ports also renamed every function that takes a time.
        if NEW_IN_MUSL_1_2.contains(&name) || name.ends_with("time64") {
            needs.push(symbol_need(unit, Code::MuslTooNew, name, MUSL_1_2));
        }
    }
    if unit.image.details.packed_relocations && unit.libc().is_some() {
        needs.push(LibcNeed {
            member: unit.member,
            code: Code::MuslTooNew,
            what: "DT_RELR".to_owned(),
            symbol: None,
            since: MUSL_1_2,
        });
    }
}

fn symbol_need<'a>(unit: &Unit<'a>, code: Code, symbol: &'a str, since: OsVersion) -> LibcNeed<'a> {
    LibcNeed {
        member: unit.member,
        code,
        what: symbol.to_owned(),
        symbol: Some(symbol),
        since,
    }
}

/// Returns the need for a symbol version such as `GLIBCXX_3.4.21`, or `None` if no policy limits its family.
fn version_need<'a>(
    unit: &Unit<'a>,
    need: &'a VersionNeed,
    arch: Arch,
    policy: &LibcPolicy,
) -> Option<LibcNeed<'a>> {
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
    Some(LibcNeed {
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
