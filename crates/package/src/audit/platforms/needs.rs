//! The audit's answers about needed libraries, for bundling, so that the two never disagree.

use std::collections::HashSet;

use nightwheel_core::Platform;

use super::libraries::Loader;
use super::{linux, macos, windows};
use crate::audit::context::{Census, Unit};
use crate::binary::{Image, Needed};
use crate::facts::Facts;

/// The needs that the ELF and Mach-O loaders cannot meet from a package.
pub(crate) struct UnmetNeeds(HashSet<(String, String)>);

impl UnmetNeeds {
    pub(crate) fn of(facts: &Facts, platform: Platform) -> Self {
        let census = Census::of(facts);
        let mut unmet = HashSet::new();
        for arch in platform.arches() {
            let mut units = census.native_to(&[platform]);
            units.retain(|unit| unit.is_for(arch));
            for need in Loader::new(facts, facts.is_wheel(), &units).unmet_needs() {
                let unit = units[need.unit_index];
                let library = &unit.image.needed[need.needed_index].name;
                unmet.insert((unit.member.to_owned(), library.clone()));
            }
        }
        Self(unmet)
    }

    pub(crate) fn contains(&self, member: &str, library: &str) -> bool {
        self.0.contains(&(member.to_owned(), library.to_owned()))
    }
}

fn unit_of(image: &Image) -> Unit<'_> {
    Unit {
        member: "",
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
                || windows::is_debug_runtime(&windows::file_name(&needed.name))
        }
        Platform::Any => false,
    }
}
