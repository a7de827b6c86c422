//! Unpacks a package without writing outside the target folder.

use std::io;
use std::path::Path;

use super::{Container, Error, Kind, Member, escapes, unreadable};

/// Unpacks `container` into the folder `target`, which should be new.
pub fn extract(container: &Container, target: &Path) -> Result<(), Error> {
    let failed = |error: io::Error| unreadable(container.path(), error);
    fs_err::create_dir_all(target).map_err(failed)?;
    // Symlinks come last, so that nothing is written through one.
    let mut links: Vec<(String, String)> = Vec::new();
    let escape = |member: &str| Error::Escapes {
        path: container.path().to_owned(),
        member: member.to_owned(),
    };
    container.for_each(|member, content| {
        if escapes(&member.name) || matches!(&member.kind, Kind::HardLink(to) if escapes(to)) {
            return Err(escape(&member.name));
        }
        if let Kind::Symlink(to) = &member.kind {
            links.push((member.name.clone(), to.clone()));
            return Ok(());
        }
        write(member, content.reader, target).map_err(failed)
    })?;
    for (name, to) in &links {
        let path = target.join(name);
        if path
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != target)
            .any(Path::is_symlink)
        {
            return Err(escape(name));
        }
        if path.is_symlink() {
            fs_err::remove_file(&path).map_err(failed)?;
        }
        fs_err::create_dir_all(path.parent().unwrap_or(target))
            .and_then(|()| symlink(to, &path))
            .map_err(failed)?;
    }
    Ok(())
}

fn write(member: &Member, content: &mut dyn io::Read, root: &Path) -> io::Result<()> {
    let path = root.join(&member.name);
    fs_err::create_dir_all(path.parent().unwrap_or(root))?;
    match &member.kind {
        Kind::Folder => fs_err::create_dir_all(&path),
        // `tar` writes a path that it was given twice as a link to itself.
        Kind::HardLink(to) if *to == member.name => Ok(()),
        Kind::HardLink(to) => fs_err::copy(root.join(to), &path).map(drop),
        Kind::File => {
            let mut file = io::BufWriter::with_capacity(1 << 18, fs_err::File::create(&path)?);
            io::copy(content, &mut file)?;
            io::Write::flush(&mut file)?;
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

#[cfg(unix)]
pub fn symlink(target: &str, link: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}

/// Windows lets few users make symlinks, so a copy stands in.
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
