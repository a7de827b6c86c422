//! Puts the published version into a package's members as they are written.

use std::collections::HashMap;
use std::io::{self, Read};

use nightwheel_core::{Digest, Version};

use super::file::VersionFile;
use super::release::Release;
use super::subject::{self, Subject, is_small_file, is_vendored};
use crate::archive::{Member, base_name};
use crate::stamp::error::Error;
use crate::write::Rewrite;

pub(crate) struct Rewriter<'a> {
    pub(crate) subject: Subject<'a>,
    /// The files that the user has named.
    pub(crate) files: &'a [VersionFile],
    pub(crate) stamped: &'a Version,
    /// The version that the build was told, if that is not the stamped one.
    pub(crate) told: Option<&'a Version>,
    /// Set if the package is written as a release.
    pub(crate) release: Option<&'a Release>,
}

impl Rewrite<Error> for Rewriter<'_> {
    fn applies_to(&self, member: &Member) -> bool {
        let is_planned = self.release.is_some_and(|it| it.may_change(member));
        is_small_file(member) && (is_planned || self.named_like(member).next().is_some())
    }

    fn apply(&self, member: &Member, content: &mut dyn Read) -> Result<Vec<u8>, Error> {
        Ok(self.read(member, content)?)
    }
}

impl Rewriter<'_> {
    /// Installing moves a file, so a member is known by the last part of its path.
    fn named_like<'s>(&'s self, member: &'s Member) -> impl Iterator<Item = &'s VersionFile> {
        let name = base_name(&member.name);
        (self.files.iter()).filter(move |file| name == base_name(file.path.as_str()))
    }

    /// Whether the member is `file`, or a copy of it. One that holds another version than the package's own is
    /// some other file of the same name.
    fn stands_for(&self, file: &VersionFile, member: &Member, bytes: &[u8]) -> bool {
        let path = self.subject.path_of(member);
        if self.named_like(member).any(|it| it.is_at(path)) {
            return file.is_at(path);
        }
        let mut versions = self.told.into_iter().chain([self.subject.own]);
        (!is_vendored(path) || is_vendored(file.path.as_str()))
            && versions.any(|it| file.holds(bytes, it))
    }

    /// Reads a member, and returns it with the stamped version.
    pub(super) fn read(&self, member: &Member, content: &mut dyn Read) -> io::Result<Vec<u8>> {
        Ok(self.rewrite(member, subject::read(content)?))
    }

    pub(super) fn rewrite(&self, member: &Member, mut bytes: Vec<u8>) -> Vec<u8> {
        if let Some(release) = self.release {
            bytes = release.rewrite(member, bytes);
        }
        for file in self.named_like(member) {
            if self.stands_for(file, member, &bytes) {
                bytes = file.with_version(&bytes, self.stamped).unwrap_or(bytes);
            }
        }
        bytes
    }

    /// Returns the paths of the named files in which this package has a version to rewrite.
    pub(crate) fn files_found(&self) -> Result<Vec<String>, Error> {
        let mut found = Vec::new();
        self.each_named(|member, bytes| {
            let files = self.named_like(member).filter(|file| {
                self.stands_for(file, member, &bytes)
                    && file.with_version(&bytes, self.stamped).is_some()
            });
            found.extend(files.map(|file| file.path.to_string()));
        })?;
        Ok(found)
    }

    /// Returns the digest that each version file would have if it held the version 0, by its name.
    pub(crate) fn unversioned_digests(&self) -> Result<HashMap<String, Digest>, Error> {
        let mut digests = HashMap::new();
        self.each_named(|member, mut bytes| {
            for file in self.named_like(member) {
                let unversioned = file.with_version(&bytes, &Version::new([0]));
                bytes = unversioned.unwrap_or(bytes);
            }
            digests.insert(member.name.clone(), Digest::of(bytes));
        })?;
        Ok(digests)
    }

    fn each_named(&self, visit: impl FnMut(&Member, Vec<u8>)) -> Result<(), Error> {
        let is_named = |member: &Member| self.named_like(member).next().is_some();
        self.subject.read_each(is_named, visit)
    }
}
