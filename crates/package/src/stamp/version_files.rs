//! The version inside a package's members: rewriting it where the recipe says, and finding it elsewhere.

use std::collections::HashMap;
use std::io::{self, Read};

use aho_corasick::{AhoCorasick, MatchKind};
use nightwheel_core::{Digest, Version};

use super::VersionFile;
use super::error::Error;
use super::members::{DESCRIPTION_FILE, is_written_by_stamping};
use crate::archive::{Container, Kind, Member, base_name};
use crate::facts::Facts;

/// The largest member that is taken for a version file.
const MAX_BYTES: u64 = 16 << 20;

/// Replaces a package's own version by its stamped one, in the members that `[[version_file]]` names.
#[derive(Clone, Copy)]
pub(super) struct VersionFiles<'a> {
    pub(super) files: &'a [VersionFile],
    pub(super) own: &'a Version,
    pub(super) stamped: &'a Version,
    /// Whether every text member counts. Only a version with a date is distinct enough for that.
    pub(super) in_any_text: bool,
}

impl VersionFiles<'_> {
    /// Installing moves a file, so a member is known by the last part of its path.
    fn named_like<'s>(&'s self, member: &'s Member) -> impl Iterator<Item = &'s VersionFile> {
        self.files.iter().filter(move |file| {
            member.kind == Kind::File
                && member.size <= MAX_BYTES
                && base_name(&member.name) == base_name(file.path.as_str())
        })
    }

    pub(super) fn may_include(&self, member: &Member) -> bool {
        (self.in_any_text && member.kind == Kind::File && member.size <= MAX_BYTES)
            || self.named_like(member).next().is_some()
    }

    /// Reads a member, and returns it with the stamped version. One that holds another version than
    /// the package's own stays as it is, because it is some other file of the same name.
    pub(super) fn rewrite(&self, member: &Member, content: &mut dyn Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        content.take(MAX_BYTES).read_to_end(&mut bytes)?;
        if self.in_any_text && !bytes.contains(&0) {
            let spellings = |version: &Version| {
                [
                    version.to_string(),
                    version.clone().without_local().to_string(),
                ]
            };
            let finder = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(spellings(self.own));
            bytes = finder
                .map_err(io::Error::other)?
                .replace_all_bytes(&bytes, &spellings(self.stamped));
        }
        for file in self.named_like(member) {
            if self.own != self.stamped
                && file.version_in(&bytes).as_ref() == Some(self.own)
                && let Some(rewritten) = file.with_version(&bytes, self.stamped)
            {
                bytes = rewritten;
            }
        }
        Ok(bytes)
    }

    /// Returns the digest that each version file would have if it held the version 0, by its name.
    pub(super) fn unversioned_digests(
        &self,
        container: &Container,
        facts: &Facts,
    ) -> Result<HashMap<String, Digest>, Error> {
        if !facts
            .members()
            .any(|it| self.named_like(it).next().is_some())
        {
            return Ok(HashMap::new());
        }
        let members = container.scan(|member, content| {
            if self.named_like(member).next().is_none() {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            content.reader.take(MAX_BYTES).read_to_end(&mut bytes)?;
            for file in self.named_like(member) {
                bytes = file
                    .with_version(&bytes, &Version::new([0]))
                    .unwrap_or(bytes);
            }
            Ok(Some(Digest::of(bytes)))
        })?;
        let digests = members.into_iter();
        Ok(digests
            .filter_map(|(member, digest)| Some((member.name, digest?)))
            .collect())
    }

    /// Returns a member whose name or contents would still hold the date of the package's own
    /// version after stamping. `is_stamped` is given each path below the top folder, and says if stamping sees to that member.
    pub(super) fn member_with_old_date(
        &self,
        container: &Container,
        is_stamped: impl Fn(&str) -> bool + Sync,
    ) -> Result<Option<String>, Error> {
        let Some(old) = self
            .own
            .dev()
            .filter(|old| Some(*old) != self.stamped.dev())
        else {
            return Ok(None);
        };
        // These are Python's and Cargo's spellings. A Windows resource has the text in UTF-16.
        let texts = [format!("dev{old}"), format!("dev.{old}")];
        let wide = |text: &String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let patterns = texts
            .iter()
            .map(wide)
            .chain(texts.clone().map(String::into_bytes));
        let finder =
            AhoCorasick::new(patterns.collect::<Vec<Vec<u8>>>()).map_err(io::Error::other)?;

        let members = container.scan(|member, content| {
            // Stamping renames the top folders that hold the version, and writes the description anew.
            let below_top = member.name.split_once('/').map_or("", |(_, rest)| rest);
            if is_written_by_stamping(&member.name)
                || below_top == DESCRIPTION_FILE
                || is_stamped(below_top)
            {
                Ok(false)
            } else if finder.is_match(below_top) {
                Ok(true)
            } else if self.may_include(member) {
                Ok(finder.is_match(&self.rewrite(member, content.reader)?))
            } else {
                let first = finder.stream_find_iter(content.reader).next();
                Ok(first.transpose()?.is_some())
            }
        })?;
        let found = members.into_iter().find(|(_, has_date)| *has_date);
        Ok(found.map(|(member, _)| member.name))
    }
}
