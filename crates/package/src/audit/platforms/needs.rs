//! The audit's answers about needed libraries, for bundling, so that the two never disagree.

use nightwheel_core::{Digest, Libc, Os, Platform};

use super::{linux, macos, windows};
use crate::audit::context::Unit;
use crate::audit::policy::{self, LibcPolicy};
use crate::binary::{Image, Needed};
use crate::config_file::link_name;
use crate::loader::key_of;

fn unit_of(image: &Image) -> Unit<'_> {
    Unit {
        member: "",
        sha256: Digest::of(""),
        image,
        slices: std::slice::from_ref(image),
    }
}

pub fn runs_on(image: &Image, platform: Platform) -> bool {
    unit_of(image).runs_on(platform)
}

/// Returns what an image is built for, in words for a message.
pub(crate) fn target_of(image: &Image) -> String {
    unit_of(image).target()
}

/// Whether the platform supplies a library that `image` needs. For a wheel, that includes what comes with Python.
pub(crate) fn is_platforms(
    image: &Image,
    needed: &Needed,
    platform: Platform,
    is_wheel: bool,
) -> bool {
    match platform {
        Platform::Linux(_, libc) => linux::is_system(&needed.name, libc),
        Platform::MacOs(_) => macos::is_system(&unit_of(image), &needed.name),
        Platform::Windows(arch) => {
            // The debug runtime may not be shipped, and the audit says so.
            windows::is_system(needed, arch, is_wheel)
                || windows::is_debug_runtime(&key_of(&needed.name, Os::Windows))
        }
        Platform::Any => false,
    }
}

/// Whether `-lNAME` asks the linker for a library of the platform or of its compilers.
pub(crate) fn is_platforms_link_name(name: &str, platform: Platform) -> bool {
    const OF_COMPILERS: [&str; 5] = ["gcc", "gcc_eh", "stdc++", "stdc++fs", "c++"];
    const OF_MACOS: [&str; 9] = [
        "System", "m", "dl", "pthread", "z", "bz2", "iconv", "resolv", "objc",
    ];
    OF_COMPILERS.contains(&name)
        || match platform {
            // musl has no separate libraries, and its linker takes the names of glibc's.
            Platform::Linux(..) => {
                let mut libraries = LibcPolicy::of(Libc::Glibc).libraries();
                libraries.any(|library| link_name(library) == Some(name))
            }
            Platform::MacOs(_) => OF_MACOS.contains(&name),
            Platform::Windows(arch) => {
                let dll = format!("{}.dll", name.to_lowercase());
                policy::is_part_of_windows(&dll, arch)
                    && !policy::is_only_in_recent_windows(&dll, arch)
            }
            Platform::Any => false,
        }
}
