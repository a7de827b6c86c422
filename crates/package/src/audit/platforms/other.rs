//! Checks a wheel for a platform that has tags of its own, but no rules here: iOS, Android, WebAssembly,
//! ARMv6 and the fat formats of old Macs.
//!
//! Its binaries can contradict such a tag but cannot prove it, so it is never replaced.

use nightwheel_core::{Arch, Libc, Os, OsVersion, PlatformTag};

use crate::audit::context::{Audit, Unit};
use crate::audit::finding::{Code, Finding};
use crate::binary::{IosTarget, Role, SOFT_FLOAT_ARM};

/// What such a tag says about the binaries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OtherPlatform {
    /// `ios_13_0_arm64_iphoneos`
    Ios(IosTarget),
    /// `android_24_arm64_v8a`
    Android(Arch),
    /// `pyodide_2024_0_wasm32`
    WebAssembly,
    /// `linux_armv6l`, `manylinux_2_31_armv6l`. The headers of a binary do not tell ARMv6 from ARMv7.
    Arm32 { glibc: Option<OsVersion> },
    /// `macosx_10_6_intel`
    OldMac,
}

impl OtherPlatform {
    pub(crate) fn of(tag: &PlatformTag) -> Option<Self> {
        let PlatformTag::Other(text) = tag else {
            return None;
        };
        let version =
            |major: &str, minor: &str| Some(OsVersion(major.parse().ok()?, minor.parse().ok()?));
        let is_old_arm = |arch: &str| ["armv5l", "armv5tel", "armv6l", "armv8l"].contains(&arch);
        Some(match Vec::from_iter(text.split('_'))[..] {
            [
                "ios",
                major,
                minor,
                ref arch @ ..,
                sdk @ ("iphoneos" | "iphonesimulator"),
            ] => Self::Ios(IosTarget {
                arch: Arch::from_any_spelling(&arch.join("_"))?,
                is_simulator: sdk == "iphonesimulator",
                minimum: version(major, minor)?,
            }),
            ["android", _, "arm64", "v8a"] => Self::Android(Arch::Aarch64),
            ["android", _, "armeabi", "v7a"] => Self::Android(Arch::Armv7l),
            ["android", _, ref arch @ ..] => {
                Self::Android(Arch::from_any_spelling(&arch.join("_"))?)
            }
            [.., "wasm32" | "wasm64"] => Self::WebAssembly,
            ["manylinux", major, minor, arch] if is_old_arm(arch) => Self::Arm32 {
                glibc: Some(version(major, minor)?),
            },
            ["linux", arch] | ["musllinux", _, _, arch] if is_old_arm(arch) => {
                Self::Arm32 { glibc: None }
            }
            [
                "macosx",
                "10",
                _,
                "intel" | "universal" | "fat" | "fat3" | "fat32" | "fat64" | "i386" | "ppc"
                | "ppc64",
            ] => Self::OldMac,
            _ => return None,
        })
    }

    fn runs(self, unit: &Unit) -> bool {
        let image = unit.image;
        let is_elf_for = |arch: Arch| {
            let is_soft_float = image
                .arch
                .as_ref()
                .is_err_and(|machine| machine == SOFT_FLOAT_ARM);
            image.os == Os::Linux && (unit.is_for(arch) || (arch == Arch::Armv7l && is_soft_float))
        };
        match self {
            Self::Ios(tag) => image
                .ios
                .is_some_and(|own| own.arch == tag.arch && own.is_simulator == tag.is_simulator),
            // Only the NDK's start-up code adds the note that marks a binary as Android's.
            Self::Android(arch) => {
                image.android == Some(arch)
                    || (is_elf_for(arch) && unit.libc() != Some(Libc::Glibc))
            }
            Self::WebAssembly => false,
            Self::Arm32 { .. } => is_elf_for(Arch::Armv7l),
            Self::OldMac => {
                image.os == Os::MacOs && image.ios.is_none() && !unit.is_for(Arch::Aarch64)
            }
        }
    }

    /// Returns a finding if `unit` needs a newer system than the tag names.
    fn check_version(self, unit: &Unit, tag: &PlatformTag) -> Option<Finding> {
        let (code, system, needed, claimed) = match self {
            // The simulator came to arm64 with iOS 14, and linkers raise an older target to that.
            Self::Ios(own) if own.is_simulator && own.arch == Arch::Aarch64 => (
                Code::MacosTooNew,
                "iOS",
                unit.image.ios?.minimum,
                own.minimum.max(OsVersion(14, 0)),
            ),
            Self::Ios(own) => (
                Code::MacosTooNew,
                "iOS",
                unit.image.ios?.minimum,
                own.minimum,
            ),
            Self::Arm32 { glibc } => {
                let versions = unit.image.details.versions.iter();
                let needed =
                    versions.filter_map(|need| need.version.strip_prefix("GLIBC_")?.parse().ok());
                (Code::GlibcTooNew, "glibc", needed.max()?, glibc?)
            }
            Self::Android(_) | Self::WebAssembly | Self::OldMac => return None,
        };
        (needed > claimed).then(|| {
            unit.finding(
                code,
                format!("needs {system} {needed}, but the tag says `{tag}`"),
            )
        })
    }
}

/// Reports what contradicts `tag`.
pub(crate) fn check(audit: &mut Audit, tag: &PlatformTag, platform: OtherPlatform) {
    let units = &audit.census.units;
    let has_own_code = units.iter().any(|unit| platform.runs(unit));
    for unit in units {
        let is_spare_slice = units
            .iter()
            .any(|other| other.member == unit.member && platform.runs(other));
        if platform.runs(unit) {
            audit.findings.extend(platform.check_version(unit, tag));
        } else if !is_spare_slice {
            let is_library = unit.image.role == Role::Library;
            let matters = unit.extension_module().is_some() || (is_library && !has_own_code);
            let code = if matters {
                Code::WrongPlatform
            } else {
                Code::ForeignBinary
            };
            audit.report(unit.finding(
                code,
                format!("is built for {}, but the tag says `{tag}`", unit.target()),
            ));
        }
    }
    let message = format!("`{tag}` is checked against the binaries, but they cannot prove it");
    audit.report(Finding::new(Code::UnknownTag, message).about_claim());
}
