//! Describes a file that is published byte for byte, as an import does.

use std::path::Path;

use nightwheel_core::{
    Artifact, Digest, FileKind, FileName, Needs, Platform, PlatformTag, is_worth_summarising,
    variant_of,
};

use super::error::{Error, Warning};
use super::kinds::sdist;
use super::package::requires_python;
use super::{contents, siblings};
use crate::archive::{Container, Format, Headers};
use crate::audit::{self, Code, Expected, Finding, TagInName};
use crate::binary::Depth;
use crate::facts::Facts;
use crate::summary;

pub struct Described {
    pub artifact: Artifact,
    pub summary: Option<Vec<u8>>,
    /// Lists any errors in it.
    pub warning: Option<String>,
}

/// Audits the file at `path`, which is to have the name `name`.
///
/// Someone may depend on these very bytes, so only a file that cannot be read, or is not what its name says, is refused.
pub fn describe_as_is(path: &Path, name: FileName) -> Result<Described, Error> {
    let (sha256, size) = Digest::of_file(path)?;
    let depth = Depth {
        cpu: false,
        exports: is_worth_summarising(size),
    };
    let _turn = summary::wait_for_turn(path);
    let container = Container::open(path)?;
    let mut facts = Facts::gather(&container, depth)?;
    facts.file_name = name.to_string();
    let refusal = |message: &str| {
        Error::refused(
            &facts.file_name,
            vec![Finding::new(Code::BadMetadata, message)],
        )
    };
    let (mut findings, mut needs) = (Vec::new(), Needs::default());
    if name.file_kind() != FileKind::Sdist {
        let report = audit::judge(&facts, &Expected::default(), TagInName::Claimed);
        (findings, needs) = (report.findings, report.needs);
    }
    let metadata = match name.file_kind() {
        _ if facts.format == Format::Single => return Err(Error::NotAPackage(facts.file_name)),
        FileKind::Archive => None,
        FileKind::Wheel => Some(
            facts
                .dist_headers("METADATA")
                .ok_or_else(|| refusal("it has no `METADATA`"))?,
        ),
        FileKind::Sdist if facts.pkg_info().is_none() => {
            return Err(Error::NotAPackage(facts.file_name));
        }
        FileKind::Sdist if sdist::identify(&facts)?.0 != name.project() => {
            return Err(refusal("its `PKG-INFO` names another project"));
        }
        FileKind::Sdist => Some(sdist::metadata_of(&facts)),
    };
    findings.retain(Finding::is_error);
    let warning = (!findings.is_empty()).then(|| {
        Warning::KeptAsItIs {
            file: facts.file_name.clone(),
            findings,
        }
        .to_string()
    });

    let metadata: Option<&Headers> = metadata.as_ref();
    let artifact = Artifact {
        path: path.to_owned(),
        original: name.version().clone(),
        sha256,
        size,
        unnumbered: None,
        contents: Some(contents::digest(&name, &facts, None)?),
        platform: name
            .platform_tags()
            .iter()
            .find_map(PlatformTag::platform)
            .unwrap_or(Platform::Any),
        variant: variant_of(name.version())?,
        commit: None,
        requires_python: metadata.and_then(requires_python),
        pins: metadata
            .map(siblings::exact_requirements)
            .unwrap_or_default(),
        metadata: facts
            .dist_file("METADATA")
            .filter(|_| name.is_wheel())
            .map(<[u8]>::to_vec),
        needs,
        name,
    };
    let summary = depth
        .exports
        .then(|| summary::of(&facts, sha256))
        .transpose()?;
    Ok(Described {
        artifact,
        summary,
        warning,
    })
}

/// Returns the digest of the contents of the published file `name`, whose copy is at `path`.
pub fn contents_of(path: &Path, name: &FileName) -> Result<Digest, Error> {
    let container = Container::open(path)?;
    let facts = Facts::gather(&container, Depth::default())?;
    contents::digest(name, &facts, None)
}
