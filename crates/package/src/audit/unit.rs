//! The unit that the checks work on: one architecture's code in one member.

use nightwheel_core::{Arch, Libc, MacArch, Platform};

use super::finding::{Code, Finding};
use crate::archive::base_name;
use crate::binary::Image;

/// Words that name an architecture or a C library when they occur in a path.
const MACHINE_WORDS: [&str; 14] = [
    "x86", "x64", "amd64", "i386", "i686", "arm", "arm64", "aarch64", "ppc64le", "s390x", "musl",
    "win32", "32", "64",
];

/// One architecture's code in one member. A fat file has a unit for each slice.
pub(super) struct Unit<'a> {
    /// The member's name.
    pub(super) member: &'a str,
    pub(super) image: &'a Image,
    /// All of the member's images, this one included.
    pub(super) slices: &'a [Image],
}

impl Unit<'_> {
    /// Returns a finding about this unit's member. The message is the member's name followed by `problem`.
    pub(super) fn finding(&self, code: Code, problem: impl std::fmt::Display) -> Finding {
        Finding::about(code, self.member, problem)
    }

    /// Returns the platform that the member is built for. Linux code that needs no C library counts as glibc.
    pub(super) fn platform(&self) -> Option<Platform> {
        let arch = *self.image.arch.as_ref().ok()?;
        Some(match Platform::new(self.image.os, arch)? {
            Platform::Linux(arch, _) => Platform::Linux(arch, self.libc().unwrap_or(Libc::Glibc)),
            Platform::MacOs(_) if self.is_universal() => Platform::MacOs(MacArch::Universal2),
            other => other,
        })
    }

    /// Returns what the member is built for, in words for a message.
    pub(super) fn target(&self) -> String {
        match (self.platform(), &self.image.arch) {
            (Some(platform), _) => platform.to_string(),
            (None, Ok(arch)) => arch.to_string(),
            (None, Err(description)) => description.clone(),
        }
    }

    pub(super) fn libc(&self) -> Option<Libc> {
        self.image.details.libc
    }

    pub(super) fn is_for(&self, arch: Arch) -> bool {
        self.image.arch == Ok(arch)
    }

    /// Whether the member has both slices of `universal2`.
    pub(super) fn is_universal(&self) -> bool {
        let has_slice = |arch: &Arch| self.slices.iter().any(|slice| slice.arch == Ok(*arch));
        MacArch::Universal2.slices().iter().all(has_slice)
    }

    pub(super) fn runs_on(&self, platform: Platform) -> bool {
        if let (Platform::Linux(_, available), Some(needed)) = (platform, self.libc())
            && needed != available
        {
            return false;
        }
        platform.os() == Some(self.image.os)
            && platform.arches().iter().any(|arch| self.is_for(*arch))
    }

    /// Returns the member's path without its suffix if Python could import it: `app/_core` for `app/_core.abi3.so`.
    pub(super) fn extension_module(&self) -> Option<&str> {
        let (stem, suffix) = base_name(self.member).split_once('.')?;
        let is_importable = match suffix.rsplit('.').next()? {
            "so" => {
                suffix.starts_with("cpython-")
                    || suffix.starts_with("abi3")
                    || self.initialises(stem)
            }
            extension => extension.eq_ignore_ascii_case("pyd"),
        };
        if !is_importable {
            return None;
        }
        self.member.strip_suffix(suffix)?.strip_suffix('.')
    }

    /// Whether it exports the function that Python calls to import `module`.
    fn initialises(&self, module: &str) -> bool {
        self.image.exports.iter().any(|export| {
            matches!(
                export.strip_suffix(module),
                Some("PyInit_" | "PyModExport_")
            )
        })
    }

    /// Whether its path says which machine it is for, as `attach_linux_x86.so` does. That is a sign that the
    /// package chooses among several files at run time.
    pub(super) fn path_names_a_machine(&self) -> bool {
        self.member
            .to_ascii_lowercase()
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|word| MACHINE_WORDS.contains(&word))
    }
}
