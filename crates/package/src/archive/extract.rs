//! Unpacks a package without writing outside the target folder.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use nightwheel_core::files;

use super::container::Container;
use super::error::Error;
use super::links::Links;
use super::member::{Kind, Member};
use super::path::escapes;
use super::stream::BUFFER_BYTES;

/// Unpacks `container` into the folder `target`, which should be new or empty.
///
/// A hard link becomes a copy, as does a symlink on Windows. A device, pipe or socket is left out.
pub fn extract(container: &Container, target: &Path) -> Result<(), Error> {
    let links = extract_files(container, target)?;
    links
        .create(target)
        .map_err(|error| Error::unreadable(container.path(), error))
}

/// Unpacks all but the symlinks, which it returns.
pub fn extract_files(container: &Container, target: &Path) -> Result<Links, Error> {
    let failed = |error: io::Error| Error::unreadable(container.path(), error);
    let escaping = |member: &str| Error::Escapes {
        path: container.path().to_owned(),
        member: member.to_owned(),
    };
    fs_err::create_dir_all(target).map_err(failed)?;

    let mut links = Links::default();
    let mut names = Names::default();
    container.for_each(|member, content| {
        if escapes(&member.name)
            || matches!(&member.kind, Kind::HardLink(original) if escapes(original))
        {
            return Err(escaping(&member.name));
        }
        names.check(member, target).map_err(failed)?;
        if let Kind::Symlink(link_target) = &member.kind {
            links.add(&member.name, link_target);
        }
        write_member(member, content.reader, target).map_err(failed)
    })?;
    match links.nested() {
        Some(name) => Err(escaping(name)),
        None => Ok(links),
    }
}

/// The names of the files that have been written, by their lower case.
#[derive(Default)]
struct Names(HashMap<String, String>);

impl Names {
    /// Fails if this machine cannot have the member, or would write it over another.
    fn check(&mut self, member: &Member, root: &Path) -> io::Result<()> {
        let name = &member.name;
        files::check_name(name)?;
        if member.kind == Kind::File
            && let Some(earlier) = self.0.insert(name.to_lowercase(), name.clone())
            && earlier != *name
            && root.join(name).exists()
        {
            return Err(io::Error::other(format!(
                "`{earlier}` and `{name}` differ only in letter case, which this file system ignores"
            )));
        }
        Ok(())
    }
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
