//! What the checks share while they judge one package: its native code, and the findings so far.

use std::collections::{BTreeMap, HashSet};

use nightwheel_core::{Arch, Digest, Libc, MacArch, Needs, Os, Platform, PlatformTag, WheelName};

use super::finding::{Code, Finding};
use super::require::Require;
use crate::archive::base_name;
use crate::binary::{Image, Role};
use crate::facts::{Contents, Facts};

/// An audit in progress. The checks read its references, and add to its findings and needs.
pub(super) struct Audit<'a> {
    pub(super) facts: &'a Facts,
    /// The package's name, if it is a wheel and the name is valid.
    pub(super) wheel: Option<&'a WheelName>,
    pub(super) require: &'a Require,
    pub(super) census: &'a Census<'a>,
    pub(super) findings: Vec<Finding>,
    pub(super) needs: Needs,
}

impl Audit<'_> {
    pub(super) fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }
}

/// Every unit of code in a package.
pub(super) struct Census<'a> {
    pub(super) units: Vec<Unit<'a>>,
    /// Whether each unit is an extension module that only one kind of interpreter looks for, beside a `.py`
    /// file of the same name that all others import.
    pub(super) has_only_accelerators: bool,
    is_wheel: bool,
}

/// How many units of each sort a platform has. Votes compare field by field, so the strongest evidence comes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Votes {
    extension_modules: usize,
    linked_to_libc: usize,
    libraries: usize,
    all: usize,
}

impl<'a> Census<'a> {
    pub(super) fn of(facts: &'a Facts) -> Self {
        let mut units = Vec::new();
        for entry in &facts.entries {
            if let Contents::Binary(binary) = &entry.contents {
                units.extend(binary.images.iter().map(|image| Unit {
                    member: &entry.member.name,
                    sha256: entry.sha256,
                    image,
                    slices: &binary.images,
                }));
            }
        }
        let sources = facts
            .members()
            .filter_map(|member| member.name.strip_suffix(".py"));
        let sources: HashSet<&str> = sources.collect();
        let is_accelerator = |unit: &Unit| {
            let names_interpreter = [".cpython-", ".cp3", ".pypy"]
                .iter()
                .any(|tag| unit.member.contains(tag));
            names_interpreter
                && unit
                    .extension_module()
                    .is_some_and(|module| sources.contains(module))
        };
        Self {
            has_only_accelerators: units.iter().all(is_accelerator),
            units,
            is_wheel: facts.is_wheel(),
        }
    }

    /// Returns the units that run on any of `platforms`.
    pub(super) fn native_to(&self, platforms: &[Platform]) -> Vec<&Unit<'a>> {
        self.units
            .iter()
            .filter(|unit| platforms.iter().any(|platform| unit.runs_on(*platform)))
            .collect()
    }

    /// Whether the package has code for `platform`.
    ///
    /// Static code runs with either C library, so it does not count if other code links to the other one.
    pub(super) fn has_code_for(&self, platform: Platform) -> bool {
        let native = self.native_to(&[platform]);
        if native.is_empty() {
            return false;
        }
        if platform.os() != Some(Os::Linux) || native.iter().any(|unit| unit.libc().is_some()) {
            return true;
        }
        let links_other_libc = |unit: &Unit| {
            let has_same_arch = |own: Platform| own.arches() == platform.arches();
            unit.libc().is_some() && unit.platform().is_some_and(has_same_arch)
        };
        !self.units.iter().any(links_other_libc)
    }

    /// Returns the platform that `claim` stands for. A bare `linux_*` tag names no C library, so the code decides.
    pub(super) fn platform_of(&self, claim: &PlatformTag) -> Option<Platform> {
        if let PlatformTag::Linux(arch) = *claim
            && !self.has_code_for(Platform::Linux(arch, Libc::Glibc))
            && self.has_code_for(Platform::Linux(arch, Libc::Musl))
        {
            return Some(Platform::Linux(arch, Libc::Musl));
        }
        claim.platform()
    }

    /// Returns the platform that the code is most likely for. Of two that tie, it is the one that sorts first.
    pub(super) fn likeliest_platform(&self) -> Option<Platform> {
        let mut by_platform: BTreeMap<Platform, Votes> = BTreeMap::new();
        for unit in &self.units {
            let Some(platform) = unit.platform() else {
                continue;
            };
            let votes = by_platform.entry(platform).or_default();
            votes.extension_modules += usize::from(unit.extension_module().is_some());
            votes.linked_to_libc += usize::from(unit.libc().is_some());
            votes.libraries += usize::from(unit.image.role == Role::Library);
            votes.all += 1;
        }
        let (platform, _) = by_platform
            .into_iter()
            .rev()
            .max_by_key(|(_, votes)| *votes)?;
        Some(platform)
    }

    /// Whether the binaries are only data, and say nothing about where the package runs.
    ///
    /// A pure wheel may carry Windows launchers, object files, or a helper for each of several platforms.
    pub(super) fn is_all_data(&self, claims_any: bool) -> bool {
        if self.units.is_empty() {
            return true;
        }
        if !self.is_wheel || !self.all(|unit| unit.extension_module().is_none()) {
            return false;
        }
        let only_launchers =
            self.all(|unit| unit.image.os == Os::Windows && unit.image.role == Role::Program);
        let only_objects = self.all(|unit| unit.image.role == Role::Object);
        let several_platforms = self.has_several_platforms();
        if claims_any {
            only_launchers || several_platforms || only_objects
        } else {
            only_launchers && several_platforms
        }
    }

    /// Whether the code is for more than one platform. The architectures of macOS count as one.
    pub(super) fn has_several_platforms(&self) -> bool {
        let targets: HashSet<String> = self.units.iter().map(Unit::target).collect();
        targets.len() > 1 && !self.all(|unit| unit.image.os == Os::MacOs)
    }

    fn all(&self, test: impl Fn(&Unit<'a>) -> bool) -> bool {
        self.units.iter().all(test)
    }
}

/// Words that name an architecture or a C library when they occur in a path.
const MACHINE_WORDS: [&str; 14] = [
    "x86", "x64", "amd64", "i386", "i686", "arm", "arm64", "aarch64", "ppc64le", "s390x", "musl",
    "win32", "32", "64",
];

/// One architecture's code in one member. A fat file has a unit for each slice.
pub(super) struct Unit<'a> {
    /// The member's name.
    pub(super) member: &'a str,
    /// The member's digest.
    pub(super) sha256: Digest,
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
        self.image.python_exports.iter().any(|export| {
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
