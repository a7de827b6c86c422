//! The package whose versions are looked at, and how its members are read.

use std::io::{self, Read};

use nightwheel_core::{FileKind, ProjectName, Version};

use crate::archive::{self, Container, Format, Kind, Member};
use crate::facts::Facts;
use crate::stamp::error::Error;

/// The largest member in which a version is rewritten.
const MAX_BYTES: u64 = 16 << 20;

/// The folders in which projects keep copies of other people's code.
const VENDOR_FOLDERS: [&str; 11] = [
    "3rdparty",
    "bundled",
    "deps",
    "extern",
    "external",
    "externallibs",
    "externals",
    "subprojects",
    "thirdparty",
    "vendor",
    "vendored",
];

#[derive(Clone)]
pub(crate) struct Subject<'a> {
    pub(crate) container: &'a Container,
    pub(crate) facts: &'a Facts,
    pub(crate) kind: FileKind,
    pub(crate) project: ProjectName,
    /// The folder that holds all members, if there is one.
    pub(crate) top: Option<&'a str>,
    /// The version that it has now, which is a nightly one if it has been published.
    pub(crate) own: &'a Version,
    /// The version before any stamping.
    pub(crate) original: &'a Version,
}

impl Subject<'_> {
    /// Returns the member's path as users know it: below the top folder, or in `site-packages`.
    pub(super) fn path_of<'m>(&self, member: &'m Member) -> &'m str {
        let Some((first, rest)) = member.name.split_once('/') else {
            return &member.name;
        };
        if self.kind != FileKind::Wheel {
            return if self.top == Some(first) {
                rest
            } else {
                &member.name
            };
        }
        let in_site = rest.strip_prefix("purelib/");
        let in_site = in_site.or(rest.strip_prefix("platlib/"));
        let is_data = first.rsplit('.').next() == Some("data");
        in_site.filter(|_| is_data).unwrap_or(&member.name)
    }

    /// Visits the regular files that are wanted and small enough. Of a zip file, no others are read.
    pub(super) fn read_each(
        &self,
        is_wanted: impl Fn(&Member) -> bool,
        mut visit: impl FnMut(&Member, Vec<u8>),
    ) -> Result<(), Error> {
        let is_wanted = |member: &Member| is_small_file(member) && is_wanted(member);
        let members = self.facts.members().enumerate();
        let (positions, members): (Vec<_>, Vec<_>) =
            members.filter(|(_, it)| is_wanted(it)).unzip();
        if members.is_empty() {
            return Ok(());
        }
        if self.container.format() != Format::Zip {
            return self.container.for_each(|member, content| {
                if is_wanted(member) {
                    visit(member, read(content.reader)?);
                }
                Ok(())
            });
        }
        let mut members = members.into_iter();
        archive::each_zip_file(self.container.path(), &positions, |mut file| {
            if let Some(member) = members.next() {
                visit(member, read(&mut file)?);
            }
            Ok(())
        })
    }
}

pub(super) fn is_small_file(member: &Member) -> bool {
    member.kind == Kind::File && member.size <= MAX_BYTES
}

pub(super) fn read(content: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether the path leads through a folder such as `_vendor` or `third_party`.
pub(super) fn is_vendored(path: &str) -> bool {
    let mut folders = archive::parent(path).split('/');
    folders.any(|it| VENDOR_FOLDERS.contains(&it.replace(['_', '-'], "").to_lowercase().as_str()))
}
