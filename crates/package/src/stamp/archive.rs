//! Writes an archive to publish. Its members go under one top folder, beside a `nightly.json` that describes the build.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use nightwheel_core::{ArchiveFormat, ArchiveName, Digest};

use super::error::Error;
use super::members::DESCRIPTION_FILE;
use super::original::Original;
use crate::archive::{Container, Kind, Member, Packer, canonical};
use crate::audit::{Code, Finding};
use crate::facts::{Contents, Facts};
use crate::summary::SummaryWriter;

/// Writes the archive to `path`, and returns its digest and size.
pub(super) fn write(
    original: &Original,
    name: &ArchiveName,
    path: &Path,
    summary: &mut SummaryWriter,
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
    let entries = original.facts.entries.iter();
    let digests: HashMap<&str, Digest> = entries
        .map(|it| (it.member.name.as_str(), it.sha256))
        .collect();
    let mut add =
        |member: &Member, sha256: Option<Digest>, content: &mut dyn Read| -> Result<(), Error> {
            summary.add_member(&member.name, member, sha256.unwrap_or(Digest::of("")))?;
            Ok(packer.add(member, content)?)
        };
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
                return add(&renamed, digests.get(target.as_str()).copied(), &mut copy);
            }
            renamed.kind = Kind::HardLink(top.rename(target));
        }
        if original.version_files.may_include(member) {
            let bytes = original.version_files.rewrite(member, content.reader)?;
            renamed.size = bytes.len() as u64;
            return add(&renamed, Some(Digest::of(&bytes)), &mut bytes.as_slice());
        }
        add(
            &renamed,
            digests.get(member.name.as_str()).copied(),
            content.reader,
        )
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

/// Refuses an archive that has something of the user's own where `nightly.json` is going to be.
pub(super) fn check_description(facts: &Facts) -> Result<(), Error> {
    let top = TopFolder {
        old: facts.top_folder(),
        new: String::new(),
    };
    for entry in &facts.entries {
        let path = canonical(&top.rename(&entry.member.name));
        let is_in_the_way = path
            .split('/')
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(DESCRIPTION_FILE));
        if is_in_the_way && !is_description(&entry.contents) {
            let message = format!(
                "`{}` is where nightwheel describes the build",
                entry.member.name
            );
            let finding = Finding {
                fix: "rename it, or move it into a folder",
                ..Finding::new(Code::DuplicateMember, message)
            };
            return Err(Error::refused(&facts.file_name, vec![finding]));
        }
    }
    Ok(())
}

/// Whether these are the contents of a `nightly.json` that an earlier packaging wrote.
fn is_description(contents: &Contents) -> bool {
    let Contents::Text(bytes) = contents else {
        return false;
    };
    let json: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
    ["name", "version", "date", "tag"]
        .iter()
        .all(|key| json[key].is_string())
}

/// Returns the text of `nightly.json`.
fn describe(original: &Original, name: &ArchiveName) -> String {
    let mut description = serde_json::json!({
        "name": name.name,
        "version": name.version,
        "date": original.stamp.night,
        "commit": original.stamp.commit,
        "platform": original.platform,
        "variant": original.variant,
        "tag": name.tag,
    });
    if let Some(nightly) = original.nightly {
        description["promoted_from"] = serde_json::json!(nightly);
    }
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
