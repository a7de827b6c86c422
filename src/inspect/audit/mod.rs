//! Judges a package's facts: the tag that its binaries prove, and what is wrong with it. It reads no file.

mod code;
mod finding;
mod hardware;
mod libraries;
mod linux;
mod macos;
mod policy;
mod python;
mod require;
mod structure;
mod wheel;
mod windows;

use std::collections::BTreeSet;

use code::{Census, Unit};
pub use finding::{Code, Finding, Severity};
pub use hardware::{Cpu, CudaClaim};
pub use require::Require;
use serde::Serialize;

use crate::inspect::archive;
use crate::inspect::facts::Facts;
use crate::model::{
    ArchiveName, Cuda, Needs, Platform, PlatformTag, Variant, WheelName, variant_of,
};

/// What the package is meant to be.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    /// The job's platform. Without one, the package's own claim or binaries decide.
    pub platform: Option<Platform>,
    /// Without one, the local part of the version in the name.
    pub variant: Option<Variant>,
    pub require: Require,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub file: String,
    pub claimed: Vec<PlatformTag>,
    /// The widest tag that the binaries allow. Absent if the package cannot be read or no tag fits.
    pub proved: Option<PlatformTag>,
    pub ok: bool,
    pub findings: Vec<Finding>,
    pub cuda: Cuda,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    pub needs: Needs,
    /// The tag to publish under if the claim is not kept: `proved`, held to the package's platform.
    #[serde(skip)]
    pub fitting: Option<PlatformTag>,
}

impl Report {
    pub fn unreadable(file: String, error: &archive::Error) -> Self {
        let code = if matches!(error, archive::Error::PastLimit { .. }) {
            Code::PastLimit
        } else {
            Code::Unreadable
        };
        let claimed = file
            .parse::<WheelName>()
            .map(|name| name.platforms)
            .unwrap_or_default();
        Self {
            file,
            claimed,
            findings: vec![Finding::new(code, error.to_string())],
            ..Self::default()
        }
    }
}

/// What the rules share while they judge one package.
struct Audit<'a> {
    facts: &'a Facts,
    wheel: Option<&'a WheelName>,
    require: &'a Require,
    census: &'a Census<'a>,
    findings: Vec<Finding>,
    needs: Needs,
}

pub fn judge(facts: &Facts, expected: &Expected) -> Report {
    let wheel = facts
        .is_wheel()
        .then(|| facts.file_name.parse::<WheelName>());
    let name = wheel.as_ref().and_then(|parsed| parsed.as_ref().ok());
    let archive = facts.file_name.parse::<ArchiveName>().ok();
    let claimed = name
        .map(|name| name.platforms.clone())
        .or_else(|| Some(vec![archive.as_ref()?.tag.clone()]))
        .unwrap_or_default();
    let version = name
        .map(|name| &name.version)
        .or(archive.as_ref().map(|archive| &archive.version));
    let variant = expected
        .variant
        .clone()
        .or_else(|| variant_of(version?).ok()?);

    let census = Census::take(facts);
    let mut audit = Audit {
        facts,
        wheel: name,
        require: &expected.require,
        census: &census,
        findings: Vec::new(),
        needs: Needs::default(),
    };
    let placement = census.place(&claimed, expected.platform, &mut audit.findings);
    let native = census.native(&placement.served);

    let mut tags = Vec::new();
    for &platform in &placement.served {
        let claims: Vec<_> = claimed
            .iter()
            .filter(|claim| census.platform_of(claim) == Some(platform))
            .collect();
        tags.push(audit.prove(platform, &claims, expected.platform == Some(platform)));
    }
    let fitting = tags
        .into_iter()
        .next()
        .or_else(|| placement.home.map(policy::lowest_tag));
    let proved = match &fitting {
        Some(_) if native.is_empty() => Some(PlatformTag::Any),
        Some(PlatformTag::MacOs { .. }) => macos::widest(&census).or_else(|| fitting.clone()),
        other => other.clone(),
    };

    structure::check(&mut audit, placement.home);
    match &wheel {
        Some(Ok(name)) => {
            wheel::check(&mut audit, name);
            python::check(&mut audit, name, &native);
        }
        Some(Err(error)) => audit
            .findings
            .push(Finding::new(Code::BadWheelName, error.to_string())),
        None => {}
    }
    let cuda = hardware::check_cuda(&mut audit, &native, variant.as_ref());
    let cpu = hardware::check_cpu(&mut audit, &native);
    audit
        .findings
        .extend(expected.require.check_size(&facts.file_name, facts.size));

    let findings: Vec<_> = audit
        .findings
        .into_iter()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let ok = !findings.iter().any(Finding::is_error);
    Report {
        file: facts.file_name.clone(),
        claimed,
        proved,
        ok,
        findings,
        cuda,
        cpu,
        needs: audit.needs,
        fitting,
    }
}

impl Audit<'_> {
    /// Proves the tag for one platform, and checks the claims that name that platform.
    fn prove(
        &mut self,
        platform: Platform,
        claims: &[&PlatformTag],
        is_the_jobs: bool,
    ) -> PlatformTag {
        let units: Vec<&Unit> = self.census.native(&[platform]);
        match platform {
            Platform::Linux(arch, libc) => linux::prove(self, &units, arch, libc, claims),
            Platform::MacOs(arch) => macos::prove(self, &units, arch, claims, is_the_jobs),
            Platform::Windows(arch) => windows::prove(self, &units, arch),
            Platform::Any => PlatformTag::Any,
        }
    }
}
