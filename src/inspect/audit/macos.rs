//! macOS tags, by the rules that `packaging` uses to list the tags of a Mac.

use super::code::Census;
use super::{Audit, Code, Finding, Unit, libraries};
use crate::inspect::binary::Role;
use crate::model::{Arch, MacArch, OsVersion, Platform, PlatformTag};

const FIRST_ARM64: OsVersion = OsVersion(11, 0);

/// From 11 on, installers know only major versions.
fn as_tag(version: OsVersion) -> OsVersion {
    match version {
        // What macOS 11 calls itself to older programs.
        OsVersion(10, 16..) => FIRST_ARM64,
        OsVersion(major @ 11.., _) => OsVersion(major, 0),
        older => older,
    }
}

/// The slice's minimum, where it says more than its architecture does.
fn minimum(unit: &Unit) -> Option<OsVersion> {
    unit.image
        .details
        .minimum_macos
        .filter(|minimum| unit.image.arch != Ok(Arch::Aarch64) || *minimum > FIRST_ARM64)
}

fn tag(units: &[&Unit], arch: MacArch) -> PlatformTag {
    let highest = units
        .iter()
        .filter_map(|unit| minimum(unit))
        .map(as_tag)
        .max()
        .unwrap_or(OsVersion(10, 9));
    // The oldest x86-64 tag that installers list is 10.4.
    PlatformTag::MacOs {
        minimum: highest.max(if arch == MacArch::Arm64 {
            FIRST_ARM64
        } else {
            OsVersion(10, 4)
        }),
        arch,
    }
}

/// The `universal2` tag, if every binary has both slices.
pub(super) fn widest(census: &Census) -> Option<PlatformTag> {
    let units = census.native(&[Platform::MacOs(MacArch::Universal2)]);
    units
        .iter()
        .all(|unit| unit.is_universal())
        .then(|| tag(&units, MacArch::Universal2))
}

fn is_system(unit: &Unit, name: &str) -> bool {
    let through_run_path = name.starts_with("@rpath/libswift") || name == "@rpath/libc++.1.dylib";
    name.starts_with("/usr/lib/")
        || name.starts_with("/System/Library/")
        || (through_run_path
            && unit
                .image
                .run_paths
                .iter()
                .any(|path| path.starts_with("/usr/lib")))
}

pub(super) fn prove(
    audit: &mut Audit,
    units: &[&Unit],
    arch: MacArch,
    claims: &[&PlatformTag],
    is_the_jobs: bool,
) -> PlatformTag {
    let only = |slice: Arch| -> Vec<&Unit> {
        units
            .iter()
            .filter(|unit| unit.image.arch == Ok(slice))
            .copied()
            .collect()
    };
    for slice in arch.slices() {
        libraries::resolve(audit, &only(*slice), is_system);
    }
    for unit in units {
        check_slice(audit, unit, claims);
    }
    for claim in claims {
        if let PlatformTag::MacOs { minimum, arch } = claim
            && ((minimum.0 >= 11 && minimum.1 != 0)
                || (*arch == MacArch::Arm64 && *minimum < FIRST_ARM64))
        {
            audit.findings.push(
                Finding::new(
                    Code::MacosTagUnused,
                    format!("no installer looks for `{claim}`"),
                )
                .about_claim(),
            );
        }
    }
    let highest = units
        .iter()
        .filter_map(|unit| Some((unit.image.details.minimum_macos?, unit.member)))
        .max();
    if let Some((minimum @ OsVersion(11.., 1..), member)) = highest {
        let rest = format!(
            "needs macOS {minimum}, but a tag can only say {}",
            as_tag(minimum)
        );
        audit
            .findings
            .push(Finding::at(Code::MacosMinor, member, rest));
    }
    audit.needs.macos = audit
        .needs
        .macos
        .max(units.iter().filter_map(|unit| minimum(unit)).max())
        .max((arch == MacArch::Arm64).then_some(FIRST_ARM64));

    let has_both = arch.slices().iter().all(|slice| !only(*slice).is_empty());
    let thin: Vec<_> = units
        .iter()
        .filter(|unit| !(unit.is_universal() || (has_both && unit.names_its_machine())))
        .collect();
    let Some(first) = thin.first().filter(|_| arch == MacArch::Universal2) else {
        return tag(units, arch);
    };
    let own = |unit: &Unit| {
        if unit.image.arch == Ok(Arch::Aarch64) {
            MacArch::Arm64
        } else {
            MacArch::X86_64
        }
    };
    // If some binaries lack one slice and some the other, no tag is true.
    let mendable = !is_the_jobs && thin.iter().all(|unit| own(unit) == own(first));
    for unit in &thin {
        let finding = Finding::at(
            Code::MissingSlice,
            unit.member,
            format!(
                "holds only {}, but `universal2` needs both",
                own(unit).as_str()
            ),
        );
        audit.findings.push(if mendable {
            finding.about_claim()
        } else {
            finding
        });
    }
    tag(&only(own(first).slices()[0]), own(first))
}

fn check_slice(audit: &mut Audit, unit: &Unit, claims: &[&PlatformTag]) {
    if unit.image.arch == Ok(Arch::Aarch64)
        && unit.image.role != Role::Object
        && !unit.image.details.signed
    {
        audit.findings.push(Finding::at(
            Code::UnsignedArm64,
            unit.member,
            "has arm64 code and no signature",
        ));
    }
    let Some(needed) = minimum(unit) else { return };
    let too_old = |claim: &&&PlatformTag| matches!(claim, PlatformTag::MacOs { minimum, .. } if as_tag(needed) > as_tag(*minimum));
    if let Some(claim) = claims.iter().find(too_old) {
        let rest = format!("needs macOS {needed}, but the tag says `{claim}`");
        audit
            .findings
            .push(Finding::at(Code::MacosTooNew, unit.member, rest).about_claim());
    }
    if let Some(limit) = audit.require.macos.filter(|limit| needed > *limit) {
        let rest = format!("needs macOS {needed}, but `require.macos` is {limit}");
        audit
            .findings
            .push(Finding::at(Code::RequireMacos, unit.member, rest));
    }
}
