//! Lists a folder, or a single file, as the members of a package.

use std::fs::Metadata;
use std::io;
use std::path::{MAIN_SEPARATOR, Path};

use walkdir::{DirEntry, WalkDir};

use super::error::{Error, LimitCheck};
use super::index::{IndexedMember, Location};
use super::member::{Filter, Kind, Member};

/// Lists the members of `root`, sorted by name within each folder. Symlinks inside a folder are not followed.
pub(super) fn index(root: &Path, filter: Option<&Filter>) -> Result<Vec<IndexedMember>, Error> {
    let is_folder = root.is_dir();
    let base = match root.parent() {
        Some(parent) if !is_folder => parent,
        _ => root,
    };
    let mut limits = LimitCheck::new(root);
    let mut index = Vec::new();
    let mut walk = WalkDir::new(root)
        .min_depth(is_folder.into())
        .follow_links(!is_folder)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(|error| Error::unreadable(root, error))?;
        let metadata = entry
            .metadata()
            .map_err(|error| Error::unreadable(root, error))?;
        let indexed =
            describe(entry, &metadata, base).map_err(|error| Error::unreadable(root, error))?;
        if filter.is_none_or(|filter| filter(&indexed.member)) {
            limits.add(&indexed.member)?;
            index.push(indexed);
        } else if indexed.member.kind == Kind::Folder {
            walk.skip_current_dir();
        }
    }
    Ok(index)
}

/// Describes `entry` as a member, with its name relative to `base`.
fn describe(entry: DirEntry, metadata: &Metadata, base: &Path) -> io::Result<IndexedMember> {
    let path = entry.path();
    let mut member = Member {
        name: to_text(path.strip_prefix(base).unwrap_or(path))?,
        kind: kind_of(path, metadata)?,
        mode: mode_of(metadata),
        size: 0,
    };
    let mut location = Location::Empty;
    if member.kind == Kind::File {
        member.size = metadata.len();
        location = Location::File(entry.into_path());
    }
    Ok(IndexedMember { member, location })
}

fn kind_of(path: &Path, metadata: &Metadata) -> io::Result<Kind> {
    Ok(if metadata.is_symlink() {
        Kind::Symlink(to_text(&fs_err::read_link(path)?)?)
    } else if metadata.is_dir() {
        Kind::Folder
    } else if metadata.is_file() {
        Kind::File
    } else {
        Kind::Special
    })
}

/// Returns `path` with `/` as its separator.
fn to_text(path: &Path) -> io::Result<String> {
    let text = path
        .to_str()
        .ok_or_else(|| io::Error::other(format!("the name `{}` is not UTF-8", path.display())))?;
    Ok(text.replace(MAIN_SEPARATOR, "/"))
}

/// Returns a file's Unix permission bits, such as `0o644`.
#[cfg(unix)]
pub(crate) fn mode_of(metadata: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o777
}

/// Returns the usual Unix permission bits for a file or folder, because this system has none.
#[cfg(not(unix))]
pub(crate) fn mode_of(metadata: &Metadata) -> u32 {
    if metadata.is_dir() { 0o755 } else { 0o644 }
}
