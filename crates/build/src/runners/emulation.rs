//! Which programs a machine can run besides those of its own platform.

use std::path::Path;

use nightwheel_core::{Arch, Libc, MacArch, Platform};

const ROSETTA: &str = "/Library/Apple/usr/libexec/oah/libRosettaRuntime";

/// Whether a `machine` can run the programs of another platform, `target`.
///
/// What depends on an installed emulator or C library can be seen only if it `is_this_machine`.
pub(super) fn emulates(
    machine: Platform,
    target: Platform,
    in_container: bool,
    is_this_machine: bool,
) -> bool {
    let has = |path: &str| is_this_machine && Path::new(path).exists();
    match (machine, target) {
        (Platform::Windows(Arch::Aarch64), Platform::Windows(_))
        | (Platform::Windows(Arch::X86_64), Platform::Windows(Arch::I686)) => true,
        (Platform::MacOs(MacArch::Arm64), Platform::MacOs(MacArch::X86_64)) => has(ROSETTA),
        (Platform::Linux(own_arch, own_libc), Platform::Linux(arch, libc)) => {
            let has_processor = arch == own_arch || (own_arch, arch) == (Arch::X86_64, Arch::I686);
            let qemu_name = match arch {
                Arch::I686 => "i386",
                Arch::Armv7l => "arm",
                other => other.as_str(),
            };
            // A container brings its own C library, and the kernel starts qemu if that is registered.
            if in_container {
                has_processor || has(&format!("/proc/sys/fs/binfmt_misc/qemu-{qemu_name}"))
            } else if libc == own_libc {
                has_processor
            } else {
                has_processor
                    && libc == Libc::Musl
                    && has(&format!("/lib/ld-musl-{qemu_name}.so.1"))
            }
        }
        _ => false,
    }
}

/// Returns the platform of this machine, given that of this program, which the machine may be emulating.
pub(super) fn this_machine(program: Platform) -> Platform {
    match program {
        Platform::Windows(_) if is_windows_on_arm() => Platform::Windows(Arch::Aarch64),
        Platform::MacOs(_) if Path::new(ROSETTA).exists() => Platform::MacOs(MacArch::Arm64),
        other => other,
    }
}

/// An emulated process is given another `PROCESSOR_ARCHITECTURE` than the machine's, but the same identifier.
fn is_windows_on_arm() -> bool {
    std::env::var("PROCESSOR_IDENTIFIER").is_ok_and(|name| name.starts_with("ARM"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_runs_what_its_processor_or_its_system_can() {
        for (machine, target, in_container, expected) in [
            ("windows-arm64", "windows-x86_64", false, true),
            ("windows-x86_64", "windows-x86", false, true),
            ("windows-x86_64", "windows-arm64", false, false),
            ("linux-x86_64", "linux-i686", false, true),
            ("linux-x86_64", "linux-musl-x86_64", true, true),
            ("linux-x86_64", "linux-musl-x86_64", false, false),
            ("linux-x86_64", "linux-aarch64", true, false),
            ("linux-x86_64", "windows-x86_64", true, false),
        ] {
            let [machine, target] = [machine, target].map(|name| name.parse().unwrap());
            let runs = emulates(machine, target, in_container, false);
            assert_eq!(runs, expected, "{target} on {machine}");
        }
    }
}
