//! Tells whether two packaged files hold the same build, although their bytes differ.
//!
//! Another release of nightwheel may compress an archive differently, and a wheel's requirements
//! depend on which siblings were known when it was stamped. Neither makes it another build.

use std::collections::BTreeMap;
use std::path::Path;

use nightwheel_core::{Digest, FileName, NameParts, Requirement, date_in};

use super::build_info;
use super::error::Error;
use super::members::is_written_by_stamping;
use crate::archive::{Container, Kind, Member, base_name};
use crate::binary::Depth;
use crate::bundle::SBOM_FILE_NAME;
use crate::facts::Facts;

/// Whether the files at `published` and `new`, whose names differ in the build number at most, hold the same build.
pub fn is_same_build(name: &FileName, published: &Path, new: &Path) -> Result<bool, Error> {
    let read = |path| Facts::gather(&Container::open(path)?, Depth::default());
    let (published, new) = (read(published)?, read(new)?);
    Ok(match name.parts() {
        NameParts::Archive(_) | NameParts::Sdist(_) => members(&published).eq(members(&new)),
        NameParts::Wheel(_) => {
            contents(&published) == contents(&new)
                && headers_without(&published, "WHEEL", "Build")
                    == headers_without(&new, "WHEEL", "Build")
                && headers_without(&published, "METADATA", "Requires-Dist")
                    == headers_without(&new, "METADATA", "Requires-Dist")
                && has_same_requirements(&published, &new)
        }
    })
}

fn members(facts: &Facts) -> impl Iterator<Item = (&Member, Digest)> {
    // The SBOM names folders of the machine, which may differ where the libraries do not.
    let entries = facts
        .entries
        .iter()
        .filter(|it| base_name(&it.member.name) != SBOM_FILE_NAME);
    entries.map(|it| (&it.member, it.sha256))
}

/// Returns the mode and digest of each file of a wheel that stamping does not write, by its name.
fn contents(wheel: &Facts) -> BTreeMap<&str, (u32, Digest)> {
    members(wheel)
        .filter(|(member, _)| member.kind != Kind::Folder && !is_written_by_stamping(&member.name))
        .map(|(member, digest)| (member.name.as_str(), (member.mode, digest)))
        .collect()
}

fn headers_without(wheel: &Facts, file: &str, field: &str) -> Option<Vec<u8>> {
    let mut headers = wheel.dist_headers(file)?;
    headers.set(field, &[]);
    Some(headers.to_bytes())
}

fn has_same_requirements(published: &Facts, new: &Facts) -> bool {
    // A wheel from an earlier release does not say what its pins were before they were stamped.
    let became = |built: &str, old: &str| {
        let (built, old) = (
            Requirement::parse(built).ok()?,
            Requirement::parse(old).ok()?,
        );
        let version = old.exact().filter(|version| date_in(version).is_some())?;
        Some(built.pinned_to(version) == old.to_string())
    };
    let is_from_earlier_release = published.dist_file(build_info::FILE_NAME).is_none();
    let old = build_info::requirements_as_built(published);
    let new = build_info::requirements_as_built(new);
    old.len() == new.len()
        && old.iter().zip(&new).all(|(old, new)| {
            old == new || (is_from_earlier_release && became(new, old) == Some(true))
        })
}
