//! Checks that each library that a binary needs is in the package, is part of the system, or is declared.

use std::collections::{HashMap, HashSet};

use nightwheel_core::Os;

use super::context::Audit;
use super::finding::Code;
use super::loader::{Loader, names_of};
use super::unit::Unit;
use crate::archive::base_name;
use crate::binary::Needed;

/// A library that a member gets from the system.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SystemNeed<'a> {
    pub(super) member: &'a str,
    pub(super) library: &'a str,
}

/// Reports the needs that neither the package nor the system meets, and returns those that the system meets.
///
/// `units` are ELF or Mach-O code, all for one architecture.
pub(super) fn check<'u>(
    audit: &mut Audit,
    units: &'u [&'u Unit<'u>],
    is_system: impl Fn(&Unit, &str) -> bool,
) -> HashSet<SystemNeed<'u>> {
    let loader = Loader::new(audit.facts, audit.wheel.is_some(), units);
    let mut member_by_name = HashMap::new();
    for unit in units {
        member_by_name.extend(names_of(unit).map(|name| (name, unit.member)));
        check_run_paths(audit, &loader, unit);
    }

    let mut from_system = HashSet::new();
    for unmet in loader.unmet_needs() {
        let unit = units[unmet.unit_index];
        let needed = &unit.image.needed[unmet.needed_index];
        let library = needed.name.as_str();
        if is_system(unit, library) {
            let member = unit.member;
            from_system.insert(SystemNeed { member, library });
            continue;
        }
        let is_declared = audit.require.declares(library);
        if library.starts_with('/') && !is_declared {
            audit.report(unit.finding(Code::AbsoluteLibraryPath, format!("links to `{library}`")));
        }
        if let Some(bundled) = member_by_name.get(base_name(library)) {
            let problem = format!("needs `{library}`, but no run path leads to `{bundled}`");
            audit.report(unit.finding(Code::UnreachableLibrary, problem));
        } else if !is_declared && loader.must_be_in_package(unit, needed) {
            let problem = format!("needs `{library}`, which is not there");
            audit.report(unit.finding(Code::MissingLibrary, problem));
        } else {
            report_outside(audit, unit, needed);
        }
    }
    from_system
}

/// Reports the run paths of `unit` that point outside the package.
fn check_run_paths(audit: &mut Audit, loader: &Loader, unit: &Unit) {
    let mut outside = Vec::new();
    for path in &unit.image.run_paths {
        let is_system_folder = unit.image.os == Os::MacOs && path.starts_with("/usr/lib");
        if !is_system_folder && loader.expand(path, unit).is_none() {
            outside.push(format!("`{path}`"));
        }
    }
    if !outside.is_empty() {
        let problem = format!("searches {}", outside.join(", "));
        audit.report(unit.finding(Code::AbsoluteRunPath, problem));
    }
}

/// Records that `unit` needs a library from outside the package and the system, and reports it unless it is declared.
pub(super) fn report_outside(audit: &mut Audit, unit: &Unit, needed: &Needed) {
    let library = &needed.name;
    audit.needs.external.insert(library.clone());
    if audit.require.declares(library) {
        return;
    }
    let is_misbuilt_copy = |other: &&Unit| {
        base_name(other.member).eq_ignore_ascii_case(base_name(library))
            && !other
                .slices
                .iter()
                .any(|slice| slice.arch == unit.image.arch)
            && !other.path_names_a_machine()
    };
    if !needed.optional
        && let Some(other) = audit.census.units.iter().find(is_misbuilt_copy)
    {
        let member = unit.member;
        let problem = format!("is needed by `{member}`, and is built for another architecture");
        audit.report(other.finding(Code::WrongPlatform, problem));
        return;
    }
    let when = if needed.optional { " on demand" } else { "" };
    let problem =
        format!("needs `{library}`{when}, which is in neither the package nor the platform");
    let finding = unit
        .finding(Code::OutsideLibrary, problem)
        .with_symbol(Some(library));
    audit.report(finding.error_if(audit.require.external.is_some()));
}
