//! Proves manylinux and musllinux tags.
//!
//! They are specified in <https://peps.python.org/pep-0600/> and <https://peps.python.org/pep-0656/>.

use std::collections::BTreeMap;

use nightwheel_core::{Arch, Libc, OsVersion, PlatformTag};

use super::context::Audit;
use super::finding::Code;
use super::libraries::{self, SystemNeed};
use super::linux_demands::{self, Demand, GLIBC_PRIVATE, MUSL_1_2, NEVER};
use super::policy::LibcPolicy;
use super::unit::Unit;
use crate::binary::{CpuLevel, Role};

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
pub(super) fn prove(
    audit: &mut Audit,
    units: &[&Unit],
    arch: Arch,
    libc: Libc,
    claims: &[&PlatformTag],
) -> PlatformTag {
    let from_system = libraries::check(audit, units, |_, library| is_system(library, libc));
    let mut demands = Vec::new();
    for unit in units {
        check_loadable(audit, unit);
        let member = unit.member;
        let is_from_system = |library: &str| from_system.contains(&SystemNeed { member, library });
        linux_demands::collect(unit, arch, libc, is_from_system, &mut demands);
    }
    let oldest_claim = claims.iter().copied().filter_map(Claim::of).min();
    check_demands(audit, &demands, libc, oldest_claim);

    let needed = demands.iter().map(|demand| demand.since).max();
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
pub(super) fn is_system(library: &str, libc: Libc) -> bool {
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

/// Reports the demands that are too new for the claimed tag or for `require.glibc`.
fn check_demands(audit: &mut Audit, demands: &[Demand], libc: Libc, claim: Option<Claim>) {
    if let Some(claim) = claim {
        let ending = format!(", but the tag says `{}`", claim.tag);
        for demand in newest(demands, |since| since > claim.libc_version) {
            audit.report(demand.finding(demand.code, libc, &ending).about_claim());
        }
    } else {
        // No tag is contradicted, but the user should know why the package gets no better one than `linux_*`.
        for demand in newest(demands, |since| since >= NEVER) {
            audit.report(demand.finding(demand.code, libc, "").error_if(false));
        }
    }
    if libc == Libc::Glibc
        && let Some(limit) = audit.require.glibc
    {
        let ending = format!(", but `require.glibc` is {limit}");
        for demand in newest(demands, |since| since > limit) {
            audit.report(demand.finding(Code::RequireGlibc, libc, &ending));
        }
    }
}

/// Of the demands that are too new, returns the newest one for each member and code.
fn newest<'d, 'a>(
    demands: &'d [Demand<'a>],
    is_too_new: impl Fn(OsVersion) -> bool,
) -> impl Iterator<Item = &'d Demand<'a>> {
    let mut newest: BTreeMap<_, &Demand> = BTreeMap::new();
    for demand in demands.iter().filter(|demand| is_too_new(demand.since)) {
        let known = newest.entry((demand.member, demand.code)).or_insert(demand);
        if demand.since > known.since {
            *known = demand;
        }
    }
    newest.into_values()
}

/// Reports what may stop `unit` from loading on a system that its tag covers.
fn check_loadable(audit: &mut Audit, unit: &Unit) {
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
