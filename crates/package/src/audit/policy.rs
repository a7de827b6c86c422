//! What each platform supplies. Most of it is in the tables in data/, which `scripts/derive_policy.py` writes.
//!
//! A *policy* is auditwheel's list of the libraries and symbol versions that all systems of one manylinux or
//! musllinux tag have. It is named here by its libc version: 2.17 is the policy of `manylinux_2_17`.

use std::collections::HashMap;
use std::sync::LazyLock;

use nightwheel_core::{Arch, Libc, MacArch, OsVersion, Platform, PlatformTag};
use serde::Deserialize;

/// The table of DLLs is that of Windows 7's System32 on x86 and x64. Windows 10 also has these, or keeps them elsewhere.
const DLLS_ADDED_AFTER_WINDOWS_7: [&str; 10] = [
    "gdiplus.dll",
    "dxcore.dll",
    "icu.dll",
    "ucrtbase.dll",
    "combase.dll",
    "shcore.dll",
    "d3d12.dll",
    "dcomp.dll",
    "d3dcompiler_47.dll",
    "dbgcore.dll",
];

static LINUX: LazyLock<LinuxPolicies> = LazyLock::new(|| {
    serde_json::from_str(include_str!("data/linux.json")).expect("the built-in policy is valid")
});

#[derive(Deserialize)]
struct LinuxPolicies {
    glibc: LibcPolicy,
    musl: LibcPolicy,
}

/// The policies for one C library. Each library, symbol and symbol version maps to the first policy that allows it.
#[derive(Deserialize)]
pub(super) struct LibcPolicy {
    arches: HashMap<String, ArchPolicy>,
    libraries: HashMap<String, OsVersion>,
    forbidden: HashMap<String, RestrictedSymbols>,
}

/// The symbols of one library that not all systems export, each with the first policy that allows it, if any does.
type RestrictedSymbols = HashMap<String, Option<OsVersion>>;

#[derive(Deserialize)]
struct ArchPolicy {
    /// The policies that exist for this architecture, oldest first.
    policies: Vec<OsVersion>,
    versions: HashMap<String, OsVersion>,
}

impl LibcPolicy {
    pub(super) fn of(libc: Libc) -> &'static Self {
        match libc {
            Libc::Glibc => &LINUX.glibc,
            Libc::Musl => &LINUX.musl,
        }
    }

    /// Returns the first policy for `arch` at or above `version`. Past the last one, PEP 600 lets a tag name any version.
    pub(super) fn round_up(&self, arch: Arch, version: OsVersion) -> OsVersion {
        let Some(table) = self.arches.get(arch.as_str()) else {
            return version;
        };
        let mut policies = table.policies.iter().copied();
        policies
            .find(|policy| *policy >= version)
            .unwrap_or(version)
    }

    /// Returns the first policy that lets a package rely on the system for `library`.
    pub(super) fn library_since(&self, library: &str) -> Option<OsVersion> {
        self.libraries.get(library).copied()
    }

    /// Returns the sonames of the libraries that some policy allows.
    pub(super) fn libraries(&self) -> impl Iterator<Item = &str> {
        self.libraries.keys().map(String::as_str)
    }

    /// Returns the first policy that allows a symbol version such as `GLIBCXX_3.4.21`.
    pub(super) fn version_since(&self, arch: Arch, version: &str) -> Option<OsVersion> {
        let table = self.arches.get(arch.as_str())?;
        table.versions.get(version).copied()
    }

    pub(super) fn restricted_symbols(&self, library: &str) -> Option<&RestrictedSymbols> {
        self.forbidden.get(library)
    }
}

/// Returns the widest tag of `platform`, for a package that has no code to narrow it.
pub(super) fn widest_tag(platform: Platform) -> PlatformTag {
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

/// Returns the version of Python that added `symbol` to the stable ABI.
pub(super) fn stable_abi_since(symbol: &str) -> Option<OsVersion> {
    static SYMBOLS: LazyLock<HashMap<&str, &str>> =
        LazyLock::new(|| parse_table(include_str!("data/stable-abi.txt"), ' '));
    SYMBOLS.get(symbol)?.parse().ok()
}

static DLLS: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| parse_table(include_str!("data/windows-dlls.txt"), '\t'));

/// Whether the table lists `dll` for `arch`. A row that lists no architectures holds for all of them.
fn is_listed(dll: &str, arch: Arch) -> bool {
    DLLS.get(dll).is_some_and(|arches| {
        arches.is_empty() || arches.split(' ').any(|listed| listed == arch.as_str())
    })
}

/// Whether every Windows 10 for `arch` has `dll`.
fn is_in_every_windows(dll: &str, arch: Arch) -> bool {
    let is_api_set = dll.starts_with("api-ms-") || dll.starts_with("ext-ms-");
    is_listed(dll, arch) || is_api_set || DLLS_ADDED_AFTER_WINDOWS_7.contains(&dll)
}

/// Whether only the table for arm64, which is of a recent Windows 10, has `dll`. Projects ship their own builds of some of these, such as `directml.dll`.
pub(crate) fn is_only_in_recent_windows(dll: &str, arch: Arch) -> bool {
    is_listed(dll, Arch::Aarch64) && !is_in_every_windows(dll, arch)
}

/// Whether Windows 10 for `arch` has `dll`, which must be in lower case.
pub(super) fn is_part_of_windows(dll: &str, arch: Arch) -> bool {
    is_in_every_windows(dll, arch) || is_listed(dll, Arch::Aarch64)
}

/// Parses lines of a key and an optional value. The first line is a comment.
fn parse_table(text: &'static str, separator: char) -> HashMap<&'static str, &'static str> {
    text.lines()
        .skip(1)
        .map(|line| line.split_once(separator).unwrap_or((line, "")))
        .collect()
}

/// The minor version of glibc 2, and the functions that it added which builds are known to pick up.
const ADDED: [(u16, &str); 13] = [
    (
        25,
        "explicit_bzero __explicit_bzero_chk getentropy getrandom",
    ),
    (26, "preadv2 preadv64v2 pwritev2 pwritev64v2 reallocarray"),
    (27, "copy_file_range memfd_create mlock2"),
    (28, "fcntl64 renameat2 statx"),
    (29, "getcpu posix_spawn_file_actions_addchdir_np"),
    (
        30,
        "getdents64 gettid tgkill pthread_cond_clockwait pthread_mutex_clocklock sem_clockwait",
    ),
    (
        32,
        "__libc_single_threaded sigabbrev_np sigdescr_np strerrordesc_np strerrorname_np",
    ),
    (
        33,
        "fstat fstat64 fstatat fstatat64 lstat lstat64 mallinfo2 mknod mknodat stat stat64",
    ),
    (34, "_Fork close_range closefrom"),
    (35, "_dl_find_object epoll_pwait2"),
    (
        36,
        "arc4random arc4random_buf arc4random_uniform pidfd_open",
    ),
    (
        38,
        "strlcat strlcpy __strlcat_chk __strlcpy_chk wcslcat wcslcpy",
    ),
    (39, "pidfd_getpid pidfd_spawn pidfd_spawnp"),
];

/// Returns the release of glibc that added `symbol`, if that is known and recent.
///
/// A linker gives an import its version only if the libc at hand has it. Code from a newer system that is
/// linked on an older one thus has imports with no version, and fails to load on that older system.
pub(super) fn added_to_glibc_in(symbol: &str) -> Option<OsVersion> {
    static BY_NAME: LazyLock<HashMap<&str, u16>> = LazyLock::new(|| {
        let rows = ADDED.iter();
        rows.flat_map(|(minor, names)| names.split(' ').map(|name| (name, *minor)))
            .collect()
    });
    // From 2.38 on, the headers turn each call of `strtol` or `scanf` into one of these.
    let minor = if symbol.starts_with("__isoc23_") {
        38
    } else {
        *BY_NAME.get(symbol)?
    };
    Some(OsVersion(2, minor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glibc_version_rounds_up_to_a_policy_of_its_architecture() {
        let round_up = |arch, minor| LINUX.glibc.round_up(arch, OsVersion(2, minor));
        assert_eq!(round_up(Arch::X86_64, 2), OsVersion(2, 5));
        assert_eq!(round_up(Arch::X86_64, 14), OsVersion(2, 17));
        // manylinux2014 (PEP 599) is the first policy for aarch64.
        assert_eq!(round_up(Arch::Aarch64, 2), OsVersion(2, 17));
        assert_eq!(round_up(Arch::X86_64, 99), OsVersion(2, 99));
    }

    #[test]
    fn manylinux2014_allows_what_pep_599_lists() {
        let since = |version| LINUX.glibc.version_since(Arch::X86_64, version).unwrap();
        assert_eq!(since("GLIBCXX_3.4.19"), OsVersion(2, 17));
        assert!(since("GLIBCXX_3.4.20") > OsVersion(2, 17));
        assert!(LINUX.glibc.library_since("libstdc++.so.6").is_some());
        assert_eq!(LINUX.glibc.library_since("libssl.so.3"), None);
    }

    #[test]
    fn a_symbol_is_stable_from_the_python_that_added_it() {
        assert_eq!(stable_abi_since("PyLong_FromLong"), Some(OsVersion(3, 2)));
        assert_eq!(stable_abi_since("PyBuffer_Release"), Some(OsVersion(3, 11)));
        assert_eq!(stable_abi_since("PyCode_New"), None);
    }

    #[test]
    fn windows_has_the_c_runtime_but_not_the_cpp_runtime() {
        let has = |dll| is_part_of_windows(dll, Arch::X86_64);
        assert!(has("kernel32.dll") && has("api-ms-win-crt-heap-l1-1-0.dll"));
        assert!(!has("msvcp140.dll"));
    }
}
