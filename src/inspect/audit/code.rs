//! Sorts a package's binaries into its own platform's and those that only ride along.

use std::collections::{BTreeMap, HashSet};

use super::{Code, Finding};
use crate::inspect::archive::{base_name, parent};
use crate::inspect::binary::{Image, Role};
use crate::inspect::facts::{Contents, Facts};
use crate::model::{Libc, MacArch, Os, Platform, PlatformTag};

/// One architecture's code in one member.
pub(super) struct Unit<'a> {
    pub(super) member: &'a str,
    pub(super) image: &'a Image,
    /// All of the member's slices.
    pub(super) slices: &'a [Image],
}

impl Unit<'_> {
    pub(super) fn platform(&self) -> Option<Platform> {
        match Platform::new(self.image.os, self.image.arch.clone().ok()?)? {
            Platform::Linux(arch, _) => Some(Platform::Linux(
                arch,
                self.image.details.libc.unwrap_or(Libc::Glibc),
            )),
            Platform::MacOs(_) if self.is_universal() => Some(Platform::MacOs(MacArch::Universal2)),
            other => Some(other),
        }
    }

    pub(super) fn is_universal(&self) -> bool {
        MacArch::Universal2
            .slices()
            .iter()
            .all(|arch| self.slices.iter().any(|slice| slice.arch == Ok(*arch)))
    }

    fn describe(&self) -> String {
        match (self.platform(), &self.image.arch) {
            (Some(platform), _) => platform.to_string(),
            (None, Ok(arch)) => arch.to_string(),
            (None, Err(other)) => other.clone(),
        }
    }

    fn runs_on(&self, platform: Platform) -> bool {
        let libc_fits = !matches!((platform, self.image.details.libc), (Platform::Linux(_, wanted), Some(libc)) if libc != wanted);
        platform.os() == Some(self.image.os)
            && platform
                .arches()
                .iter()
                .any(|arch| self.image.arch == Ok(*arch))
            && libc_fits
    }

    /// The module's path without its suffix, if Python could import it.
    pub(super) fn extension_module(&self) -> Option<&str> {
        let name = base_name(self.member);
        let (stem, suffix) = name.split_once('.')?;
        let initialises = |export: &String| {
            export
                .strip_prefix("PyInit_")
                .or_else(|| export.strip_prefix("PyModExport_"))
                == Some(stem)
        };
        let tagged = suffix.starts_with("cpython-") || suffix.starts_with("abi3");
        let importable = match suffix.rsplit('.').next() {
            Some("so") => tagged || self.image.exports.iter().any(initialises),
            end => end.is_some_and(|end| end.eq_ignore_ascii_case("pyd")),
        };
        importable.then(|| &self.member[..self.member.len() - suffix.len() - 1])
    }

    /// Whether its path says which machine it is for, as in `attach_linux_x86.so`: a sign that the package chooses.
    pub(super) fn names_its_machine(&self) -> bool {
        const WORDS: [&str; 14] = [
            "x86", "x64", "amd64", "i386", "i686", "arm", "arm64", "aarch64", "ppc64le", "s390x",
            "musl", "win32", "32", "64",
        ];
        self.member
            .to_ascii_lowercase()
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|word| WORDS.contains(&word))
    }
}

/// Which platforms a package turns out to serve.
pub(super) struct Placement {
    /// The platform that it is published for. `None` if no tag fits its binaries.
    pub(super) home: Option<Platform>,
    /// The platforms that it has code for and claims, `home` first.
    pub(super) served: Vec<Platform>,
}

pub(super) struct Census<'a> {
    pub(super) units: Vec<Unit<'a>>,
    is_wheel: bool,
}

impl<'a> Census<'a> {
    pub(super) fn take(facts: &'a Facts) -> Self {
        let mut units = Vec::new();
        for entry in &facts.entries {
            if let Contents::Binary(binary) = &entry.contents {
                units.extend(binary.images.iter().map(|image| Unit {
                    member: &entry.member.name,
                    image,
                    slices: &binary.images,
                }));
            }
        }
        Self {
            units,
            is_wheel: facts.is_wheel(),
        }
    }

    pub(super) fn native(&self, platforms: &[Platform]) -> Vec<&Unit<'a>> {
        self.units
            .iter()
            .filter(|unit| platforms.iter().any(|platform| unit.runs_on(*platform)))
            .collect()
    }

    /// Code that needs no libc does not make a musl package a glibc one.
    fn has_code_for(&self, platform: Platform) -> bool {
        let native = self.native(&[platform]);
        let other_libc = |unit: &Unit| {
            unit.image.details.libc.is_some()
                && unit
                    .platform()
                    .is_some_and(|own| own.arches() == platform.arches())
        };
        let decided = native.iter().any(|unit| unit.image.details.libc.is_some());
        !native.is_empty()
            && (platform.os() != Some(Os::Linux) || decided || !self.units.iter().any(other_libc))
    }

    /// A bare `linux_*` tag names no libc.
    pub(super) fn platform_of(&self, claim: &PlatformTag) -> Option<Platform> {
        match *claim {
            PlatformTag::Linux(arch)
                if !self.has_code_for(Platform::Linux(arch, Libc::Glibc))
                    && self.has_code_for(Platform::Linux(arch, Libc::Musl)) =>
            {
                Some(Platform::Linux(arch, Libc::Musl))
            }
            _ => claim.platform(),
        }
    }

    /// The platform with the strongest evidence: extension modules, then libraries, then anything.
    fn dominant(&self) -> Option<Platform> {
        let mut votes: BTreeMap<Platform, [usize; 4]> = BTreeMap::new();
        for unit in &self.units {
            let Some(platform) = unit.platform() else {
                continue;
            };
            let evidence = [
                unit.extension_module().is_some(),
                unit.image.details.libc.is_some(),
                unit.image.role == Role::Library,
                true,
            ];
            for (count, holds) in votes.entry(platform).or_default().iter_mut().zip(evidence) {
                *count += usize::from(holds);
            }
        }
        votes
            .into_iter()
            .rev()
            .max_by_key(|(_, votes)| *votes)
            .map(|(platform, _)| platform)
    }

    /// Whether none of the binaries is code that the package runs on. A pure wheel may carry Windows
    /// launchers, or one helper for each of several platforms.
    fn is_all_data(&self, claims_any: bool) -> bool {
        let launchers = self
            .units
            .iter()
            .all(|unit| unit.image.os == Os::Windows && unit.image.role == Role::Program);
        let several = self
            .units
            .iter()
            .map(Unit::describe)
            .collect::<HashSet<_>>()
            .len()
            > 1
            && !self.all_are(Os::MacOs);
        let inert = self
            .units
            .iter()
            .all(|unit| unit.image.role == Role::Object);
        let modules = self
            .units
            .iter()
            .any(|unit| unit.extension_module().is_some());
        self.units.is_empty()
            || (self.is_wheel
                && !modules
                && if claims_any {
                    launchers || several || inert
                } else {
                    launchers && several
                })
    }

    fn all_are(&self, os: Os) -> bool {
        self.units.iter().all(|unit| unit.image.os == os)
    }

    pub(super) fn place(
        &self,
        claimed: &[PlatformTag],
        job: Option<Platform>,
        findings: &mut Vec<Finding>,
    ) -> Placement {
        let claims: Vec<Platform> = claimed
            .iter()
            .filter_map(|claim| self.platform_of(claim))
            .collect();
        let claims_any = claims.contains(&Platform::Any);
        let all_data = self.is_all_data(claims_any);
        let wanted = job
            .iter()
            .chain(&claims)
            .filter(|_| !(all_data && claims_any));
        let mut served: Vec<Platform> = Vec::new();
        for &platform in wanted.filter(|platform| self.has_code_for(**platform)) {
            if !served.contains(&platform) {
                served.push(platform);
            }
        }
        if served.is_empty() && !all_data {
            served.extend(self.dominant());
        }
        let has_code = !all_data || !served.is_empty();
        let home = if has_code {
            served.first().copied()
        } else {
            job.or(claims.first().copied())
                .or(claimed.is_empty().then_some(Platform::Any))
        };

        let witness = self.native(&served).first().copied().or(self.units.first());
        let mismatch = |code, other: String| {
            witness.map(|unit| {
                Finding::at(
                    code,
                    unit.member,
                    format!("is built for {}, but {other}", unit.describe()),
                )
            })
        };
        if let Some(job) = job.filter(|job| has_code && home != Some(*job)) {
            findings.extend(mismatch(
                Code::WrongPlatform,
                format!("the job is for {job}"),
            ));
        }
        for claim in claimed {
            let finding = match self.platform_of(claim) {
                None => {
                    let unknown = Finding::new(
                        Code::UnknownTag,
                        format!("`{claim}` is not a tag that can be proved"),
                    );
                    Some(unknown.error_if(claims.is_empty() && !served.is_empty()))
                }
                Some(platform) if served.contains(&platform) => None,
                Some(Platform::Any) if has_code => {
                    mismatch(Code::NativeInAny, "the tag says `any`".into())
                }
                Some(_) if has_code => {
                    mismatch(Code::WrongPlatform, format!("the tag says `{claim}`"))
                }
                Some(Platform::Any) => None,
                Some(platform) => job.filter(|job| *job != platform).map(|job| {
                    Finding::new(
                        Code::WrongPlatform,
                        format!("the tag says `{claim}`, but the job is for {job}"),
                    )
                }),
            };
            findings.extend(finding.map(Finding::about_claim));
        }
        self.report_foreign(&served, job.is_some(), findings);
        Placement { home, served }
    }

    /// Another platform's binary is data, unless Python would import it, or a job built it beside its own libraries.
    fn report_foreign(&self, served: &[Platform], in_job: bool, findings: &mut Vec<Finding>) {
        let native = self.native(served);
        let members: HashSet<_> = native.iter().map(|unit| unit.member).collect();
        let modules: HashSet<_> = native
            .iter()
            .filter_map(|unit| unit.extension_module())
            .collect();
        let folders: HashSet<_> = native
            .iter()
            .map(|unit| (unit.image.os, parent(unit.member)))
            .collect();
        for unit in &self.units {
            // A fat file's other slices do no harm; a static library of mixed objects fails to link.
            if members.contains(unit.member)
                && (unit.image.os == Os::MacOs
                    || served.iter().any(|platform| unit.runs_on(*platform)))
            {
                continue;
            }
            let imported = !served.is_empty()
                && unit
                    .extension_module()
                    .is_some_and(|module| !modules.contains(module));
            let misbuilt = in_job
                && folders.contains(&(unit.image.os, parent(unit.member)))
                && !unit.names_its_machine();
            findings.push(match served.first() {
                Some(home) if imported || misbuilt => Finding::at(
                    Code::WrongPlatform,
                    unit.member,
                    format!(
                        "is built for {}, but the package is for {home}",
                        unit.describe()
                    ),
                ),
                _ => Finding::at(
                    Code::ForeignBinary,
                    unit.member,
                    format!(
                        "is built for {} and does not count toward the tag",
                        unit.describe()
                    ),
                ),
            });
        }
    }
}
