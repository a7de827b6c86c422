//! Compares what packages hold, apart from what differs from night to night.
//!
//! `remove` finds the copies of a file by the digest of its contents, and keeps them from being published again.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use nightwheel_core::{Digest, FileKind, FileName, Hashing, NameParts, Requirement, date_in};

use super::build_info::{self, DESCRIPTION_FILE, is_written_by_stamping};
use super::error::Error;
use super::kinds::sdist;
use super::versions::Rewriter;
use crate::archive::{Container, Kind, Member, base_name};
use crate::binary::Depth;
use crate::bundle::SBOM_FILE_NAME;
use crate::facts::Facts;

/// Returns the digest of a package's members and metadata, without its version and whatever else stamping writes.
pub(super) fn digest(
    name: &FileName,
    facts: &Facts,
    rewriter: Option<&Rewriter>,
) -> Result<Digest, Error> {
    let kind = name.file_kind();
    let unversioned = rewriter.map(Rewriter::unversioned_digests);
    let unversioned = unversioned.transpose()?.unwrap_or_default();
    let top = facts.top_folder();
    let mut members = Vec::new();
    for entry in facts
        .entries
        .iter()
        .filter(|it| it.member.kind == Kind::File)
    {
        let stored = entry.member.name.as_str();
        if let Some(path) = stable_path(kind, top, stored) {
            members.push((path, *unversioned.get(stored).unwrap_or(&entry.sha256)));
        }
    }
    members.sort();

    let mut hashing = Hashing::new(io::sink());
    writeln!(hashing, "{} {}", name.project(), name.flavor())?;
    for (path, digest) in members {
        writeln!(hashing, "{digest} {path}")?;
    }
    hashing.write_all(&metadata_as_built(kind, facts))?;
    Ok(hashing.finish().0)
}

/// Returns a member's path without the version in it, or `None` for a member that differs between nights.
fn stable_path<'a>(kind: FileKind, top: Option<&str>, member: &'a str) -> Option<&'a str> {
    if base_name(member) == SBOM_FILE_NAME || is_written_by_stamping(member) {
        return None;
    }
    if kind == FileKind::Wheel {
        let folder = member.split('/').next().unwrap_or_default();
        let stem = folder
            .strip_suffix(".dist-info")
            .or(folder.strip_suffix(".data"));
        return Some(&member[stem.map_or(0, str::len)..]);
    }
    let inside = top
        .and_then(|top| member.strip_prefix(top))
        .unwrap_or(member);
    let path = inside.trim_start_matches('/');
    let is_metadata = kind == FileKind::Sdist && base_name(path) == "PKG-INFO";
    (path != DESCRIPTION_FILE && !is_metadata).then_some(path)
}

fn metadata_as_built(kind: FileKind, facts: &Facts) -> Vec<u8> {
    let metadata = match kind {
        FileKind::Wheel => facts.dist_headers("METADATA"),
        FileKind::Sdist => Some(sdist::metadata_of(facts)),
        FileKind::Archive => None,
    };
    let Some(mut metadata) = metadata else {
        return Vec::new();
    };
    metadata.set("Version", &[]);
    if kind == FileKind::Wheel {
        metadata.set("Requires-Dist", &build_info::requirements_as_built(facts));
    }
    metadata.to_bytes()
}

/// Whether the files at `published` and `new`, whose names differ in the build number at most, hold the same build.
///
/// Another release of nightwheel may compress an archive differently, and a wheel's requirements depend on which
/// siblings were known when it was stamped. Neither makes it another build.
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
