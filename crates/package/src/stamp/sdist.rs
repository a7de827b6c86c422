//! Writes a source distribution under its new version.
//!
//! The format is specified in <https://packaging.python.org/en/latest/specifications/source-distribution-format/>.

use std::io::{self, Read};
use std::path::Path;

use nightwheel_core::{
    Digest, FileKind, FileName, ProjectName, Requirement, SdistName, Version, parse_version,
};

use super::error::Error;
use super::original::Original;
use super::pins::{Dependent, Siblings};
use super::project_files::{self, NewPin, ProjectFile};
use super::release;
use crate::archive::{Container, Format, Headers, Kind, Member, Packer};
use crate::audit::{self, Code, Expected};
use crate::facts::Facts;

/// The largest file of a project's settings that is read.
const MAX_SETTINGS_BYTES: u64 = 16 << 20;
/// The findings that concern a source distribution. Its binaries are only data.
const FATAL: [Code; 4] = [
    Code::PathEscapes,
    Code::DuplicateMember,
    Code::SpecialFile,
    Code::EscapingSymlink,
];

/// Checks that a source distribution unpacks safely, and returns the project and the version that its `PKG-INFO` states.
pub(super) fn identify(facts: &Facts) -> Result<(ProjectName, Version), Error> {
    let mut findings = audit::judge(facts, &Expected::default()).findings;
    findings.retain(|finding| finding.is_error() && FATAL.contains(&finding.code));
    if !findings.is_empty() {
        return Err(Error::refused(&facts.file_name, findings));
    }
    let metadata = metadata_of(facts);
    let (Some(name), Some(version)) = (metadata.get("Name"), metadata.get("Version")) else {
        let finding = audit::Finding {
            fix: "make it with a build back end, as `python -m build --sdist` does",
            ..audit::Finding::new(
                Code::BadMetadata,
                "it has no top folder with a `PKG-INFO` that states a name and a version",
            )
        };
        return Err(Error::refused(&facts.file_name, vec![finding]));
    };
    Ok((name.parse()?, parse_version(&version)?))
}

/// Whether a file is named like a source distribution, and has a `PKG-INFO` where one does.
pub fn is_sdist(container: &Container) -> Result<bool, Error> {
    let name = container
        .path()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .parse::<FileName>();
    if container.format() == Format::Folder
        || !name.is_ok_and(|name| name.file_kind() == FileKind::Sdist)
    {
        return Ok(false);
    }
    let members = container
        .scan(|member, _| Ok(matches!(member.name.split_once('/'), Some((_, "PKG-INFO")))))?;
    Ok(members.iter().any(|(_, is_pkg_info)| *is_pkg_info))
}

/// Whether stamping writes the version into the member that has this path below the top folder.
pub(super) fn is_stamped(path: &str) -> bool {
    path == "PKG-INFO" || ProjectFile::at(path).is_some()
}

pub(super) fn metadata_of(facts: &Facts) -> Headers {
    Headers::parse(facts.pkg_info().unwrap_or_default())
}

/// Returns what it takes to build and then use the source distribution at `path`.
pub fn requirements(path: &Path) -> Result<Vec<String>, Error> {
    let members = Container::open(path)?.scan(|member, content| {
        let mut bytes = Vec::new();
        if matches!(
            member.name.split_once('/'),
            Some((_, "PKG-INFO" | "pyproject.toml"))
        ) {
            content
                .reader
                .take(MAX_SETTINGS_BYTES)
                .read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    })?;
    let file = |name: &str| {
        let found = members.iter().find(|(member, _)| {
            member
                .name
                .split_once('/')
                .is_some_and(|(_, rest)| rest == name)
        });
        found.map_or(&[][..], |(_, bytes)| bytes)
    };
    Ok([
        Headers::parse(file("PKG-INFO")).all("Requires-Dist"),
        project_files::build_requirements(file("pyproject.toml")),
    ]
    .concat())
}

/// Writes the source distribution to `path`. Returns its digest and size, and its new `PKG-INFO`.
pub(super) fn write(
    original: &Original,
    name: &SdistName,
    siblings: &Siblings,
    path: &Path,
) -> Result<((Digest, u64), Headers), Error> {
    let mut metadata = metadata_of(original.facts);
    let is_unchanged = original.stamp.keep_version
        && original.container.format().as_archive_format() == Some(name.format);
    if is_unchanged {
        fs_err::copy(original.container.path(), path)?;
        return Ok((Digest::of_file(path)?, metadata));
    }
    let dependent = Dependent {
        platform: original.platform,
        variant: original.variant,
    };
    let repin = |field: &str| siblings.rewrite(&Requirement::parse(field).ok()?, dependent);
    let built = metadata.all("Requires-Dist");
    let pins = Vec::from_iter(built.iter().filter_map(|field| NewPin::of(&repin(field)?)));
    let fields = Vec::from_iter(
        built
            .into_iter()
            .map(|field| repin(&field).unwrap_or(field)),
    );
    metadata.set("Requires-Dist", &fields);
    metadata.set("Version", &[name.version.to_string()]);
    if original.nightly.is_some() {
        release::complete_description(&mut metadata);
    }

    let top = original.facts.top_folder().unwrap_or_default();
    let rename = |member: &str| {
        format!(
            "{}{}",
            name.stem(),
            member.strip_prefix(top).unwrap_or_default()
        )
    };
    let mut packer = Packer::create(path, name.format, original.stamp.night.midnight_utc())?;
    original
        .container
        .for_each(|member, content| -> Result<(), Error> {
            let mut renamed = Member {
                name: rename(&member.name),
                ..member.clone()
            };
            if let Kind::HardLink(target) = &member.kind {
                renamed.kind = Kind::HardLink(rename(target));
            }
            let inside = member
                .name
                .strip_prefix(top)
                .unwrap_or_default()
                .trim_start_matches('/');
            let is_small_file = member.kind == Kind::File && member.size <= MAX_SETTINGS_BYTES;
            let bytes = if inside == "PKG-INFO" {
                metadata.to_bytes()
            } else if let Some(file) = ProjectFile::at(inside).filter(|_| is_small_file) {
                let bytes = original.version_files.rewrite(member, content.reader)?;
                file.with_version(bytes, &name.version, &repin, &pins)
                    .map_err(|why| unreadable(original, member, &why))?
            } else if original.version_files.may_include(member) {
                original.version_files.rewrite(member, content.reader)?
            } else {
                return Ok(packer.add(&renamed, content.reader)?);
            };
            renamed.size = bytes.len() as u64;
            Ok(packer.add(&renamed, &mut io::Cursor::new(bytes))?)
        })?;
    Ok((packer.finish()?, metadata))
}

fn unreadable(original: &Original, member: &Member, why: &str) -> Error {
    let finding = audit::Finding {
        fix: "correct it in the source",
        ..audit::Finding::new(
            Code::BadMetadata,
            format!("`{}` cannot be read: {why}", member.name),
        )
    };
    Error::refused(&original.facts.file_name, vec![finding])
}
