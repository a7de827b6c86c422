//! Stamps an archive, such as an SDK. Its members go under one top folder, beside a `nightly.json` that describes the build.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use nightwheel_core::{ArchiveFormat, ArchiveName, Digest, Version};

use crate::archive::{Container, Kind, Member, canonical};
use crate::audit::{Code, Finding};
use crate::facts::{Contents, Facts};
use crate::stamp::build_info::DESCRIPTION_FILE;
use crate::stamp::error::Error;
use crate::stamp::input::TopFolder;
use crate::stamp::settings::Stamping;
use crate::summary::SummaryWriter;
use crate::write::{self, Draft, NewFile, Packer};

/// Writes the archive to `path`, and returns its digest and size.
pub(crate) fn write(
    stamping: &Stamping,
    name: &ArchiveName,
    top_folder: &TopFolder,
    path: &Path,
    summary: &mut SummaryWriter,
) -> Result<(Digest, u64), Error> {
    let old = stamping.facts.top_folder();
    let new = match (top_folder, old) {
        (TopFolder::Named(name), _) => name.to_string(),
        (TopFolder::Own, Some(own)) if !holds_version(own, stamping.rewriter.subject.own) => {
            own.to_owned()
        }
        _ => name.stem(),
    };
    let top = Renaming { old, new };
    let top_path = top.rename("");
    let description_path = format!("{}/{DESCRIPTION_FILE}", top.new);

    let mut draft = Draft::of(stamping.container, stamping.facts);
    draft.rewrite(&stamping.rewriter);
    if name.format == ArchiveFormat::Zip {
        copy_hard_links(&mut draft, stamping);
    }
    draft.rename(|member| Some(top.rename(member)));
    // An archive that is stamped again has both of these already.
    draft.remove(|member| member == top_path || member == description_path);
    draft.add(Member::folder(top.new.clone()), write::Contents::None);
    draft.add_bytes(
        description_path.clone(),
        describe(stamping, name).into_bytes(),
    );
    let is_added = |member: &str| member == top.new || member == description_path;
    draft.move_to_end(|member| !is_added(member));

    let packer = Packer::create(path, name.format, stamping.stamp.night.midnight_utc())?;
    write::write(draft, packer, &mut |name, member, sha256| {
        if is_added(name) {
            return Ok(());
        }
        summary.add_member(name, member, sha256)
    })
}

fn holds_version(folder: &str, version: &Version) -> bool {
    let numbers = Version::new(version.release()).to_string();
    folder.contains(&format!("-{numbers}"))
        || folder.contains(&format!("!{numbers}"))
        || (numbers.contains('.') && folder.contains(&numbers))
}

/// A zip file cannot hold a hard link, so it gets a copy of the target.
fn copy_hard_links<'a>(draft: &mut Draft<'a, Error>, stamping: &Stamping<'a>) {
    let facts = stamping.facts;
    let files = LazyCell::new(|| {
        let files = facts.members().filter(|it| it.kind == Kind::File);
        HashMap::<&str, u64>::from_iter(files.map(|it| (it.name.as_str(), it.size)))
    });
    draft.replace(|link| {
        let Kind::HardLink(target) = &link.kind else {
            return None;
        };
        let member = Member {
            kind: Kind::File,
            size: files.get(target.as_str()).copied().unwrap_or(0),
            ..link.clone()
        };
        let copy = CopyOfMember {
            container: stamping.container,
            name: target.clone(),
        };
        Some((member, write::Contents::File(Box::new(copy))))
    });
}

struct CopyOfMember<'a> {
    container: &'a Container,
    name: String,
}

impl NewFile for CopyOfMember<'_> {
    fn pack(&self, member: &Member, packer: &mut Packer) -> io::Result<Digest> {
        let copy = copy_member(self.container, &self.name).map_err(io::Error::other)?;
        packer.add_and_hash(member, copy)
    }
}

/// The folder that holds all members, before and after packaging.
struct Renaming<'a> {
    old: Option<&'a str>,
    new: String,
}

impl Renaming<'_> {
    /// Returns the path of `member` under the new top folder, with `/` as its separator.
    fn rename(&self, member: &str) -> String {
        let inside = self.old.and_then(|old| member.strip_prefix(old));
        let inside = inside.unwrap_or(member).replace('\\', "/");
        format!("{}/{}", self.new, inside.trim_matches('/'))
    }
}

/// Refuses an archive that has something of the user's own where `nightly.json` is going to be.
pub(crate) fn check_description(facts: &Facts) -> Result<(), Error> {
    let top = Renaming {
        old: facts.top_folder(),
        new: String::new(),
    };
    for entry in &facts.entries {
        let renamed = top.rename(&entry.member.name);
        let path = canonical(&renamed);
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
fn describe(stamping: &Stamping, name: &ArchiveName) -> String {
    let mut description = serde_json::json!({
        "name": name.name,
        "version": name.version,
        "date": stamping.stamp.night,
        "commit": stamping.stamp.commit,
        "platform": stamping.platform,
        "variant": stamping.variant,
        "tag": name.tag,
    });
    if let Some(nightly) = stamping.nightly {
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
