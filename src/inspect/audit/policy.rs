//! The tables in data/, which `scripts/derive_policy.py` writes.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Arch, Libc, MacArch, OsVersion, Platform, PlatformTag};

#[derive(Deserialize)]
struct Linux {
    glibc: LibcPolicy,
    musl: LibcPolicy,
}

/// Each fact maps to the first policy that allows it.
#[derive(Deserialize)]
pub(super) struct LibcPolicy {
    arches: HashMap<String, ArchPolicy>,
    pub(super) libraries: HashMap<String, OsVersion>,
    /// By library, then symbol. `None`: no policy allows it.
    pub(super) forbidden: HashMap<String, HashMap<String, Option<OsVersion>>>,
}

#[derive(Deserialize)]
struct ArchPolicy {
    policies: Vec<OsVersion>,
    versions: HashMap<String, OsVersion>,
}

static LINUX: LazyLock<Linux> = LazyLock::new(|| {
    serde_json::from_str(include_str!("data/linux.json")).expect("the built-in policy is valid")
});

impl LibcPolicy {
    pub(super) fn of(libc: Libc) -> &'static Self {
        match libc {
            Libc::Glibc => &LINUX.glibc,
            Libc::Musl => &LINUX.musl,
        }
    }

    /// The first policy for `arch` at or above `version`. Past the last one, PEP 600 lets a tag name any version.
    pub(super) fn round_up(&self, arch: Arch, version: OsVersion) -> OsVersion {
        let policies = self
            .arches
            .get(arch.as_str())
            .into_iter()
            .flat_map(|table| &table.policies);
        policies
            .copied()
            .find(|policy| *policy >= version)
            .unwrap_or(version)
    }

    pub(super) fn version_since(&self, arch: Arch, version: &str) -> Option<OsVersion> {
        self.arches
            .get(arch.as_str())?
            .versions
            .get(version)
            .copied()
    }
}

/// The widest tag of a platform, for a package with no code to narrow it.
pub(super) fn lowest_tag(platform: Platform) -> PlatformTag {
    match platform {
        Platform::Linux(arch, Libc::Glibc) => PlatformTag::Manylinux {
            glibc: LINUX.glibc.round_up(arch, OsVersion(2, 5)),
            arch,
            legacy: false,
        },
        Platform::Linux(arch, Libc::Musl) => PlatformTag::Musllinux {
            musl: LINUX.musl.round_up(arch, OsVersion(1, 1)),
            arch,
        },
        Platform::MacOs(MacArch::Arm64) => PlatformTag::MacOs {
            minimum: OsVersion(11, 0),
            arch: MacArch::Arm64,
        },
        Platform::MacOs(arch) => PlatformTag::MacOs {
            minimum: OsVersion(10, 9),
            arch,
        },
        Platform::Windows(arch) => PlatformTag::Windows(arch),
        Platform::Any => PlatformTag::Any,
    }
}

fn rows(text: &'static str, separator: char) -> HashMap<&'static str, &'static str> {
    text.lines()
        .skip(1)
        .map(|line| line.split_once(separator).unwrap_or((line, "")))
        .collect()
}

/// The Python that added `symbol` to the stable ABI.
pub(super) fn stable_since(symbol: &str) -> Option<OsVersion> {
    static SYMBOLS: LazyLock<HashMap<&str, &str>> =
        LazyLock::new(|| rows(include_str!("data/stable-abi.txt"), ' '));
    SYMBOLS.get(symbol)?.parse().ok()
}

/// Whether Windows 10 has this DLL, given in lower case.
pub(super) fn is_windows_own(name: &str, arch: Arch) -> bool {
    /// The table is of what Windows 7 has, on x86 and x64.
    const SINCE_WINDOWS_7: [&str; 7] = [
        "ucrtbase.dll",
        "combase.dll",
        "shcore.dll",
        "d3d12.dll",
        "dcomp.dll",
        "d3dcompiler_47.dll",
        "dbgcore.dll",
    ];
    static DLLS: LazyLock<HashMap<&str, &str>> =
        LazyLock::new(|| rows(include_str!("data/windows-dlls.txt"), '\t'));
    let listed = DLLS.get(name).is_some_and(|arches| {
        arches.is_empty() || arches.split(' ').any(|known| known == arch.as_str())
    });
    listed
        || SINCE_WINDOWS_7.contains(&name)
        || name.starts_with("api-ms-")
        || name.starts_with("ext-ms-")
}
