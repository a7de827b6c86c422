//! Packs a folder, or packs an archive again, under one top folder and with a note of what it is.

use std::io::{self, Read, Seek};
use std::path::Path;

use super::{Error, Package};
use crate::inspect::archive::{Kind, Member, Packer};
use crate::model::{ArchiveFormat, ArchiveName, Digest};

pub(super) const NOTE: &str = "nightly.json";

pub(super) fn write(
    package: &Package,
    name: &ArchiveName,
    path: &Path,
) -> Result<(Digest, u64), Error> {
    let (top, old_top) = (name.stem(), package.facts.top_folder());
    let place = |member: &str| {
        let rest = old_top
            .and_then(|old| member.strip_prefix(old))
            .unwrap_or(member)
            .replace('\\', "/");
        format!("{top}/{}", rest.trim_matches('/'))
    };
    let mut packer = Packer::create(path, name.format, package.stamp.night.midnight_utc())?;
    packer.add(&Member::folder(top.clone()), &mut io::empty())?;

    let note = serde_json::json!({
        "name": name.name,
        "version": name.version,
        "date": package.stamp.night,
        "commit": package.stamp.commit,
        "platform": package.platform,
        "variant": package.variant,
        "tag": name.tag,
    });
    let note = format!("{note:#}\n");
    packer.add(
        &Member::file(format!("{top}/{NOTE}"), note.as_bytes()),
        &mut note.as_bytes(),
    )?;

    package
        .container
        .for_each(|member, content| -> Result<(), Error> {
            let mut packed = Member {
                name: place(&member.name),
                ..member.clone()
            };
            if [format!("{top}/"), format!("{top}/{NOTE}")].contains(&packed.name) {
                return Ok(());
            }
            match &member.kind {
                Kind::HardLink(target) if name.format == ArchiveFormat::Zip => {
                    let mut copy = contents_of(package, target)?;
                    packed = Member {
                        kind: Kind::File,
                        size: copy.metadata()?.len(),
                        ..packed
                    };
                    return Ok(packer.add(&packed, &mut copy)?);
                }
                Kind::HardLink(target) => packed.kind = Kind::HardLink(place(target)),
                _ => {}
            }
            Ok(packer.add(&packed, content.reader)?)
        })?;
    Ok(packer.finish()?)
}

/// A zip file has no hard links, so a link's target is read again.
fn contents_of(package: &Package, name: &str) -> Result<std::fs::File, Error> {
    let mut copy = tempfile::tempfile()?;
    package
        .container
        .for_each(|member, content| -> Result<(), Error> {
            io::copy(
                &mut content
                    .reader
                    .take(if member.name == name { member.size } else { 0 }),
                &mut copy,
            )?;
            Ok(())
        })?;
    copy.rewind()?;
    Ok(copy)
}
