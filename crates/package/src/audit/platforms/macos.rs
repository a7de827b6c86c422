//! Proves macOS tags, by the rules with which `packaging` lists the tags that a Mac accepts.
//!
//! See <https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/#macos>.

use nightwheel_core::{Arch, MacArch, OsVersion, Platform, PlatformTag};

use super::libraries;
use crate::audit::context::{Audit, Census, Unit};
use crate::audit::finding::{Code, Finding};
use crate::binary::Role;

/// The first macOS for arm64, and the first whose minor releases have no tags.
const MACOS_11: OsVersion = OsVersion(11, 0);
/// The oldest x86-64 tag that installers accept.
const OLDEST_X86_64: OsVersion = OsVersion(10, 4);
/// The version to use if no binary states one.
const DEFAULT_MINIMUM: OsVersion = OsVersion(10, 9);

/// Returns the widest tag that `units` allow, and reports what contradicts `claims` or `require.macos`.
pub(crate) fn prove(
    audit: &mut Audit,
    units: &[&Unit],
    arch: MacArch,
    claims: &[&PlatformTag],
    is_job_platform: bool,
) -> PlatformTag {
    for slice in arch.slices() {
        libraries::check(audit, &units_for(units, *slice), is_system);
    }
    for unit in units {
        check_signature(audit, unit);
        check_repeats(audit, unit);
        check_minimum(audit, unit, claims);
    }
    for claim in claims {
        if is_ignored_by_installers(claim) {
            let message = format!("no installer looks for `{claim}`");
            audit.report(Finding::new(Code::MacosTagUnused, message).about_claim());
        }
    }
    check_minor_release(audit, units);

    audit.needs.macos = audit.needs.macos.max(highest_minimum(units));
    if arch == MacArch::Arm64 {
        audit.needs.macos = audit.needs.macos.max(Some(MACOS_11));
    }
    match arch {
        MacArch::Universal2 => prove_universal(audit, units, is_job_platform),
        _ => tag_for(units, arch),
    }
}

/// Returns the `universal2` tag, if every macOS binary in the package has both slices.
pub(crate) fn universal_tag(census: &Census) -> Option<PlatformTag> {
    let units = census.native_to(&[Platform::MacOs(MacArch::Universal2)]);
    if !units.iter().all(|unit| unit.is_universal()) {
        return None;
    }
    Some(tag_for(&units, MacArch::Universal2))
}

/// Returns the `universal2` tag. If a binary lacks a slice, reports it and returns the tag of the slice that it has.
fn prove_universal(audit: &mut Audit, units: &[&Unit], is_job_platform: bool) -> PlatformTag {
    let has_code_for = |arch: &Arch| units.iter().any(|unit| unit.is_for(*arch));
    let has_both = MacArch::Universal2.slices().iter().all(has_code_for);
    // A package may have one thin file for each architecture, and choose between them by name.
    let is_complete =
        |unit: &Unit| unit.is_universal() || (has_both && unit.path_names_a_machine());
    let thin: Vec<_> = units.iter().filter(|unit| !is_complete(unit)).collect();
    let Some(first) = thin.first() else {
        return tag_for(units, MacArch::Universal2);
    };
    let arch = mac_arch(first);
    // If some binaries lack one slice and some lack the other, no tag is true.
    let can_retag = !is_job_platform && thin.iter().all(|unit| mac_arch(unit) == arch);
    for unit in &thin {
        let problem = format!(
            "holds only {}, but `universal2` needs both",
            mac_arch(unit).as_str()
        );
        let mut finding = unit.finding(Code::MissingSlice, problem);
        finding.about_claim = can_retag;
        audit.report(finding);
    }
    tag_for(&units_for(units, arch.slices()[0]), arch)
}

fn units_for<'u, 'a>(units: &[&'u Unit<'a>], arch: Arch) -> Vec<&'u Unit<'a>> {
    units
        .iter()
        .copied()
        .filter(|unit| unit.is_for(arch))
        .collect()
}

fn mac_arch(unit: &Unit) -> MacArch {
    if unit.is_for(Arch::Aarch64) {
        MacArch::Arm64
    } else {
        MacArch::X86_64
    }
}

fn tag_for(units: &[&Unit], arch: MacArch) -> PlatformTag {
    let needed = highest_minimum(units).map_or(DEFAULT_MINIMUM, version_in_tag);
    let oldest = if arch == MacArch::Arm64 {
        MACOS_11
    } else {
        OLDEST_X86_64
    };
    PlatformTag::MacOs {
        minimum: needed.max(oldest),
        arch,
    }
}

/// Returns `version` as a tag states it. From macOS 11 on, installers know only major versions.
fn version_in_tag(version: OsVersion) -> OsVersion {
    match version {
        // macOS 11 reports itself to older programs as 10.16.
        OsVersion(10, 16..) => MACOS_11,
        OsVersion(major @ 11.., _) => OsVersion(major, 0),
        older => older,
    }
}

fn is_minor_release(version: OsVersion) -> bool {
    matches!(version, OsVersion(11.., 1..))
}

/// Returns the deployment target of `unit`, unless its architecture implies as much: every arm64 Mac has macOS 11.
fn minimum_of(unit: &Unit) -> Option<OsVersion> {
    let minimum = unit.image.details.minimum_macos?;
    if unit.is_for(Arch::Aarch64) && minimum <= MACOS_11 {
        return None;
    }
    Some(minimum)
}

fn highest_minimum(units: &[&Unit]) -> Option<OsVersion> {
    units.iter().filter_map(|unit| minimum_of(unit)).max()
}

/// Whether `library` is part of macOS. The Swift and C++ runtimes are often linked through a run path.
pub(crate) fn is_system(unit: &Unit, library: &str) -> bool {
    if library.starts_with("/usr/lib/") || library.starts_with("/System/Library/") {
        return true;
    }
    let is_runtime = library.starts_with("@rpath/libswift") || library == "@rpath/libc++.1.dylib";
    is_runtime
        && unit
            .image
            .run_paths
            .iter()
            .any(|path| path.starts_with("/usr/lib"))
}

fn is_ignored_by_installers(tag: &PlatformTag) -> bool {
    let PlatformTag::MacOs { minimum, arch } = *tag else {
        return false;
    };
    is_minor_release(minimum) || (arch == MacArch::Arm64 && minimum < MACOS_11)
}

fn check_signature(audit: &mut Audit, unit: &Unit) {
    if unit.is_for(Arch::Aarch64) && unit.image.role != Role::Object && !unit.image.details.signed {
        audit.report(unit.finding(Code::UnsignedArm64, "has arm64 code and no signature"));
    }
}

/// dyld's own rule depends on the SDK, and macOS 15.4 has been seen to refuse files of earlier SDKs too.
fn check_repeats(audit: &mut Audit, unit: &Unit) {
    if let Some(name) = unit.image.repeated_name() {
        let finding = unit.finding(Code::RepeatedLoadCommand, format!("names `{name}` twice"));
        let is_refused = unit.image.details.macos_sdk >= Some(OsVersion(26, 0));
        audit.report(finding.with_symbol(Some(name)).error_if(is_refused));
    }
}

/// Checks the deployment target of `unit` against the claimed tags and `require.macos`.
fn check_minimum(audit: &mut Audit, unit: &Unit, claims: &[&PlatformTag]) {
    let Some(needed) = minimum_of(unit) else {
        return;
    };
    for claim in claims {
        if let PlatformTag::MacOs { minimum, .. } = claim
            && version_in_tag(needed) > version_in_tag(*minimum)
        {
            let problem = format!("needs macOS {needed}, but the tag says `{claim}`");
            audit.report(unit.finding(Code::MacosTooNew, problem).about_claim());
            break;
        }
    }
    if let Some(limit) = audit.require.macos
        && needed > limit
    {
        let problem = format!("needs macOS {needed}, but `require.macos` is {limit}");
        audit.report(unit.finding(Code::RequireMacos, problem));
    }
}

/// Warns if the highest deployment target is one that no tag can state, such as 13.3.
fn check_minor_release(audit: &mut Audit, units: &[&Unit]) {
    let newest = units
        .iter()
        .max_by_key(|unit| (unit.image.details.minimum_macos, unit.member));
    if let Some(unit) = newest
        && let Some(minimum) = unit.image.details.minimum_macos
        && is_minor_release(minimum)
    {
        let in_tag = version_in_tag(minimum);
        let problem = format!("needs macOS {minimum}, but a tag can only say {in_tag}");
        audit.report(unit.finding(Code::MacosMinor, problem));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_macos_11_on_a_tag_has_only_the_major_version() {
        assert_eq!(version_in_tag(OsVersion(10, 15)), OsVersion(10, 15));
        assert_eq!(version_in_tag(OsVersion(10, 16)), OsVersion(11, 0));
        assert_eq!(version_in_tag(OsVersion(13, 3)), OsVersion(13, 0));
    }
}
