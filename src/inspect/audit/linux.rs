//! manylinux (PEP 600) and musllinux (PEP 656).

use std::collections::BTreeMap;

use super::policy::LibcPolicy;
use super::{Audit, Code, Finding, Unit, libraries};
use crate::inspect::binary::{CpuLevel, Role, VersionNeed};
use crate::model::{Arch, Libc, OsVersion, PlatformTag};

/// The families of symbol versions that the policies limit.
const LIMITED: [&str; 6] = ["GLIBC", "GLIBCXX", "CXXABI", "GCC", "LIBATOMIC", "ZLIB"];
/// Functions that musl gained in 1.2. Its 32-bit ports also renamed every function that takes a time.
const SINCE_MUSL_1_2: [&str; 8] = [
    "_Fork",
    "gettid",
    "reallocarray",
    "qsort_r",
    "tcgetwinsize",
    "pthread_getname_np",
    "statx",
    "pwritev2",
];
const PRIVATE: &str = "GLIBC_PRIVATE";
const NEVER: OsVersion = OsVersion(u16::MAX, 0);

/// Something that a binary asks of the system.
struct Demand<'a> {
    member: &'a str,
    code: Code,
    what: String,
    symbol: Option<&'a str>,
    /// The oldest libc whose systems all have it.
    since: OsVersion,
}

impl Demand<'_> {
    fn finding(&self, code: Code, libc: Libc, but: &str) -> Finding {
        let libc = if libc == Libc::Musl { "musl" } else { "glibc" };
        let needs = if self.since == NEVER {
            "no policy allows".into()
        } else {
            format!("needs {libc} {}", self.since)
        };
        Finding::at(
            code,
            self.member,
            format!("uses `{}`, which {needs}{but}", self.what),
        )
        .symbol(self.symbol)
    }
}

fn is_loader(name: &str) -> bool {
    ["ld-linux", "ld64.so.", "ld-musl-"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

pub(super) fn prove(
    audit: &mut Audit,
    units: &[&Unit],
    arch: Arch,
    libc: Libc,
    claims: &[&PlatformTag],
) -> PlatformTag {
    let policy = LibcPolicy::of(libc);
    let is_system = |_: &Unit, name: &str| {
        is_loader(name)
            || policy.libraries.contains_key(name)
            || (libc == Libc::Musl && name.starts_with("libc.musl-"))
    };
    let from_system = libraries::resolve(audit, units, is_system);
    let mut demands = Vec::new();
    for unit in units {
        check_loading(audit, unit);
        demands.extend(demands_of(unit, arch, libc, |library| {
            from_system.contains(&(unit.member, library))
        }));
    }
    let floor = demands
        .iter()
        .map(|demand| demand.since)
        .max()
        .unwrap_or(OsVersion(0, 0));

    let claimed = claims.iter().filter_map(|claim| match claim {
        PlatformTag::Manylinux { glibc: version, .. }
        | PlatformTag::Musllinux { musl: version, .. } => Some((*version, claim)),
        _ => None,
    });
    let lowest_claim = claimed.min();
    if let Some((version, claim)) = lowest_claim {
        let but = format!(", but the tag says `{claim}`");
        audit.findings.extend(
            worst(&demands, version)
                .map(|demand| demand.finding(demand.code, libc, &but).about_claim()),
        );
    } else {
        let barred = worst(&demands, OsVersion(NEVER.0 - 1, 0));
        audit
            .findings
            .extend(barred.map(|demand| demand.finding(demand.code, libc, "").error_if(false)));
    }
    if let Some(limit) = audit.require.glibc.filter(|_| libc == Libc::Glibc) {
        let but = format!(", but `require.glibc` is {limit}");
        audit.findings.extend(
            worst(&demands, limit).map(|demand| demand.finding(Code::RequireGlibc, libc, &but)),
        );
    }

    if floor == NEVER {
        return PlatformTag::Linux(arch);
    }
    if let Some(unit) = units
        .first()
        .filter(|_| units.iter().all(|unit| unit.image.role == Role::Object))
    {
        audit.findings.push(Finding::at(
            Code::GlibcUnproved,
            unit.member,
            "is not linked yet, so it names no libc version",
        ));
        return PlatformTag::Linux(arch);
    }
    if libc == Libc::Glibc {
        let glibc = policy.round_up(arch, floor);
        audit.needs.glibc = Some(glibc);
        return PlatformTag::Manylinux {
            glibc,
            arch,
            legacy: false,
        };
    }
    // musl has no symbol versions. Code that links it is taken to need 1.2, unless it claims 1.1 and nothing says otherwise.
    let is_static = units.iter().all(|unit| unit.image.details.libc.is_none());
    let assumed = if is_static {
        OsVersion(1, 1)
    } else {
        lowest_claim.map_or(OsVersion(1, 2), |(version, _)| version.min(OsVersion(1, 2)))
    };
    PlatformTag::Musllinux {
        musl: policy.round_up(arch, floor.max(assumed)),
        arch,
    }
}

/// For each member and kind, its highest demand above `limit`.
fn worst<'d, 'a>(
    demands: &'d [Demand<'a>],
    limit: OsVersion,
) -> impl Iterator<Item = &'d Demand<'a>> {
    let mut worst: BTreeMap<_, &Demand> = BTreeMap::new();
    for demand in demands.iter().filter(|demand| demand.since > limit) {
        let known = worst.entry((demand.member, demand.code)).or_insert(demand);
        if demand.since > known.since {
            *known = demand;
        }
    }
    worst.into_values()
}

fn demands_of<'a>(
    unit: &Unit<'a>,
    arch: Arch,
    libc: Libc,
    from_system: impl Fn(&str) -> bool,
) -> Vec<Demand<'a>> {
    let (image, policy) = (unit.image, LibcPolicy::of(libc));
    let mut demands = Vec::new();
    let mut demand = |code, what: String, symbol, since| {
        demands.push(Demand {
            member: unit.member,
            code,
            what,
            symbol,
            since,
        })
    };
    // A weak import may be absent. A version need may not, even if only weak symbols have it.
    let strong = || image.imports.iter().filter(|import| !import.weak);
    for needed in image
        .needed
        .iter()
        .filter(|needed| from_system(&needed.name))
    {
        if let Some(since) = policy
            .libraries
            .get(&needed.name)
            .filter(|since| **since > OsVersion(2, 5))
        {
            demand(Code::LibraryTooNew, needed.name.clone(), None, *since);
        }
        let Some(forbidden) = policy.forbidden.get(&needed.name) else {
            continue;
        };
        for (import, since) in
            strong().filter_map(|import| Some((import, forbidden.get(&import.name)?)))
        {
            demand(
                Code::ForbiddenSymbol,
                import.name.clone(),
                Some(import.name.as_str()),
                since.unwrap_or(NEVER),
            );
        }
    }
    if libc == Libc::Musl {
        let is_new = |name: &str| {
            SINCE_MUSL_1_2.contains(&name) || name.ends_with("time64") || name == "__time64"
        };
        for import in strong().filter(|import| is_new(&import.name)) {
            demand(
                Code::MuslTooNew,
                import.name.clone(),
                Some(import.name.as_str()),
                OsVersion(1, 2),
            );
        }
        if image.details.packed_relocations && image.details.libc.is_some() {
            demand(Code::MuslTooNew, "DT_RELR".into(), None, OsVersion(1, 2));
        }
        return demands;
    }
    for VersionNeed {
        library,
        version,
        symbol,
    } in image
        .details
        .versions
        .iter()
        .filter(|need| from_system(&need.library) && need.version != PRIVATE)
    {
        let Some((family, number)) = version
            .split_once('_')
            .filter(|(family, _)| LIMITED.contains(family))
        else {
            continue;
        };
        let (code, since) = match number.parse::<OsVersion>() {
            Ok(number) if family == "GLIBC" && !library.starts_with("libgcc") => {
                (Code::GlibcTooNew, Some(number))
            }
            _ if family == "GLIBC" => (
                Code::GlibcTooNew,
                policy
                    .version_since(arch, version)
                    .or_else(|| loader_feature(version)),
            ),
            _ => (
                Code::SymbolVersionTooNew,
                policy.version_since(arch, version),
            ),
        };
        let what = symbol
            .as_ref()
            .map_or_else(|| version.clone(), |symbol| format!("{symbol}@{version}"));
        demand(
            code,
            what,
            symbol.as_deref().or(Some(version.as_str())),
            since.unwrap_or(NEVER),
        );
    }
    demands
}

/// Versions that mark a feature of the loader, and that are newer than the last policy.
fn loader_feature(version: &str) -> Option<OsVersion> {
    version
        .starts_with("GLIBC_ABI_")
        .then_some(OsVersion(2, 43))
}

fn check_loading(audit: &mut Audit, unit: &Unit) {
    for need in unit
        .image
        .details
        .versions
        .iter()
        .filter(|need| need.version == PRIVATE)
    {
        let rest = format!(
            "uses `{}@{PRIVATE}`",
            need.symbol.as_deref().unwrap_or_default()
        );
        audit.findings.push(
            Finding::at(Code::PrivateSymbol, unit.member, rest).symbol(need.symbol.as_deref()),
        );
    }
    if unit.image.details.executable_stack {
        audit.findings.push(Finding::at(
            Code::ExecutableStack,
            unit.member,
            "asks for an executable stack",
        ));
    }
    if let Some(level) = unit
        .image
        .details
        .isa_level
        .filter(|level| audit.require.cpu.is_none_or(|allowed| *level > allowed))
    {
        let finding = Finding::at(
            Code::IsaLevel,
            unit.member,
            format!("is marked to load only on {level} processors"),
        );
        audit
            .findings
            .push(finding.error_if(level > CpuLevel::V2 || audit.require.cpu.is_some()));
    }
}
