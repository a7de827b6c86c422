//! A digest of what a package holds, which stays the same from night to night.
//!
//! `remove` finds the copies of a file by it, and keeps them from being published again.

use std::io::{self, Write};

use nightwheel_core::{Digest, FileKind, FileName, Hashing};

use super::error::Error;
use super::members::{DESCRIPTION_FILE, is_written_by_stamping};
use super::version_files::VersionFiles;
use super::{build_info, sdist};
use crate::archive::{Container, Kind, base_name};
use crate::bundle::SBOM_FILE_NAME;
use crate::facts::Facts;

/// Returns the digest of a package's members and metadata, without its version and whatever else stamping writes.
pub(super) fn digest(
    name: &FileName,
    container: &Container,
    facts: &Facts,
    version_files: Option<VersionFiles>,
) -> Result<Digest, Error> {
    let kind = name.file_kind();
    let unversioned = version_files.map(|files| files.unversioned_digests(container, facts));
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
