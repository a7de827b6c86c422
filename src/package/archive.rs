//! Writes an archive to publish. Its members go under one top folder, beside a `nightly.json` that describes the build.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use super::error::Error;
use super::original::Original;
use crate::inspect::archive::{Container, Kind, Member, Packer};
use crate::model::{ArchiveFormat, ArchiveName, Digest};

const DESCRIPTION_FILE: &str = "nightly.json";

/// Writes the archive to `path`, and returns its digest and size.
pub(super) fn write(
    original: &Original,
    name: &ArchiveName,
    path: &Path,
) -> Result<(Digest, u64), Error> {
    let top = TopFolder {
        old: original.facts.top_folder(),
        new: name.stem(),
    };
    let top_path = top.rename("");
    let description_path = format!("{}/{DESCRIPTION_FILE}", top.new);
    let description = describe(original, name);

    let mut packer = Packer::create(path, name.format, original.stamp.night.midnight_utc())?;
    packer.add(&Member::folder(top.new.clone()), &mut io::empty())?;
    packer.add(
        &Member::file(description_path.clone(), description.as_bytes()),
        &mut description.as_bytes(),
    )?;
    let container = original.container;
    container.for_each(|member, content| -> Result<(), Error> {
        let mut renamed = Member {
            name: top.rename(&member.name),
            ..member.clone()
        };
        // An archive that is stamped again has both of these, and they have just been written anew.
        if renamed.name == top_path || renamed.name == description_path {
            return Ok(());
        }
        if let Kind::HardLink(target) = &member.kind {
            // A zip file cannot hold a hard link, so it gets a copy of the target.
            if name.format == ArchiveFormat::Zip {
                let mut copy = copy_member(container, target)?;
                renamed.kind = Kind::File;
                renamed.size = copy.metadata()?.len();
                return Ok(packer.add(&renamed, &mut copy)?);
            }
            renamed.kind = Kind::HardLink(top.rename(target));
        }
        Ok(packer.add(&renamed, content.reader)?)
    })?;
    Ok(packer.finish()?)
}

/// The folder that holds all members, before and after packaging.
struct TopFolder<'a> {
    old: Option<&'a str>,
    new: String,
}

impl TopFolder<'_> {
    /// Returns the path of `member` under the new top folder, with `/` as its separator.
    fn rename(&self, member: &str) -> String {
        let inside = self.old.and_then(|old| member.strip_prefix(old));
        let inside = inside.unwrap_or(member).replace('\\', "/");
        format!("{}/{}", self.new, inside.trim_matches('/'))
    }
}

/// Returns the text of `nightly.json`.
fn describe(original: &Original, name: &ArchiveName) -> String {
    let description = serde_json::json!({
        "name": name.name,
        "version": name.version,
        "date": original.stamp.night,
        "commit": original.stamp.commit,
        "platform": original.platform,
        "variant": original.variant,
        "tag": name.tag,
    });
    format!("{description:#}\n")
}

/// Copies the member called `name` into a temporary file, and returns that file ready for reading.
fn copy_member(container: &Container, name: &str) -> Result<File, Error> {
    let mut copy = tempfile::tempfile()?;
    container.for_each(|member, content| -> Result<(), Error> {
        if member.name == name {
            io::copy(&mut content.reader.take(member.size), &mut copy)?;
        }
        Ok(())
    })?;
    copy.rewind()?;
    Ok(copy)
}
