//! Writes a source distribution under its new version.
//!
//! The format is specified in <https://packaging.python.org/en/latest/specifications/source-distribution-format/>.

use std::io::Read;
use std::path::Path;

use nightwheel_core::{
    ByteSize, Digest, FileKind, FileName, ProjectName, Requirement, SdistName, Version, is_release,
    parse_version,
};

use crate::archive::{Container, Format, Headers, Member};
use crate::audit::{self, Code, Expected, TagInName};
use crate::facts::Facts;
use crate::stamp::build_info;
use crate::stamp::error::Error;
use crate::stamp::project_files::{self, NewPin, ProjectFile, Repin};
use crate::stamp::settings::Stamping;
use crate::stamp::siblings::{Dependent, Siblings};
use crate::write::{self, Draft, Packer, Rewrite};

/// The largest file of a project's settings that is read. Parsing TOML can take two hundred times its size in memory.
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// A `PKG-INFO` holds the project's whole description.
const MAX_PKG_INFO_BYTES: u64 = 16 << 20;
/// The findings that concern a source distribution. Its binaries are only data.
const FATAL: [Code; 4] = [
    Code::PathEscapes,
    Code::DuplicateMember,
    Code::SpecialFile,
    Code::EscapingSymlink,
];

/// Checks that a source distribution unpacks safely, and returns the project and the version that its `PKG-INFO` states.
pub(crate) fn identify(facts: &Facts) -> Result<(ProjectName, Version), Error> {
    let mut findings = audit::judge(facts, &Expected::default(), TagInName::Claimed).findings;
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
pub(crate) fn is_stamped(path: &str) -> bool {
    path == "PKG-INFO" || ProjectFile::at(path).is_some()
}

pub(crate) fn metadata_of(facts: &Facts) -> Headers {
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
                .take(member.size.min(MAX_PKG_INFO_BYTES))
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
    if file("pyproject.toml").len() as u64 > MAX_SETTINGS_BYTES {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        return Err(unreadable(
            &name,
            "pyproject.toml",
            &too_long(MAX_SETTINGS_BYTES),
        ));
    }
    Ok([
        Headers::parse(file("PKG-INFO")).all("Requires-Dist"),
        project_files::build_requirements(file("pyproject.toml")),
    ]
    .concat())
}

/// Writes the source distribution to `path`. Returns its digest and size, and its new `PKG-INFO`.
pub(crate) fn write(
    stamping: &Stamping,
    name: &SdistName,
    siblings: &Siblings,
    path: &Path,
) -> Result<((Digest, u64), Headers), Error> {
    let mut metadata = metadata_of(stamping.facts);
    let is_unchanged = stamping.stamp.keep_version
        && stamping.container.format().as_archive_format() == Some(name.format);
    if is_unchanged {
        fs_err::copy(stamping.container.path(), path)?;
        return Ok((Digest::of_file(path)?, metadata));
    }
    let dependent = Dependent {
        platform: stamping.platform,
        variant: stamping.variant,
    };
    let repin = |field: &str| siblings.rewrite(&Requirement::parse(field).ok()?, dependent);
    let built = metadata.all("Requires-Dist");
    // The line in `setup.py` is written anew, so it must repeat the pin on a nightly that is not released too.
    let kept = |field: &String| {
        let is_nightly = !is_release(Requirement::parse(field).ok()?.exact()?);
        (is_nightly && stamping.nightly.is_some()).then(|| field.clone())
    };
    let changed = built.iter().filter_map(|it| repin(it).or_else(|| kept(it)));
    let pins = Vec::from_iter(changed.filter_map(|field| NewPin::of(&field)));
    let fields = Vec::from_iter(
        built
            .into_iter()
            .map(|field| repin(&field).unwrap_or(field)),
    );
    metadata.set("Requires-Dist", &fields);
    metadata.set("Version", &[name.version.to_string()]);
    if stamping.nightly.is_some() {
        build_info::complete_description(&mut metadata);
    }

    let top = stamping.facts.top_folder().unwrap_or_default();
    let stamper = Stamper {
        stamping,
        top,
        version: &name.version,
        metadata: &metadata,
        repin: &repin,
        pins: &pins,
    };
    let mut draft = Draft::of(stamping.container, stamping.facts);
    draft.rewrite(&stamper);
    let stem = name.stem();
    draft.rename(|member| {
        Some(format!(
            "{stem}{}",
            member.strip_prefix(top).unwrap_or_default()
        ))
    });
    let packer = Packer::create(path, name.format, stamping.stamp.night.midnight_utc())?;
    let written = write::write(draft, packer, &mut |_, _, _| Ok(()))?;
    Ok((written, metadata))
}

/// Writes the new version and pins into `PKG-INFO`, the project's settings, and the recipe's version files.
struct Stamper<'a> {
    stamping: &'a Stamping<'a>,
    top: &'a str,
    version: &'a Version,
    metadata: &'a Headers,
    repin: Repin<'a>,
    pins: &'a [NewPin],
}

impl Stamper<'_> {
    fn below_top<'m>(&self, member: &'m Member) -> &'m str {
        let inside = member.name.strip_prefix(self.top).unwrap_or_default();
        inside.trim_start_matches('/')
    }

    fn project_file(&self, member: &Member) -> Option<ProjectFile> {
        ProjectFile::at(self.below_top(member))
    }
}

impl Rewrite<Error> for Stamper<'_> {
    fn applies_to(&self, member: &Member) -> bool {
        self.below_top(member) == "PKG-INFO"
            || self.project_file(member).is_some()
            || self.stamping.rewriter.applies_to(member)
    }

    fn apply(&self, member: &Member, content: &mut dyn Read) -> Result<Vec<u8>, Error> {
        if self.below_top(member) == "PKG-INFO" {
            return Ok(self.metadata.to_bytes());
        }
        let Some(file) = self.project_file(member) else {
            return self.stamping.rewriter.apply(member, content);
        };
        let refusal = |why: String| unreadable(&self.stamping.facts.file_name, &member.name, &why);
        let limit = match file {
            ProjectFile::EggInfo => MAX_PKG_INFO_BYTES,
            _ => MAX_SETTINGS_BYTES,
        };
        if member.size > limit {
            return Err(refusal(too_long(limit)));
        }
        let bytes = self.stamping.rewriter.apply(member, content)?;
        file.with_version(bytes, self.version, self.repin, self.pins)
            .map_err(refusal)
    }
}

fn too_long(limit: u64) -> String {
    format!("it is past the limit of {}", ByteSize(limit))
}

fn unreadable(file: &str, member: &str, why: &str) -> Error {
    let finding = audit::Finding {
        fix: "correct it in the source",
        ..audit::Finding::new(
            Code::BadMetadata,
            format!("`{member}` cannot be read: {why}"),
        )
    };
    Error::refused(file, vec![finding])
}
