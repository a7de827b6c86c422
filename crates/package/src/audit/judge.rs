//! Runs every check on a package, and gathers the results into a report.

use nightwheel_core::{ArchiveName, Needs, Platform, PlatformTag, Variant, WheelName, variant_of};

use super::context::{Audit, Census};
use super::finding::{Code, Finding};
use super::platforms::other::{self, OtherPlatform};
use super::platforms::placement::{self, Placement};
use super::platforms::{linux, macos, windows};
use super::report::Report;
use super::require::Require;
use super::{cpu, cuda, policy, python, sdk, structure, wheel};
use crate::facts::Facts;

/// What a package is meant to be.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    /// The platform of the job that built it. If there is none, the package's own tag or binaries decide.
    pub platform: Option<Platform>,
    /// The variant that it was built as. If there is none, the local part of the version in its name is used.
    pub variant: Option<Variant>,
    /// The limits that it must keep to.
    pub require: Require,
}

/// What a package's file name says about it.
#[derive(Default)]
struct Claims {
    tags: Vec<PlatformTag>,
    variant: Option<Variant>,
}

impl Claims {
    fn of(file_name: &str, wheel: Option<&WheelName>) -> Self {
        if let Some(wheel) = wheel {
            return Self {
                tags: wheel.platforms.clone(),
                variant: variant_of(&wheel.version).unwrap_or_default(),
            };
        }
        // An archive or folder may have any name. It claims something only if it is named as nightwheel would.
        let Some(archive) = ArchiveName::with_any_compression(file_name) else {
            return Self::default();
        };
        Self {
            tags: vec![archive.tag],
            variant: variant_of(&archive.version).unwrap_or_default(),
        }
    }
}

/// Where the platform tag in a package's name comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TagInName {
    /// Someone chose it, and is told if it is false.
    Claimed,
    /// It only holds the place of the tag that the audit proves.
    Placeholder,
}

/// Audits a package.
pub fn judge(facts: &Facts, expected: &Expected, tag: TagInName) -> Report {
    let mut findings = Vec::new();
    let mut wheel_name = None;
    if facts.is_wheel() {
        match facts.file_name.parse::<WheelName>() {
            Ok(name) => wheel_name = Some(name),
            Err(error) => findings.push(Finding::new(Code::BadWheelName, error.to_string())),
        }
    }
    let claims = Claims::of(&facts.file_name, wheel_name.as_ref());
    let census = Census::of(facts);
    let mut audit = Audit {
        facts,
        wheel: wheel_name.as_ref(),
        require: &expected.require,
        census: &census,
        findings,
        needs: Needs::default(),
    };

    let others: Option<Vec<_>> = claims.tags.iter().map(OtherPlatform::of).collect();
    let others = others.unwrap_or_default();
    for (tag, &platform) in claims.tags.iter().zip(&others) {
        other::check(&mut audit, tag, platform);
    }
    let placement = if others.is_empty() {
        placement::place(
            &mut audit,
            &claims.tags,
            tag == TagInName::Claimed,
            expected.platform,
        )
    } else {
        Placement::default()
    };
    let native = census.native_to(&placement.served);
    let mut fitting = None;
    for &platform in &placement.served {
        let tag = prove(&mut audit, platform, &claims.tags, expected.platform);
        fitting.get_or_insert(tag);
    }
    let fitting = fitting.or_else(|| placement.main.map(policy::widest_tag));
    let proved = match &fitting {
        Some(_) if native.is_empty() => Some(PlatformTag::Any),
        Some(PlatformTag::MacOs { .. }) => {
            macos::universal_tag(&census).or_else(|| fitting.clone())
        }
        other => other.clone(),
    };

    // A tag that the binaries can neither prove nor improve on stays as it is.
    let is_unknown_to_all =
        placement.main.is_none() && claims.tags.iter().all(|tag| tag.platform().is_none());
    let fitting = fitting.or_else(|| claims.tags.first().filter(|_| is_unknown_to_all).cloned());

    structure::check(&mut audit, placement.main);
    sdk::check(&mut audit, placement.main);
    if others.contains(&OtherPlatform::WebAssembly) {
        // Its modules are named `.so`, and are in a format that is not read.
        audit
            .findings
            .retain(|finding| finding.code != Code::NotABinary);
    }
    if let Some(name) = &wheel_name {
        wheel::check(&mut audit, name);
        python::check(&mut audit, name, &native);
    }
    let variant = expected.variant.as_ref().or(claims.variant.as_ref());
    let cuda = cuda::check(&mut audit, &native, variant);
    let cpu = cpu::check(&mut audit, &native);
    if let Some(finding) = expected.require.check_size(&facts.file_name, facts.size) {
        audit.report(finding);
    }

    // The slices of a fat file often yield the same finding.
    let mut findings = audit.findings;
    findings.sort_unstable();
    findings.dedup();
    Report {
        file: facts.file_name.clone(),
        claimed: claims.tags,
        proved,
        ok: !findings.iter().any(Finding::is_error),
        findings,
        cuda,
        cpu,
        needs: audit.needs,
        fitting,
    }
}

/// Returns the widest tag that the code for `platform` allows, and checks the claimed tags that name `platform`.
fn prove(
    audit: &mut Audit,
    platform: Platform,
    claimed: &[PlatformTag],
    job: Option<Platform>,
) -> PlatformTag {
    let census = audit.census;
    let units = census.native_to(&[platform]);
    let claims: Vec<_> = claimed
        .iter()
        .filter(|claim| census.platform_of(claim) == Some(platform))
        .collect();
    match platform {
        Platform::Linux(arch, libc) => linux::prove(audit, &units, arch, libc, &claims),
        Platform::MacOs(arch) => macos::prove(audit, &units, arch, &claims, job == Some(platform)),
        Platform::Windows(arch) => windows::prove(audit, &units, arch),
        Platform::Any => PlatformTag::Any,
    }
}
