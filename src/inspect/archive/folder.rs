//! A folder, or a single file, as a list of members.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::{Error, Filter, Kind, Member, Place, Tally, unreadable};

pub(super) fn index(root: &Path, filter: Option<&Filter>) -> Result<Vec<(Member, Place)>, Error> {
    let mut tally = Tally::new(root);
    let mut index = Vec::new();
    let is_folder = root.is_dir();
    let mut walk = walkdir::WalkDir::new(root)
        .min_depth(is_folder.into())
        .follow_links(!is_folder)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(|error| unreadable(root, error))?;
        let base = if is_folder {
            root
        } else {
            root.parent().unwrap_or(root)
        };
        let name = text(entry.path().strip_prefix(base).unwrap_or(entry.path()))
            .map_err(|error| unreadable(root, error))?;
        let metadata = entry.metadata().map_err(|error| unreadable(root, error))?;
        let kind = if metadata.is_symlink() {
            Kind::Symlink(
                fs_err::read_link(entry.path())
                    .and_then(|target| text(&target))
                    .map_err(|error| unreadable(root, error))?,
            )
        } else if metadata.is_dir() {
            Kind::Folder
        } else if metadata.is_file() {
            Kind::File
        } else {
            Kind::Special
        };
        let (size, place) = if kind == Kind::File {
            (metadata.len(), Place::File(entry.into_path()))
        } else {
            (0, Place::Nowhere)
        };
        let member = Member {
            name,
            kind,
            mode: mode_of(&metadata),
            size,
        };
        if filter.is_some_and(|filter| !filter(&member)) {
            if member.kind == Kind::Folder {
                walk.skip_current_dir();
            }
            continue;
        }
        tally.add(&member)?;
        index.push((member, place));
    }
    Ok(index)
}

fn text(path: &Path) -> io::Result<String> {
    let text = path
        .to_str()
        .ok_or_else(|| io::Error::other(format!("the name `{}` is not UTF-8", path.display())))?;
    Ok(text.replace(std::path::MAIN_SEPARATOR, "/"))
}

pub(super) fn open(path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
    let mut file = fs_err::File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(Box::new(file))
}

#[cfg(unix)]
pub fn mode_of(metadata: &std::fs::Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o777
}

#[cfg(not(unix))]
pub fn mode_of(metadata: &std::fs::Metadata) -> u32 {
    if metadata.is_dir() { 0o755 } else { 0o644 }
}
