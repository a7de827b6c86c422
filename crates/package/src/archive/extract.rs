//! Unpacks a package without writing outside the target folder.
//!
//! Windows lets few users make a symlink, so there a link becomes a copy of what it leads to.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::Path;

use nightwheel_core::files;

use super::container::Container;
use super::error::Error;
use super::member::{Kind, Member};
use super::path::{escapes, resolve};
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

/// The symlinks of a package: each one's target, by its name.
#[derive(Debug, Default)]
pub struct Links(BTreeMap<String, String>);

impl Links {
    pub fn add(&mut self, name: &str, target: &str) {
        self.0.insert(name.to_owned(), target.to_owned());
    }

    /// Returns the name of a link that lies below another link, and so could lead out of the folder.
    pub(super) fn nested(&self) -> Option<&str> {
        let is_below_link = |name: &&String| {
            let mut separators = name.match_indices('/');
            separators.any(|(end, _)| self.0.contains_key(&name[..end]))
        };
        self.0.keys().find(is_below_link).map(String::as_str)
    }

    /// Makes the links below `root`. Call it last, so that no file is written through one.
    pub fn create(&self, root: &Path) -> io::Result<()> {
        if cfg!(windows) {
            return self.create_as_copies(root);
        }
        for (name, target) in &self.0 {
            let path = root.join(name);
            // The file system may ignore letter case, or the name may be spelled in another way.
            if path
                .ancestors()
                .skip(1)
                .take_while(|folder| *folder != root)
                .any(Path::is_symlink)
            {
                return Err(io::Error::other(format!(
                    "the symlink `{name}` is below another"
                )));
            }
            if path.is_symlink() {
                fs_err::remove_file(&path)?;
            }
            fs_err::create_dir_all(path.parent().unwrap_or(root))?;
            symlink(target, &path)?;
        }
        Ok(())
    }

    /// Puts a copy of each link's target in its place. A link is left out if it leads nowhere, out of
    /// `root`, or to a folder above itself.
    pub fn create_as_copies(&self, root: &Path) -> io::Result<()> {
        let mut copies = Vec::new();
        for name in self.0.keys() {
            if let Some(real) = resolve(name, |path| self.0.get(path).map(String::as_str))
                && !Path::new(name).starts_with(&real)
                && root.join(&real).exists()
            {
                copies.push((root.join(real), root.join(name)));
            }
        }
        // Links to files go first, so that the copy of a folder has them too.
        copies.sort_by_key(|(real, _)| real.is_dir());
        // All folders are listed before any is copied, so that links among them cannot multiply.
        let (folders, files): (Vec<_>, Vec<_>) = copies.iter().partition(|(real, _)| real.is_dir());
        for (real, link) in files {
            copy_file(real, link)?;
        }
        let mut in_folders = Vec::new();
        for (real, link) in folders {
            for entry in walkdir::WalkDir::new(real) {
                let path = entry?.into_path();
                if let Ok(rest) = path.strip_prefix(real)
                    && path.is_file()
                {
                    in_folders.push((link.join(rest), path));
                }
            }
        }
        in_folders
            .iter()
            .try_for_each(|(to, from)| copy_file(from, to))
    }
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::create_dir_all(to.parent().unwrap_or(to))?;
    fs_err::copy(from, to).map(drop)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_follow_chains_and_folders_and_leave_out_what_leads_nowhere() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs_err::create_dir(root.join("lib")).unwrap();
        fs_err::write(root.join("lib/z.so.1.2"), "z").unwrap();
        let mut links = Links::default();
        for (name, target) in [
            ("lib/z.so", "z.so.1"),
            ("lib/z.so.1", "z.so.1.2"),
            ("lib64", "lib"),
            ("lib/top", ".."),
            ("gone", "nothing"),
            ("out", "../.."),
            ("loop", "loop"),
        ] {
            links.add(name, target);
        }
        links.create_as_copies(root).unwrap();
        assert_eq!(
            fs_err::read_to_string(root.join("lib64/z.so")).unwrap(),
            "z"
        );
        assert_eq!(
            walkdir::WalkDir::new(root).min_depth(1).into_iter().count(),
            8
        );
    }
}
