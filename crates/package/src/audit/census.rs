//! Lists all native code in a package, and answers questions about which platforms it is for.

use std::collections::{BTreeMap, HashSet};

use nightwheel_core::{Libc, Os, Platform, PlatformTag};

use super::unit::Unit;
use crate::binary::Role;
use crate::facts::{Contents, Facts};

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
