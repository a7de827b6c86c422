//! Audits a file that is to be stamped, and works out its name, platform and variant.

use nightwheel_core::{
    ArchiveFormat, ArchiveName, FileName, NameParts, Needs, Platform, PlatformTag, SdistName,
    Variant, Version, WheelName, variant_of,
};

use super::error::Error;
use super::gate;
use super::input::Input;
use super::kinds::{sdist, sdk};
use super::settings::Stamp;
use crate::archive::{Format, Kind};
use crate::audit::{self, Code, Expected, TagInName};
use crate::binary::Depth;
use crate::bundle::Reworked;
use crate::facts::{Contents, Facts};
use crate::summary::SummaryWriter;

/// What the audit has found out about a file that may be published.
pub(super) struct Verdict {
    /// It has the stamped version, and the tags that the gate chose.
    pub(super) name: FileName,
    /// The version that the members hold.
    pub(super) own_version: Version,
    pub(super) platform: Platform,
    pub(super) variant: Option<Variant>,
    pub(super) warnings: Vec<String>,
    pub(super) needs: Needs,
    pub(super) has_bad_record: bool,
    /// The part of the summary that describes the binaries.
    pub(super) binaries: Option<Vec<u8>>,
}

impl Verdict {
    /// Judges a wheel or an archive. What only the audit needs is then dropped from `facts`.
    pub(super) fn on_build(facts: &mut Facts, input: Input, stamp: &Stamp) -> Result<Self, Error> {
        if let Input::Archive(_) = input {
            sdk::check_description(facts)?;
        }
        let report = audit::judge(facts, &stamp.expected, input.tag_in_name());
        let passed = gate::pass(&report, &stamp.expected.require, input.tag_in_name())?;
        let (name, own_version) = if let Input::Archive(own) = input {
            let name = ArchiveName {
                name: own.name,
                version: stamp.version_for(&own.version),
                build: None,
                tag: passed.tags[0].clone(),
                format: own
                    .format
                    .unwrap_or(ArchiveFormat::usual_for(passed.platform)),
            };
            (NameParts::Archive(name), own.version)
        } else {
            let own: WheelName = facts.file_name.parse()?;
            let name = WheelName {
                version: stamp.version_for(&own.version),
                platforms: passed.tags,
                ..own
            };
            (NameParts::Wheel(name), own.version)
        };
        Ok(Self {
            name: name.into(),
            own_version,
            platform: passed.platform,
            variant: stamp.expected.variant.clone(),
            warnings: passed.warnings.iter().map(ToString::to_string).collect(),
            has_bad_record: report
                .findings
                .iter()
                .any(|it| it.code == Code::RecordMismatch),
            needs: report.needs,
            binaries: Some(take_binaries(facts)?),
        })
    }

    /// A source distribution serves every platform and variant, and its binaries are only data.
    pub(super) fn on_sdist(facts: &Facts, stamp: &Stamp) -> Result<Self, Error> {
        let (project, own_version) = sdist::identify(facts)?;
        let for_any_variant = Stamp {
            expected: Expected::default(),
            ..stamp.clone()
        };
        let version = for_any_variant.version_for(&own_version);
        Ok(Self {
            variant: variant_of(&version)?.filter(|_| stamp.keep_version),
            name: NameParts::Sdist(SdistName::new(project, version)).into(),
            own_version,
            platform: Platform::Any,
            warnings: Vec::new(),
            needs: Needs::default(),
            has_bad_record: false,
            binaries: None,
        })
    }
}

/// Returns the summary of the binaries, and drops what only the audit needs: their symbols, and `RECORD`. Each can take a hundred megabytes.
fn take_binaries(facts: &mut Facts) -> std::io::Result<Vec<u8>> {
    let mut summary = SummaryWriter::new()?;
    summary.add_binaries(facts)?;
    for entry in &mut facts.entries {
        if matches!(entry.contents, Contents::Binary(_))
            || entry.member.name.ends_with(".dist-info/RECORD")
        {
            entry.contents = Contents::Other;
        }
    }
    summary.finish()
}

/// Checks that the file is a wheel if it must be, or else an archive or a folder, and that it is not empty.
pub(super) fn check_kind(facts: &Facts, must_be_wheel: bool) -> Result<(), Error> {
    // A folder is not a wheel, even if it is named like one.
    if facts.format == Format::Single || (must_be_wheel && !facts.is_wheel()) {
        return Err(Error::NotAPackage(facts.file_name.clone()));
    }
    if facts.members().all(|member| member.kind == Kind::Folder) {
        return Err(Error::Empty(facts.file_name.clone()));
    }
    Ok(())
}

/// Returns `expected` with the libraries declared that bundling has left outside on purpose.
pub(super) fn allowing_outside(reworked: &Reworked, mut expected: Expected) -> Expected {
    for library in &reworked.outside {
        let patterns = expected.require.external.get_or_insert_default();
        patterns.0.extend(globset::escape(library).parse());
    }
    expected
}

/// Returns the tag that an archive proves, and the warnings about it. Unlike a [`Package`](super::Package), it needs no name or version.
pub fn prove_archive(
    reworked: &Reworked,
    expected: &Expected,
) -> Result<(PlatformTag, Vec<String>), Error> {
    let expected = allowing_outside(reworked, expected.clone());
    let depth = Depth {
        cpu: expected.require.cpu.is_some(),
        exports: false,
    };
    let facts = Facts::gather(&reworked.container, depth)?;
    check_kind(&facts, false)?;
    if let Some(finding) = expected.require.check_size(&facts.file_name, facts.size) {
        return Err(Error::refused(&facts.file_name, vec![finding]));
    }
    let mut passed = gate::pass(
        &audit::judge(&facts, &expected, TagInName::Claimed),
        &expected.require,
        TagInName::Claimed,
    )?;
    let warnings = passed
        .warnings
        .iter()
        .map(ToString::to_string)
        .chain(reworked.warnings.iter().cloned());
    Ok((passed.tags.remove(0), warnings.collect()))
}
