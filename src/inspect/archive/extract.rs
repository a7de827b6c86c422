//! Unpacks a package without writing outside the target folder.

use std::io::{self, Write};
use std::path::Path;

use super::container::Container;
use super::error::Error;
use super::member::{Kind, Member};
use super::path::escapes;
use super::stream::BUFFER_BYTES;

/// A symlink that is made once all files are written.
struct PendingLink {
    name: String,
    target: String,
}

/// Unpacks `container` into the folder `target`, which should be new or empty.
///
/// A hard link becomes a copy, and a device, pipe or socket is left out.
pub fn extract(container: &Container, target: &Path) -> Result<(), Error> {
    let failed = |error: io::Error| Error::unreadable(container.path(), error);
    let escaping = |member: &str| Error::Escapes {
        path: container.path().to_owned(),
        member: member.to_owned(),
    };
    fs_err::create_dir_all(target).map_err(failed)?;
    // Symlinks are made last, so that no file is written through one.
    let mut links = Vec::new();
    container.for_each(|member, content| match &member.kind {
        _ if escapes(&member.name) => Err(escaping(&member.name)),
        Kind::HardLink(original) if escapes(original) => Err(escaping(&member.name)),
        Kind::Symlink(link_target) => {
            links.push(PendingLink {
                name: member.name.clone(),
                target: link_target.clone(),
            });
            Ok(())
        }
        _ => write_member(member, content.reader, target).map_err(failed),
    })?;
    for link in &links {
        let path = target.join(&link.name);
        if is_below_symlink(&path, target) {
            return Err(escaping(&link.name));
        }
        replace_symlink(&link.target, &path, target).map_err(failed)?;
    }
    Ok(())
}

/// Whether any folder between `root` and `path` is a symlink.
fn is_below_symlink(path: &Path, root: &Path) -> bool {
    path.ancestors()
        .skip(1)
        .take_while(|folder| *folder != root)
        .any(Path::is_symlink)
}

fn replace_symlink(target: &str, link: &Path, root: &Path) -> io::Result<()> {
    if link.is_symlink() {
        fs_err::remove_file(link)?;
    }
    fs_err::create_dir_all(link.parent().unwrap_or(root))?;
    symlink(target, link)
}

fn write_member(member: &Member, content: &mut dyn io::Read, root: &Path) -> io::Result<()> {
    let path = root.join(&member.name);
    fs_err::create_dir_all(path.parent().unwrap_or(root))?;
    match &member.kind {
        Kind::Folder => fs_err::create_dir_all(&path),
        // When `tar` is given a path twice, it stores the second as a hard link to itself.
        Kind::HardLink(original) if *original == member.name => Ok(()),
        Kind::HardLink(original) => fs_err::copy(root.join(original), &path).map(drop),
        Kind::File => {
            let mut file = io::BufWriter::with_capacity(BUFFER_BYTES, fs_err::File::create(&path)?);
            io::copy(content, &mut file)?;
            file.flush()?;
            #[cfg(unix)]
            fs_err::set_permissions(
                &path,
                std::os::unix::fs::PermissionsExt::from_mode(member.mode | 0o600),
            )?;
            Ok(())
        }
        Kind::Symlink(_) | Kind::Special => Ok(()),
    }
}

/// Makes `link` a symlink to `target`.
#[cfg(unix)]
pub fn symlink(target: &str, link: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}

/// Makes `link` a symlink to `target`. Windows lets few users do that, so a file is copied if it fails.
#[cfg(windows)]
pub fn symlink(target: &str, link: &Path) -> io::Result<()> {
    let target = target.replace('/', "\\");
    let real = link.with_file_name(&target);
    if real.is_dir() {
        return fs_err::os::windows::fs::symlink_dir(target, link);
    }
    fs_err::os::windows::fs::symlink_file(target, link)
        .or_else(|_| fs_err::copy(real, link).map(drop))
}
